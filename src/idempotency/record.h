/*
 * What a key, its record and an answer imply under `keys: enforce`. No I/O: the client, the proxy
 * and the in-transaction API all follow these rules.
 */
#ifndef RSP_IDEMPOTENCY_RECORD_H
#define RSP_IDEMPOTENCY_RECORD_H

#include "base/buffer.h"
#include "base/random.h"
#include "http/answer.h"
#include "http/names.h"

#include <respite/http.h>

/* ---- Stored answers (record_answer.c) ---- */

/* A view of an encoded answer. */
typedef struct rsp_stored_answer {
    int status;
    rsp_text phrase;
    rsp_text headers; /* "Name: value\r\n" for each, fit to be sent; none of them is framing */
    rsp_text body;
} rsp_stored_answer;

/* A whole answer, as it came. */
typedef struct rsp_whole_answer {
    int status;
    rsp_text phrase; /* may be empty */
    const rsp_header *headers;
    size_t header_count;
    rsp_text body;
} rsp_whole_answer;

/* Appends its encoding, less cookies, framing, hop-by-hop headers and Respite's own. */
void rsp_stored_answer_encode(rsp_buffer *out, const rsp_whole_answer *answer);

/* Takes any bytes, and returns false unless they are such an encoding. */
bool rsp_stored_answer_decode(rsp_text encoded, rsp_stored_answer *answer);

/* Takes the next header off the front of a copy of `headers`. False after the last. */
bool rsp_stored_header_next(rsp_text *headers, rsp_header *header);

/* ---- What a request gets (record.c) ---- */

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
    RSP_DECISION_UNKNOWN      /* the stored 5xx, or 502 */
} rsp_decision;

/* The answer that a decision gives. Its reason is `ledger`, and it took no attempts. */
typedef struct rsp_reply {
    rsp_decision decision;
    int status; /* 0 for PASS and CLAIM */
    respite_outcome outcome;
    int retry_after;    /* seconds for a Retry-After header, or 0 for none */
    bool forbids_retry; /* a proxy adds X-Should-Retry: false */
    /* Send `stored` with Idempotent-Replayed: true. Otherwise send rsp_reply_write_problem(). */
    bool replayed;
    rsp_stored_answer stored;
    const char *title, *detail; /* static: the status's phrase, and a sentence for a person */
} rsp_reply;

#define RSP_PROBLEM_TYPE "application/problem+json"

/* The reply for a decision that needs no stored answer. */
rsp_reply rsp_reply_of(rsp_decision decision);

/* Appends the body (RFC 9457) of a reply that is not a replay. */
void rsp_reply_write_problem(rsp_buffer *out, const rsp_reply *reply, const char *dependency);

typedef struct rsp_keyed_request {
    rsp_text method;
    rsp_text target;           /* path and query, as sent */
    const rsp_header *headers; /* all of them: the key's, and those of `scope` and `bind` */
    size_t header_count;
    rsp_text body;
} rsp_keyed_request;

/*
 * Rules on method and headers alone, so before the body has come: PASS, NO_KEY, BAD_KEY, or CLAIM
 * with `key` filled in. For a policy that enforces keys; `idempotency.keys` is not looked at.
 */
rsp_decision rsp_rule_on_key(const respite_policy *policy, const rsp_keyed_request *request,
                             char key[RESPITE_KEY_SIZE]);

/* Whether a body of this size can be held: a request's gets TOO_LARGE if not. */
static inline bool rsp_body_fits_ledger(const respite_policy *policy, uint64_t size)
{
    return size <= (uint64_t)policy->idempotency.max_body;
}

/* Whether any `scope` or `bind` header says who is asking. */
bool rsp_request_has_identity(const respite_policy *policy, const rsp_keyed_request *request);

#define RSP_DIGEST_SIZE 32

typedef enum rsp_state { RSP_STATE_IN_FLIGHT, RSP_STATE_DONE, RSP_STATE_UNKNOWN } rsp_state;

/*
 * The reply to a request whose key has a record. `answer` is the record's encoded answer, which
 * the reply borrows, or empty.
 */
rsp_reply rsp_rule_on_record(rsp_state state, bool same_request, rsp_text answer);

/* ---- What an answer, or the lack of one, does to the record (record.c) ---- */

typedef enum rsp_next_state { RSP_NEXT_UNKNOWN, RSP_NEXT_DONE, RSP_NEXT_RELEASED } rsp_next_state;

/* How the last attempt under a claim ended. From {0}, it says that nothing was sent. */
typedef struct rsp_claim_ending {
    bool sent;            /* a byte of it may have left */
    int status;           /* of its answer, or 0 if no head came */
    bool outcome_unknown; /* the head said Respite-Outcome: unknown */
    bool whole;           /* the answer came to its end */
    bool redirected;      /* a 301, 302 or 303 was followed on the way to it */
    /* A whole answer's head and body; NULL if it was over idempotency.max_body. */
    const rsp_whole_answer *answer;
} rsp_claim_ending;

rsp_next_state rsp_next_state_of(const respite_policy *policy, const rsp_claim_ending *ending);

/* Whether a record with that fate keeps an answer with this status. */
bool rsp_next_state_keeps_answer(rsp_next_state fate, int status);

/* How long after its claim an owner that has said nothing is taken for dead. */
respite_time rsp_lease(const respite_policy *policy);

/* ---- What identifies an operation (record_identity.c) ---- */

/* The work that needs more than libc. The ledger provides it: see ledger/tools.h. */
typedef struct rsp_record_tools {
    /* SHA-256 of two runs of bytes, one after the other. False if memory ran out. */
    bool (*digest)(rsp_text first, rsp_text second, unsigned char out[RSP_DIGEST_SIZE]);
    /* Appends the string or integer at a JSON pointer; or nothing, if there is none. */
    void (*json_id)(rsp_text json, const char *pointer, rsp_buffer *out);
} rsp_record_tools;

/* Room for 32 hexadecimal digits and a NUL. */
#define RSP_SCOPE_SIZE 33

/* All that a record keeps of a request. It holds neither body nor credentials. */
typedef struct rsp_identity {
    char key[RESPITE_KEY_SIZE];
    char scope[RSP_SCOPE_SIZE];                 /* a digest of the `scope` headers, or "" */
    unsigned char fingerprint[RSP_DIGEST_SIZE]; /* of method, target, `bind` headers and body */
    char *reconcile_url;                        /* expanded, for the caller to free(); or NULL */
} rsp_identity;

/*
 * Rules on a whole request: as rsp_rule_on_key(), or TOO_LARGE, NO_ID, or UNREACHABLE if memory
 * ran out. Only CLAIM leaves anything in `identity` to free.
 */
rsp_decision rsp_identify(const respite_policy *policy, const rsp_keyed_request *request,
                          const rsp_record_tools *tools, rsp_identity *identity);

/* The scope of requests whose one `scope` header has this value. False if memory ran out. */
bool rsp_scope_of_value(rsp_text value, const rsp_record_tools *tools, char scope[RSP_SCOPE_SIZE]);

/* ---- Reconciliation (record_reconcile.c) ---- */

/* Appends `pattern` with each {id} replaced. False for an id that would name another resource. */
bool rsp_reconcile_expand(rsp_buffer *out, const char *pattern, rsp_text id);

/*
 * How well a record's URL fits a reconcile.url: 2 if that could have made it, 1 if they only share
 * scheme, host and port, and otherwise 0: its reconcile.headers must not go there.
 */
int rsp_reconcile_fit(const char *pattern, const char *url);

/* What a status query's answer means, if it was asked `waited` after the attempt ended. */
rsp_next_state rsp_reconcile_verdict(int status, const rsp_statuses *absent, respite_time settle,
                                     respite_time waited);

/* Appends the encoded answer of an operation that is known to be applied, and no more. */
void rsp_reconcile_encode_applied(rsp_buffer *out);

/* The wait after query `n`, from 0, has settled nothing. */
respite_time rsp_reconcile_pause(respite_time interval, int64_t n, rsp_random *random);

#endif
