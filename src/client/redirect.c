#include "client/redirect.h"

#define DEFAULT_MAX_REDIRECTS 20

bool rsp_redirect_is_due(const respite_request *request, const rsp_transfer *transfer,
                         const rsp_curl_head *head)
{
    return request->follow_redirects && !rsp_transfer_is_told_unknown(transfer) &&
           (head->status == 302 || head->status == 303 || rsp_status_moves_request(head->status)) &&
           rsp_curl_head_find(head, "Location");
}

/* After a 302 or 303 the write may have been done, so the next request only reads. */
static bool becomes_get(const rsp_curl_call *call, int status)
{
    if (strcmp(call->options.method, "HEAD") == 0)
        return false;
    return status == 303 || (status == 302 && !(call->request.flags & RESPITE_READ_ONLY));
}

static bool is_one_too_many(const rsp_redirects *redirects, const respite_request *request)
{
    int most = request->max_redirects ? request->max_redirects : DEFAULT_MAX_REDIRECTS;
    return most < 0 || redirects->count == (size_t)most;
}

static const char *take(rsp_redirects *redirects, rsp_transfer *transfer, const rsp_curl_head *head,
                        bool leaves_origin)
{
    const rsp_curl_call *call = transfer->owner;
    bool foreign = redirects->foreign || leaves_origin;
    bool as_get = redirects->as_get || becomes_get(call, head->status);
    if (foreign && !as_get && call->request.key_honoured && rsp_call_in_doubt(&call->call))
        return "it leads to another host, where the key would not stop a second write";
    redirects->foreign = transfer->keyless = foreign;
    redirects->as_get = as_get;
    redirects->count++;
    return NULL;
}

const char *rsp_redirect_follow(rsp_redirects *redirects, const respite_request *request,
                                rsp_transfer *transfer, const rsp_curl_head *head, rsp_url *url,
                                respite_error *error)
{
    if (rsp_transfer_ends_at_redirect(transfer))
        return "this write is not sent on; use the new URL";
    if (is_one_too_many(redirects, request))
        return "too many redirects";
    rsp_url next;
    size_t heads_before = redirects->heads.size;
    respite_code code = rsp_url_resolve(&next, url, rsp_curl_head_find(head, "Location"));
    rsp_curl_head_write(head, &redirects->heads);
    const char *refusal = "its Location is not an HTTP URL";
    if (code == RESPITE_ERROR_MEMORY || redirects->heads.failed) {
        rsp_fail_memory(error);
        refusal = "out of memory";
    } else if (code == RESPITE_OK) {
        refusal = take(redirects, transfer, head, !rsp_origin_is_same(&next.origin, &url->origin));
    }
    if (refusal) {
        redirects->heads.size = heads_before;
        rsp_url_free(&next);
    } else {
        rsp_url_free(url);
        *url = next;
    }
    return refusal;
}

static bool starts_with(rsp_text name, const char *prefix)
{
    return rsp_text_take_prefix(&name, prefix);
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

static bool belongs_to_write(const rsp_curl_call *call, rsp_text name)
{
    return starts_with(name, "Content-") || starts_with(name, "If-") ||
           rsp_text_is_nocase(name, "Transfer-Encoding") || rsp_text_is_nocase(name, "Expect") ||
           rsp_text_is_nocase(name, call->key_name);
}

bool rsp_redirects_keep_header(const rsp_redirects *redirects, const rsp_curl_call *call,
                               rsp_text name)
{
    bool was_rewritten = redirects->as_get && strcmp(call->options.method, "GET") != 0;
    if (was_rewritten && belongs_to_write(call, name))
        return false;
    return !redirects->foreign || is_harmless(name);
}
