/* Prepares each dependency of a configuration: its engine, its endpoints and its TLS. */
#include "proxy/upstream/snapshot.h"

#include "engine/driver.h"
#include "proxy/telemetry/counts.h"
#include "proxy/telemetry/log.h"

#include <stdlib.h>

typedef struct proxy_kept {
    atomic_size_t holders;
} proxy_kept;

static const proxy_service *find_served(const proxy_snapshot *snapshot, const char *name)
{
    const rsp_config_dependency *found =
        snapshot ? rsp_config_find(snapshot->config, name, NULL) : NULL;
    const proxy_service *service =
        found ? &snapshot->services[found - snapshot->config->dependencies] : NULL;
    return service && service->dependency ? service : NULL;
}

static bool share_or_open(proxy_service *service, const proxy_service *old, respite_error *error)
{
    service->counts =
        proxy_counts_open(service->config, old ? old->config : NULL, old ? old->counts : NULL);
    if (service->counts)
        service->kept = old ? old->kept : calloc(1, sizeof *service->kept);
    if (!service->kept) {
        rsp_fail_memory(error);
        return false;
    }
    atomic_fetch_add(&service->kept->holders, 1);
    const rsp_config_dependency *config = service->config;
    if (old)
        service->dependency = old->dependency;
    else if ((service->dependency = respite_open_policy(config->name, config->scope.policy, error)))
        proxy_log_events(service->dependency);
    return service->dependency != NULL;
}

/* The system's certificates take a megabyte and many milliseconds, so services share a context. */
static proxy_tls *tls_for(const proxy_snapshot *snapshot, const proxy_service *service,
                          respite_error *error)
{
    const respite_policy *policy = service->config->scope.policy;
    for (const proxy_service *other = snapshot->services; other < service; other++) {
        if (other->tls && proxy_tls_same(other->config->scope.policy, policy))
            return proxy_tls_hold(other->tls);
    }
    return proxy_tls_for_dependency(policy, error);
}

static bool parse_urls(proxy_service *service, const rsp_list *urls, respite_error *error)
{
    for (size_t i = 0; i < urls->count; i++) {
        if (proxy_url_parse(&service->urls[service->url_count++], urls, i, error) != RESPITE_OK)
            return false;
    }
    return true;
}

static bool prepare(proxy_snapshot *snapshot, proxy_service *service,
                    const proxy_snapshot *previous, respite_error *error)
{
    const respite_policy *policy = service->config->scope.policy;
    service->urls = calloc(policy->url.count + policy->backup.count, sizeof *service->urls);
    if (!service->urls) {
        rsp_fail_memory(error);
        return false;
    }
    if (!parse_urls(service, &policy->url, error) || !parse_urls(service, &policy->backup, error))
        return false;
    bool needs_tls = policy->tls.ca || policy->tls.cert;
    for (size_t i = 0; i < service->url_count; i++)
        needs_tls |= service->urls[i].destination.is_https;
    if (needs_tls && !(service->tls = tls_for(snapshot, service, error)))
        return false;
    return share_or_open(service, find_served(previous, service->config->name), error);
}

static bool prepare_all(proxy_snapshot *snapshot, const proxy_snapshot *previous,
                        respite_error *error)
{
    const respite_config *config = snapshot->config;
    snapshot->services = calloc(config->dependency_count, sizeof *snapshot->services);
    if (!snapshot->services) {
        rsp_fail_memory(error);
        return false;
    }
    for (size_t i = 0; i < config->dependency_count; i++) {
        proxy_service *service = &snapshot->services[i];
        service->config = &config->dependencies[i];
        if (service->config->listen.kind != RSP_ADDRESS_NONE &&
            !prepare(snapshot, service, previous, error)) {
            rsp_error_context(error, "%s", service->config->name);
            return false;
        }
    }
    return true;
}

proxy_snapshot *proxy_snapshot_new(respite_config *config, const proxy_snapshot *previous,
                                   respite_error *error)
{
    proxy_snapshot *snapshot = calloc(1, sizeof *snapshot);
    if (!snapshot) {
        respite_config_free(config);
        rsp_fail_memory(error);
        return NULL;
    }
    snapshot->config = config;
    atomic_init(&snapshot->holders, 1);
    if (prepare_all(snapshot, previous, error))
        return snapshot;
    proxy_snapshot_drop(snapshot);
    return NULL;
}

bool proxy_snapshot_take_effect(const proxy_snapshot *snapshot)
{
    bool is_whole = true;
    for (size_t i = 0; i < snapshot->config->dependency_count; i++) {
        const proxy_service *service = &snapshot->services[i];
        if (service->dependency)
            is_whole &=
                rsp_dependency_reconfigure(service->dependency, service->config->scope.policy);
    }
    return is_whole;
}

proxy_snapshot *proxy_snapshot_hold(proxy_snapshot *snapshot)
{
    atomic_fetch_add(&snapshot->holders, 1);
    return snapshot;
}

static void free_service(proxy_service *service)
{
    for (size_t i = 0; i < service->url_count; i++)
        proxy_url_free(&service->urls[i]);
    free(service->urls);
    proxy_tls_drop(service->tls);
    proxy_counts_close(service->counts);
    if (service->kept && atomic_fetch_sub(&service->kept->holders, 1) == 1) {
        respite_close(service->dependency);
        free(service->kept);
    }
}

void proxy_snapshot_drop(proxy_snapshot *snapshot)
{
    if (!snapshot || atomic_fetch_sub(&snapshot->holders, 1) > 1)
        return;
    for (size_t i = 0; snapshot->services && i < snapshot->config->dependency_count; i++)
        free_service(&snapshot->services[i]);
    free(snapshot->services);
    respite_config_free(snapshot->config);
    free(snapshot);
}

/* Port 0 stands for a different port each time that it is written. */
bool proxy_listens_alike(const rsp_config_dependency *a, const rsp_config_dependency *b)
{
    bool any_port = a->listen.kind == RSP_ADDRESS_TCP && a->listen.port == 0;
    return rsp_address_compare(&a->listen, &b->listen) == 0 &&
           (!any_port || strcmp(a->name, b->name) == 0);
}
