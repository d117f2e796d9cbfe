/* Single steps of looking after a ledger, for the public functions and a proxy's own threads. */
#ifndef RSP_LEDGER_MAINTENANCE_H
#define RSP_LEDGER_MAINTENANCE_H

#include "ledger/ledger.h"
#include "ledger/page.h"

/* How many records a step of purging or lapsing takes. On SQLite, claims wait behind it. */
static inline int64_t rsp_maintenance_step(const respite_ledger *ledger)
{
    return rsp_database_is_server(ledger->database) ? 1000 : 100;
}

/* Sleeps as long as the step begun at `start` took, so that other processes get the write lock. */
void rsp_rest_after_step(respite_time start);

/* Commits queries that end in rsp_query_settle(). `*settled` is false if it was overtaken. */
respite_code rsp_commit_settlement(respite_ledger *ledger, rsp_query *queries, size_t count,
                                   bool *settled, respite_error *error);

/* What one status query came to. */
typedef struct rsp_finding {
    respite_outcome outcome;
    bool overtaken;          /* someone else settled the record meanwhile */
    respite_time settles_in; /* if it was absent but asked too soon: how much too soon */
    respite_time hold;       /* how long its status endpoint is to be left alone */
    bool unasked;            /* no query was made, for that reason */
    char why[240];
} rsp_finding;

/* Gives a query's whole answer, as respite_inquiry_header() and respite_inquiry_answer() do. */
void rsp_inquiry_tell(respite_inquiry *inquiry, const rsp_whole_answer *answer);

/* Says that the query went without reconcile.headers. Call it before giving the answer. */
void rsp_inquiry_note_withheld(respite_inquiry *inquiry);

/* Sets the finding's `hold` and `unasked`. */
void rsp_inquiry_hold(respite_inquiry *inquiry, respite_time hold, bool unasked);

/* Asks once about an unknown record, and settles it if the answer allows. */
respite_code rsp_reconcile_record(respite_ledger *ledger, const rsp_record *record,
                                  const respite_reconciler *reconciler, rsp_finding *finding,
                                  respite_error *error);

#endif
