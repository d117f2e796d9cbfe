/* The reconciler's copy of a configuration: whose records to ask about, and how. */
#ifndef RSP_LEDGER_SERVICE_TARGETS_H
#define RSP_LEDGER_SERVICE_TARGETS_H

#include "ledger/service/service.h"
#include "ledger/service/status_client.h"

typedef struct rsp_reconcile_target {
    char *name;
    respite_time interval;   /* the least of its routes' */
    respite_time next_look;  /* when a record is next due, or RESPITE_NEVER */
    respite_time held_until; /* it has asked to be left alone, or its breaker is open */
    bool busy;               /* a thread is at it, and alone may use the rest */
    respite_time lines_since;
    int lines; /* logged since then, about records that stay unknown */
} rsp_reconcile_target;

/* It outlasts a reload for as long as a query uses it. */
typedef struct rsp_reconcile_targets {
    size_t holders;
    rsp_status_client *client;
    respite_time interval; /* the least of all, or RESPITE_NEVER */
    size_t count;
    rsp_reconcile_target items[]; /* in order of name */
} rsp_reconcile_targets;

/* NULL on failure. It has one holder. */
rsp_reconcile_targets *rsp_reconcile_targets_new(const rsp_ledger_service_route *routes,
                                                 size_t count, respite_canceller *canceller,
                                                 respite_error *error);

/* NULL if there is none. */
rsp_reconcile_target *rsp_reconcile_targets_find(rsp_reconcile_targets *targets, rsp_text name);

/* The last holder frees it. Accepts NULL. */
void rsp_reconcile_targets_drop(rsp_reconcile_targets *targets);

#endif
