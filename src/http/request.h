/* What a request's method, key and deadline mean to the engine. */
#ifndef RSP_HTTP_REQUEST_H
#define RSP_HTTP_REQUEST_H

#include "policy/policy.h"

/* Whether this method gets a key under `send`, and needs one under `enforce`. */
static inline bool rsp_takes_key(const respite_policy *policy, rsp_text method)
{
    return rsp_list_has(&policy->idempotency.methods, method);
}

/* What is known of a request before it is sent. */
typedef struct rsp_request_traits {
    rsp_text method;
    bool has_key; /* it will carry an Idempotency-Key */
    bool claimed; /* it will be sent under a claim in the ledger */
} rsp_request_traits;

/* The engine's view of it, which judging its answers needs too. */
typedef struct rsp_request_class {
    unsigned flags;    /* for respite_begin_at(); clear RESPITE_HEDGEABLE if you cannot hedge it */
    bool key_honoured; /* it carries a key under `keys: send` */
} rsp_request_class;

rsp_request_class rsp_classify_request(const respite_policy *policy,
                                       const rsp_request_traits *traits);

/* The wait that a request header allows: RESPITE_NEVER for any other header, and for junk. */
respite_time rsp_header_timeout(rsp_text name, rsp_text value);

/* Whether this request header is baggage that holds RSP_BAGGAGE_RETRY. */
bool rsp_header_marks_retry(rsp_text name, rsp_text value);

/* The value of Respite-Timeout-Ms for the attempt in `lane`. At least 1. */
int64_t rsp_advertised_timeout_ms(const respite_call *call, unsigned lane, respite_time now);

/*
 * How long a pooled connection may have been idle and still carry a request with these flags.
 * `server_idle` is what its last answer's Keep-Alive said, or RESPITE_NEVER.
 */
respite_time rsp_idle_limit(const respite_policy *policy, unsigned flags, respite_time server_idle);

#endif
