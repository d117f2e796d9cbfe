/* One attempt of respite_perform(), from its start, through any redirects, to its end. */
#ifndef RSP_CLIENT_ATTEMPT_H
#define RSP_CLIENT_ATTEMPT_H

#include "client/connector.h"
#include "client/receiver.h"
#include "idempotency/record.h"

/* What the attempts of one call work with. All of it is borrowed. */
typedef struct rsp_attempt_setup {
    const rsp_request *request;
    rsp_curl_call *call;
    rsp_pool *pool;
    rsp_sink *sink;
    respite_response *response;
    bool claimed;
} rsp_attempt_setup;

typedef struct rsp_curl_attempt {
    /* Others may read these. */
    bool open;
    size_t index;                  /* in the response's list */
    rsp_claim_ending claim_ending; /* once it has ended; with no `answer` */

    /* Private. */
    const rsp_attempt_setup *setup;
    rsp_transfer *transfer;
    respite_time started, now;
    rsp_protocol protocol;
    rsp_redirects redirects;
    rsp_connector connector;
    rsp_sender sender;
    rsp_receiver receiver;
    rsp_url url; /* of the present request */
} rsp_curl_attempt;

/* There must be room in the response for another attempt. It may end at once. */
void rsp_curl_attempt_start(rsp_curl_attempt *attempt, const rsp_attempt_setup *setup,
                            unsigned lane, respite_time now);

/* What an open attempt waits for: any of these sockets, or that moment. */
const rsp_sockets *rsp_curl_attempt_sockets(const rsp_curl_attempt *attempt);
respite_time rsp_curl_attempt_due(const rsp_curl_attempt *attempt, respite_time now);

/* `polled` is a copy of its sockets, with poll()'s results. Returns the time that it now is. */
respite_time rsp_curl_attempt_drive(rsp_curl_attempt *attempt, const struct pollfd *polled,
                                    size_t count, respite_time now);

void rsp_curl_attempt_cancel(rsp_curl_attempt *attempt, respite_time now);

/* Lets go of an attempt that the engine has closed. It calls none of the request's callbacks. */
void rsp_curl_attempt_drop(rsp_curl_attempt *attempt, respite_time now);

#endif
