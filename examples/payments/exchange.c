/* Reading a request, and building its answer. */
#include "exchange.h"

#include <microhttpd.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define LONGEST_TEXT 255

const char *request_header(const exchange *ex, const char *name)
{
    for (size_t i = 0; i < ex->request.header_count; i++)
        if (strcasecmp(ex->request.headers[i].name, name) == 0)
            return ex->request.headers[i].value;
    return NULL;
}

const char *body_text(const exchange *ex, const char *name)
{
    const json_t *member = json_object_get(ex->body, name);
    size_t size = json_string_length(member);
    return size >= 1 && size <= LONGEST_TEXT ? json_string_value(member) : NULL;
}

bool body_integer(const exchange *ex, const char *name, int64_t least, int64_t most, char text[24])
{
    const json_t *member = json_object_get(ex->body, name);
    json_int_t value = json_integer_value(member);
    snprintf(text, 24, "%" JSON_INTEGER_FORMAT, value);
    return json_is_integer(member) && value >= least && value <= most;
}

bool respond_header(exchange *ex, const char *name, const char *value)
{
    return ex->response && MHD_add_response_header(ex->response, name, value) == MHD_YES;
}

bool respond(exchange *ex, const respite_answer *answer)
{
    if (ex->response)
        MHD_destroy_response(ex->response);
    ex->status = (unsigned)answer->status;
    ex->response = MHD_create_response_from_buffer(answer->body_size, (void *)answer->body,
                                                   MHD_RESPMEM_MUST_COPY);
    bool whole = ex->response != NULL;
    for (size_t i = 0; whole && i < answer->header_count; i++)
        whole = respond_header(ex, answer->headers[i].name, answer->headers[i].value);
    return whole;
}

static bool respond_as(exchange *ex, int status, const char *type, json_t *value)
{
    char *body = json_dumps(value, 0);
    respite_field header = {"Content-Type", type};
    bool done = body && respond(ex, &(respite_answer){status, &header, 1, body, strlen(body)});
    free(body);
    json_decref(value);
    return done;
}

bool respond_problem(exchange *ex, int status, const char *reason, const char *detail)
{
    const char *title = MHD_get_reason_phrase_for((unsigned)status);
    return respond_as(ex, status, "application/problem+json",
                      json_pack("{s:s, s:i, s:s, s:s}", "title", title, "status", status, "reason",
                                reason, "detail", detail));
}

bool respond_json(exchange *ex, json_t *value)
{
    if (json_is_null(value))
        return respond_problem(ex, 404, "not_found", "There is no such thing.");
    return respond_as(ex, 200, "application/json", value);
}
