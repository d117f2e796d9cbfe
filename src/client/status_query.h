/* Asks a reconcile.url about an unknown record, for a call that meets one and for a reconciler. */
#ifndef RSP_CLIENT_STATUS_QUERY_H
#define RSP_CLIENT_STATUS_QUERY_H

#include "idempotency/record.h"

#include <respite/curl.h>

/*
 * A dependency for queries alone, so that a status service which is down opens no other breaker.
 * Each call is one plain attempt, with the timeouts and TLS settings of `policy`. NULL on failure.
 */
respite_dependency *rsp_status_service_open(const respite_policy *policy, rsp_protocol protocol,
                                            respite_error *error);

/* Start from the first two members. */
typedef struct rsp_status_query {
    const respite_policy *policy; /* for reconcile.headers and idempotency.max_body */
    respite_request request;      /* with no headers, body or callbacks but `configure` */

    respite_response response; /* others may read this */
    rsp_buffer headers, body;
    bool too_large;
} rsp_status_query;

/*
 * GETs the request's URL. False if no whole answer came. `answer` lasts until the query is freed;
 * its `body.data` is NULL if the body was over idempotency.max_body.
 */
bool rsp_status_query_run(rsp_status_query *query, respite_dependency *service, bool with_headers,
                          rsp_whole_answer *answer);

/* It need not have run. */
void rsp_status_query_free(rsp_status_query *query);

#endif
