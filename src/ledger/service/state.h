/* What the keeper's files share. */
#ifndef RSP_LEDGER_SERVICE_STATE_H
#define RSP_LEDGER_SERVICE_STATE_H

#include "ledger/maintenance.h"
#include "ledger/service/service.h"
#include "ledger/service/status_client.h"

#include <pthread.h>
#include <stdlib.h>

/* So many dependencies can have a slow status endpoint before another's queries must wait. */
#define PROXY_RECONCILERS 4

/* A dependency whose records are looked after. */
typedef struct rsp_reconcile_target {
    char *name;
    respite_dependency *dependency; /* for its gauge; valid only while the roster is in force */
    respite_time interval;          /* its routes' least, or RESPITE_NEVER if none reconciles */
    respite_time next_look;         /* RESPITE_NEVER while a thread is at it */
} rsp_reconcile_target;

/* One configuration. It outlasts a reload for as long as a query uses it. */
typedef struct rsp_reconcile_targets {
    size_t holders;
    rsp_status_client *client;
    respite_time interval; /* the least of all */
    size_t ward_count;
    rsp_reconcile_target wards[];
} rsp_reconcile_targets;

struct rsp_ledger_service {
    respite_ledger *ledger;
    rsp_ledger_service_log log;
    void *log_context;
    respite_canceller *canceller;
    pthread_t threads[1 + PROXY_RECONCILERS];
    size_t started;

    pthread_mutex_t mutex; /* guards the rest, and is never held across a wait for the ledger */
    pthread_cond_t changed;
    bool stopping;
    size_t running;
    rsp_reconcile_targets *roster;
    respite_error trouble; /* the latest failure, until the ledger works again */
    respite_time trouble_at, trouble_logged_at;
    bool trouble_logged;
    int64_t unknown;
    rsp_page oldest_unknown;
};

RSP_PRINTF(2) void rsp_ledger_service_say(rsp_ledger_service *keeper, const char *format, ...);

/* Notes a failure for /status, and logs it unless one was logged a moment ago. */
void rsp_ledger_service_note_trouble(rsp_ledger_service *keeper, const respite_error *error);

/* Notes that the ledger works, if nothing has failed since that moment. */
void rsp_ledger_service_note_health(rsp_ledger_service *keeper, respite_time since);

/* NULL on failure. It has one holder. */
rsp_reconcile_targets *rsp_reconcile_targets_new(const rsp_ledger_service_route *routes,
                                                 size_t count, respite_canceller *canceller,
                                                 respite_error *error);

/* With the keeper locked. The last holder frees it. Accepts NULL. */
void rsp_reconcile_targets_drop(rsp_reconcile_targets *roster);

/* The bodies of the threads. Each is entered and left with the keeper locked. */
void rsp_ledger_service_maintain(rsp_ledger_service *keeper);
void rsp_ledger_service_reconcile(rsp_ledger_service *keeper);

#endif
