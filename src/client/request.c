/* Checks a request, and puts it on an easy handle. */
#include "base/units.h"
#include "client/header_line.h"
#include "client/job.h"

#include <stdlib.h>

#define DEFAULT_MAX_RESPONSE ((size_t)64 << 20)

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

static respite_code accept_headers(rsp_job *job, respite_error *error)
{
    const char *const *lines = job->request.headers;
    size_t count = 0;
    for (; lines && lines[count]; count++) {
        if (check_header(&job->request, count, error))
            return RESPITE_ERROR_INVALID;
    }
    if (count == 0)
        return RESPITE_OK;
    job->headers = malloc(count * sizeof *job->headers);
    if (!job->headers)
        return rsp_fail_memory(error);
    for (size_t i = 0; i < count; i++)
        job->headers[i] =
            (struct curl_slist){(char *)lines[i], i + 1 < count ? &job->headers[i + 1] : NULL};
    job->header_count = count;
    return RESPITE_OK;
}

static respite_code accept_url(rsp_job *job, respite_error *error)
{
    const char *url = job->request.url;
    if (!url)
        return rsp_fail(error, RESPITE_ERROR_INVALID, "the request has no URL");
    if (url[0] != '/')
        return rsp_url_parse(&job->url, url, error);
    if (job->policy->url.count == 0)
        return rsp_fail(error, RESPITE_ERROR_INVALID,
                        "the URL is only a path, and there is no `url` setting for it to follow");
    respite_code code = rsp_url_join(&job->url, job->policy->url.items[0], url, error);
    rsp_url_free(&job->url);
    return code;
}

respite_code rsp_request_accept(rsp_job *job, respite_error *error)
{
    respite_request *request = &job->request;
    if (!request->method)
        request->method = has_body(request) ? "POST" : "GET";
    if (!request->max_response)
        request->max_response = DEFAULT_MAX_RESPONSE;
    if (!request->deadline)
        request->deadline = RESPITE_NEVER;

    if (request->body && request->source)
        return rsp_fail(error, RESPITE_ERROR_INVALID, "the request has both a body and a source");
    if (request->body_size > 0 && !has_body(request))
        return rsp_fail(error, RESPITE_ERROR_INVALID, "the request has a body_size, but no body");
    if (request->body_size > 0 && strcmp(request->method, "HEAD") == 0)
        return rsp_fail(error, RESPITE_ERROR_INVALID, "a HEAD request cannot have a body");
    respite_code code = accept_url(job, error);
    return code ? code : accept_headers(job, error);
}

/* ---- Applying ---- */

static size_t read_source(char *buffer, size_t one, size_t room, void *context)
{
    (void)one;
    rsp_lane *lane = context;
    const respite_request *request = &lane->job->request;
    size_t left = request->body_size - lane->hop.body_offset;
    size_t size = left < room ? left : room;
    if (size > 0 && !request->source(buffer, size, lane->hop.body_offset, request->context)) {
        rsp_lane_blame_us(lane, RESPITE_ERROR_SYSTEM, "the request's body could not be read");
        return CURL_READFUNC_ABORT;
    }
    lane->hop.body_offset += size;
    return size;
}

static int seek_source(void *context, curl_off_t offset, int from)
{
    (void)from; /* libcurl only ever rewinds */
    ((rsp_lane *)context)->hop.body_offset = (size_t)offset;
    return CURL_SEEKFUNC_OK;
}

static void apply_body(rsp_lane *lane, CURL *easy)
{
    const respite_request *request = &lane->job->request;
    lane->hop.body_offset = 0;
    curl_easy_setopt(easy, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)request->body_size);
    if (!request->source) {
        curl_easy_setopt(easy, CURLOPT_POSTFIELDS, request->body ? request->body : "");
        return;
    }
    curl_easy_setopt(easy, CURLOPT_POSTFIELDS, NULL);
    curl_easy_setopt(easy, CURLOPT_POST, 1L);
    curl_easy_setopt(easy, CURLOPT_READFUNCTION, read_source);
    curl_easy_setopt(easy, CURLOPT_READDATA, lane);
    curl_easy_setopt(easy, CURLOPT_SEEKFUNCTION, seek_source);
    curl_easy_setopt(easy, CURLOPT_SEEKDATA, lane);
}

static bool sends_body(const rsp_lane *lane)
{
    const respite_request *request = &lane->job->request;
    if (lane->as_get || strcmp(request->method, "HEAD") == 0)
        return false;
    /* Many servers refuse these without a Content-Length, even of 0. */
    return has_body(request) || rsp_method_takes_key(rsp_text_of(request->method)) ||
           strcmp(request->method, "PUT") == 0;
}

static CURLcode apply_method(rsp_lane *lane, CURL *easy)
{
    const char *method = lane->as_get ? "GET" : lane->job->request.method;
    const char *implied = "GET";
    curl_easy_setopt(easy, CURLOPT_HTTPGET, 1L);
    if (sends_body(lane)) {
        apply_body(lane, easy);
        implied = "POST";
    } else if (strcmp(method, "HEAD") == 0) {
        curl_easy_setopt(easy, CURLOPT_NOBODY, 1L);
        implied = "HEAD";
    }
    return curl_easy_setopt(easy, CURLOPT_CUSTOMREQUEST, strcmp(method, implied) ? method : NULL);
}

static bool is_ours_to_write(rsp_text name)
{
    return rsp_text_is_nocase(name, RSP_HEADER_TIMEOUT) ||
           rsp_text_is_nocase(name, RSP_HEADER_ATTEMPT);
}

static bool list_headers(rsp_lane *lane, struct curl_slist **list)
{
    /* libcurl would call any body a form. */
    static char no_type[] = "Content-Type:";
    const rsp_job *job = lane->job;
    bool typed = !sends_body(lane);
    *list = NULL;
    if (job->header_count == 0 && typed)
        return true;
    rsp_buffer_clear(&lane->header_list);
    if (!rsp_buffer_reserve(&lane->header_list, (job->header_count + 1) * sizeof **list))
        return false;

    struct curl_slist *node = (void *)lane->header_list.data;
    for (size_t i = job->header_count; i-- > 0;) {
        rsp_text name = rsp_header_of_line(rsp_text_of(job->headers[i].data)).name;
        if (is_ours_to_write(name) || !rsp_redirect_keeps_header(lane, name))
            continue;
        typed = typed || rsp_text_is_nocase(name, "Content-Type");
        *node = (struct curl_slist){job->headers[i].data, *list};
        *list = node++;
    }
    if (!typed) {
        *node = (struct curl_slist){no_type, *list};
        *list = node;
    }
    return true;
}

static bool apply_tls(const respite_policy *policy, CURL *easy)
{
    curl_easy_setopt(easy, CURLOPT_SSL_VERIFYPEER, policy->tls.verify ? 1L : 0L);
    curl_easy_setopt(easy, CURLOPT_SSL_VERIFYHOST, policy->tls.verify ? 2L : 0L);
    if (policy->tls.ca) {
        /* It replaces the system's authorities, which libcurl would otherwise keep trusting. */
        curl_easy_setopt(easy, CURLOPT_CAPATH, NULL);
        if (curl_easy_setopt(easy, CURLOPT_CAINFO, policy->tls.ca))
            return false;
    }
    return !curl_easy_setopt(easy, CURLOPT_SSLCERT, policy->tls.cert) &&
           !curl_easy_setopt(easy, CURLOPT_SSLKEY, policy->tls.key);
}

/* What the hook may change. */
static bool apply_defaults(rsp_lane *lane, CURL *easy)
{
    const rsp_site *site = lane->hop.site;
    const char *socket = site->configured ? rsp_endpoint_socket(site->configured) : NULL;
    rsp_link *link = lane->hop.link;
    curl_easy_setopt(easy, CURLOPT_RESOLVE, link->names);
    if (link->has_defaults)
        return true;
    link->has_defaults = true;
    if (socket && curl_easy_setopt(easy, CURLOPT_UNIX_SOCKET_PATH, socket))
        return false;
    return !site->origin.secure ||
           apply_tls(respite_dependency_policy(lane->job->dependency), easy);
}

/* Undoes what a hook may have set that would break a promise of ours. */
static void overrule_hook(const rsp_lane *lane, CURL *easy)
{
    curl_easy_setopt(easy, CURLOPT_CURLU, NULL);
    curl_easy_setopt(easy, CURLOPT_TIMEOUT_MS, 0L);
    curl_easy_setopt(easy, CURLOPT_CONNECTTIMEOUT_MS, 0L);
    curl_easy_setopt(easy, CURLOPT_FOLLOWLOCATION, 0L);
    curl_easy_setopt(easy, CURLOPT_FAILONERROR, 0L);
    curl_easy_setopt(easy, CURLOPT_SHARE, NULL);
    if (lane->foreign) {
        curl_easy_setopt(easy, CURLOPT_USERPWD, NULL);
        curl_easy_setopt(easy, CURLOPT_XOAUTH2_BEARER, NULL);
        curl_easy_setopt(easy, CURLOPT_COOKIE, NULL);
    }
}

bool rsp_request_apply(rsp_lane *lane)
{
    const respite_request *request = &lane->job->request;
    CURL *easy = lane->hop.link->easy;
    struct curl_slist *headers = NULL;
    if (!apply_defaults(lane, easy))
        return rsp_lane_blame_us(lane, RESPITE_ERROR_MEMORY, "out of memory");
    if (request->configure) {
        lane->hop.link->customised = true;
        if (!request->configure(easy, request->context))
            return rsp_lane_blame_us(lane, RESPITE_ERROR_SYSTEM, "the configure callback failed");
        overrule_hook(lane, easy);
    }
    if (curl_easy_setopt(easy, CURLOPT_URL, lane->hop.url.text) || apply_method(lane, easy) ||
        !list_headers(lane, &headers))
        return rsp_lane_blame_us(lane, RESPITE_ERROR_MEMORY, "out of memory");
    curl_easy_setopt(easy, CURLOPT_WRITEFUNCTION, rsp_receive_body);
    curl_easy_setopt(easy, CURLOPT_WRITEDATA, lane);
    rsp_transfer_prepare(lane->transfer, easy, headers, lane->job->now);
    return true;
}
