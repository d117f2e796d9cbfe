/* Prepares each dependency of a configuration: its engine, its endpoints and its TLS. */
#include "proxy/upstream/snapshot.h"

#include "engine/driver.h"
#include "proxy/telemetry/log.h"

#include <stdlib.h>

typedef struct proxy_registered {
    respite_dependency *dependency;
    struct proxy_registered *next;
} registered;

static void log_breaker(const respite_event *event, void *context)
{
    (void)context;
    if (event->kind == RESPITE_EVENT_BREAKER)
        proxy_log("%s: the breaker is %s", event->dependency,
                  respite_breaker_state_name(event->breaker));
}

static respite_dependency *find_or_open(proxy_registry *registry,
                                        const rsp_config_dependency *config, respite_error *error)
{
    for (registered *each = registry->first; each; each = each->next) {
        if (strcmp(respite_dependency_name(each->dependency), config->name) == 0)
            return each->dependency;
    }
    respite_dependency *dependency = respite_open_policy(config->name, config->scope.policy, error);
    if (!dependency)
        return NULL;
    registered *added = malloc(sizeof *added);
    if (!added) {
        respite_close(dependency);
        rsp_fail_memory(error);
        return NULL;
    }
    respite_on_event(dependency, log_breaker, NULL);
    *added = (registered){dependency, registry->first};
    registry->first = added;
    return dependency;
}

void proxy_registry_clear(proxy_registry *registry)
{
    while (registry->first) {
        registered *first = registry->first;
        registry->first = first->next;
        respite_close(first->dependency);
        free(first);
    }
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

static bool prepare(proxy_snapshot *snapshot, proxy_service *service, proxy_registry *registry,
                    respite_error *error)
{
    const respite_policy *policy = service->config->scope.policy;
    bool needs_tls = policy->tls.ca || policy->tls.cert;
    service->urls = calloc(policy->url.count, sizeof *service->urls);
    if (!service->urls) {
        rsp_fail_memory(error);
        return false;
    }
    for (size_t i = 0; i < policy->url.count; i++) {
        service->url_count++;
        if (proxy_url_parse(&service->urls[i], &policy->url, i, error) != RESPITE_OK)
            return false;
        needs_tls |= service->urls[i].is_https;
    }
    if (needs_tls && !(service->tls = tls_for(snapshot, service, error)))
        return false;
    service->dependency = find_or_open(registry, service->config, error);
    return service->dependency != NULL;
}

static bool prepare_all(proxy_snapshot *snapshot, proxy_registry *registry, respite_error *error)
{
    const respite_config *config = snapshot->config;
    snapshot->services = calloc(config->dependency_count, sizeof *snapshot->services);
    snapshot->dependencies = calloc(config->dependency_count, sizeof(respite_dependency *));
    if (!snapshot->services || !snapshot->dependencies) {
        rsp_fail_memory(error);
        return false;
    }
    for (size_t i = 0; i < config->dependency_count; i++) {
        proxy_service *service = &snapshot->services[i];
        service->config = &config->dependencies[i];
        if (service->config->listen.kind != RSP_ADDRESS_NONE &&
            !prepare(snapshot, service, registry, error)) {
            rsp_error_context(error, "%s", service->config->name);
            return false;
        }
        snapshot->dependencies[i] = service->dependency;
    }
    return true;
}

proxy_snapshot *proxy_snapshot_new(respite_config *config, proxy_registry *registry,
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
    if (prepare_all(snapshot, registry, error))
        return snapshot;
    proxy_snapshot_drop(snapshot);
    return NULL;
}

void proxy_snapshot_take_effect(const proxy_snapshot *snapshot)
{
    for (size_t i = 0; i < snapshot->config->dependency_count; i++) {
        const proxy_service *service = &snapshot->services[i];
        if (service->dependency)
            rsp_dependency_reconfigure(service->dependency, service->config->scope.policy);
    }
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
}

void proxy_snapshot_drop(proxy_snapshot *snapshot)
{
    if (!snapshot || atomic_fetch_sub(&snapshot->holders, 1) > 1)
        return;
    for (size_t i = 0; snapshot->services && i < snapshot->config->dependency_count; i++)
        free_service(&snapshot->services[i]);
    free(snapshot->services);
    free(snapshot->dependencies);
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
