/* The quick half of a start or a reload: all that can fail is staged first, and then committed. */
#include "proxy/server/deployment.h"

#include "proxy/telemetry/log.h"

#include <stdlib.h>

typedef struct staging {
    proxy_deployment *deployment;
    proxy_snapshot *snapshot;
    const respite_config *config;
    proxy_tls *const *listen_tls;
    proxy_update **updates;     /* one for each worker */
    proxy_listener **listeners; /* one for each dependency; some are in use already */
    bool moves_admin;
    proxy_listener *admin;
} staging;

static size_t listener_count(const proxy_deployment *deployment)
{
    return deployment->listeners ? deployment->snapshot->config->dependency_count : 0;
}

/* ---- Staging ---- */

static respite_code stage_updates(staging *stage, respite_error *error)
{
    proxy_shared *shared = stage->deployment->shared;
    size_t threads = (size_t)stage->config->threads;
    if (!shared->workers &&
        proxy_workers_start(shared, threads > 0 ? threads : proxy_cpu_count(), error) != RESPITE_OK)
        return error->code;
    stage->updates = calloc(shared->worker_count, sizeof(proxy_update *));
    for (size_t i = 0; i < shared->worker_count; i++) {
        if (!stage->updates ||
            !(stage->updates[i] = proxy_update_new(shared->workers[i], stage->snapshot)))
            return rsp_fail_memory(error);
    }
    return RESPITE_OK;
}

static proxy_listener *listener_for(const proxy_deployment *deployment,
                                    const rsp_config_dependency *dependency, respite_error *error)
{
    for (size_t i = 0; i < listener_count(deployment); i++) {
        if (proxy_listens_alike(&deployment->snapshot->config->dependencies[i], dependency))
            return deployment->listeners[i];
    }
    return proxy_listener_open(deployment->loop, &dependency->listen, dependency->name,
                               deployment->inherited, error);
}

static respite_code stage_listeners(staging *stage, respite_error *error)
{
    stage->listeners = calloc(stage->config->dependency_count, sizeof(proxy_listener *));
    if (!stage->listeners)
        return rsp_fail_memory(error);
    for (size_t i = 0; i < stage->config->dependency_count; i++) {
        const rsp_config_dependency *dependency = &stage->config->dependencies[i];
        if (dependency->listen.kind != RSP_ADDRESS_NONE &&
            !(stage->listeners[i] = listener_for(stage->deployment, dependency, error))) {
            rsp_error_context(error, "%s", dependency->name);
            return error->code;
        }
    }
    return RESPITE_OK;
}

static respite_code stage_admin(staging *stage, respite_error *error)
{
    const proxy_snapshot *old = stage->deployment->snapshot;
    const rsp_address *address = &stage->config->admin;
    stage->moves_admin = !old || rsp_address_compare(&old->config->admin, address) != 0;
    if (!stage->moves_admin || address->kind == RSP_ADDRESS_NONE)
        return RESPITE_OK;
    proxy_deployment *deployment = stage->deployment;
    stage->admin = proxy_listener_open(deployment->loop, address, "", deployment->inherited, error);
    if (!stage->admin && !old) {
        proxy_admin_ask_for_port(address);
        stage->admin =
            proxy_listener_open(deployment->loop, address, "", deployment->inherited, error);
    }
    if (stage->admin && proxy_bound_listen(&stage->admin->bound, error) == RESPITE_OK)
        return RESPITE_OK;
    rsp_error_context(error, "admin");
    return error->code;
}

static respite_code start_listening(const staging *stage, respite_error *error)
{
    for (size_t i = 0; i < stage->config->dependency_count; i++) {
        if (stage->listeners[i] &&
            proxy_bound_listen(&stage->listeners[i]->bound, error) != RESPITE_OK)
            return error->code;
    }
    return RESPITE_OK;
}

static respite_code configure_ledger(const staging *stage, rsp_ledger_service *ledger,
                                     respite_error *error)
{
    if (!ledger)
        return RESPITE_OK;
    rsp_buffer routes = {0};
    for (size_t i = 0; i < stage->config->dependency_count; i++) {
        const proxy_service *service = &stage->snapshot->services[i];
        const rsp_config_dependency *config = service->config;
        rsp_ledger_service_route route = {service->dependency, NULL, config->scope.policy};
        if (!service->dependency)
            continue;
        rsp_buffer_append(&routes, &route, sizeof route);
        for (size_t each = 0; each < config->route_count; each++) {
            route.prefix = config->routes[each].prefix;
            route.policy = config->routes[each].scope.policy;
            rsp_buffer_append(&routes, &route, sizeof route);
        }
    }
    respite_code code =
        routes.failed
            ? rsp_fail_memory(error)
            : rsp_ledger_service_configure(ledger, (rsp_ledger_service_route *)routes.data,
                                           routes.size / sizeof(rsp_ledger_service_route), error);
    rsp_buffer_free(&routes);
    return code;
}

static void abandon(staging *stage)
{
    for (size_t i = 0; stage->updates && i < stage->deployment->shared->worker_count; i++) {
        if (stage->updates[i])
            proxy_update_discard(stage->updates[i]);
    }
    for (size_t i = 0; stage->listeners && i < stage->config->dependency_count; i++) {
        if (stage->listeners[i] && !stage->listeners[i]->dependency)
            proxy_listener_close(stage->listeners[i]);
    }
    free(stage->listeners);
    proxy_listener_close(stage->admin);
}

/* ---- Committing ---- */

void proxy_deployment_close_listeners(proxy_deployment *deployment)
{
    for (size_t i = 0; i < listener_count(deployment); i++)
        proxy_listener_close(deployment->listeners[i]);
    free(deployment->listeners);
    deployment->listeners = NULL;
}

static void commit_listeners(const staging *stage)
{
    proxy_deployment *deployment = stage->deployment;
    const rsp_config_dependency *dependencies = stage->config->dependencies;
    for (size_t i = 0; i < stage->config->dependency_count; i++) {
        proxy_listener *listener = stage->listeners[i];
        if (listener && listener->dependency)
            deployment->listeners[listener->index] = NULL;
        else if (listener)
            proxy_log("%s: listening on %s", dependencies[i].name, listener->bound.shown);
    }
    /* Callers that wait at a listener that goes are still the old snapshot's. */
    proxy_deployment_close_listeners(deployment);
    deployment->listeners = stage->listeners;
    for (size_t i = 0; i < stage->config->dependency_count; i++) {
        proxy_listener *listener = stage->listeners[i];
        if (!listener)
            continue;
        proxy_tls_drop(listener->tls);
        listener->tls = proxy_tls_hold(stage->listen_tls[i]);
        proxy_acceptor_serve(deployment->acceptor, listener, dependencies[i].name, i);
    }
}

static void commit(const staging *stage)
{
    proxy_deployment *deployment = stage->deployment;
    commit_listeners(stage);
    if (stage->moves_admin)
        proxy_admin_listen(deployment->admin, stage->admin);
    if (stage->admin)
        proxy_log("admin: listening on %s", stage->admin->bound.shown);
    if (!proxy_snapshot_take_effect(stage->snapshot))
        proxy_log("warning: out of memory, so some budgets, breakers and limits stay as they were");
    atomic_store(&deployment->shared->meter.limit, stage->config->max_buffered);
    deployment->acceptor->max_connections = stage->config->max_connections;
    for (size_t i = 0; i < deployment->shared->worker_count; i++)
        proxy_update_install(stage->updates[i]);
    proxy_snapshot_drop(deployment->snapshot);
    deployment->snapshot = proxy_snapshot_hold(stage->snapshot);
}

respite_code proxy_deploy(proxy_deployment *deployment, proxy_pending *pending,
                          respite_error *error)
{
    staging stage = {deployment, pending->snapshot, pending->snapshot->config, pending->listen_tls};
    rsp_ledger_service *ledger =
        pending->ledger ? pending->ledger : atomic_load(&deployment->shared->ledger);
    bool is_staged = stage_updates(&stage, error) == RESPITE_OK &&
                     stage_listeners(&stage, error) == RESPITE_OK &&
                     stage_admin(&stage, error) == RESPITE_OK &&
                     start_listening(&stage, error) == RESPITE_OK &&
                     configure_ledger(&stage, ledger, error) == RESPITE_OK;
    if (is_staged) {
        atomic_store(&deployment->shared->ledger, ledger);
        commit(&stage);
        pending->ledger = NULL;
    } else {
        abandon(&stage);
    }
    proxy_pending_discard(pending);
    free(stage.updates);
    return is_staged ? RESPITE_OK : error->code;
}

/* ---- Upgrading ---- */

/* The admin port's comes after those of the dependencies. Any may be NULL. */
static proxy_listener *listener_at(const proxy_deployment *deployment, size_t index)
{
    return index < listener_count(deployment) ? deployment->listeners[index]
                                              : proxy_admin_listener(deployment->admin);
}

void proxy_deployment_offer(const proxy_deployment *deployment, proxy_upgrade *upgrade)
{
    for (size_t i = 0; i <= listener_count(deployment); i++) {
        const proxy_listener *each = listener_at(deployment, i);
        if (each && each->bound.kind != PROXY_SOCKET_MANAGED)
            proxy_upgrade_offer(upgrade, each->bound.fd, each->bound.kind,
                                each->dependency ? each->dependency : "");
    }
    for (size_t i = 0; i < deployment->inherited->count; i++) {
        const proxy_inherited_socket *each = &deployment->inherited->sockets[i];
        if (each->kind == PROXY_SOCKET_MANAGED)
            proxy_upgrade_offer(upgrade, each->fd, each->kind, "");
    }
}

void proxy_deployment_share(proxy_deployment *deployment, bool is_shared)
{
    for (size_t i = 0; i <= listener_count(deployment); i++) {
        proxy_listener *each = listener_at(deployment, i);
        if (each)
            each->bound.is_shared = is_shared || each->bound.kind == PROXY_SOCKET_MANAGED;
    }
}
