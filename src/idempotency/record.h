/*
 * What a key, its record and an answer imply under `keys: enforce`. No I/O: the client, the proxy
 * and the in-transaction API all follow these rules.
 */
#ifndef RSP_IDEMPOTENCY_RECORD_H
#define RSP_IDEMPOTENCY_RECORD_H

#include "base/random.h"
#include "http/answer.h"
#include "idempotency/reply.h"

#include <respite/http.h>

/* ---- What a request gets (record.c) ---- */

typedef struct rsp_keyed_request {
    rsp_text method;
    rsp_text target;           /* path and query, as sent */
    const rsp_header *headers; /* all of them: the key's, and those of `scope` and `bind` */
    size_t header_count;
    rsp_text body;
} rsp_keyed_request;

/*
 * Rules on method and headers alone, so before the body has come: PASS, NO_KEY, BAD_KEY, or CLAIM
 * with `key` filled in. If the key is in the body, `key` is "" and rsp_identify() has the last
 * word. For a policy that enforces keys; `idempotency.keys` is not looked at.
 */
rsp_decision rsp_rule_on_key(const respite_policy *policy, const rsp_keyed_request *request,
                             char key[RESPITE_KEY_SIZE]);

/* Whether this is 1 to 255 printable ASCII characters. */
bool rsp_text_is_key(rsp_text text);

/* Writes such a key as a header's value that reads back the same, whatever it holds. */
rsp_text rsp_quote_key(const char *key, char quoted[2 * RESPITE_KEY_SIZE + 1]);

/* Whether idempotency.source is a JSON pointer, and not the name of a header. */
static inline bool rsp_key_is_in_body(const respite_policy *policy)
{
    return policy->idempotency.source[0] == '/';
}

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
rsp_reply rsp_decide_on_record(rsp_state state, bool same_request, rsp_text answer);

/*
 * Whether the ledger seemed unreachable only because our caller's deadline cut the wait short. The
 * call has then stopped, for that reason.
 */
bool rsp_deadline_ended_claim(respite_call *call, rsp_decision decision, respite_time now);

/* ---- What an answer, or the lack of one, does to the record (record.c) ---- */

typedef enum rsp_next_state { RSP_NEXT_UNKNOWN, RSP_NEXT_DONE, RSP_NEXT_RELEASED } rsp_next_state;

/* How the last attempt under a claim ended. From {0}, it says that nothing was sent. */
typedef struct rsp_claim_ending {
    bool sent;            /* a byte of it may have left */
    int status;           /* that its answer is judged by, or 0 if no head came */
    bool outcome_unknown; /* the head said Respite-Outcome: unknown */
    bool whole;           /* the answer came to its end */
    bool redirected;      /* a 301, 302 or 303 was followed on the way to it */
    bool frees_key;       /* the head showed that nothing was applied, and that a retry may work */
    /* A whole answer's head and body; NULL if it was over idempotency.max_body. */
    const rsp_whole_answer *answer;
} rsp_claim_ending;

/* Sets `status`, `outcome_unknown` and `frees_key` from the head of an HTTP answer. */
void rsp_claim_ending_read_head(rsp_claim_ending *ending, const respite_policy *policy,
                                const rsp_answer *head);

/* The same for a whole gRPC answer: rsp_grpc_http_status() of its code, and rsp_grpc_judge(). */
void rsp_claim_ending_read_grpc(rsp_claim_ending *ending, int status, const respite_ending *judged);

rsp_next_state rsp_next_state_of(const respite_policy *policy, const rsp_claim_ending *ending);

/* Whether a record in that state keeps an answer with this status. */
bool rsp_next_state_keeps_answer(rsp_next_state next, int status);

/* How long after its claim an owner that has said nothing is taken for dead. */
respite_time rsp_lease(const respite_policy *policy);

/* ---- What identifies an operation (identity.c) ---- */

typedef enum rsp_json_lookup {
    RSP_JSON_FOUND,
    RSP_JSON_ABSENT,  /* the body is not JSON, or has nothing but null there */
    RSP_JSON_UNUSABLE /* another kind of value is there, or the JSON is malformed or repeats a
                         member */
} rsp_json_lookup;

/* The work that needs more than libc. The ledger provides it: see ledger/tools.h. */
typedef struct rsp_record_tools {
    /* SHA-256 of two runs of bytes, one after the other. False if memory ran out. */
    bool (*digest)(rsp_text first, rsp_text second, unsigned char out[RSP_DIGEST_SIZE]);
    /* Appends the string or integer at a JSON pointer; or nothing, if there is none. */
    rsp_json_lookup (*json_id)(rsp_text json, const char *pointer, rsp_buffer *out);
} rsp_record_tools;

/* Room for 32 hexadecimal digits and a NUL. */
#define RSP_SCOPE_SIZE 33

/* All that a record keeps of a request. It holds neither body nor credentials. */
typedef struct rsp_identity {
    char key[RESPITE_KEY_SIZE];
    char scope[RSP_SCOPE_SIZE];                 /* a digest of the `scope` headers, or "" */
    unsigned char fingerprint[RSP_DIGEST_SIZE]; /* of method, target, `bind` headers and body */
    unsigned char content[RSP_DIGEST_SIZE];     /* the same, less what idempotency.match ignores */
    bool has_content;                           /* if not, only the same bytes match */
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

/* ---- Reconciliation (reconcile.c) ---- */

/* Appends `pattern` with each {id} replaced. False for an id that would name another resource. */
bool rsp_reconcile_expand(rsp_buffer *out, const char *pattern, rsp_text id);

/*
 * How well a record's URL fits a reconcile.url: 2 if that could have made it, 1 if they only share
 * scheme, host and port, and otherwise 0: its reconcile.headers must not go there.
 */
int rsp_reconcile_fit(const char *pattern, const char *url);

/* Whether a query to `url` must go without this policy's reconcile.headers. */
bool rsp_reconcile_withholds_headers(const respite_policy *policy, const char *url);

/* For a query to this URL or pattern: `protocol` if it names one of the endpoints, or else auto. */
rsp_protocol rsp_reconcile_protocol(const respite_policy *policy, const char *url);

/* What a status query's answer means, if it was asked `waited` after the attempt ended. */
rsp_next_state rsp_reconcile_verdict(int status, const rsp_statuses *absent, respite_time settle,
                                     respite_time waited);

/* Appends the encoded answer of an operation that is known to be applied, and no more. */
void rsp_reconcile_encode_applied(rsp_buffer *out);

/* The wait after query `n`, from 0, has settled nothing. */
respite_time rsp_reconcile_pause(respite_time interval, int64_t n, rsp_random *random);

#endif
