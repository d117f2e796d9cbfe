/* A worker's life: its connections, changes of configuration, spare memory, and draining. */
#include "proxy/server/worker.h"

#include "proxy/server/negotiate.h"

#include <stdlib.h>

#define QUIET_SPELL (500 * RESPITE_MILLISECOND)

/* From a caller. */
typedef struct connection {
    proxy_inbound inbound;
    proxy_handler handler;
    proxy_target *target; /* NULL once a reload has closed the address that it came to */
    char address[INET6_ADDRSTRLEN];
    LIST_ENTRY(connection) entry;
} connection;

/* One on its way from the acceptor. */
typedef struct handoff {
    proxy_loop_message message;
    connection *connection;
    int fd;
    size_t index;
    proxy_tls *tls;
} handoff;

struct proxy_update {
    proxy_loop_message message;
    proxy_worker *worker;
    proxy_cluster_set *clusters;
};

struct proxy_worker {
    proxy_loop loop;
    proxy_shared *shared;
    size_t index;
    proxy_cluster_set *clusters; /* of the snapshot in force */
    LIST_HEAD(, connection) connections;
    proxy_exchanges exchanges;
    proxy_telemetry telemetry;
    bool draining;
    proxy_timer trim;
    proxy_loop_message drain, abort;
    proxy_task close_all;
    pthread_t thread;
};

/* A request or a connection has ended, so memory may be spare, or a drain complete. */
static void note_end(proxy_worker *worker)
{
    proxy_loop *loop = &worker->loop;
    if (worker->draining && LIST_EMPTY(&worker->connections) &&
        proxy_exchanges_are_done(&worker->exchanges))
        proxy_loop_break(loop);
    proxy_loop_set_timer(loop, &worker->trim, loop->now + QUIET_SPELL);
}

static void trim(proxy_timer *timer)
{
    proxy_memory_trim(&PROXY_OWNER(timer, proxy_worker, trim)->loop.memory);
}

static void on_exchange_ended(proxy_exchanges *exchanges)
{
    note_end(PROXY_OWNER(exchanges, proxy_worker, exchanges));
}

static rsp_ledger_service *ledger_of(proxy_exchanges *exchanges)
{
    return atomic_load(&PROXY_OWNER(exchanges, proxy_worker, exchanges)->shared->ledger);
}

/* ---- Connections ---- */

static proxy_worker *worker_of(const connection *self)
{
    return PROXY_OWNER(self->inbound.loop, proxy_worker, loop);
}

static proxy_upstream *open_exchange(proxy_handler *handler, proxy_caller *caller,
                                     const proxy_arrival *arrival)
{
    connection *self = PROXY_OWNER(handler, connection, handler);
    if (!self->target)
        return NULL;
    return proxy_exchange_open(&worker_of(self)->exchanges, self->target, caller, arrival);
}

static void on_closed(proxy_inbound *inbound)
{
    connection *self = PROXY_OWNER(inbound, connection, inbound);
    proxy_worker *worker = worker_of(self);
    atomic_fetch_sub(&worker->shared->connections, 1);
    LIST_REMOVE(self, entry);
    free(self);
    note_end(worker);
}

static void on_handoff(proxy_loop_message *message)
{
    handoff *arrived = PROXY_OWNER(message, handoff, message);
    connection *self = arrived->connection;
    proxy_worker *worker = worker_of(self);
    self->target = proxy_cluster_set_target(worker->clusters, arrived->index);
    LIST_INSERT_HEAD(&worker->connections, self, entry);
    if (!proxy_negotiate(&self->inbound, arrived->fd, arrived->tls))
        on_closed(&self->inbound);
    proxy_tls_drop(arrived->tls);
    free(arrived);
}

bool proxy_worker_adopt(proxy_worker *worker, int fd, const proxy_address *from, size_t index,
                        proxy_tls *tls)
{
    connection *self = malloc(sizeof *self);
    handoff *sent = self ? malloc(sizeof *sent) : NULL;
    if (!sent) {
        free(self);
        return false;
    }
    *self = (connection){{&worker->loop, &self->handler, self->address, .closed = on_closed},
                         {open_exchange}};
    *sent = (handoff){{on_handoff}, self, fd, index, proxy_tls_hold(tls)};
    proxy_address_show(from, self->address);
    atomic_fetch_add(&worker->shared->connections, 1);
    proxy_loop_post(&worker->loop, &sent->message);
    return true;
}

/* ---- Reloading ---- */

/*
 * A connection belongs to the address that it came to, whichever dependency is there now. But one
 * that came without TLS, or without a certificate, must not outlast a rule that asks for it.
 */
static proxy_target *target_at(proxy_cluster_set *clusters, const rsp_config_dependency *old)
{
    const respite_config *config = proxy_cluster_set_snapshot(clusters)->config;
    for (size_t i = 0; i < config->dependency_count; i++) {
        const rsp_config_dependency *each = &config->dependencies[i];
        if (proxy_listens_alike(each, old) &&
            proxy_tls_admits_alike(each->scope.policy, old->scope.policy))
            return proxy_cluster_set_target(clusters, i);
    }
    return NULL;
}

static void on_update(proxy_loop_message *message)
{
    proxy_update *update = PROXY_OWNER(message, proxy_update, message);
    proxy_worker *worker = update->worker;
    proxy_cluster_set *old = worker->clusters;
    worker->clusters = update->clusters;
    free(update);
    proxy_cluster_set_start(worker->clusters, old);
    if (!old)
        return;
    connection *each = NULL;
    LIST_FOREACH (each, &worker->connections, entry) {
        if (each->target && !(each->target = target_at(worker->clusters, each->target->config)))
            each->inbound.ops->drain(&each->inbound);
    }
    proxy_cluster_set_retire(old);
    proxy_cluster_set_drop(old);
}

proxy_update *proxy_update_new(proxy_worker *worker, proxy_snapshot *snapshot)
{
    proxy_update *update = malloc(sizeof *update);
    if (!update)
        return NULL;
    *update = (proxy_update){{on_update}, worker};
    update->clusters =
        proxy_cluster_set_new(&worker->loop, snapshot, worker->index, worker->shared->worker_count);
    if (update->clusters)
        return update;
    free(update);
    return NULL;
}

void proxy_update_install(proxy_update *update)
{
    proxy_loop_post(&update->worker->loop, &update->message);
}

void proxy_update_discard(proxy_update *update)
{
    proxy_cluster_set_drop(update->clusters);
    free(update);
}

/* ---- Draining ---- */

static void on_drain(proxy_loop_message *message)
{
    proxy_worker *worker = PROXY_OWNER(message, proxy_worker, drain);
    worker->draining = true;
    connection *each = NULL;
    LIST_FOREACH (each, &worker->connections, entry)
        each->inbound.ops->drain(&each->inbound);
    note_end(worker);
}

void proxy_worker_drain(proxy_worker *worker)
{
    proxy_loop_post(&worker->loop, &worker->drain);
}

static void close_all(proxy_task *task)
{
    proxy_worker *worker = PROXY_OWNER(task, proxy_worker, close_all);
    for (connection *each = LIST_FIRST(&worker->connections), *next; each; each = next) {
        next = LIST_NEXT(each, entry);
        each->inbound.ops->close(&each->inbound);
    }
}

/* Codecs write from a task, so closing waits its turn behind those. */
static void on_abort(proxy_loop_message *message)
{
    proxy_worker *worker = PROXY_OWNER(message, proxy_worker, abort);
    proxy_exchanges_abort(&worker->exchanges);
    proxy_loop_defer(&worker->loop, &worker->close_all);
}

void proxy_worker_abort(proxy_worker *worker)
{
    proxy_loop_post(&worker->loop, &worker->abort);
}

/* ---- Starting and stopping ---- */

static void *work(void *context)
{
    proxy_worker *worker = context;
    proxy_shared *shared = worker->shared;
    proxy_loop_run(&worker->loop);
    if (worker->clusters) {
        proxy_cluster_set_retire(worker->clusters);
        proxy_cluster_set_drop(worker->clusters);
    }
    proxy_loop_finish(&worker->loop);
    if (atomic_fetch_sub(&shared->working, 1) == 1)
        proxy_loop_post(shared->main_loop, &shared->finished);
    return NULL;
}

static respite_code start(proxy_worker *worker, proxy_shared *shared, respite_error *error)
{
    proxy_telemetry *telemetry = &worker->telemetry;
    *telemetry =
        (proxy_telemetry){shared->access_log, shared->tracer, (unsigned)shared->worker_count};
    if (rsp_entropy(&telemetry->random, sizeof telemetry->random, error) != RESPITE_OK ||
        proxy_loop_open(&worker->loop, &shared->meter, error) != RESPITE_OK)
        return error->code;
    worker->shared = shared;
    worker->index = shared->worker_count;
    worker->exchanges = (proxy_exchanges){.loop = &worker->loop,
                                          .refused = &shared->refused,
                                          .ledger = ledger_of,
                                          .ended = on_exchange_ended,
                                          .telemetry = telemetry};
    worker->trim.fire = trim;
    worker->drain.deliver = on_drain;
    worker->abort.deliver = on_abort;
    worker->close_all.run = close_all;
    int status = pthread_create(&worker->thread, NULL, work, worker);
    if (status == 0)
        return RESPITE_OK;
    proxy_loop_finish(&worker->loop);
    proxy_loop_close(&worker->loop);
    return rsp_fail(error, RESPITE_ERROR_SYSTEM, "cannot start a thread: %s", strerror(status));
}

respite_code proxy_workers_start(proxy_shared *shared, size_t count, respite_error *error)
{
    shared->workers = calloc(count, sizeof(proxy_worker *));
    while (shared->worker_count < count) {
        proxy_worker *worker = shared->workers ? calloc(1, sizeof *worker) : NULL;
        if (!worker)
            return rsp_fail_memory(error);
        if (start(worker, shared, error) != RESPITE_OK) {
            free(worker);
            return error->code;
        }
        shared->workers[shared->worker_count++] = worker;
        atomic_fetch_add(&shared->working, 1);
    }
    return RESPITE_OK;
}

void proxy_workers_stop(proxy_shared *shared)
{
    for (size_t i = 0; i < shared->worker_count; i++) {
        proxy_worker *worker = shared->workers[i];
        proxy_worker_drain(worker);
        pthread_join(worker->thread, NULL);
        proxy_loop_close(&worker->loop);
        free(worker);
    }
    free(shared->workers);
}
