#include "client/pool.h"

#include "base/buffer.h"
#include "base/units.h"
#include "http/request.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

#define SWEEP_INTERVAL (250 * RESPITE_MILLISECOND)
#define MAX_SITES 64 /* unused ones, beyond those configured: redirects can name any number */

struct rsp_pool {
    rsp_attachment attachment;
    respite_dependency *dependency;
    pthread_mutex_t lock; /* taken before the dependency's, and never held over I/O */
    rsp_site *sites;      /* the last used comes first */
    respite_time next_sweep;
    rsp_buffer candidates; /* room for rsp_pool_choose() */
};

/* ---- Its life ---- */

static void destroy(rsp_attachment *attachment)
{
    rsp_pool *pool = (rsp_pool *)attachment;
    while (pool->sites) {
        rsp_site *site = pool->sites;
        pool->sites = site->next;
        rsp_links_free(site->idle);
        rsp_site_free(pool->dependency, site);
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
    for (rsp_site *site = pool->sites; site; site = site->next) {
        for (rsp_link *link = site->idle; link; link = link->next)
            rsp_link_disown(link);
    }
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

rsp_pool *rsp_pool_of(respite_dependency *dependency, respite_error *error)
{
    rsp_attachment *attached = rsp_attached(dependency);
    if (attached)
        return (rsp_pool *)attached;
    if (check_ready(respite_dependency_policy(dependency), error))
        return NULL;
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

/* ---- Sites ---- */

static rsp_site *put_first(rsp_pool *pool, rsp_site *site)
{
    if (site) {
        site->next = pool->sites;
        pool->sites = site;
    }
    return site;
}

rsp_site *rsp_pool_hold(rsp_pool *pool, const rsp_origin *origin)
{
    pthread_mutex_lock(&pool->lock);
    rsp_site **at = &pool->sites;
    while (*at && ((*at)->configured || !rsp_origin_is_same(&(*at)->origin, origin)))
        at = &(*at)->next;
    rsp_site *site = *at;
    if (site) {
        *at = site->next;
    } else {
        site = rsp_site_new(pool->dependency, origin, NULL);
        pool->next_sweep = 0;
    }
    if (put_first(pool, site))
        site->holders++;
    pthread_mutex_unlock(&pool->lock);
    return site;
}

static rsp_site *configured_site(rsp_pool *pool, const char *endpoint)
{
    for (rsp_site *site = pool->sites; site; site = site->next) {
        if (site->configured && strcmp(site->configured, endpoint) == 0)
            return site;
    }
    rsp_url url;
    if (rsp_url_join(&url, endpoint, "/", NULL))
        return NULL;
    rsp_url_free(&url);
    return put_first(pool, rsp_site_new(pool->dependency, &url.origin, endpoint));
}

/* The addresses of all the names compete as equals. */
static rsp_site *choose_site(rsp_pool *pool, respite_call *call, unsigned lane,
                             rsp_address *address, respite_time now)
{
    const rsp_list *urls = &rsp_call_policy(call)->url;
    size_t total = 0;
    rsp_buffer_clear(&pool->candidates);
    for (size_t i = 0; i < urls->count; i++) {
        rsp_site *site = configured_site(pool, urls->items[i]);
        if (!site)
            return NULL;
        size_t count = rsp_site_endpoint_count(site);
        rsp_buffer_append(&pool->candidates, site->endpoints, count * sizeof(void *));
        total += count;
    }
    if (pool->candidates.failed)
        return NULL;

    size_t chosen = rsp_choose_endpoint(call, lane, (void *)pool->candidates.data, total, now);
    for (size_t i = 0;; i++) {
        rsp_site *site = configured_site(pool, urls->items[i]);
        size_t count = rsp_site_endpoint_count(site);
        if (chosen < count) {
            *address = site->addresses.items[chosen];
            return site;
        }
        chosen -= count;
    }
}

rsp_site *rsp_pool_choose(rsp_pool *pool, respite_call *call, unsigned lane, rsp_address *address,
                          respite_time now)
{
    pthread_mutex_lock(&pool->lock);
    rsp_site *site = choose_site(pool, call, lane, address, now);
    if (site)
        site->holders++;
    pthread_mutex_unlock(&pool->lock);
    return site;
}

/* Returns the links to close, which is I/O. */
static rsp_link *sweep(rsp_pool *pool, respite_time now)
{
    const respite_policy *policy = respite_dependency_policy(pool->dependency);
    rsp_link *spent = NULL;
    size_t unused = 0;
    for (rsp_site **at = &pool->sites; *at;) {
        rsp_site *site = *at;
        bool forget = !site->configured && site->holders == 0 &&
                      (++unused > MAX_SITES || now - site->used >= policy->timeout.idle);
        rsp_site_sweep(site, policy, forget ? RESPITE_NEVER : now, &spent);
        if (forget) {
            *at = site->next;
            rsp_site_free(pool->dependency, site);
        } else {
            at = &site->next;
        }
    }
    pool->next_sweep = now + SWEEP_INTERVAL;
    return spent;
}

void rsp_pool_release(rsp_pool *pool, rsp_site *site, respite_time now)
{
    pthread_mutex_lock(&pool->lock);
    site->holders--;
    site->used = now;
    rsp_link *spent = now >= pool->next_sweep ? sweep(pool, now) : NULL;
    pthread_mutex_unlock(&pool->lock);
    rsp_links_free(spent);
}

/* ---- Addresses ---- */

bool rsp_pool_needs_lookup(rsp_pool *pool, rsp_site *site, respite_time patience, respite_time now)
{
    pthread_mutex_lock(&pool->lock);
    bool needed = site->addresses.count == 0 || now >= site->expires;
    if (needed)
        site->expires = rsp_add(now, patience);
    pthread_mutex_unlock(&pool->lock);
    return needed;
}

bool rsp_pool_learn(rsp_pool *pool, rsp_site *site, const rsp_query *lookup, respite_time now)
{
    pthread_mutex_lock(&pool->lock);
    bool learnt = rsp_site_learn(pool->dependency, site, lookup, now);
    pthread_mutex_unlock(&pool->lock);
    return learnt;
}

size_t rsp_pool_choose_address(rsp_pool *pool, rsp_site *site, respite_call *call, unsigned lane,
                               const rsp_addresses *tried, rsp_address *address, respite_time now)
{
    pthread_mutex_lock(&pool->lock);
    size_t count = rsp_site_choose(site, call, lane, tried, address, now);
    pthread_mutex_unlock(&pool->lock);
    return count;
}

/* ---- Links ---- */

rsp_link *rsp_pool_take(rsp_pool *pool, rsp_site *site, const rsp_address *address,
                        const respite_policy *policy, unsigned flags, respite_time now)
{
    for (;;) {
        pthread_mutex_lock(&pool->lock);
        rsp_link *link = rsp_site_take(site, address);
        pthread_mutex_unlock(&pool->lock);
        if (!link)
            return rsp_link_new(&site->origin, address);
        if (rsp_link_has_spoken(link)) {
            rsp_links_free(link);
            continue;
        }
        if (now - link->idle_since >= rsp_idle_limit(policy, flags, link->server_idle))
            rsp_link_hang_up(link);
        return link;
    }
}

void rsp_pool_put(rsp_pool *pool, rsp_site *site, rsp_link *link, respite_time now)
{
    link->idle_since = now;
    pthread_mutex_lock(&pool->lock);
    link->next = site->idle;
    site->idle = link;
    pthread_mutex_unlock(&pool->lock);
}
