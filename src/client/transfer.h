/* One attempt on an easy handle: where it has got to, when it is late, and what its end means. */
#ifndef RSP_CLIENT_TRANSFER_H
#define RSP_CLIENT_TRANSFER_H

#include "engine/driver.h"
#include "http/answer.h"
#include "http/names.h"

#include <respite/curl.h>

/* Beside the public flags in respite_curl_options: a ledger will rule on this request. */
#define RSP_CURL_LEDGER (1U << 31)

typedef struct rsp_curl_call rsp_curl_call;

typedef struct rsp_transfer {
    rsp_curl_call *owner;
    unsigned lane;
    void *header_data; /* for the options' header_function */

    /* Of the whole attempt, redirects included. */
    bool redirected; /* it followed an answer that may have come after the write */
    bool keyless;    /* it left the origin that its key was meant for */

    /* Of the present request. */
    CURL *easy;
    respite_failure stage; /* where it would have failed, were it to fail now */
    respite_time since;    /* when the present wait began */
    long round;            /* how many redirects and challenges libcurl had answered before it */
    curl_socket_t sockets[2];
    curl_off_t sent, to_send, received, to_receive;
    rsp_answer answer;
    uint64_t first_origin; /* a hash */
    bool timed_out, resend_refused;

    struct curl_slist headers[4];
    char timeout_header[sizeof RSP_HEADER_TIMEOUT + 24];
    char attempt_header[sizeof RSP_HEADER_ATTEMPT + 16];
    char key_header[sizeof RSP_HEADER_KEY + 2 + RESPITE_KEY_SIZE];
} rsp_transfer;

/* What a respite_curl_call holds. */
struct rsp_curl_call {
    respite_call call;
    respite_curl_options options;
    rsp_request_class request;
    char key[RESPITE_KEY_SIZE];
    bool key_in_headers; /* the caller's own headers carry it */
    rsp_transfer transfers[RSP_LANES];
};

/* respite_curl_begin(), which also takes RSP_CURL_LEDGER. */
respite_code rsp_curl_begin(rsp_curl_call *call, respite_dependency *dependency,
                            const respite_curl_options *options, respite_error *error);

/* Starts the attempt in `lane`, with its lookup. */
rsp_transfer *rsp_transfer_start(rsp_curl_call *call, unsigned lane, respite_time now);

/* Readies a handle for the attempt's next request. Someone must also wake it at its deadline. */
void rsp_transfer_prepare(rsp_transfer *transfer, CURL *easy, struct curl_slist *headers,
                          respite_time now);

/* Whether the answer says that this write may have been applied, so that it must go no further. */
bool rsp_transfer_is_told_unknown(const rsp_transfer *transfer);

/* The answer sent the attempt elsewhere, and it goes there. */
void rsp_transfer_follow(rsp_transfer *transfer, respite_time now);

respite_time rsp_transfer_deadline(const rsp_transfer *transfer);

/* Whether a transfer with this result got a whole answer. */
bool rsp_transfer_is_answered(const rsp_transfer *transfer, CURLcode result);

/* Why one that did not, did not. It may also correct `stage`. */
rsp_cause rsp_transfer_diagnose(rsp_transfer *transfer, CURLcode result);

/* The attempt's ending, with its answer or without one. */
respite_ending rsp_transfer_judge_answer(const rsp_transfer *transfer);
respite_ending rsp_transfer_judge_failure(const rsp_transfer *transfer, rsp_cause cause);

/* The wait that a stage is. */
rsp_phase rsp_stage_phase(respite_failure stage);

#endif
