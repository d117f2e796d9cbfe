#include "client/pool/pool.h"

#include "base/buffer.h"
#include "base/units.h"

#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

#define SWEEP_INTERVAL (250 * RESPITE_MILLISECOND)
#define MAX_CLUSTERS 64 /* unused ones, beyond those configured: redirects can name any number */

struct rsp_pool {
    rsp_attachment attachment;
    respite_dependency *dependency;
    const respite_policy *_Atomic checked; /* the last whose `tls` files were found */
    pthread_mutex_t lock;  /* taken before the dependency's, and never held over I/O */
    rsp_cluster *clusters; /* the last used comes first */
    respite_time next_sweep;
    rsp_buffer candidates; /* room for rsp_pool_choose() */
};

/* ---- Its life ---- */

static void destroy(rsp_attachment *attachment)
{
    rsp_pool *pool = (rsp_pool *)attachment;
    while (pool->clusters) {
        rsp_cluster *cluster = pool->clusters;
        pool->clusters = cluster->next;
        rsp_cluster_free(cluster);
    }
    rsp_buffer_free(&pool->candidates);
    pthread_mutex_destroy(&pool->lock);
    free(pool);
}

static void after_fork(rsp_attachment *attachment)
{
    rsp_pool *pool = (rsp_pool *)attachment;
    if (pthread_mutex_trylock(&pool->lock) != 0) {
        /* A thread that did not come along was changing the lists, so they cannot be read. */
        *pool = (rsp_pool){.attachment = *attachment,
                           .dependency = pool->dependency,
                           .lock = PTHREAD_MUTEX_INITIALIZER};
        return;
    }
    for (rsp_cluster *cluster = pool->clusters; cluster; cluster = cluster->next)
        rsp_cluster_disown(cluster);
    pthread_mutex_unlock(&pool->lock);
}

static CURLcode curl_started;

static void start_curl(void)
{
    curl_started = curl_global_init(CURL_GLOBAL_DEFAULT);
}

static respite_code check_readable(const char *setting, const char *path, respite_error *error)
{
    if (!path || access(path, R_OK) == 0)
        return RESPITE_OK;
    return rsp_fail(error, RESPITE_ERROR_INVALID, "%s: cannot read %s: %s", setting, path,
                    strerror(errno));
}

static respite_code check_ready(const respite_policy *policy, respite_error *error)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start_curl);
    if (curl_started != CURLE_OK)
        return rsp_fail(error, RESPITE_ERROR_SYSTEM, "libcurl did not start: %s",
                        curl_easy_strerror(curl_started));
    if (check_readable("tls.ca", policy->tls.ca, error) ||
        check_readable("tls.cert", policy->tls.cert, error))
        return RESPITE_ERROR_INVALID;
    return check_readable("tls.key", policy->tls.key, error);
}

static rsp_pool *find_or_attach(respite_dependency *dependency, respite_error *error)
{
    rsp_attachment *attached = rsp_attached(dependency);
    if (attached)
        return (rsp_pool *)attached;
    rsp_pool *pool = malloc(sizeof *pool);
    if (!pool) {
        rsp_fail_memory(error);
        return NULL;
    }
    *pool = (rsp_pool){.attachment = {.destroy = destroy, .after_fork = after_fork},
                       .dependency = dependency,
                       .lock = PTHREAD_MUTEX_INITIALIZER};
    attached = rsp_attach(dependency, &pool->attachment);
    if (attached != &pool->attachment)
        destroy(&pool->attachment);
    return (rsp_pool *)attached;
}

rsp_pool *rsp_pool_of(respite_dependency *dependency, const respite_policy *policy,
                      respite_error *error)
{
    rsp_pool *pool = find_or_attach(dependency, error);
    if (!pool || atomic_load(&pool->checked) == policy)
        return pool;
    if (check_ready(policy, error))
        return NULL;
    atomic_store(&pool->checked, policy);
    return pool;
}

/* ---- Clusters ---- */

static rsp_cluster *put_first(rsp_pool *pool, rsp_cluster *cluster)
{
    if (cluster) {
        cluster->next = pool->clusters;
        pool->clusters = cluster;
    }
    return cluster;
}

rsp_cluster *rsp_pool_hold(rsp_pool *pool, const rsp_origin *origin)
{
    pthread_mutex_lock(&pool->lock);
    rsp_cluster **at = &pool->clusters;
    while (*at && ((*at)->configured || !rsp_origin_is_same(&(*at)->origin, origin)))
        at = &(*at)->next;
    rsp_cluster *cluster = *at;
    if (cluster) {
        *at = cluster->next;
    } else {
        cluster = rsp_cluster_new(pool->dependency, origin, NULL, NULL);
        pool->next_sweep = 0;
    }
    if (put_first(pool, cluster))
        cluster->holders++;
    pthread_mutex_unlock(&pool->lock);
    return cluster;
}

/* Counts through `url`, then `backup`. */
static rsp_cluster *configured_cluster(rsp_pool *pool, const respite_policy *policy, size_t index)
{
    const rsp_list *list = index < policy->url.count ? &policy->url : &policy->backup;
    const char *endpoint = list->items[list == &policy->url ? index : index - policy->url.count];
    for (rsp_cluster *cluster = pool->clusters; cluster; cluster = cluster->next) {
        if (cluster->configured && strcmp(cluster->configured, endpoint) == 0)
            return cluster;
    }
    rsp_url url;
    if (rsp_url_join(&url, endpoint, "/", NULL))
        return NULL;
    rsp_url_free(&url);
    return put_first(pool, rsp_cluster_new(pool->dependency, &url.origin, list, endpoint));
}

/* The addresses of all the names compete as equals. */
static rsp_cluster *choose_cluster(rsp_pool *pool, respite_call *call, unsigned lane,
                                   rsp_ip *address, respite_time now)
{
    const respite_policy *policy = rsp_call_policy(call);
    size_t total = 0, backups = 0;
    rsp_buffer_clear(&pool->candidates);
    for (size_t i = 0; i < policy->url.count + policy->backup.count; i++) {
        rsp_cluster *cluster = configured_cluster(pool, policy, i);
        if (!cluster)
            return NULL;
        size_t count = rsp_cluster_list_endpoints(cluster, &pool->candidates);
        cluster->used = now;
        total += count;
        backups += i < policy->url.count ? 0 : count;
    }
    if (pool->candidates.failed)
        return NULL;

    rsp_endpoint **candidates = (void *)pool->candidates.data;
    size_t chosen = rsp_choose_endpoint_or_backup(call, lane, candidates, total, backups, now);
    for (size_t i = 0;; i++) {
        rsp_cluster *cluster = configured_cluster(pool, policy, i);
        if (rsp_cluster_find_endpoint(cluster, &chosen, address))
            return cluster;
    }
}

rsp_cluster *rsp_pool_choose(rsp_pool *pool, respite_call *call, unsigned lane, rsp_ip *address,
                             respite_time now)
{
    pthread_mutex_lock(&pool->lock);
    rsp_cluster *cluster = choose_cluster(pool, call, lane, address, now);
    if (cluster)
        cluster->holders++;
    pthread_mutex_unlock(&pool->lock);
    return cluster;
}

static bool is_listed(const respite_policy *policy, const rsp_cluster *cluster)
{
    return cluster->configured && (rsp_list_has(&policy->url, rsp_text_of(cluster->configured)) ||
                                   rsp_list_has(&policy->backup, rsp_text_of(cluster->configured)));
}

/* Returns the connections to close, which is I/O. */
static rsp_curl_connection *sweep(rsp_pool *pool, respite_time now)
{
    const respite_policy *policy = respite_dependency_policy(pool->dependency);
    rsp_curl_connection *spent = NULL;
    size_t unused = 0;
    for (rsp_cluster **at = &pool->clusters; *at;) {
        rsp_cluster *cluster = *at;
        bool forget = cluster->holders == 0 && !is_listed(policy, cluster) &&
                      ((!cluster->configured && ++unused > MAX_CLUSTERS) ||
                       now - cluster->used >= policy->timeout.idle);
        rsp_cluster_sweep(cluster, policy, forget ? RESPITE_NEVER : now, &spent);
        if (forget) {
            *at = cluster->next;
            rsp_cluster_free(cluster);
        } else {
            at = &cluster->next;
        }
    }
    pool->next_sweep = now + SWEEP_INTERVAL;
    return spent;
}

void rsp_pool_release(rsp_pool *pool, rsp_cluster *cluster, rsp_curl_connection *idle,
                      bool keep_hold, respite_time now)
{
    pthread_mutex_lock(&pool->lock);
    if (idle)
        rsp_cluster_put(cluster, idle, now);
    cluster->holders -= !keep_hold;
    cluster->used = now;
    rsp_curl_connection *spent = now >= pool->next_sweep ? sweep(pool, now) : NULL;
    pthread_mutex_unlock(&pool->lock);
    rsp_connections_free(spent);
}

/* ---- A held cluster ---- */

void rsp_pool_lock(rsp_pool *pool)
{
    pthread_mutex_lock(&pool->lock);
}

void rsp_pool_unlock(rsp_pool *pool)
{
    pthread_mutex_unlock(&pool->lock);
}
