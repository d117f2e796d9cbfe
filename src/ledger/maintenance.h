/* Single steps of looking after a ledger, for the public functions and a proxy's own threads. */
#ifndef RSP_LEDGER_MAINTENANCE_H
#define RSP_LEDGER_MAINTENANCE_H

#include "ledger/ledger.h"
#include "ledger/page.h"

/* How many records a step of purging or lapsing takes: few, since claims wait behind it. */
#define RSP_MAINTENANCE_STEP 100

/* Sleeps as long as the step begun at `start` took, so that other processes get the write lock. */
void rsp_rest_after_step(respite_time start);

/* Settles a record as it was read. `*settled` is false if someone else has done so meanwhile. */
respite_code rsp_settle_record(respite_ledger *ledger, const rsp_record *record,
                               const rsp_settlement *settlement, bool *settled,
                               respite_error *error);

/* What one status query came to. */
typedef struct rsp_finding {
    respite_outcome outcome;
    bool overtaken;          /* someone else settled the record meanwhile */
    respite_time settles_in; /* if it was absent but asked too soon: how much too soon */
    char why[240];
} rsp_finding;

/* Asks once about an unknown record, and settles it if the answer allows. */
respite_code rsp_reconcile_record(respite_ledger *ledger, const rsp_record *record,
                                  const respite_reconciler *reconciler, rsp_finding *finding,
                                  respite_error *error);

#endif
