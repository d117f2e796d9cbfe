#include "client/status_query.h"

#include "client/response.h"
#include "policy/settings.h"

#include <stdlib.h>

respite_dependency *rsp_status_service_open(const respite_policy *policy, rsp_protocol protocol,
                                            respite_error *error)
{
    static const char *const changes[][2] = {
        {"retry.attempts", "1"}, {"retry.min_time", "1ms"},    {"hedge.after", "off"},
        {"limit.rate", "auto"},  {"idempotency.keys", "none"},
    };
    /* Routes speak of the dependency's requests, and must not catch a query by its path. */
    respite_policy *plain = rsp_policy_copy_values(policy, error);
    if (!plain)
        return NULL;
    memset(&plain->route, 0, sizeof plain->route);
    plain->protocol = protocol;
    respite_code code = RESPITE_OK;
    for (size_t i = 0; code == RESPITE_OK && i < RSP_COUNT(changes); i++)
        code = respite_policy_set(plain, changes[i][0], changes[i][1], error);
    respite_dependency *service = code ? NULL : respite_open_policy("reconcile", plain, error);
    respite_policy_free(plain);
    return service;
}

/* A body too large to replay is still read to its end, since its status settles the record. */
static bool hold_body(const respite_response *response, const void *data, size_t size,
                      void *context)
{
    (void)response;
    rsp_status_query *query = context;
    query->too_large |= !rsp_body_fits_ledger(query->policy, query->body.size + size);
    if (!query->too_large)
        rsp_buffer_append(&query->body, data, size);
    return !query->body.failed;
}

static bool configure(CURL *easy, void *context)
{
    const respite_request *given = &((rsp_status_query *)context)->request;
    return given->configure(easy, given->context);
}

bool rsp_status_query_run(rsp_status_query *query, respite_dependency *service, bool with_headers,
                          rsp_whole_answer *answer)
{
    respite_response *response = &query->response;
    const rsp_list *lines = &query->policy->reconcile.headers;
    const char **headers = (const char **)calloc(lines->count + 1, sizeof *headers);
    if (!headers)
        return !rsp_fail_memory(&response->error);
    for (size_t i = 0; with_headers && i < lines->count; i++)
        headers[i] = lines->items[i];
    respite_request get = query->request;
    get.headers = headers;
    get.context = query;
    get.sink = hold_body;
    get.configure = get.configure ? configure : NULL;
    respite_outcome outcome = respite_perform(service, &get, response);
    (void)outcome; /* a 404 says as much as a 200 */
    free((void *)headers);
    if (response->status == 0 || response->error.code)
        return false;
    if (!rsp_response_view(response, &query->headers, answer))
        return !rsp_fail_memory(&response->error);
    answer->body = query->too_large ? (rsp_text){NULL, 0} : rsp_buffer_text(&query->body);
    return true;
}

void rsp_status_query_free(rsp_status_query *query)
{
    respite_response_free(&query->response);
    rsp_buffer_free(&query->headers);
    rsp_buffer_free(&query->body);
}
