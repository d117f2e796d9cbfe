/* Takes one attempt's answer to memory or to the sink. */
#ifndef RSP_CLIENT_RECEIVER_H
#define RSP_CLIENT_RECEIVER_H

#include "client/sink.h"

/* Start from the members before `head`. Errors go to the response. */
typedef struct rsp_receiver {
    const rsp_request *request;
    rsp_transfer *transfer;
    rsp_sink *sink;
    respite_response *response;
    const rsp_redirects *redirects;
    const rsp_url *url; /* of the attempt's present request */
    bool claimed;       /* the ledger must record the answer before the caller has all of it */

    /* Others may read these. */
    rsp_curl_head head;
    bool is_redirect; /* one to follow, whose body is not wanted */
    rsp_fit fit;
    bool streaming; /* the response has its head, and the sink its body so far */
    bool failed;    /* the response's error says what stopped the transfer */

    bool expects_part, records_events;
    rsp_buffer body; /* what the sink has not been given; or, for `records_events`, a copy */
    size_t body_size;
} rsp_receiver;

/* For a new answer. `expects_part` if the request has the headers of rsp_sink_range(). */
void rsp_receiver_prepare(rsp_receiver *receiver, bool expects_part);

void rsp_receiver_set_callbacks(rsp_receiver *receiver, CURL *easy);

/* Makes the whole answer the response's. False on failure. */
bool rsp_receiver_keep(rsp_receiver *receiver);

void rsp_receiver_free(rsp_receiver *receiver);

#endif
