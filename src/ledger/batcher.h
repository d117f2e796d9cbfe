/*
 * Sees claims through the database, for callers that block and for event loops alike. One thread
 * looks keys up, and another writes: all that has arrived during one commit shares the next. What
 * is owed to the ledger, an answer or the release of an unused claim, is tried until it is written.
 * It goes before new claims, or has a third thread if the database takes two writers. A new claim
 * that could not be committed in time, for all that is ahead of it, is refused at once.
 */
#ifndef RSP_LEDGER_BATCHER_H
#define RSP_LEDGER_BATCHER_H

#include "ledger/claim.h"
#include "ledger/sql/database.h"

typedef struct rsp_batcher rsp_batcher;

/* Its threads start with the first claim. NULL if memory ran out. */
rsp_batcher *rsp_batcher_new(rsp_database *database);

/* Where someone waits for a claim's task. It is theirs, and must stay put until it is ready. */
typedef struct rsp_ticket {
    /* Runs at most once, on any thread, with the batcher locked: it may only wake the waiter. */
    void (*ready)(struct rsp_ticket *ticket);
    rsp_admission admission; /* for a settlement, only `error` is set */
    rsp_claim *claim;        /* the batcher's */
} rsp_ticket;

/* Takes over a claim that is new or has ended. For one that has ended, `ticket` may be NULL. */
void rsp_batcher_submit(rsp_batcher *batcher, rsp_claim *claim, rsp_ticket *ticket);

/* Stops waiting. If the ticket was not ready it is made so now, with a failure. */
void rsp_batcher_give_up(rsp_batcher *batcher, rsp_ticket *ticket);

/* How many settlements and releases are still to be written. */
size_t rsp_batcher_owed(rsp_batcher *batcher);

/*
 * Writes what is owed until `deadline`, fails if any is left, and frees the batcher. If a thread is
 * stuck in the database, `*stuck` is set: the batcher is then leaked, as the database must be.
 */
respite_code rsp_batcher_close(rsp_batcher *batcher, respite_time deadline, bool *stuck,
                               respite_error *error);

/* Around fork(). A child forgets the claims, which are its parent's to finish. */
void rsp_batcher_freeze(rsp_batcher *batcher);
void rsp_batcher_thaw(rsp_batcher *batcher, bool in_child);

#endif
