/* A worker's life: its thread, changes of generation, the return of spare memory, and draining. */
#include "proxy/server/worker.h"

#include "proxy/exchange/exchange.h"

#define QUIET_SPELL (500 * RESPITE_MILLISECOND)

static bool is_drained(const proxy_worker *worker)
{
    return worker->draining && LIST_EMPTY(&worker->callers) && LIST_EMPTY(&worker->exchanges);
}

void proxy_worker_note_end(proxy_worker *worker)
{
    proxy_loop *loop = &worker->loop;
    if (is_drained(worker))
        uv_stop(&loop->uv);
    proxy_loop_set_timer(loop, &worker->trim, loop->now + QUIET_SPELL);
}

static void trim(proxy_timer *timer)
{
    proxy_memory_trim(&PROXY_OWNER(timer, proxy_worker, trim)->loop.memory);
}

rsp_ledger_client *proxy_worker_ledger(proxy_worker *worker)
{
    rsp_ledger_service *keeper = atomic_load(&worker->commons->keeper);
    if (!worker->desk && keeper)
        worker->desk = rsp_ledger_client_open(keeper, &worker->loop.uv, NULL);
    return worker->desk;
}

/* A connection belongs to the address that it came to, whichever dependency is there now. */
static proxy_cluster *successor(proxy_cluster_set *directory, const proxy_cluster *old)
{
    for (size_t i = 0; i < directory->site_count; i++) {
        proxy_cluster *site = &directory->sites[i];
        if (proxy_listens_alike(site->service->config, old->service->config))
            return site;
    }
    return NULL;
}

static void on_directory(proxy_mail *mail)
{
    proxy_cluster_set *directory = PROXY_OWNER(mail, proxy_cluster_set, arrival);
    proxy_worker *worker = PROXY_OWNER(directory->loop, proxy_worker, loop);
    proxy_cluster_set *old = worker->directory;
    worker->directory = directory;
    if (!old)
        return;
    proxy_cluster_set_inherit(directory, old);
    proxy_caller *caller = NULL;
    LIST_FOREACH (caller, &worker->callers, entry) {
        if (caller->site && !(caller->site = successor(directory, caller->site)))
            proxy_caller_dismiss(caller);
    }
    proxy_cluster_set_retire(old);
    proxy_cluster_set_drop(old);
}

void proxy_worker_install(proxy_worker *worker, proxy_cluster_set *directory)
{
    directory->arrival.deliver = on_directory;
    proxy_loop_post(&worker->loop, &directory->arrival);
}

static void on_drain(proxy_mail *mail)
{
    proxy_worker *worker = PROXY_OWNER(mail, proxy_worker, drain);
    worker->draining = true;
    proxy_caller *caller = NULL;
    LIST_FOREACH (caller, &worker->callers, entry)
        proxy_caller_dismiss(caller);
    proxy_worker_note_end(worker);
}

void proxy_worker_drain(proxy_worker *worker)
{
    proxy_loop_post(&worker->loop, &worker->drain);
}

/* Those that wait at the ledger go first, to get its decision or the answer that it holds up. */
static void on_abort(proxy_mail *mail)
{
    proxy_worker *worker = PROXY_OWNER(mail, proxy_worker, abort);
    worker->aborting = true;
    rsp_ledger_client_hurry(worker->desk);
    for (proxy_exchange *each = LIST_FIRST(&worker->exchanges), *next; each; each = next) {
        next = LIST_NEXT(each, entry);
        proxy_exchange_abort(each);
    }
    for (proxy_caller *each = LIST_FIRST(&worker->callers), *next; each; each = next) {
        next = LIST_NEXT(each, entry);
        proxy_caller_close(each);
    }
}

void proxy_worker_abort(proxy_worker *worker)
{
    proxy_loop_post(&worker->loop, &worker->abort);
}

static void *work(void *context)
{
    proxy_worker *worker = context;
    uv_run(&worker->loop.uv, UV_RUN_DEFAULT);
    rsp_ledger_client_close(worker->desk);
    if (worker->directory)
        proxy_cluster_set_drop(worker->directory);
    proxy_loop_stop(&worker->loop);
    uv_run(&worker->loop.uv, UV_RUN_DEFAULT);
    atomic_fetch_sub(&worker->commons->working, 1);
    uv_async_send(worker->commons->finished);
    return NULL;
}

static void free_worker(proxy_worker *worker)
{
    proxy_loop_close(&worker->loop);
    free(worker);
}

proxy_worker *proxy_worker_start(proxy_shared *commons, respite_error *error)
{
    proxy_worker *worker = calloc(1, sizeof *worker);
    if (!worker) {
        rsp_fail_memory(error);
        return NULL;
    }
    if (proxy_loop_open(&worker->loop, &commons->meter, error) != RESPITE_OK) {
        free(worker);
        return NULL;
    }
    worker->commons = commons;
    worker->trim.fire = trim;
    worker->drain.deliver = on_drain;
    worker->abort.deliver = on_abort;
    int status = pthread_create(&worker->thread, NULL, work, worker);
    if (status == 0) {
        atomic_fetch_add(&commons->working, 1);
        return worker;
    }
    rsp_fail(error, RESPITE_ERROR_SYSTEM, "cannot start a thread: %s", strerror(status));
    proxy_loop_stop(&worker->loop);
    uv_run(&worker->loop.uv, UV_RUN_DEFAULT);
    free_worker(worker);
    return NULL;
}

void proxy_worker_join(proxy_worker *worker)
{
    pthread_join(worker->thread, NULL);
    free_worker(worker);
}
