/* The main thread: starts the proxy, reloads it on SIGHUP, and drains it on SIGTERM. */
#include "proxy/server/server.h"

#include "base/units.h"
#include "proxy/server/deployment.h"
#include "proxy/telemetry/log.h"

#include <ares.h>
#include <signal.h>

static const int handled_signals[] = {SIGHUP, SIGTERM, SIGINT};

typedef struct server {
    proxy_deployment deployment;
    const proxy_options *options;
    uv_signal_t signals[RSP_COUNT(handled_signals)];

    bool reloading, reload_wanted;
    uv_work_t reload;
    proxy_pending draft;
    respite_code reload_code;
    respite_error reload_error;
    int64_t reload_failures;

    bool draining;
    proxy_timer drain_over;
    uv_async_t worker_finished;
} server;

static proxy_view view(void *context)
{
    const server *self = PROXY_OWNER(context, server, deployment);
    proxy_shared *commons = &((proxy_deployment *)context)->commons;
    const proxy_generation *generation = self->deployment.generation;
    return (proxy_view){
        .config = generation->config,
        .dependencies = generation->dependencies,
        .draining = self->draining,
        .connections = atomic_load(&commons->connections),
        .buffered = rsp_max(atomic_load(&commons->meter.used), 0),
        .refused = atomic_load(&commons->refused),
        .reload_failures = self->reload_failures,
        .log_lines_dropped = proxy_access_log_dropped(commons->access_log),
        .keeper = atomic_load(&commons->keeper),
    };
}

/* ---- Reloading ---- */

static void reload(server *self);

static void prepare_reload(uv_work_t *work)
{
    server *self = PROXY_OWNER(work, server, reload);
    self->reload_code =
        proxy_pending_prepare(&self->draft, &self->deployment, self->options, &self->reload_error);
}

static void finish_reload(uv_work_t *work, int status)
{
    (void)status;
    server *self = PROXY_OWNER(work, server, reload);
    proxy_loop_enter(work->loop);
    self->reloading = false;
    if (self->draining) {
        proxy_pending_discard(&self->draft);
    } else if (self->reload_code == RESPITE_OK &&
               proxy_deploy(&self->deployment, &self->draft, &self->reload_error) == RESPITE_OK) {
        proxy_log("reloaded");
    } else {
        self->reload_failures++;
        proxy_log("the reload failed, and the old configuration stays: %s",
                  self->reload_error.message);
    }
    if (self->reload_wanted)
        reload(self);
}

/* A signal during a reload asks for another, since the file may have changed again. */
static void reload(server *self)
{
    self->reload_wanted = self->reloading;
    if (self->reloading || self->draining)
        return;
    self->reloading = true;
    uv_queue_work(&self->deployment.loop.uv, &self->reload, prepare_reload, finish_reload);
}

/* ---- Draining ---- */

static void tell_workers(server *self, void (*tell)(proxy_worker *worker))
{
    const proxy_acceptor *porch = &self->deployment.porch;
    for (size_t i = 0; i < porch->worker_count; i++)
        tell(porch->workers[i]);
}

static void end_drain(proxy_timer *timer)
{
    proxy_log("cancelling the calls that are still in flight");
    tell_workers(PROXY_OWNER(timer, server, drain_over), proxy_worker_abort);
}

static void drain(server *self)
{
    proxy_deployment *deployment = &self->deployment;
    proxy_loop *loop = &deployment->loop;
    if (self->draining) {
        proxy_loop_set_timer(loop, &self->drain_over, loop->now);
        return;
    }
    respite_time limit = deployment->generation->config->drain;
    self->draining = true;
    proxy_log("draining for up to %s; a second signal ends that", rsp_show_duration(limit).text);
    proxy_deployment_close_doors(deployment);
    tell_workers(self, proxy_worker_drain);
    proxy_loop_set_timer(loop, &self->drain_over, rsp_add(loop->now, limit));
}

static void on_worker_finished(uv_async_t *async)
{
    server *self = PROXY_OWNER(async, server, worker_finished);
    if (atomic_load(&self->deployment.commons.working) == 0)
        uv_stop(async->loop);
}

static void on_signal(uv_signal_t *handle, int number)
{
    server *self = handle->data;
    proxy_loop_enter(handle->loop);
    if (number == SIGHUP) {
        proxy_access_log_reopen(self->deployment.commons.access_log);
        reload(self);
    } else {
        drain(self);
    }
}

/* ---- Starting and stopping ---- */

/* Until then a signal to stop has its usual effect, and a SIGHUP has none. */
static void handle_signals(server *self)
{
    for (size_t i = 0; i < RSP_COUNT(handled_signals); i++)
        uv_signal_start(&self->signals[i], on_signal, handled_signals[i]);
}

static respite_code start(server *self, respite_error *error)
{
    proxy_deployment *deployment = &self->deployment;
    const char *log_path = self->options->access_log;
    if (log_path && !(deployment->commons.access_log = proxy_access_log_open(log_path, error)))
        return error->code;
    if (proxy_pending_prepare(&self->draft, deployment, self->options, error) != RESPITE_OK)
        return error->code;
    handle_signals(self);
    return proxy_deploy(deployment, &self->draft, error);
}

static void open_handles(server *self)
{
    proxy_deployment *deployment = &self->deployment;
    for (size_t i = 0; i < RSP_COUNT(handled_signals); i++) {
        uv_signal_init(&deployment->loop.uv, &self->signals[i]);
        self->signals[i].data = self;
    }
    uv_async_init(&deployment->loop.uv, &self->worker_finished, on_worker_finished);
    self->drain_over.fire = end_drain;
    deployment->commons.finished = &self->worker_finished;
    deployment->viewer = view;
    deployment->porch = (proxy_acceptor){&deployment->loop, &deployment->commons};
    proxy_acceptor_open(&deployment->porch);
}

/* What the ledger is still owed gets written, whatever signals come meanwhile. */
static void close_handles(server *self)
{
    for (size_t i = 0; i < RSP_COUNT(handled_signals); i++) {
        uv_close((uv_handle_t *)&self->signals[i], NULL);
        signal(handled_signals[i], SIG_IGN);
    }
    uv_close((uv_handle_t *)&self->worker_finished, NULL);
}

static void stop(server *self)
{
    proxy_deployment *deployment = &self->deployment;
    self->draining = true;
    tell_workers(self, proxy_worker_drain);
    tell_workers(self, proxy_worker_join);
    free(deployment->porch.workers);
    proxy_deployment_close_admin(deployment);
    proxy_acceptor_close(&deployment->porch);
    close_handles(self);
    proxy_loop_stop(&deployment->loop);
    uv_run(&deployment->loop.uv, UV_RUN_DEFAULT);
    proxy_loop_close(&deployment->loop);
    rsp_ledger_service_close(atomic_load(&deployment->commons.keeper));
    proxy_access_log_close(deployment->commons.access_log);
    proxy_generation_drop(deployment->generation);
    proxy_registry_clear(&deployment->registry);
}

respite_code proxy_serve(const proxy_options *options, respite_error *error)
{
    signal(SIGPIPE, SIG_IGN);
    signal(SIGHUP, SIG_IGN);
    server *self = calloc(1, sizeof *self);
    if (!self)
        return rsp_fail_memory(error);
    self->options = options;
    proxy_deployment *deployment = &self->deployment;
    respite_code code = proxy_loop_open(&deployment->loop, &deployment->commons.meter, error);
    if (code == RESPITE_OK) {
        ares_library_init(ARES_LIB_INIT_ALL);
        open_handles(self);
        code = start(self, error);
        if (code == RESPITE_OK)
            uv_run(&deployment->loop.uv, UV_RUN_DEFAULT);
        stop(self);
        ares_library_cleanup();
    }
    free(self);
    return code;
}
