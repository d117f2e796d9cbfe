/* The main thread: starts the proxy, and on signals reloads, upgrades and drains it. */
#include "proxy/server/server.h"

#include "base/clock.h"
#include "base/units.h"
#include "proxy/server/deployment.h"
#include "proxy/server/notify.h"
#include "proxy/telemetry/log.h"

#include <ares.h>
#include <inttypes.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#define LEDGER_POLL (50 * RESPITE_MILLISECOND)

static const int handled_signals[] = {SIGHUP, SIGTERM, SIGINT, SIGUSR1, SIGUSR2, SIGCHLD};

typedef struct server {
    const proxy_options *options;
    proxy_loop loop;
    proxy_shared shared;
    proxy_acceptor acceptor;
    proxy_inherited inherited;
    proxy_deployment deployment;
    proxy_signal signals[RSP_COUNT(handled_signals)];

    bool reloading, reload_wanted;
    proxy_job reload;
    proxy_pending pending;
    respite_code reload_code;
    respite_error reload_error;
    int64_t reload_failures;

    proxy_upgrade upgrade;
    bool upgrade_wanted;
    bool reopen_wanted; /* of a successor, which may have opened the log before it was rotated */
    int64_t upgrade_failures;

    bool draining;
    bool stopping; /* by a signal, rather than for a successor */
    proxy_timer drain_over;
} server;

static proxy_view view(void *context)
{
    server *self = context;
    return (proxy_view){
        .snapshot = self->deployment.snapshot,
        .ledger = atomic_load(&self->shared.ledger),
        .draining = self->stopping,
        .connections = atomic_load(&self->shared.connections),
        .buffered = rsp_max(atomic_load(&self->shared.meter.used), 0),
        .refused = atomic_load(&self->shared.refused),
        .reload_failures = self->reload_failures,
        .log_lines_dropped = proxy_access_log_dropped(self->shared.access_log),
        .upgrade_failures = self->upgrade_failures,
        .spans_dropped = proxy_tracer_dropped(self->shared.tracer),
    };
}

static void do_what_is_wanted(server *self);

/* ---- Reloading ---- */

static void start_reload(server *self)
{
    self->reloading = true;
    proxy_notify("RELOADING=1\nMONOTONIC_USEC=%" PRId64, respite_now() / RSP_MICROSECOND);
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
    if (!self->draining)
        proxy_notify("READY=1");
    do_what_is_wanted(self);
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
    self->draining = true;
    proxy_deployment_close_listeners(&self->deployment);
    tell_workers(self, proxy_worker_drain);
    proxy_loop_set_timer(loop, &self->drain_over,
                         rsp_add(loop->now, self->deployment.snapshot->config->drain));
}

/* After an upgrade the first signal changes nothing: systemd sends one to both processes. */
static void stop_on_signal(server *self)
{
    if (self->stopping) {
        proxy_loop_set_timer(&self->loop, &self->drain_over, self->loop.now);
    } else if (!self->draining) {
        proxy_log("draining for up to %s; a second signal ends that",
                  rsp_show_duration(self->deployment.snapshot->config->drain).text);
        proxy_notify("STOPPING=1");
        proxy_upgrade_cancel(&self->upgrade);
        drain(self);
    }
    self->stopping = true;
}

static void on_workers_finished(proxy_loop_message *message)
{
    server *self = PROXY_OWNER(message, server, shared.finished);
    proxy_timers_remove(&self->loop.timers, &self->drain_over);
    proxy_admin_finish(self->deployment.admin);
}

/* ---- Upgrading ---- */

static void note_failed_upgrade(server *self, const char *what, const char *why)
{
    self->upgrade_failures++;
    proxy_log("the upgrade failed, and this process goes on: %s%s", what, why);
}

static void start_upgrade(server *self)
{
    respite_error error;
    if (getpid() == 1) {
        note_failed_upgrade(self, "it is PID 1, ",
                            "so its exit would stop the container; replace the container instead");
        return;
    }
    self->reopen_wanted = false;
    proxy_deployment_offer(&self->deployment, &self->upgrade);
    if (proxy_upgrade_start(&self->upgrade, self->options->command_line, &error) == RESPITE_OK)
        proxy_log("upgrading: process %d is starting", (int)self->upgrade.successor);
    else
        note_failed_upgrade(self, "", error.message);
}

static void finish_upgrade(proxy_upgrade *upgrade, pid_t successor, const char *trouble)
{
    server *self = PROXY_OWNER(upgrade, server, upgrade);
    if (trouble) {
        note_failed_upgrade(self, "the new one ", trouble);
        do_what_is_wanted(self);
        return;
    }
    proxy_notify("MAINPID=%d\nREADY=1", (int)successor);
    proxy_deployment_share(&self->deployment, true);
    proxy_admin_listen(self->deployment.admin, NULL);
    drain(self);
    proxy_log("process %d has taken over; draining for up to %s", (int)successor,
              rsp_show_duration(self->deployment.snapshot->config->drain).text);
    if (self->reload_wanted || self->reopen_wanted)
        kill(successor, self->reload_wanted ? SIGHUP : SIGUSR1);
}

/* ---- Signals ---- */

/*
 * Reloads and upgrades both change the listeners, so they take turns. A SIGHUP during either asks
 * for another reload, since the file may have changed again.
 */
static void do_what_is_wanted(server *self)
{
    if (self->reloading || self->upgrade.successor != 0 || self->draining)
        return;
    if (self->reload_wanted) {
        self->reload_wanted = false;
        start_reload(self);
    } else if (self->upgrade_wanted) {
        self->upgrade_wanted = false;
        start_upgrade(self);
    }
}

static void on_signal(proxy_signal *signal, int number)
{
    server *self = signal->context;
    if (number == SIGHUP || number == SIGUSR1) {
        proxy_access_log_reopen(self->shared.access_log);
        self->reopen_wanted = true;
        self->reload_wanted |= number == SIGHUP;
    } else if (number == SIGUSR2 && (self->draining || self->upgrade.successor != 0)) {
        proxy_log("SIGUSR2 is ignored: %s",
                  self->draining ? "this process is draining" : "an upgrade is under way");
    } else if (number == SIGUSR2) {
        self->upgrade_wanted = true;
    } else if (number == SIGCHLD) {
        proxy_upgrade_reap(&self->upgrade);
    } else {
        stop_on_signal(self);
    }
    do_what_is_wanted(self);
}

/* Until then a signal to stop has its usual effect, and the others have none. */
static void handle_signals(server *self)
{
    for (size_t i = 0; i < RSP_COUNT(handled_signals); i++) {
        self->signals[i] = (proxy_signal){on_signal, self};
        proxy_signal_open(&self->signals[i], &self->loop, handled_signals[i]);
    }
}

/* ---- Starting and stopping ---- */

/* A predecessor may still be reaching it, and taking over would turn keyed writes away. */
static void await_ledger(server *self)
{
    rsp_ledger_service *ledger = self->pending.ledger;
    for (bool has_said = false; ledger && proxy_inherited_has_predecessor(&self->inherited) &&
                                !rsp_ledger_service_is_up(ledger);
         has_said = true) {
        if (!has_said)
            proxy_log("waiting for the ledger before taking over");
        rsp_sleep_until(respite_now() + LEDGER_POLL);
    }
}

/* A predecessor tells the service manager of us itself, since only it is believed until then. */
static respite_code become_ready(server *self, respite_error *error)
{
    bool is_successor = proxy_inherited_has_predecessor(&self->inherited);
    if (!proxy_inherited_take_over(&self->inherited))
        return rsp_fail(error, RESPITE_ERROR_SYSTEM,
                        "the old process gave up waiting for this one");
    proxy_deployment_share(&self->deployment, false);
    if (!is_successor)
        proxy_notify("READY=1");
    return RESPITE_OK;
}

static respite_code start(server *self, respite_error *error)
{
    const char *log_path = self->options->access_log;
    if (!(self->deployment.admin = proxy_admin_new(&self->loop, view, self)))
        return rsp_fail_memory(error);
    if (proxy_inherited_read(&self->inherited, error) != RESPITE_OK ||
        (log_path && !(self->shared.access_log = proxy_access_log_open(log_path, error))) ||
        proxy_tracer_open(&self->shared.tracer, error) != RESPITE_OK ||
        proxy_pending_prepare(&self->pending, NULL, self->options, error) != RESPITE_OK)
        return error->code;
    await_ledger(self);
    handle_signals(self);
    if (proxy_deploy(&self->deployment, &self->pending, error) != RESPITE_OK)
        return error->code;
    return become_ready(self, error);
}

/* Signals are ignored from here on, so that what the ledger is still owed gets written. */
static void stop(server *self)
{
    self->draining = true;
    proxy_deployment_close_listeners(&self->deployment);
    if (self->deployment.admin)
        proxy_admin_listen(self->deployment.admin, NULL);
    proxy_workers_stop(&self->shared);
    proxy_acceptor_close(&self->acceptor);
    proxy_inherited_free(&self->inherited);
    for (size_t i = 0; i < RSP_COUNT(handled_signals); i++)
        proxy_signal_close(&self->signals[i]);
    proxy_loop_finish(&self->loop);
    proxy_loop_close(&self->loop);
    free(self->deployment.admin);
    rsp_ledger_service_close(atomic_load(&self->shared.ledger));
    proxy_access_log_close(self->shared.access_log);
    proxy_tracer_close(self->shared.tracer);
    proxy_snapshot_drop(self->deployment.snapshot);
}

static respite_code run(server *self, respite_error *error)
{
    self->shared.main_loop = &self->loop;
    self->shared.finished.deliver = on_workers_finished;
    self->acceptor = (proxy_acceptor){&self->loop, &self->shared};
    self->deployment =
        (proxy_deployment){&self->loop, &self->shared, &self->acceptor, &self->inherited};
    self->upgrade = (proxy_upgrade){&self->loop, finish_upgrade};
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
    signal(SIGUSR1, SIG_IGN);
    signal(SIGUSR2, SIG_IGN);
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
