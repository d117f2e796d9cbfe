/*
 * Drives the engine for one exchange, and owns its attempts. Every decision to attempt, wait or
 * stop is the engine's.
 */
#ifndef PROXY_EXCHANGE_CALL_H
#define PROXY_EXCHANGE_CALL_H

#include "engine/driver.h"
#include "proxy/exchange/attempt.h"

/* Start from zero up to `engine`, and fill in `context` up to its `call`. Others only read it. */
typedef struct proxy_call {
    proxy_attempt_context context;
    enum { PROXY_CALL_NONE, PROXY_CALL_BEGUN, PROXY_CALL_RUNNING, PROXY_CALL_ENDED } state;
    respite_time poll_at;
    proxy_loop_message slot_free; /* from the thread that freed it */
    bool has_queued;
    proxy_attempt *lanes[RSP_LANES]; /* attempts that the engine knows to be open */
    proxy_attempt *answer;           /* one that it is done with, whose answer may stand */
    proxy_attempt_result last;       /* of the attempt that ended last */
    rsp_claim_ending claim_ending;   /* of the last that has been freed */
    proxy_verdict verdict;           /* once it has ended */
    respite_call engine;
} proxy_call;

/* Starts its time. Until it runs, it may be begun anew. */
void proxy_call_begin(proxy_call *call, bool is_claimed);

/* Lets it make attempts. */
static inline void proxy_call_run(proxy_call *call)
{
    call->state = PROXY_CALL_RUNNING;
}

/* Does as the engine says, and advances each attempt. */
void proxy_call_advance(proxy_call *call);

/* When it must next advance, if nothing happens. */
respite_time proxy_call_deadline(const proxy_call *call);

/* Whether an answer that may stand is still arriving, though the call has ended. */
static inline bool proxy_call_is_reading(const proxy_call *call)
{
    return call->answer && !proxy_attempt_is_whole(call->answer);
}

/* Whether it has timed out under a claim, and is listening for an answer all the same. */
static inline bool proxy_call_is_late(const proxy_call *call)
{
    return call->answer && proxy_attempt_state_of(call->answer)->is_late;
}

/*
 * Sends the caller what it can have of the answer that stands. Unless `may_end`, a whole one
 * waits. False if there is no such answer.
 */
bool proxy_call_relay(proxy_call *call, bool may_end);

/* Ends a call that has begun and not run: as the ledger has decided, or at its caller's deadline.
 */
void proxy_call_stop_at_ledger(proxy_call *call, const rsp_reply *denial);
void proxy_call_miss_deadline(proxy_call *call);

/* The ledger does not have the call's end yet, so a retry is how the caller learns of it. */
static inline void proxy_call_allow_retry(proxy_call *call)
{
    call->verdict.forbids_retry = false;
}

/* For the ledger, once it has ended. The result may point to `whole`. */
rsp_claim_ending proxy_call_claim_ending(const proxy_call *call, rsp_whole_answer *whole);

/*
 * Ends it now, and drops any answer but the whole one with which it had stopped by itself. `reason`
 * is for a call that never began.
 */
void proxy_call_cancel(proxy_call *call, respite_reason reason);

/* Cancels it, and frees all that it holds. */
void proxy_call_close(proxy_call *call);

#endif
