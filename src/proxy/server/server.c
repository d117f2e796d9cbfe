/* The main thread: starts the proxy, reloads it on SIGHUP, and drains it on SIGTERM. */
#include "proxy/server/server.h"

#include "base/units.h"
#include "proxy/server/deployment.h"
#include "proxy/telemetry/log.h"

#include <ares.h>
#include <signal.h>
#include <stdlib.h>

static const int handled_signals[] = {SIGHUP, SIGTERM, SIGINT};

typedef struct server {
    const proxy_options *options;
    proxy_loop loop;
    proxy_shared shared;
    proxy_acceptor acceptor;
    proxy_deployment deployment;
    proxy_signal signals[RSP_COUNT(handled_signals)];

    bool reloading, reload_wanted;
    proxy_job reload;
    proxy_pending pending;
    respite_code reload_code;
    respite_error reload_error;
    int64_t reload_failures;

    bool draining;
    proxy_timer drain_over;
} server;

static proxy_view view(void *context)
{
    server *self = context;
    return (proxy_view){
        .snapshot = self->deployment.snapshot,
        .ledger = atomic_load(&self->shared.ledger),
        .draining = self->draining,
        .connections = atomic_load(&self->shared.connections),
        .buffered = rsp_max(atomic_load(&self->shared.meter.used), 0),
        .refused = atomic_load(&self->shared.refused),
        .reload_failures = self->reload_failures,
        .log_lines_dropped = proxy_access_log_dropped(self->shared.access_log),
    };
}

/* ---- Reloading ---- */

/* A signal during a reload asks for another, since the file may have changed again. */
static void reload(server *self)
{
    self->reload_wanted = self->reloading;
    if (self->reloading || self->draining)
        return;
    self->reloading = true;
    proxy_loop_start_job(&self->loop, &self->reload);
}

static void prepare_reload(proxy_job *job)
{
    server *self = PROXY_OWNER(job, server, reload);
    self->reload_code = proxy_pending_prepare(&self->pending, self->deployment.snapshot,
                                              self->options, &self->reload_error);
}

static void finish_reload(proxy_job *job)
{
    server *self = PROXY_OWNER(job, server, reload);
    self->reloading = false;
    if (self->draining) {
        proxy_pending_discard(&self->pending);
    } else if (self->reload_code == RESPITE_OK &&
               proxy_deploy(&self->deployment, &self->pending, &self->reload_error) == RESPITE_OK) {
        proxy_log("reloaded");
    } else {
        self->reload_failures++;
        proxy_log("the reload failed, and the old configuration stays: %s",
                  self->reload_error.message);
    }
    if (self->reload_wanted)
        reload(self);
}

/* ---- Draining ---- */

static void tell_workers(server *self, void (*tell)(proxy_worker *worker))
{
    for (size_t i = 0; i < self->shared.worker_count; i++)
        tell(self->shared.workers[i]);
}

static void end_drain(proxy_timer *timer)
{
    proxy_log("cancelling the calls that are still in flight");
    tell_workers(PROXY_OWNER(timer, server, drain_over), proxy_worker_abort);
}

static void drain(server *self)
{
    proxy_loop *loop = &self->loop;
    if (self->draining) {
        proxy_loop_set_timer(loop, &self->drain_over, loop->now);
        return;
    }
    respite_time limit = self->deployment.snapshot->config->drain;
    self->draining = true;
    proxy_log("draining for up to %s; a second signal ends that", rsp_show_duration(limit).text);
    proxy_deployment_close_listeners(&self->deployment);
    tell_workers(self, proxy_worker_drain);
    proxy_loop_set_timer(loop, &self->drain_over, rsp_add(loop->now, limit));
}

static void on_workers_finished(proxy_loop_message *message)
{
    proxy_loop_break(&PROXY_OWNER(message, server, shared.finished)->loop);
}

static void on_signal(proxy_signal *signal, int number)
{
    server *self = signal->context;
    if (number == SIGHUP) {
        proxy_access_log_reopen(self->shared.access_log);
        reload(self);
    } else {
        drain(self);
    }
}

/* ---- Starting and stopping ---- */

/* Until then a signal to stop has its usual effect, and a SIGHUP has none. */
static void handle_signals(server *self)
{
    for (size_t i = 0; i < RSP_COUNT(handled_signals); i++) {
        self->signals[i] = (proxy_signal){on_signal, self};
        proxy_signal_open(&self->signals[i], &self->loop, handled_signals[i]);
    }
}

static respite_code start(server *self, respite_error *error)
{
    const char *log_path = self->options->access_log;
    if (!(self->deployment.admin = proxy_admin_new(&self->loop, view, self)))
        return rsp_fail_memory(error);
    if (log_path && !(self->shared.access_log = proxy_access_log_open(log_path, error)))
        return error->code;
    if (proxy_pending_prepare(&self->pending, NULL, self->options, error) != RESPITE_OK)
        return error->code;
    handle_signals(self);
    return proxy_deploy(&self->deployment, &self->pending, error);
}

/* Signals are ignored from here on, so that what the ledger is still owed gets written. */
static void stop(server *self)
{
    self->draining = true;
    proxy_workers_stop(&self->shared);
    if (self->deployment.admin)
        proxy_admin_close(self->deployment.admin);
    proxy_acceptor_close(&self->acceptor);
    for (size_t i = 0; i < RSP_COUNT(handled_signals); i++)
        proxy_signal_close(&self->signals[i]);
    proxy_loop_finish(&self->loop);
    proxy_loop_close(&self->loop);
    free(self->deployment.admin);
    rsp_ledger_service_close(atomic_load(&self->shared.ledger));
    proxy_access_log_close(self->shared.access_log);
    proxy_snapshot_drop(self->deployment.snapshot);
}

static respite_code run(server *self, respite_error *error)
{
    self->shared.main_loop = &self->loop;
    self->shared.finished.deliver = on_workers_finished;
    self->acceptor = (proxy_acceptor){&self->loop, &self->shared};
    self->deployment = (proxy_deployment){&self->loop, &self->shared, &self->acceptor};
    self->reload = (proxy_job){prepare_reload, finish_reload};
    self->drain_over.fire = end_drain;
    ares_library_init(ARES_LIB_INIT_ALL);
    proxy_acceptor_open(&self->acceptor);
    respite_code code = start(self, error);
    if (code == RESPITE_OK)
        proxy_loop_run(&self->loop);
    stop(self);
    ares_library_cleanup();
    return code;
}

respite_code proxy_serve(const proxy_options *options, respite_error *error)
{
    signal(SIGPIPE, SIG_IGN);
    signal(SIGHUP, SIG_IGN);
    server *self = calloc(1, sizeof *self);
    if (!self)
        return rsp_fail_memory(error);
    self->options = options;
    respite_code code = proxy_loop_open(&self->loop, &self->shared.meter, error);
    if (code == RESPITE_OK)
        code = run(self, error);
    free(self);
    return code;
}
