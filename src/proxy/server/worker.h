/* A thread that serves callers on a loop of its own. These functions are for the main thread. */
#ifndef PROXY_SERVER_WORKER_H
#define PROXY_SERVER_WORKER_H

#include "ledger/service/service.h"
#include "proxy/telemetry/access_log.h"
#include "proxy/telemetry/tracer.h"
#include "proxy/upstream/cluster_set.h"

typedef struct proxy_worker proxy_worker;

/* What all threads share. */
typedef struct proxy_shared {
    proxy_meter meter;
    _Atomic int64_t connections, refused;
    proxy_access_log *access_log;         /* or NULL */
    proxy_tracer *tracer;                 /* or NULL */
    _Atomic(rsp_ledger_service *) ledger; /* NULL until a configuration names one */

    proxy_worker **workers; /* the main thread's */
    size_t worker_count;
    _Atomic size_t working; /* workers that have not finished */
    proxy_loop *main_loop;
    proxy_loop_message finished; /* posted to that by the last of them */
} proxy_shared;

/* Starts `count` of them in `shared`. After a failure some may be running. */
respite_code proxy_workers_start(proxy_shared *shared, size_t count, respite_error *error);

/* Drains them, waits for them to finish, and frees them. */
void proxy_workers_stop(proxy_shared *shared);

/* One worker's part of a new configuration. Making it can fail, and installing it cannot. */
typedef struct proxy_update proxy_update;

/* NULL if memory ran out. */
proxy_update *proxy_update_new(proxy_worker *worker, proxy_snapshot *snapshot);

/* Each uses it up. Once it is installed, new requests follow its snapshot. */
void proxy_update_install(proxy_update *update);
void proxy_update_discard(proxy_update *update);

/* Gives it a connection to the snapshot's dependency of this index. False if memory ran out. */
bool proxy_worker_adopt(proxy_worker *worker, int fd, const proxy_address *from, size_t index,
                        proxy_tls *tls);

/* It closes idle connections, and finishes when its calls have. */
void proxy_worker_drain(proxy_worker *worker);

/* During a drain: it cancels the calls that are left. */
void proxy_worker_abort(proxy_worker *worker);

#endif
