#include "proxy/upstream/cluster_set.h"

#include "proxy/upstream/connector.h"

#include <stdlib.h>

typedef struct member {
    proxy_cluster cluster;
    proxy_cluster_set *set;
} member;

struct proxy_cluster_set {
    proxy_snapshot *snapshot;
    size_t holders;
    bool checks_health; /* one thread does, since all share the endpoints' state */
    size_t count;
    member members[]; /* in the order of the snapshot's services */
};

static void hold_target(proxy_target *target)
{
    PROXY_OWNER(target, member, cluster.target)->set->holders++;
}

static void drop_target(proxy_target *target)
{
    proxy_cluster_set_drop(PROXY_OWNER(target, member, cluster.target)->set);
}

static void connect_target(proxy_connector *connector, proxy_caller *caller,
                           const proxy_demand *demand)
{
    proxy_connect(PROXY_OWNER(connector, proxy_cluster, target.connector), caller, demand);
}

proxy_cluster_set *proxy_cluster_set_new(proxy_loop *loop, proxy_snapshot *snapshot, size_t index,
                                         size_t threads)
{
    size_t count = snapshot->config->dependency_count;
    proxy_cluster_set *set = calloc(1, sizeof *set + count * sizeof(member));
    if (!set)
        return NULL;
    *set = (proxy_cluster_set){proxy_snapshot_hold(snapshot), 1, .checks_health = index == 0};
    while (set->count < count) {
        proxy_service *service = &snapshot->services[set->count];
        member *added = &set->members[set->count++];
        added->set = set;
        added->cluster.target = (proxy_target){.connector.connect = connect_target,
                                               .config = service->config,
                                               .dependency = service->dependency,
                                               .counts = service->counts,
                                               .warned = &service->warned,
                                               .hold = hold_target,
                                               .drop = drop_target};
        size_t idle = (size_t)service->config->scope.policy->limit.idle_connections;
        proxy_peer peer = {loop, snapshot, service,
                           .most_idle = (int64_t)((idle + index) / threads)};
        if (!proxy_cluster_open(&added->cluster, peer)) {
            proxy_cluster_set_drop(set);
            return NULL;
        }
    }
    return set;
}

void proxy_cluster_set_start(proxy_cluster_set *set, const proxy_cluster_set *old)
{
    const respite_config *before = old ? old->snapshot->config : NULL;
    for (size_t i = 0; i < set->count; i++) {
        proxy_cluster *cluster = &set->members[i].cluster;
        const rsp_config_dependency *config = cluster->target.config;
        const rsp_config_dependency *same =
            before ? rsp_config_find(before, config->name, NULL) : NULL;
        if (same)
            proxy_cluster_inherit(cluster, &old->members[same - before->dependencies].cluster);
        if (set->checks_health && config->scope.policy->health.path)
            proxy_cluster_visit(cluster, proxy_origin_start_checks);
    }
}

void proxy_cluster_set_retire(proxy_cluster_set *set)
{
    for (size_t i = 0; i < set->count; i++)
        proxy_cluster_visit(&set->members[i].cluster, proxy_origin_retire);
}

void proxy_cluster_set_drop(proxy_cluster_set *set)
{
    if (--set->holders > 0)
        return;
    for (size_t i = 0; i < set->count; i++)
        proxy_cluster_close(&set->members[i].cluster);
    proxy_snapshot_drop(set->snapshot);
    free(set);
}

proxy_snapshot *proxy_cluster_set_snapshot(const proxy_cluster_set *set)
{
    return set->snapshot;
}

proxy_target *proxy_cluster_set_target(proxy_cluster_set *set, size_t index)
{
    return &set->members[index].cluster.target;
}
