/* Where an answer leads, and what may go along. libcurl would send a PUT again, and our key. */
#ifndef RSP_CLIENT_REDIRECT_H
#define RSP_CLIENT_REDIRECT_H

#include "client/pool/url.h"
#include "client/response.h"
#include "client/transfer.h"

/* Those that one attempt has followed. Start from {0}, and free `heads`. */
typedef struct rsp_redirects {
    size_t count;
    bool foreign;     /* one has left the first origin */
    bool as_get;      /* one has turned the request into a GET */
    rsp_buffer heads; /* as in respite_response */
} rsp_redirects;

/* Whether `head` is a redirect that this request should follow. */
bool rsp_redirect_is_due(const respite_request *request, const rsp_transfer *transfer,
                         const rsp_curl_head *head);

/*
 * Moves `url` to where it leads, and notes what that changes. Returns NULL, or why it cannot be
 * followed. `error` is set if that is for want of memory.
 */
const char *rsp_redirect_follow(rsp_redirects *redirects, const respite_request *request,
                                rsp_transfer *transfer, const rsp_curl_head *head, rsp_url *url,
                                respite_error *error);

/* Whether one of the request's headers belongs on the request that they have led to. */
bool rsp_redirects_keep_header(const rsp_redirects *redirects, const rsp_curl_call *call,
                               rsp_text name);

#endif
