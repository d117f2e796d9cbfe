/* One attempt on an easy handle: where it has got to, when it is late, and what its end means. */
#ifndef RSP_CLIENT_TRANSFER_H
#define RSP_CLIENT_TRANSFER_H

#include "engine/driver.h"
#include "http/route.h"
#include "idempotency/record.h"

#include <respite/curl.h>

/* Beside the public flags in respite_curl_options: a ledger will rule on this request. */
#define RSP_CURL_LEDGER (1U << 31)

#define RSP_MAX_KEY_NAME 64

typedef struct rsp_curl_call rsp_curl_call;

typedef struct rsp_transfer {
    rsp_curl_call *owner;
    unsigned lane;
    curl_write_callback header_function; /* also gets each line of the answer's head; or NULL */
    void *header_data;
    /* Optional: the last word before each request leaves. */
    bool (*may_send)(struct rsp_transfer *transfer, int local_port);
    const char *error_text; /* the handle's CURLOPT_ERRORBUFFER, or NULL if that is not ours */

    /* Of the whole attempt, redirects included. */
    bool redirected;  /* it met a redirect that may have come after the write */
    bool keyless;     /* it left the origin that its key was meant for */
    bool must_stop;   /* no further request may leave */
    bool spent;       /* it turned out to be on a route where it is not repeatable */
    bool resent;      /* once, after an HTTP/2 server's refusal */
    bool unprocessed; /* an HTTP/2 server said so */
    bool is_whole;    /* its last answer came to its end */
    respite_verdict verdict;

    unsigned requests; /* that have left since the handle was prepared */

    /* Of the present request. */
    CURL *easy;
    respite_failure stage;    /* where it would have failed, were it to fail now */
    respite_time since;       /* when the present wait began */
    long round;               /* how many redirects and challenges libcurl had answered before it */
    curl_socket_t sockets[2]; /* that were opened for it */
    curl_socket_t guarded;    /* is set to be reset if it is closed before an answer */
    curl_off_t sent, to_send, received, to_receive;
    rsp_answer answer;
    uint64_t first_origin; /* a hash */
    bool reused, is_http2, needs_http1, timed_out, resend_stopped;

    struct curl_slist headers[5];
    char timeout_header[sizeof RSP_HEADER_TIMEOUT + 24];
    char attempt_header[sizeof RSP_HEADER_ATTEMPT + 16];
} rsp_transfer;

/* What a respite_curl_call holds. */
struct rsp_curl_call {
    respite_call call;
    respite_curl_options options;
    rsp_request_class request;
    bool own_handles;               /* they are the user's */
    bool is_judged;                 /* so a 2xx may yet be a failure */
    const respite_policy *unrouted; /* a policy whose routes could not be followed, or NULL */
    rsp_protocol protocol;          /* for the user's handles */

    respite_time boot_offset; /* for a write: CLOCK_BOOTTIME less respite_now(), as it began */

    const char *key_name;
    const char *key;     /* inside `key_line`, or "" */
    bool key_in_headers; /* the caller's own headers carry it */
    char key_line[RSP_MAX_KEY_NAME + 2 + RESPITE_KEY_SIZE];

    rsp_transfer transfers[RSP_LANES];
};

/* ---- handles.c ---- */

/* As rsp_request_policy_choose(), but a whole URL may also start with one of `url`. */
void rsp_curl_choose_policy(rsp_request_policy *chosen, const respite_policy *dependency,
                            const respite_policy *per_call, const char *method, const char *url);

/* respite_curl_begin(), given the policy that was chosen. It also takes RSP_CURL_LEDGER. */
respite_code rsp_curl_begin(rsp_curl_call *call, respite_dependency *dependency,
                            const respite_policy *policy, const respite_curl_options *options,
                            respite_error *error);

/* ---- transfer.c ---- */

/* Whether a 301 sends this write on, with its method and body. */
static inline bool rsp_method_follows_move(const char *method)
{
    return strcmp(method, "PUT") == 0 || strcmp(method, "DELETE") == 0;
}

/* Whether these headers hold baggage that marks a retry. */
bool rsp_lines_mark_retry(const struct curl_slist *lines);

/* Starts the attempt in `lane`, with its lookup. */
rsp_transfer *rsp_transfer_start(rsp_curl_call *call, unsigned lane, respite_time now);

/* The same request starts over, and none of it has been applied. */
void rsp_transfer_restart(rsp_transfer *transfer, respite_time now);

/* Readies a handle for the attempt's next request. Someone must also wake it at its deadline. */
void rsp_transfer_prepare(rsp_transfer *transfer, CURL *easy, struct curl_slist *headers,
                          respite_time now);

/* Takes our key's header off the requests that are still to come. */
void rsp_transfer_drop_key(rsp_transfer *transfer);

/* The rest of preparing, which is the same for each of its requests. */
void rsp_transfer_set_callbacks(rsp_transfer *transfer, CURL *easy);

/* Whether the answer says that this write may have been applied, so that it must go no further. */
bool rsp_transfer_is_told_unknown(const rsp_transfer *transfer);

/* Whether the answer is a redirect that this write must not follow, and so leaves it unknown. */
bool rsp_transfer_ends_at_redirect(rsp_transfer *transfer);

/* The answer sent the attempt elsewhere, and it goes there. */
void rsp_transfer_follow(rsp_transfer *transfer, respite_time now);

/* Notes whether TCP has connected, which libcurl does not tell while TLS shakes hands. */
void rsp_transfer_notice_connection(rsp_transfer *transfer, respite_time now);

/* When its present wait runs out. */
respite_time rsp_transfer_deadline(const rsp_transfer *transfer);

/* CLOCK_BOOTTIME, which goes on while the machine is suspended, as a ledger's lease does. */
respite_time rsp_boot_clock(void);

/* Whether the attempt's deadline has come, after which no byte may leave. It then has timed out. */
bool rsp_transfer_is_overdue(rsp_transfer *transfer, respite_time now);

/* Whether a transfer with this result got a whole answer. */
bool rsp_transfer_is_answered(const rsp_transfer *transfer, CURLcode result);

/* Why one that did not, did not. It may also correct `stage`. */
rsp_cause rsp_transfer_diagnose(rsp_transfer *transfer, CURLcode result);

/* The attempt's ending, with its answer or without one. */
respite_ending rsp_transfer_judge_answer(const rsp_transfer *transfer);
respite_ending rsp_transfer_judge_failure(const rsp_transfer *transfer, rsp_cause cause);

/* Before those: what a judge made of the answer. */
void rsp_transfer_take_verdict(rsp_transfer *transfer, const respite_verdict *verdict);

/* What the ledger is told of it, but for the answer itself. */
rsp_claim_ending rsp_transfer_claim_ending(const rsp_transfer *transfer);

#endif
