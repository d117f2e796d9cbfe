/* The quick half of a start or a reload: all that can fail is staged first, and then committed. */
#include "proxy/server/deployment.h"

#include "proxy/telemetry/log.h"

#include <unistd.h>

typedef struct staging {
    proxy_deployment *deployment;
    proxy_generation *generation;
    const respite_config *config;
    proxy_cluster_set **directories; /* one for each worker */
    proxy_door **doors;              /* one for each dependency; some are in use already */
    bool moves_admin;
    proxy_admin *admin;
    proxy_listener admin_listener;
} staging;

static size_t door_count(const proxy_deployment *deployment)
{
    return deployment->doors ? deployment->generation->config->dependency_count : 0;
}

/* ---- Staging ---- */

static respite_code start_workers(proxy_deployment *deployment, int64_t threads,
                                  respite_error *error)
{
    proxy_acceptor *porch = &deployment->porch;
    size_t count = threads > 0 ? (size_t)threads : uv_available_parallelism();
    porch->workers = calloc(count, sizeof(proxy_worker *));
    if (!porch->workers)
        return rsp_fail_memory(error);
    for (; porch->worker_count < count; porch->worker_count++) {
        porch->workers[porch->worker_count] = proxy_worker_start(&deployment->commons, error);
        if (!porch->workers[porch->worker_count])
            return error->code;
    }
    return RESPITE_OK;
}

static respite_code stage_directories(staging *stage, respite_error *error)
{
    const proxy_acceptor *porch = &stage->deployment->porch;
    if (!porch->workers &&
        start_workers(stage->deployment, stage->config->threads, error) != RESPITE_OK)
        return error->code;
    stage->directories = calloc(porch->worker_count, sizeof(proxy_cluster_set *));
    if (!stage->directories)
        return rsp_fail_memory(error);
    for (size_t i = 0; i < porch->worker_count; i++) {
        stage->directories[i] = proxy_cluster_set_new(&porch->workers[i]->loop, stage->generation,
                                                      i, porch->worker_count);
        if (!stage->directories[i])
            return rsp_fail_memory(error);
    }
    return RESPITE_OK;
}

static proxy_door *door_in_use(const proxy_deployment *deployment,
                               const rsp_config_dependency *dependency)
{
    for (size_t i = 0; i < door_count(deployment); i++) {
        if (proxy_listens_alike(&deployment->generation->config->dependencies[i], dependency))
            return deployment->doors[i];
    }
    return NULL;
}

static respite_code stage_doors(staging *stage, respite_error *error)
{
    stage->doors = calloc(stage->config->dependency_count, sizeof(proxy_door *));
    if (!stage->doors)
        return rsp_fail_memory(error);
    for (size_t i = 0; i < stage->config->dependency_count; i++) {
        const rsp_config_dependency *dependency = &stage->config->dependencies[i];
        if (dependency->listen.kind == RSP_ADDRESS_NONE)
            continue;
        stage->doors[i] = door_in_use(stage->deployment, dependency);
        if (!stage->doors[i])
            stage->doors[i] =
                proxy_door_bind(&stage->deployment->porch, &dependency->listen, error);
        if (!stage->doors[i]) {
            rsp_error_context(error, "%s", dependency->name);
            return error->code;
        }
    }
    return RESPITE_OK;
}

static respite_code stage_admin(staging *stage, respite_error *error)
{
    proxy_deployment *deployment = stage->deployment;
    const rsp_address *address = &stage->config->admin;
    stage->moves_admin = !deployment->generation ||
                         rsp_address_compare(&deployment->generation->config->admin, address) != 0;
    if (!stage->moves_admin || address->kind == RSP_ADDRESS_NONE)
        return RESPITE_OK;
    if (proxy_listener_bind(&stage->admin_listener, address, error) == RESPITE_OK)
        stage->admin = proxy_admin_start(&deployment->loop.uv, stage->admin_listener.fd,
                                         deployment->viewer, deployment, error);
    if (stage->admin)
        return RESPITE_OK;
    rsp_error_context(error, "admin");
    return error->code;
}

static respite_code start_listening(const staging *stage, respite_error *error)
{
    for (size_t i = 0; i < stage->config->dependency_count; i++) {
        if (stage->doors[i] &&
            proxy_listener_listen(&stage->doors[i]->listener, error) != RESPITE_OK)
            return error->code;
    }
    return RESPITE_OK;
}

static respite_code configure_keeper(const staging *stage, rsp_ledger_service *keeper,
                                     respite_error *error)
{
    if (!keeper)
        return RESPITE_OK;
    rsp_buffer routes = {0};
    for (size_t i = 0; i < stage->config->dependency_count; i++) {
        const proxy_service *service = &stage->generation->services[i];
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
            : rsp_ledger_service_configure(keeper, (rsp_ledger_service_route *)routes.data,
                                           routes.size / sizeof(rsp_ledger_service_route), error);
    rsp_buffer_free(&routes);
    return code;
}

static void abandon(staging *stage)
{
    for (size_t i = 0; stage->directories && i < stage->deployment->porch.worker_count; i++) {
        if (stage->directories[i])
            proxy_cluster_set_drop(stage->directories[i]);
    }
    for (size_t i = 0; stage->doors && i < stage->config->dependency_count; i++) {
        if (stage->doors[i] && !stage->doors[i]->dependency)
            proxy_door_close(stage->doors[i]);
    }
    free(stage->doors);
    proxy_admin_stop(stage->admin);
    proxy_listener_forget(&stage->admin_listener);
}

/* ---- Committing ---- */

void proxy_deployment_close_doors(proxy_deployment *deployment)
{
    for (size_t i = 0; i < door_count(deployment); i++)
        proxy_door_close(deployment->doors[i]);
    free(deployment->doors);
    deployment->doors = NULL;
}

void proxy_deployment_close_admin(proxy_deployment *deployment)
{
    proxy_admin_stop(deployment->admin);
    proxy_listener_forget(&deployment->admin_listener);
    deployment->admin = NULL;
}

static void commit_doors(const staging *stage)
{
    proxy_deployment *deployment = stage->deployment;
    for (size_t i = 0; i < stage->config->dependency_count; i++) {
        proxy_door *door = stage->doors[i];
        const char *name = stage->config->dependencies[i].name;
        if (!door)
            continue;
        if (door->dependency)
            deployment->doors[door->index] = NULL;
        else
            proxy_log("%s: listening on %s", name, door->listener.shown);
    }
    /* Callers that wait at a door that goes are still the old generation's. */
    proxy_deployment_close_doors(deployment);
    for (size_t i = 0; i < stage->config->dependency_count; i++) {
        if (stage->doors[i])
            proxy_door_assign(stage->doors[i], stage->config->dependencies[i].name, i);
    }
    deployment->doors = stage->doors;
}

static void commit(const staging *stage)
{
    proxy_deployment *deployment = stage->deployment;
    commit_doors(stage);
    if (stage->moves_admin) {
        proxy_deployment_close_admin(deployment);
        deployment->admin = stage->admin;
        deployment->admin_listener = stage->admin_listener;
        if (stage->admin)
            proxy_log("admin: listening on %s", stage->admin_listener.shown);
    }
    proxy_generation_take_effect(stage->generation);
    atomic_store(&deployment->commons.meter.limit, stage->config->max_buffered);
    deployment->porch.max_connections = stage->config->max_connections;
    for (size_t i = 0; i < deployment->porch.worker_count; i++)
        proxy_worker_install(deployment->porch.workers[i], stage->directories[i]);
    proxy_generation_drop(deployment->generation);
    deployment->generation = stage->generation;
}

respite_code proxy_deploy(proxy_deployment *deployment, proxy_pending *draft, respite_error *error)
{
    staging stage = {deployment, draft->generation, draft->generation->config};
    rsp_ledger_service *keeper =
        draft->keeper ? draft->keeper : atomic_load(&deployment->commons.keeper);
    bool is_staged = stage_directories(&stage, error) == RESPITE_OK &&
                     stage_doors(&stage, error) == RESPITE_OK &&
                     stage_admin(&stage, error) == RESPITE_OK &&
                     start_listening(&stage, error) == RESPITE_OK &&
                     configure_keeper(&stage, keeper, error) == RESPITE_OK;
    if (is_staged) {
        atomic_store(&deployment->commons.keeper, keeper);
        commit(&stage);
        *draft = (proxy_pending){0};
    } else {
        abandon(&stage);
        proxy_pending_discard(draft);
    }
    free(stage.directories);
    return is_staged ? RESPITE_OK : error->code;
}
