#include "client/request.h"

#include "base/units.h"
#include "client/header_line.h"

#include <stdlib.h>

#define DEFAULT_MAX_RESPONSE ((size_t)64 << 20)
#define UNREADABLE "the request's body could not be read"

/* ---- Checking ---- */

static bool has_body(const respite_request *request)
{
    return request->body || request->source;
}

/* Messages name the header, and never show its value, which may be a secret. */
static respite_code check_header(const respite_request *request, size_t index, respite_error *error)
{
    rsp_text line = rsp_text_of(request->headers[index]);
    rsp_header header = rsp_header_of_line(line);
    int64_t length = 0;
    if (!rsp_text_is_token(header.name) ||
        (line.data[header.name.size] == ';' && header.value.size))
        return rsp_fail(error, RESPITE_ERROR_INVALID,
                        "header %zu does not have the form \"Name: value\"", index + 1);
    if (!rsp_text_is_field_value(line))
        return rsp_fail(error, RESPITE_ERROR_INVALID,
                        "header %.*s holds a line break or another control character",
                        RSP_TEXT_ARGS(header.name));
    if (rsp_text_is_nocase(header.name, "Content-Length") &&
        !(rsp_parse_count(header.value, &length) && (uint64_t)length == request->body_size))
        return rsp_fail(error, RESPITE_ERROR_INVALID,
                        "header Content-Length does not match the body's %zu bytes",
                        request->body_size);
    return RESPITE_OK;
}

static respite_code accept_headers(rsp_request *request, respite_error *error)
{
    const char *const *lines = request->given.headers;
    size_t count = 0;
    for (; lines && lines[count]; count++) {
        if (check_header(&request->given, count, error))
            return RESPITE_ERROR_INVALID;
    }
    if (count == 0)
        return RESPITE_OK;
    struct curl_slist *nodes = malloc(count * sizeof *nodes);
    if (!nodes)
        return rsp_fail_memory(error);
    for (size_t i = 0; i < count; i++)
        nodes[i] = (struct curl_slist){(char *)lines[i], i + 1 < count ? &nodes[i + 1] : NULL};
    request->headers = nodes;
    request->header_count = count;
    return RESPITE_OK;
}

static respite_code accept_url(rsp_request *request, respite_error *error)
{
    const char *url = request->given.url;
    const rsp_list *endpoints = &request->chosen.policy->url;
    if (url[0] != '/')
        return rsp_url_parse(&request->url, url, error);
    if (endpoints->count == 0)
        return rsp_fail(error, RESPITE_ERROR_INVALID,
                        "the URL is only a path, and there is no `url` setting for it to follow");
    respite_code code = rsp_url_join(&request->url, endpoints->items[0], url, error);
    rsp_url_free(&request->url);
    return code;
}

static const char *fault_of(const respite_request *given)
{
    if (!given->url)
        return "the request has no URL";
    if (given->body && given->source)
        return "the request has both a body and a source";
    if (given->body_size > 0 && !has_body(given))
        return "the request has a body_size, but no body";
    if (given->body_size > 0 && strcmp(given->method, "HEAD") == 0)
        return "a HEAD request cannot have a body";
    if (given->ip_version != 0 && given->ip_version != 4 && given->ip_version != 6)
        return "ip_version must be 4 or 6, or 0 for both";
    return NULL;
}

respite_code rsp_request_accept(rsp_request *request, const respite_request *given,
                                const respite_dependency *dependency, respite_error *error)
{
    respite_request *own = &request->given;
    *own = *given;
    request->headers = NULL;
    request->header_count = 0;
    request->loaded_body = NULL;
    if (!own->method)
        own->method = has_body(own) ? "POST" : "GET";
    if (!own->max_response)
        own->max_response = DEFAULT_MAX_RESPONSE;
    if (!own->deadline)
        own->deadline = RESPITE_NEVER;
    const char *fault = fault_of(own);
    if (fault)
        return rsp_fail(error, RESPITE_ERROR_INVALID, "%s", fault);

    request->dependency_policy = respite_dependency_policy(dependency);
    rsp_curl_choose_policy(&request->chosen, request->dependency_policy, own->policy, own->method,
                           own->url);
    respite_code code = accept_url(request, error);
    return code ? code : accept_headers(request, error);
}

respite_code rsp_request_load_body(rsp_request *request, respite_error *error)
{
    respite_request *given = &request->given;
    if (!given->source)
        return RESPITE_OK;
    request->loaded_body = malloc(given->body_size + 1);
    if (!request->loaded_body)
        return rsp_fail_memory(error);
    if (!given->source(request->loaded_body, given->body_size, 0, given->context))
        return rsp_fail(error, RESPITE_ERROR_SYSTEM, UNREADABLE);
    given->body = request->loaded_body;
    given->source = NULL;
    return RESPITE_OK;
}

void rsp_request_free(rsp_request *request)
{
    free(request->headers);
    free(request->loaded_body);
}

/* ---- Method and body ---- */

static size_t read_source(char *buffer, size_t one, size_t room, void *context)
{
    (void)one;
    rsp_sender *sender = context;
    const respite_request *given = &sender->request->given;
    size_t left = given->body_size - sender->body_offset;
    size_t size = left < room ? left : room;
    if (size > 0 && !given->source(buffer, size, sender->body_offset, given->context))
        sender->failed = rsp_fail(sender->error, RESPITE_ERROR_SYSTEM, UNREADABLE) != RESPITE_OK;
    sender->body_offset += size;
    return sender->failed || rsp_transfer_is_overdue(sender->transfer, respite_now())
               ? CURL_READFUNC_ABORT
               : size;
}

static int seek_source(void *context, curl_off_t offset, int from)
{
    (void)from; /* libcurl only ever rewinds */
    ((rsp_sender *)context)->body_offset = (size_t)offset;
    return CURL_SEEKFUNC_OK;
}

static void set_body(rsp_sender *sender, CURL *easy)
{
    const respite_request *given = &sender->request->given;
    sender->body_offset = 0;
    curl_easy_setopt(easy, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)given->body_size);
    if (!given->source) {
        curl_easy_setopt(easy, CURLOPT_POSTFIELDS, given->body ? given->body : "");
        return;
    }
    curl_easy_setopt(easy, CURLOPT_POSTFIELDS, NULL);
    curl_easy_setopt(easy, CURLOPT_POST, 1L);
    curl_easy_setopt(easy, CURLOPT_READFUNCTION, read_source);
    curl_easy_setopt(easy, CURLOPT_READDATA, sender);
    curl_easy_setopt(easy, CURLOPT_SEEKFUNCTION, seek_source);
    curl_easy_setopt(easy, CURLOPT_SEEKDATA, sender);
}

static bool sends_body(const rsp_sender *sender)
{
    const respite_request *given = &sender->request->given;
    if (sender->redirects->as_get || strcmp(given->method, "HEAD") == 0)
        return false;
    /* Many servers refuse these without a Content-Length, even of 0. */
    return has_body(given) || strcmp(given->method, "POST") == 0 ||
           strcmp(given->method, "PUT") == 0 || strcmp(given->method, "PATCH") == 0;
}

static CURLcode set_method(rsp_sender *sender, CURL *easy)
{
    const char *method = sender->redirects->as_get ? "GET" : sender->request->given.method;
    const char *implied = "GET";
    curl_easy_setopt(easy, CURLOPT_HTTPGET, 1L);
    if (sends_body(sender)) {
        set_body(sender, easy);
        implied = "POST";
    } else if (strcmp(method, "HEAD") == 0) {
        curl_easy_setopt(easy, CURLOPT_NOBODY, 1L);
        implied = "HEAD";
    }
    return curl_easy_setopt(easy, CURLOPT_CUSTOMREQUEST, strcmp(method, implied) ? method : NULL);
}

/* ---- Headers ---- */

static bool is_ours_to_write(rsp_text name)
{
    return rsp_text_is_nocase(name, RSP_HEADER_TIMEOUT) ||
           rsp_text_is_nocase(name, RSP_HEADER_ATTEMPT);
}

/* Many servers read only one baggage header, so a retry's mark joins the caller's own. */
static char *mark_if_baggage(rsp_sender *sender, char *line, rsp_header header)
{
    const rsp_transfer *transfer = sender->transfer;
    if (!rsp_text_is_nocase(header.name, RSP_HEADER_BAGGAGE) || sender->baggage.size > 0 ||
        (transfer->owner->request.flags & RESPITE_WITHIN_RETRY) ||
        !rsp_lane_marks_retry(&transfer->owner->call, transfer->lane))
        return line;
    rsp_buffer_printf(&sender->baggage, RSP_HEADER_BAGGAGE ": %.*s%s" RSP_BAGGAGE_RETRY,
                      RSP_TEXT_ARGS(header.value), header.value.size > 0 ? "," : "");
    return sender->baggage.data;
}

/* Puts those that this request gets in front of `*list`. */
static bool list_headers(rsp_sender *sender, struct curl_slist **list)
{
    /* libcurl would call any body a form. */
    static char no_type[] = "Content-Type:";
    const rsp_request *request = sender->request;
    bool typed = !sends_body(sender);
    if (request->header_count == 0 && typed)
        return true;
    rsp_buffer_clear(&sender->header_list);
    rsp_buffer_clear(&sender->baggage);
    if (!rsp_buffer_reserve(&sender->header_list, (request->header_count + 1) * sizeof **list))
        return false;

    struct curl_slist *node = (void *)sender->header_list.data;
    for (size_t i = request->header_count; i-- > 0;) {
        char *line = request->headers[i].data;
        rsp_header header = rsp_header_of_line(rsp_text_of(line));
        if (is_ours_to_write(header.name) ||
            !rsp_redirects_keep_header(sender->redirects, sender->transfer->owner, header.name))
            continue;
        typed = typed || rsp_text_is_nocase(header.name, "Content-Type");
        *node = (struct curl_slist){mark_if_baggage(sender, line, header), *list};
        *list = node++;
    }
    if (!typed) {
        *node = (struct curl_slist){no_type, *list};
        *list = node;
    }
    return !sender->baggage.failed;
}

/* ---- The whole handle ---- */

/* Undoes what a hook may have set that would break a promise of ours. */
static void overrule_hook(const rsp_sender *sender, CURL *easy)
{
    curl_easy_setopt(easy, CURLOPT_TIMEOUT_MS, 0L);
    curl_easy_setopt(easy, CURLOPT_CONNECTTIMEOUT_MS, 0L);
    curl_easy_setopt(easy, CURLOPT_FOLLOWLOCATION, 0L);
    curl_easy_setopt(easy, CURLOPT_FAILONERROR, 0L);
    curl_easy_setopt(easy, CURLOPT_SHARE, NULL);
    if (sender->redirects->foreign) {
        curl_easy_setopt(easy, CURLOPT_USERPWD, NULL);
        curl_easy_setopt(easy, CURLOPT_XOAUTH2_BEARER, NULL);
        curl_easy_setopt(easy, CURLOPT_COOKIE, NULL);
    }
}

static respite_code set_options(const rsp_sender *sender, rsp_curl_connection *connection,
                                rsp_protocol protocol)
{
    const respite_request *given = &sender->request->given;
    CURL *easy = connection->easy;
    if (!rsp_connection_set_defaults(connection, sender->request->dependency_policy, protocol,
                                     given->configure || given->proxy || given->ip_version) ||
        (given->proxy && curl_easy_setopt(easy, CURLOPT_PROXY, given->proxy)))
        return rsp_fail_memory(sender->error);
    if (given->ip_version)
        curl_easy_setopt(easy, CURLOPT_IPRESOLVE,
                         (long)(given->ip_version == 4 ? CURL_IPRESOLVE_V4 : CURL_IPRESOLVE_V6));
    if (!given->configure)
        return RESPITE_OK;
    if (!given->configure(easy, given->context))
        return rsp_fail(sender->error, RESPITE_ERROR_SYSTEM, "the configure callback failed");
    overrule_hook(sender, easy);
    if (protocol == RSP_PROTOCOL_HTTP1)
        rsp_curl_set_protocol(easy, protocol, false);
    return RESPITE_OK;
}

bool rsp_sender_prepare(rsp_sender *sender, rsp_curl_connection *connection, rsp_protocol protocol,
                        const char *url, struct curl_slist *more, respite_time now)
{
    CURL *easy = connection->easy;
    if (set_options(sender, connection, protocol))
        return false;
    if (!rsp_connection_set_url(connection, url) || set_method(sender, easy) ||
        !list_headers(sender, &more))
        return !rsp_fail_memory(sender->error);
    rsp_transfer_prepare(sender->transfer, easy, more, now);
    return true;
}

void rsp_sender_free(rsp_sender *sender)
{
    rsp_buffer_free(&sender->header_list);
    rsp_buffer_free(&sender->baggage);
}
