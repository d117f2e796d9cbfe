/* What a keyed request gets when it is not sent: a stored answer, or a refusal. */
#ifndef RSP_IDEMPOTENCY_REPLY_H
#define RSP_IDEMPOTENCY_REPLY_H

#include "http/problem.h"
#include "idempotency/answer.h"
#include "policy/policy.h"

typedef enum rsp_decision {
    RSP_DECISION_UNREACHABLE, /* 503; zero, so that a decision nobody made sends nothing */
    RSP_DECISION_PASS,        /* the ledger has no part in it: send it as under `keys: none` */
    RSP_DECISION_CLAIM,       /* send it, but only under a claim */
    RSP_DECISION_NO_KEY,      /* 400 */
    RSP_DECISION_BAD_KEY,     /* 400 */
    RSP_DECISION_NO_ID,       /* 400: the body has nothing at reconcile.id */
    RSP_DECISION_TOO_LARGE,   /* 413 */
    RSP_DECISION_MISMATCH,    /* 422 */
    RSP_DECISION_IN_FLIGHT,   /* 409 */
    RSP_DECISION_DONE,        /* the stored answer */
    RSP_DECISION_NOT_KEPT,    /* 410 */
    RSP_DECISION_UNKNOWN,     /* the stored 5xx, or 502 */
    RSP_DECISION_BUSY,        /* 503: the ledger has more claims than it can commit in time */
    RSP_DECISION_NO_ROOM      /* 503: the stored answer does not fit in max_buffered just now */
} rsp_decision;

/* The answer that a decision gives. Its reason is `ledger`, and it took no attempts. */
typedef struct rsp_reply {
    rsp_decision decision;
    int status; /* 0 for PASS and CLAIM */
    respite_outcome outcome;
    int retry_after;    /* seconds for a Retry-After header, or 0 for none */
    bool forbids_retry; /* a server adds X-Should-Retry: false */
    bool replayed;      /* it is `stored`, and not a problem */
    rsp_stored_answer stored;
    const char *detail; /* static: a sentence for a person */
} rsp_reply;

/* The reply for a decision that needs no stored answer. */
rsp_reply rsp_reply_of(rsp_decision decision);

/* A reply as a message. It holds pointers into itself, so it must not move. */
typedef struct rsp_rendered_reply {
    rsp_whole_answer answer; /* a replay's text is borrowed from the reply's stored answer */
    rsp_buffer fields, problem;
    char retry_after[12];
} rsp_rendered_reply;

/*
 * A replay has its stored headers and Idempotent-Replayed; a problem has Content-Type, and perhaps
 * Retry-After. Neither has framing or a verdict. A NUL follows the body. False if memory ran out.
 * It must be freed either way.
 */
bool rsp_reply_render(const rsp_reply *reply, const respite_policy *policy, const char *dependency,
                      rsp_rendered_reply *out);
void rsp_rendered_reply_free(rsp_rendered_reply *rendered);

#endif
