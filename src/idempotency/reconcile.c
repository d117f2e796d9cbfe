/* The rules of reconciliation: where to ask, how often, and what the answer means. */
#include "idempotency/record.h"

#include "base/units.h"
#include "policy/backoff.h"

#define PLACEHOLDER "{id}"
#define PLACEHOLDER_SIZE (sizeof PLACEHOLDER - 1)
#define UNRESERVED "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-._~"
#define LONGEST_ID 1024
#define LONGEST_PAUSE (10 * RSP_MINUTE)

static void percent_encode(rsp_buffer *out, rsp_text text)
{
    for (size_t i = 0; i < text.size; i++) {
        if (text.data[i] != '\0' && strchr(UNRESERVED, text.data[i]))
            rsp_buffer_append(out, &text.data[i], 1);
        else
            rsp_buffer_printf(out, "%%%02X", (unsigned char)text.data[i]);
    }
}

bool rsp_reconcile_expand(rsp_buffer *out, const char *pattern, rsp_text id)
{
    /* These would ask about a collection, whose 200 would read as "applied". */
    if (id.size == 0 || rsp_text_is(id, ".") || rsp_text_is(id, "..") || id.size > LONGEST_ID)
        return false;
    for (const char *at; (at = strstr(pattern, PLACEHOLDER)); pattern = at + PLACEHOLDER_SIZE) {
        rsp_buffer_append(out, pattern, (size_t)(at - pattern));
        percent_encode(out, id);
    }
    rsp_buffer_puts(out, pattern);
    return true;
}

static rsp_text origin_of(const char *url)
{
    const char *slashes = strstr(url, "://");
    size_t scheme = slashes ? (size_t)(slashes - url) + 3 : 0;
    return (rsp_text){url, scheme + strcspn(url + scheme, "/?#")};
}

/* Whether `url` is `pattern` with `id_size` characters of an encoded id in each placeholder. */
static bool expands_to(const char *pattern, const char *url, size_t id_size)
{
    for (const char *at; (at = strstr(pattern, PLACEHOLDER)); pattern = at + PLACEHOLDER_SIZE) {
        size_t literal = (size_t)(at - pattern);
        if (strncmp(pattern, url, literal) != 0 || strspn(url + literal, UNRESERVED "%") < id_size)
            return false;
        url += literal + id_size;
    }
    return strcmp(pattern, url) == 0;
}

int rsp_reconcile_fit(const char *pattern, const char *url)
{
    if (!rsp_text_same_nocase(origin_of(pattern), origin_of(url)))
        return 0;
    size_t count = 0;
    for (const char *at = pattern; (at = strstr(at, PLACEHOLDER)); at++)
        count++;
    size_t literal = strlen(pattern) - count * PLACEHOLDER_SIZE;
    size_t id_size = count > 0 && strlen(url) > literal ? (strlen(url) - literal) / count : 0;
    return expands_to(pattern, url, id_size) ? 2 : 1;
}

bool rsp_reconcile_withholds_headers(const respite_policy *policy, const char *url)
{
    return policy->reconcile.headers.count > 0 && policy->reconcile.url &&
           rsp_reconcile_fit(policy->reconcile.url, url) == 0;
}

rsp_protocol rsp_reconcile_protocol(const respite_policy *policy, const char *url)
{
    for (size_t i = 0; url && i < policy->url.count; i++) {
        if (rsp_text_same_nocase(origin_of(policy->url.items[i]), origin_of(url)))
            return policy->protocol;
    }
    return RSP_PROTOCOL_AUTO;
}

rsp_next_state rsp_reconcile_verdict(int status, const rsp_statuses *absent, respite_time settle,
                                     respite_time waited)
{
    if (status >= 200 && status < 300)
        return RSP_NEXT_DONE;
    if (rsp_statuses_have(absent, status) && waited >= settle)
        return RSP_NEXT_RELEASED;
    return RSP_NEXT_UNKNOWN;
}

void rsp_reconcile_encode_applied(rsp_buffer *out)
{
    rsp_header type = {rsp_text_of("Content-Type"), rsp_text_of("application/json")};
    rsp_whole_answer answer = {
        .status = 200,
        .phrase = rsp_text_of("OK"),
        .headers = &type,
        .header_count = 1,
        .body = rsp_text_of("{\"outcome\": \"succeeded\", \"reconciled\": true}"),
    };
    rsp_stored_answer_encode(out, &answer);
}

respite_time rsp_reconcile_pause(respite_time interval, int64_t n, rsp_random *random)
{
    rsp_backoff_policy backoff = {.base = interval,
                                  .cap = LONGEST_PAUSE,
                                  .multiplier = 2 * RSP_ONE,
                                  .jitter = RSP_JITTER_EQUAL};
    return rsp_max(interval, rsp_backoff_draw(&backoff, n, 0, random));
}
