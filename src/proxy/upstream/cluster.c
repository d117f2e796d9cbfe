/* Keeps each origin's peers in step with its name. */
#include "proxy/upstream/directory.h"

#include "base/units.h"

#include <stdlib.h>

/* How soon quiet name servers are asked again, while old addresses serve. */
#define ASK_AGAIN RESPITE_SECOND

static size_t most_peers(const proxy_url *url)
{
    return url->address.size > 0 ? 1 : PROXY_MAX_ADDRESSES;
}

static void add_place(proxy_cluster *site, proxy_place place, rsp_endpoint *endpoint)
{
    site->places[site->place_count] = place;
    site->endpoints[site->place_count++] = endpoint;
}

static void list_places(proxy_cluster *site)
{
    site->place_count = 0;
    for (proxy_origin *origin = site->origins; origin < site->origins + site->origin_count;
         origin++) {
        for (size_t i = 0; i < origin->peer_count; i++)
            add_place(site, (proxy_place){origin, i}, origin->peers[i]->endpoint);
        if (origin->unresolved)
            add_place(site, (proxy_place){origin, 0}, origin->unresolved);
    }
}

static bool same_address(const proxy_address *a, const proxy_address *b)
{
    return a->size == b->size && memcmp(&a->any, &b->any, a->size) == 0;
}

static void remove_peers_but(proxy_origin *origin, const proxy_address *addresses, size_t count)
{
    size_t kept = 0;
    for (size_t i = 0; i < origin->peer_count; i++) {
        size_t found = 0;
        while (found < count && !same_address(&addresses[found], &origin->peers[i]->address))
            found++;
        if (found < count)
            origin->peers[kept++] = origin->peers[i];
        else
            proxy_peer_free(origin->peers[i]);
    }
    origin->peer_count = kept;
}

static void add_peer(proxy_origin *origin, const proxy_address *address)
{
    for (size_t i = 0; i < origin->peer_count; i++) {
        if (same_address(address, &origin->peers[i]->address))
            return;
    }
    proxy_cluster *site = origin->site;
    proxy_peer *peer = proxy_peer_new(site->directory->loop, site->service, origin->url, address,
                                      site->idle_share);
    if (!peer)
        return;
    peer->retired = site->directory->retired;
    origin->peers[origin->peer_count++] = peer;
}

static void drop_stand_in(proxy_origin *origin)
{
    if (origin->unresolved)
        rsp_endpoint_drop(origin->site->service->dependency, origin->unresolved);
    origin->unresolved = NULL;
}

/* Addresses that stay keep their links and their health. */
static void set_addresses(proxy_origin *origin, const proxy_address *addresses, size_t count)
{
    remove_peers_but(origin, addresses, count);
    for (size_t i = 0; i < count; i++)
        add_peer(origin, &addresses[i]);
    if (origin->peer_count > 0)
        drop_stand_in(origin);
    else if (!origin->unresolved)
        origin->unresolved =
            rsp_endpoint_hold(origin->site->service->dependency, origin->url->shown);
    list_places(origin->site);
}

void proxy_name_waiter_leave(proxy_name_waiter *waiter)
{
    if (waiter->waiting)
        LIST_REMOVE(waiter, entry);
    waiter->waiting = false;
}

static void on_found(proxy_lookup *lookup, const proxy_found *found)
{
    proxy_origin *origin = PROXY_OWNER(lookup, proxy_origin, lookup);
    proxy_loop *loop = origin->site->directory->loop;
    origin->looking = false;
    origin->unanswered = found->count == 0 && !found->denied;
    origin->fresh_until = rsp_add(loop->now, found->count > 0 ? found->ttl : ASK_AGAIN);
    if (!origin->unanswered)
        set_addresses(origin, found->addresses, found->count);
    while (!LIST_EMPTY(&origin->waiters)) {
        proxy_name_waiter *waiter = LIST_FIRST(&origin->waiters);
        proxy_name_waiter_leave(waiter);
        proxy_loop_set_timer(loop, waiter->alarm, loop->now);
    }
}

bool proxy_origin_is_fresh(const proxy_origin *origin)
{
    return origin->peer_count > 0 && origin->site->directory->loop->now < origin->fresh_until;
}

bool proxy_origin_refresh(proxy_origin *origin, proxy_name_waiter *waiter)
{
    proxy_cluster_set *directory = origin->site->directory;
    if (!origin->looking) {
        origin->looking = true;
        proxy_resolve(&directory->resolver, origin->url->host, origin->url->port, &origin->lookup);
    }
    if (!origin->looking || (origin->unanswered && origin->peer_count > 0))
        return true;
    waiter->waiting = true;
    LIST_INSERT_HEAD(&origin->waiters, waiter, entry);
    return false;
}

static bool open_origin(proxy_cluster *site, const proxy_url *url)
{
    proxy_origin *origin = &site->origins[site->origin_count++];
    *origin = (proxy_origin){site, url, .lookup.done = on_found};
    origin->peers = calloc(most_peers(url), sizeof(proxy_peer *));
    if (!origin->peers)
        return false;
    if (url->address.size == 0) {
        set_addresses(origin, NULL, 0);
        return origin->unresolved != NULL;
    }
    origin->fresh_until = RESPITE_NEVER;
    set_addresses(origin, &url->address, 1);
    return origin->peer_count > 0;
}

static bool open_site(proxy_cluster *site)
{
    const proxy_service *service = site->service;
    size_t most_places = 0;
    for (size_t i = 0; i < service->url_count; i++)
        most_places += most_peers(&service->urls[i]);
    if (most_places == 0)
        return true;
    site->origins = calloc(service->url_count, sizeof *site->origins);
    site->places = calloc(most_places, sizeof *site->places);
    site->endpoints = calloc(most_places, sizeof(rsp_endpoint *));
    bool opened = site->origins && site->places && site->endpoints;
    for (size_t i = 0; opened && i < service->url_count; i++)
        opened = open_origin(site, &service->urls[i]);
    return opened;
}

proxy_cluster_set *proxy_cluster_set_new(proxy_loop *loop, proxy_snapshot *snapshot, size_t index,
                                         size_t threads)
{
    size_t count = snapshot->config->dependency_count;
    proxy_cluster_set *directory = calloc(1, sizeof *directory + count * sizeof(proxy_cluster));
    if (!directory)
        return NULL;
    directory->loop = directory->resolver.loop = loop;
    directory->snapshot = proxy_snapshot_hold(snapshot);
    directory->holders = 1;
    while (directory->site_count < count) {
        proxy_service *service = &snapshot->services[directory->site_count];
        size_t idle = (size_t)service->config->scope.policy->limit.idle_connections;
        proxy_cluster *site = &directory->sites[directory->site_count++];
        *site = (proxy_cluster){directory, service, (int64_t)((idle + index) / threads)};
        if (!open_site(site)) {
            proxy_cluster_set_drop(directory);
            return NULL;
        }
    }
    return directory;
}

static void inherit_origin(proxy_origin *origin, const proxy_cluster *old_site)
{
    for (size_t i = 0; i < old_site->origin_count; i++) {
        const proxy_origin *old = &old_site->origins[i];
        if (origin->peer_count > 0 || strcmp(old->url->text, origin->url->text) != 0)
            continue;
        proxy_address addresses[PROXY_MAX_ADDRESSES];
        for (size_t peer = 0; peer < old->peer_count; peer++)
            addresses[peer] = old->peers[peer]->address;
        set_addresses(origin, addresses, old->peer_count);
    }
}

/* They count as stale, so the next call asks again. */
void proxy_cluster_set_inherit(proxy_cluster_set *directory, const proxy_cluster_set *old)
{
    for (proxy_cluster *site = directory->sites; site < directory->sites + directory->site_count;
         site++) {
        for (size_t i = 0; i < old->site_count; i++) {
            if (old->sites[i].service->dependency != site->service->dependency)
                continue;
            for (size_t origin = 0; origin < site->origin_count; origin++)
                inherit_origin(&site->origins[origin], &old->sites[i]);
        }
    }
}

static void for_each_origin(proxy_cluster_set *directory, void (*visit)(proxy_origin *origin))
{
    for (size_t site = 0; site < directory->site_count; site++) {
        for (size_t i = 0; i < directory->sites[site].origin_count; i++)
            visit(&directory->sites[site].origins[i]);
    }
}

static void retire_origin(proxy_origin *origin)
{
    for (size_t i = 0; i < origin->peer_count; i++)
        proxy_peer_retire(origin->peers[i]);
}

void proxy_cluster_set_retire(proxy_cluster_set *directory)
{
    directory->retired = true;
    for_each_origin(directory, retire_origin);
}

static void close_origin(proxy_origin *origin)
{
    remove_peers_but(origin, NULL, 0);
    drop_stand_in(origin);
    free(origin->peers);
}

void proxy_cluster_set_drop(proxy_cluster_set *directory)
{
    if (--directory->holders > 0)
        return;
    proxy_resolver_reset(&directory->resolver);
    for_each_origin(directory, close_origin);
    for (size_t i = 0; i < directory->site_count; i++) {
        free(directory->sites[i].origins);
        free(directory->sites[i].places);
        free(directory->sites[i].endpoints);
    }
    proxy_snapshot_drop(directory->snapshot);
    free(directory);
}
