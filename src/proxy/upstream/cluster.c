#include "proxy/upstream/cluster.h"

#include <stdlib.h>

static void add_place(proxy_cluster *cluster, proxy_place place, rsp_endpoint *endpoint)
{
    const respite_policy *policy = place.origin->peer.service->config->scope.policy;
    cluster->backup_count += (size_t)(place.origin - cluster->origins) >= policy->url.count;
    cluster->places[cluster->place_count] = place;
    cluster->endpoints[cluster->place_count++] = endpoint;
}

static void list_places(void *context)
{
    proxy_cluster *cluster = context;
    cluster->place_count = cluster->backup_count = 0;
    for (size_t i = 0; i < cluster->origin_count; i++) {
        proxy_origin *origin = &cluster->origins[i];
        for (rsp_slots left = origin->cache.known; left; left &= left - 1) {
            size_t slot = (size_t)__builtin_ctzll(left);
            add_place(cluster, (proxy_place){origin, slot}, origin->endpoints[slot]);
        }
        if (origin->stand_in)
            add_place(cluster, (proxy_place){origin, 0}, origin->stand_in);
    }
}

proxy_place proxy_cluster_choose(proxy_cluster *cluster, respite_call *call, unsigned lane)
{
    if (cluster->place_count == cluster->backup_count)
        return (proxy_place){0};
    return cluster->places[rsp_choose_endpoint_or_backup(
        call, lane, cluster->endpoints, cluster->place_count, cluster->backup_count,
        cluster->origins->peer.loop->now)];
}

bool proxy_cluster_open(proxy_cluster *cluster, proxy_peer peer)
{
    const proxy_service *service = peer.service;
    size_t most_places = 0;
    for (size_t i = 0; i < service->url_count; i++)
        most_places += service->urls[i].address.size > 0 ? 1 : RSP_MAX_ADDRESSES;
    if (most_places == 0)
        return true;
    cluster->origins = calloc(service->url_count, sizeof *cluster->origins);
    cluster->places = calloc(most_places, sizeof *cluster->places);
    cluster->endpoints = calloc(most_places, sizeof(rsp_endpoint *));
    bool opened = cluster->origins && cluster->places && cluster->endpoints;
    while (opened && cluster->origin_count < service->url_count) {
        peer.url = &service->urls[cluster->origin_count];
        proxy_origin *origin = &cluster->origins[cluster->origin_count++];
        *origin = (proxy_origin){peer, list_places, cluster};
        opened = proxy_origin_open(origin);
    }
    return opened;
}

void proxy_cluster_visit(proxy_cluster *cluster, void (*visit)(proxy_origin *origin))
{
    for (size_t i = 0; i < cluster->origin_count; i++)
        visit(&cluster->origins[i]);
}

void proxy_cluster_close(proxy_cluster *cluster)
{
    proxy_cluster_visit(cluster, proxy_origin_close);
    free(cluster->origins);
    free(cluster->places);
    free(cluster->endpoints);
}

void proxy_cluster_inherit(proxy_cluster *cluster, const proxy_cluster *old)
{
    for (size_t i = 0; i < cluster->origin_count; i++) {
        for (size_t k = 0; k < old->origin_count; k++) {
            if (strcmp(cluster->origins[i].peer.url->text, old->origins[k].peer.url->text) == 0)
                proxy_origin_inherit(&cluster->origins[i], &old->origins[k]);
        }
    }
}
