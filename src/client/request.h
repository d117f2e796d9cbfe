/* Checks a request, and puts it on an easy handle. */
#ifndef RSP_CLIENT_REQUEST_H
#define RSP_CLIENT_REQUEST_H

#include "client/pool/connection.h"
#include "client/redirect.h"

/* Nothing changes it after rsp_request_accept(), but for rsp_request_load_body(). */
typedef struct rsp_request {
    respite_request given;                   /* with its defaults filled in */
    const respite_policy *dependency_policy; /* as it was when the call began */
    rsp_request_policy chosen;
    rsp_url url;                /* borrowed; none if the request's is a path */
    struct curl_slist *headers; /* one array, which points to the request's strings */
    size_t header_count;
    char *loaded_body;
} rsp_request;

/* Checks `given`, and finds its route and policy. Free the request even after a failure. */
respite_code rsp_request_accept(rsp_request *request, const respite_request *given,
                                const respite_dependency *dependency, respite_error *error);

/* Reads all of a `source` into memory, where it becomes `body`. */
respite_code rsp_request_load_body(rsp_request *request, respite_error *error);

void rsp_request_free(rsp_request *request);

/* What libcurl reads of one attempt's request. Start from the first four members. */
typedef struct rsp_sender {
    const rsp_request *request;
    rsp_transfer *transfer;
    const rsp_redirects *redirects;
    respite_error *error;

    bool failed; /* others may read this: `error` says what stopped the transfer */
    size_t body_offset;
    rsp_buffer header_list; /* of struct curl_slist */
    rsp_buffer baggage;
} rsp_sender;

/*
 * Sets up the connection's handle to send it to `url`, with `more` headers, which it borrows.
 * False, with `error` set, if it cannot.
 */
bool rsp_sender_prepare(rsp_sender *sender, rsp_curl_connection *connection, rsp_protocol protocol,
                        const char *url, struct curl_slist *more, respite_time now);

void rsp_sender_free(rsp_sender *sender);

#endif
