/*
 * One attempt: the caller of a pool. It sends the request, keeps its timeouts, tells the engine how
 * it ended, and sends its answer where it belongs:
 *
 *   a success      goes to the caller from its first byte of content, and is reported at its end
 *   a failure      is reported at that byte, and kept until the engine stops or tries again
 *   under a claim  is held whole, unless it is a stream of events or outgrows idempotency.max_body
 */
#ifndef PROXY_EXCHANGE_ATTEMPT_H
#define PROXY_EXCHANGE_ATTEMPT_H

#include "base/random.h"
#include "idempotency/record.h"
#include "proxy/exchange/reply.h"
#include "proxy/exchange/target.h"
#include "proxy/exchange/upload.h"
#include "proxy/telemetry/telemetry.h"

typedef struct proxy_attempt proxy_attempt;

/* What a call's attempts work with. It outlives them. */
typedef struct proxy_attempt_context {
    proxy_loop *loop;
    proxy_task *task; /* deferred when there is something for proxy_attempt_advance() to do */
    rsp_random *random;
    _Atomic int64_t *refused;
    proxy_target *target;
    const proxy_request *request;
    proxy_upload *upload;
    proxy_reply *reply;
    proxy_record *record;
    respite_call *call;
    rsp_request_class class;
    bool is_claimed;
    respite_time suspended; /* the loop's, when the call began */
} proxy_attempt_context;

/* How an attempt ended. */
typedef struct proxy_attempt_result {
    respite_ending ending;
    proxy_trouble trouble;
    const char *note;     /* static, or NULL */
    const char *endpoint; /* or NULL */
} proxy_attempt_result;

/* What others may know of it. */
typedef struct proxy_attempt_state {
    bool has_left;    /* a byte of the request may have */
    bool has_won;     /* its answer is healthy or has been handed on, so no other can stand */
    bool is_reported; /* the engine has its `result`. It may go on, and then keeps a slot */
    bool was_last;    /* no other attempt was open then */
    bool has_failed;  /* it has no answer, and never will */
    bool is_late;     /* under a claim: it timed out, and listens on for the ledger's sake */
    bool is_relaying; /* its answer is the caller's */
    proxy_attempt_result result;
} proxy_attempt_state;

/* For the attempt that the engine has opened in `lane`. NULL if memory ran out. */
proxy_attempt *proxy_attempt_new(const proxy_attempt_context *context, unsigned lane);

/* Resets its stream, if that is open, and says nothing to the engine. Accepts NULL. */
void proxy_attempt_free(proxy_attempt *attempt);

static inline const proxy_attempt_state *proxy_attempt_state_of(const proxy_attempt *attempt)
{
    return (const proxy_attempt_state *)attempt; /* its first member */
}

/* Whether all of its answer has come. */
bool proxy_attempt_is_whole(const proxy_attempt *attempt);

/* Connects, sends, times out: whatever is due. */
void proxy_attempt_advance(proxy_attempt *attempt);

/* When it must next advance, if nothing happens. */
respite_time proxy_attempt_deadline(const proxy_attempt *attempt);

/* How much of the upload it no longer needs. */
int64_t proxy_attempt_sent(const proxy_attempt *attempt);

/* Ends it, because the caller has gone. */
void proxy_attempt_cancel(proxy_attempt *attempt);

/* Gives up the slot that it has kept since its report. */
void proxy_attempt_free_slot(proxy_attempt *attempt);

/* Sends the caller what fits of its answer. `verdict` is NULL until the call has ended. */
void proxy_attempt_relay(proxy_attempt *attempt, const proxy_verdict *verdict);

/* How far it came. Unless `whole` is NULL, the result may point there, and into the attempt. */
rsp_claim_ending proxy_attempt_claim_ending(const proxy_attempt *attempt, rsp_whole_answer *whole);

#endif
