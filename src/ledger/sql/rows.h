/*
 * The statements that find and change a record. Each function returns a query for rsp_sql_run(),
 * which borrows the function's arguments. None begins or ends a transaction.
 *
 * Inside an application's transaction: rsp_query_find(); with no row, rsp_query_claim(); if that
 * changed nothing, find again; otherwise work, and then rsp_query_settle().
 */
#ifndef RSP_LEDGER_SQL_ROWS_H
#define RSP_LEDGER_SQL_ROWS_H

#include "idempotency/store.h"
#include "ledger/sql/sql.h"

/* What names a record. */
typedef struct rsp_locator {
    const char *key, *dependency, *scope;
} rsp_locator;

/* What a claim writes. */
typedef struct rsp_claim_row {
    const char *dependency, *route; /* borrowed */
    rsp_identity identity;
    int64_t token; /* random: it shows who the owner is */
    respite_time lease, ttl;
    bool replay;
    respite_time settle;
    char *absent; /* "404,410", or NULL */
} rsp_claim_row;

/*
 * Rules on a request as rsp_identify() does, and for CLAIM fills in `row`, which must then be
 * freed. `route` may be NULL. `error` says why a decision is UNREACHABLE.
 */
rsp_decision rsp_claim_row_init(rsp_claim_row *row, const char *dependency, const char *route,
                                const respite_policy *policy, const rsp_keyed_request *request,
                                respite_error *error);
void rsp_claim_row_free(rsp_claim_row *row);

static inline rsp_locator rsp_claim_row_locator(const rsp_claim_row *row)
{
    return (rsp_locator){row->identity.key, row->dependency, row->identity.scope};
}

/* A record's state at `now_ms`, from its columns. False if it has expired. */
bool rsp_row_state(rsp_text column, int64_t due_ms, int64_t now_ms, rsp_state *state);

/* What a request finds under its key. Start from {0}, and drop `memory`. */
typedef struct rsp_found {
    bool exists; /* a record that has expired does not */
    rsp_reply reply;
    rsp_answer_hold *memory; /* what `reply.stored` points into */

    /* These three name an answer. */
    int64_t token, answer_size;
    rsp_state state;
    bool answer_omitted; /* it was too long to be read, so `reply` means nothing */
} rsp_found;

rsp_query rsp_query_find(const rsp_claim_row *row, int64_t longest_answer, rsp_found *found);

/*
 * Changes one row if the key is now ours: it was free, had expired, or was ours already. On
 * PostgreSQL it waits for a transaction that holds the key.
 */
rsp_query rsp_query_claim(const rsp_claim_row *row);

/* A change to a record that is not done, by whoever knows its token. */
typedef struct rsp_settlement {
    rsp_next_state next;
    rsp_text answer;          /* encoded, or {0} */
    respite_time first_query; /* for UNKNOWN: how soon to ask about it */
} rsp_settlement;

/* Changes one row, unless the record has gone, is done, or has another owner. */
rsp_query rsp_query_settle(rsp_locator locator, int64_t token, const rsp_settlement *settlement);

/* Changes one row on the same condition, but only so as to lock it. */
rsp_query rsp_query_lock(rsp_locator locator, int64_t token);

/* On that condition too, adds a resolution to the history. `why` may be NULL. */
rsp_query rsp_query_add_history(rsp_locator locator, int64_t token, bool applied, const char *by,
                                const char *why);

/* Deletes the history that has expired. */
rsp_query rsp_query_purge_history(void);

/* Deletes up to `limit` records that have expired. */
rsp_query rsp_query_purge(int64_t limit);

/* Marks up to `limit` records whose lease has run out as unknown. */
rsp_query rsp_query_lapse(int64_t limit);

/* Counts a status query that settled nothing, and sets the time of the next. */
rsp_query rsp_query_postpone(rsp_locator locator, int64_t token, respite_time pause);

#endif
