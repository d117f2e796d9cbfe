/*
 * The long stored answers that are in memory. Each is read once however many replay it, and counts
 * against a budget from before it is read. Thread-safe.
 */
#ifndef RSP_LEDGER_REPLAYS_H
#define RSP_LEDGER_REPLAYS_H

#include "ledger/sql/rows.h"

#include <pthread.h>
#include <sys/queue.h>

/* Up to this size an answer comes with its lookup, and is neither shared nor counted. */
#define RSP_SHORT_ANSWER (INT64_C(16) * 1024)

typedef struct rsp_replays {
    pthread_mutex_t mutex;
    LIST_HEAD(, rsp_shared_answer) answers;
    int64_t bytes;
} rsp_replays;

void rsp_replays_init(rsp_replays *replays);

/* No answer may still be held. */
void rsp_replays_destroy(rsp_replays *replays);

typedef enum rsp_replay_status {
    RSP_REPLAY_READY,    /* `found` now has its reply and memory */
    RSP_REPLAY_RESERVED, /* read the answer, and pass it to rsp_replays_fill() */
    RSP_REPLAY_LOADING,  /* someone else is doing that: ask again soon */
    RSP_REPLAY_NO_ROOM
} rsp_replay_status;

/* For a record whose answer was omitted. RESERVED sets `*reservation`, which must be dropped. */
rsp_replay_status rsp_replays_get(rsp_replays *replays, rsp_replay_budget budget, rsp_found *found,
                                  rsp_answer_hold **reservation);

/* Takes over a reservation. If `found` has the answer that it was for, that is shared from now. */
void rsp_replays_fill(rsp_answer_hold *reservation, rsp_found *found);

#endif
