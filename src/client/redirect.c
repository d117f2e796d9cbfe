/* Where an answer leads, and what may go along. libcurl would send a PUT again, and our key. */
#include "client/job.h"

#define MAX_REDIRECTS 20

bool rsp_redirect_is_due(const rsp_lane *lane)
{
    int status = lane->head.status;
    return lane->job->request.follow_redirects && !rsp_transfer_is_told_unknown(lane->transfer) &&
           (status == 302 || status == 303 || rsp_status_moves_request(status)) &&
           rsp_head_find(&lane->head, "Location");
}

/* After a 301, 302 or 303 the write may have been done, so the next request only reads. */
static bool becomes_get(const rsp_lane *lane)
{
    const rsp_job *job = lane->job;
    if (lane->head.status > 303 || strcmp(job->request.method, "HEAD") == 0)
        return false;
    return lane->head.status == 303 || !(job->curl.request.flags & RESPITE_READ_ONLY);
}

const char *rsp_redirect_follow(rsp_lane *lane, rsp_url *next)
{
    const rsp_curl_call *curl = &lane->job->curl;
    if (lane->redirects++ == MAX_REDIRECTS)
        return "too many redirects";
    const char *location = rsp_head_find(&lane->head, "Location");
    respite_code code = rsp_url_resolve(next, &lane->hop.url, location);
    if (code == RESPITE_ERROR_MEMORY) {
        rsp_fail_memory(&lane->job->response->error);
        return "out of memory";
    }
    if (code != RESPITE_OK)
        return "its Location is not an HTTP URL";

    bool foreign = lane->foreign || !rsp_origin_is_same(&next->origin, &lane->hop.url.origin);
    bool as_get = lane->as_get || becomes_get(lane);
    if (foreign && !as_get && curl->request.key_honoured && rsp_call_in_doubt(&curl->call)) {
        rsp_url_free(next);
        return "it leads to another host, where the key would not stop a second write";
    }
    lane->foreign = lane->transfer->keyless = foreign;
    lane->as_get = as_get;
    return NULL;
}

static bool starts_with(rsp_text name, const char *prefix)
{
    size_t size = strlen(prefix);
    return name.size >= size && rsp_text_is_nocase((rsp_text){name.data, size}, prefix);
}

/* Any header at all may carry a credential, so only those known not to are passed on. */
static bool is_harmless(rsp_text name)
{
    static const char *const prefixes[] = {"Accept", "Content-", "If-"};
    static const char *const names[] = {"Cache-Control", "Range", "User-Agent", "traceparent"};
    for (size_t i = 0; i < RSP_COUNT(prefixes); i++) {
        if (starts_with(name, prefixes[i]))
            return true;
    }
    for (size_t i = 0; i < RSP_COUNT(names); i++) {
        if (rsp_text_is_nocase(name, names[i]))
            return true;
    }
    return false;
}

static bool belongs_to_write(rsp_text name)
{
    return starts_with(name, "Content-") || starts_with(name, "If-") ||
           rsp_text_is_nocase(name, "Transfer-Encoding") || rsp_text_is_nocase(name, "Expect") ||
           rsp_text_is_nocase(name, RSP_HEADER_KEY);
}

bool rsp_redirect_keeps_header(const rsp_lane *lane, rsp_text name)
{
    bool was_rewritten = lane->as_get && strcmp(lane->job->request.method, "GET") != 0;
    if (was_rewritten && belongs_to_write(name))
        return false;
    return !lane->foreign || is_harmless(name);
}
