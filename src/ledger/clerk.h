/*
 * Sees claims through the database, for callers that block and for event loops alike. One thread
 * looks keys up, and another writes: all that has arrived during one commit shares the next. What
 * is owed to the ledger, an answer or the release of an unused claim, is tried until it is written.
 */
#ifndef RSP_LEDGER_CLERK_H
#define RSP_LEDGER_CLERK_H

#include "ledger/claim.h"
#include "ledger/database.h"

typedef struct rsp_clerk rsp_clerk;

/* Its threads start with the first claim. NULL if memory ran out. */
rsp_clerk *rsp_clerk_new(rsp_database *database);

/* Where someone waits for a claim's task. It is theirs, and must stay put until it is ready. */
typedef struct rsp_ticket {
    /* Runs at most once, on any thread, with the clerk locked: it may only wake the waiter. */
    void (*ready)(struct rsp_ticket *ticket);
    rsp_admission admission; /* for a settlement, only `error` is set */
    rsp_claim *claim;        /* the clerk's */
} rsp_ticket;

/* Takes over a claim that is new or has ended. For one that has ended, `ticket` may be NULL. */
void rsp_clerk_submit(rsp_clerk *clerk, rsp_claim *claim, rsp_ticket *ticket);

/* Stops waiting. If the ticket was not ready it is made so now, with a failure. */
void rsp_clerk_give_up(rsp_clerk *clerk, rsp_ticket *ticket);

/* How many settlements and releases are still to be written. */
size_t rsp_clerk_owed(rsp_clerk *clerk);

/*
 * Writes what is owed until `deadline`, fails if any is left, and frees the clerk. If a thread is
 * stuck in the database, `*stuck` is set: the clerk is then leaked, as the database must be.
 */
respite_code rsp_clerk_close(rsp_clerk *clerk, respite_time deadline, bool *stuck,
                             respite_error *error);

/* Around fork(). A child forgets the claims, which are its parent's to finish. */
void rsp_clerk_freeze(rsp_clerk *clerk);
void rsp_clerk_thaw(rsp_clerk *clerk, bool in_child);

#endif
