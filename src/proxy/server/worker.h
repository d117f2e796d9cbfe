/* A thread that serves callers on a loop of its own. */
#ifndef PROXY_SERVER_WORKER_H
#define PROXY_SERVER_WORKER_H

#include "ledger/service/client.h"
#include "proxy/telemetry/access_log.h"
#include "proxy/upstream/directory.h"

/* What all threads share. */
typedef struct proxy_shared {
    proxy_meter meter;
    _Atomic int64_t connections, refused;
    proxy_access_log *access_log;         /* or NULL */
    _Atomic(rsp_ledger_service *) keeper; /* NULL until a configuration names a ledger */
    _Atomic size_t working;               /* threads that have not finished */
    uv_async_t *finished;                 /* rung by each as it does */
} proxy_shared;

typedef struct proxy_worker {
    proxy_loop loop;
    proxy_shared *commons;
    proxy_cluster_set *directory; /* of the generation in force */
    rsp_ledger_client *desk;      /* opened for the first claim */
    LIST_HEAD(, proxy_caller) callers;
    LIST_HEAD(, proxy_exchange) exchanges;
    bool draining, aborting;
    proxy_timer trim;
    proxy_mail drain, abort;
    pthread_t thread;
} proxy_worker;

/* ---- For the thread that owns the workers ---- */

/* NULL on failure. */
proxy_worker *proxy_worker_start(proxy_shared *commons, respite_error *error);

/* New requests follow `directory` from now on, and the worker owns it. */
void proxy_worker_install(proxy_worker *worker, proxy_cluster_set *directory);

/* It closes idle connections, and finishes when its calls have. */
void proxy_worker_drain(proxy_worker *worker);

/* During a drain: it cancels the calls that are left. */
void proxy_worker_abort(proxy_worker *worker);

/* Waits for a draining worker to finish, and frees it. */
void proxy_worker_join(proxy_worker *worker);

/* ---- For its own thread ---- */

/* Says that a request or a connection has ended: memory may be spare, or a drain complete. */
void proxy_worker_note_end(proxy_worker *worker);

/* NULL if there is no ledger, or no memory. */
rsp_ledger_client *proxy_worker_ledger(proxy_worker *worker);

#endif
