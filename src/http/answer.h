/* The failure map: what an answer, or the lack of one, says about an attempt. */
#ifndef RSP_HTTP_ANSWER_H
#define RSP_HTTP_ANSWER_H

#include "http/quota.h"
#include "http/request.h"

/* What an answer's status line and headers say that bears on retries. */
typedef struct rsp_answer {
    int status;
    bool outcome_unknown;     /* Respite-Outcome: unknown */
    bool outcome_failed;      /* Respite-Outcome: failed */
    bool retry_invited;       /* X-Should-Retry: true, or Stripe's */
    bool retry_forbidden;     /* the same, false */
    bool has_delay;           /* Retry-After as seconds, or Retry-After-Ms */
    respite_time delay;       /* the largest of them */
    int64_t retry_date;       /* the latest Retry-After date in Unix seconds, or -1 */
    char date_text[40];       /* Date as it came */
    respite_time server_idle; /* Keep-Alive's timeout, or RESPITE_NEVER */
    rsp_quotas quotas;
} rsp_answer;

/* Start with the status, then pass every header. Nothing is borrowed. */
void rsp_answer_init(rsp_answer *answer, int status);
void rsp_answer_read_header(rsp_answer *answer, rsp_text name, rsp_text value);

/* The wait that the answer asks for, or -1 if it has no usable hint. */
respite_time rsp_answer_retry_after(const rsp_answer *answer);

/* The tightest rate limit that it states, on a success too. */
rsp_quota rsp_answer_quota(const rsp_answer *answer);

/* The status to judge it by: its own, except that a 403 with a hint is a 429. */
int rsp_answer_status(const rsp_answer *answer);

/* Whether it is a Respite proxy's word, which the policy trusts, that nothing was applied. */
bool rsp_answer_is_trusted_failure(const respite_policy *policy, const rsp_answer *answer);

/* Whether a status from rsp_answer_status() is one for respite_answered(): not 429 or 5xx. */
bool rsp_status_is_healthy(int status);

/* 301, 307 and 308, which send a write elsewhere without applying it. */
bool rsp_status_moves_request(int status);

/* The ending of an attempt that got this answer. Call it before respite_finish(). */
respite_ending rsp_judge_answer(const respite_call *call, rsp_request_class request,
                                const rsp_answer *answer);

/* Why an attempt got no whole answer. */
typedef enum rsp_cause {
    RSP_CAUSE_BROKE,           /* refused, reset, closed or malformed */
    RSP_CAUSE_TIMED_OUT,       /* one of our timeouts */
    RSP_CAUSE_BAD_CERTIFICATE, /* it will be as bad next time */
    RSP_CAUSE_ABANDONED,       /* our caller left or cancelled */
    RSP_CAUSE_OURS /* no fault of the dependency's: memory, descriptors, a slow or failing caller */
} rsp_cause;

/* Its ending. `failure` is SEND or later as soon as one byte of the request may have left. */
respite_ending rsp_judge_failure(respite_failure failure, rsp_cause cause);

/* Adds what the headers said to the failure of an answer whose body broke off. */
void rsp_judge_broken_answer(const rsp_answer *answer, respite_ending *ending);

/* Corrects an ending that came after following a 301, 302 or 303, which may have done the write. */
void rsp_judge_after_redirect(rsp_request_class request, respite_ending *ending);

/*
 * Whether a proxy's answer for this stopped call carries X-Should-Retry: false. The exception for
 * a record that is still in flight is the caller's to make.
 */
bool rsp_forbids_retry(const respite_call *call, respite_outcome outcome);

/* The status of a proxy's own answer. `last` is the last attempt's ending, or NULL with none. */
int rsp_gateway_status(const respite_call *call, const respite_ending *last);

/* Such an answer is passed on as it comes, even while the ledger is to record it. */
bool rsp_is_event_stream(rsp_text content_type);

#endif
