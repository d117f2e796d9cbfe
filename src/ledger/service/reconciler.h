/*
 * Reconciliation in the background. When each record is next asked about is kept in the ledger, so
 * proxies that share one share the work, and a restart forgets nothing.
 */
#ifndef RSP_LEDGER_SERVICE_RECONCILER_H
#define RSP_LEDGER_SERVICE_RECONCILER_H

#include "ledger/service/background.h"
#include "ledger/service/targets.h"

typedef struct rsp_reconciler {
    rsp_background job;
    rsp_reconcile_targets *targets; /* or NULL */
    respite_time scan_interval, next_scan;
} rsp_reconciler;

/* From zero, once `job` has been initialised. */
respite_code rsp_reconciler_start(rsp_reconciler *reconciler, respite_error *error);

/* Takes over `targets`. It looks for records that are due every `interval`. */
void rsp_reconciler_configure(rsp_reconciler *reconciler, rsp_reconcile_targets *targets,
                              respite_time interval);

/* Once its threads have ended. */
void rsp_reconciler_destroy(rsp_reconciler *reconciler);

#endif
