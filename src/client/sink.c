/* A resumed answer must never be a mix of two, so anything short of proof starts over. */
#include "client/sink.h"

#include "base/units.h"
#include "client/header_line.h"
#include "http/date.h"

#include <inttypes.h>

enum { OK = 200, PARTIAL_CONTENT = 206, RANGE_NOT_SATISFIABLE = 416 };

/* A date this much older than the answer is a strong validator (RFC 7232, section 2.2.2). */
#define SETTLED_SECONDS 60

static bool fail(const rsp_sink *sink, const char *why)
{
    rsp_fail(&sink->response->error, RESPITE_ERROR_SYSTEM, "%s", why);
    return false;
}

respite_code rsp_sink_init(rsp_sink *sink, const rsp_request *request, respite_response *response)
{
    const respite_request *given = &request->given;
    bool old_part = given->resume_from > 0;
    *sink = (rsp_sink){.request = given,
                       .response = response,
                       .size = given->resume_from,
                       .has_old_part = old_part,
                       .is_resumable = old_part,
                       .total = -1};
    sink->may_resume =
        (given->resume || old_part) && given->sink && strcmp(given->method, "GET") == 0 &&
        !rsp_lines_have(request->headers, "Range") && !rsp_lines_have(request->headers, "If-Range");
    if (old_part && !sink->may_resume)
        return rsp_fail(&response->error, RESPITE_ERROR_INVALID,
                        "only a GET with a sink, and with no Range of its own, can be resumed");
    return RESPITE_OK;
}

void rsp_sink_free(rsp_sink *sink)
{
    rsp_buffer_free(&sink->first.text);
    rsp_buffer_free(&sink->source);
    rsp_buffer_free(&sink->lines);
}

static bool holds_any(const rsp_sink *sink)
{
    return sink->used || sink->has_old_part;
}

static bool rewind_sink(rsp_sink *sink)
{
    if (!holds_any(sink))
        return true;
    if (!sink->request->rewind)
        return fail(sink, "the answer starts over, and what was written cannot be taken back");
    sink->used = sink->has_old_part = sink->is_resumable = false;
    sink->size = 0;
    sink->total = -1;
    sink->first.status = 0;
    return sink->request->rewind(sink->request->context) ||
           fail(sink, "the sink could not be rewound");
}

/* ---- Asking for the rest ---- */

/* The name of the header that tells this answer's bytes from any others, or NULL. */
static const char *strong_validator(const rsp_curl_head *head)
{
    const char *tag = rsp_curl_head_find(head, "ETag");
    if (tag)
        return tag[0] == '"' ? "ETag" : NULL;
    const char *modified = rsp_curl_head_find(head, "Last-Modified"),
               *date = rsp_curl_head_find(head, "Date");
    int64_t since = modified && date ? rsp_parse_http_date(rsp_text_of(modified)) : -1;
    return since >= 0 && rsp_parse_http_date(rsp_text_of(date)) >= since + SETTLED_SECONDS
               ? "Last-Modified"
               : NULL;
}

static bool write_range(rsp_sink *sink)
{
    rsp_buffer *lines = &sink->lines;
    rsp_buffer_clear(lines);
    rsp_buffer_printf(lines, "Range: bytes=%" PRIu64 "-", sink->size);
    size_t second = lines->size + 1;
    if (sink->first.status)
        rsp_buffer_printf(lines, "%cIf-Range: %s", '\0',
                          rsp_curl_head_find(&sink->first, strong_validator(&sink->first)));
    if (lines->failed)
        return !rsp_fail_memory(&sink->response->error);
    sink->range[0] = (struct curl_slist){lines->data, sink->first.status ? &sink->range[1] : NULL};
    sink->range[1] = (struct curl_slist){sink->first.status ? lines->data + second : NULL, NULL};
    return true;
}

bool rsp_sink_begin_attempt(rsp_sink *sink)
{
    bool has_moved = sink->is_current || sink->lines.size == 0;
    sink->is_current = false;
    if (sink->is_resumable) /* a hedge shares the lines of the attempt beside it */
        return !has_moved || write_range(sink);
    return rewind_sink(sink);
}

struct curl_slist *rsp_sink_range(rsp_sink *sink)
{
    return sink->is_resumable ? sink->range : NULL;
}

/* ---- What comes back ---- */

/* Content-Range: "bytes FIRST-LAST/TOTAL". What is missing or a star is -1. */
typedef struct content_range {
    int64_t first, last, total;
} content_range;

static int64_t number_or_none(rsp_text text)
{
    int64_t number = 0;
    return rsp_parse_count(text, &number) ? number : -1;
}

static content_range content_range_of(const rsp_curl_head *head)
{
    const char *value = rsp_curl_head_find(head, "Content-Range");
    rsp_text rest = rsp_text_of(value ? value : "");
    if (!rsp_text_is_nocase(rsp_text_split(&rest, ' '), "bytes"))
        return (content_range){-1, -1, -1};
    rsp_text span = rsp_text_split(&rest, '/');
    int64_t first = number_or_none(rsp_text_split(&span, '-'));
    return (content_range){first, number_or_none(span), number_or_none(rest)};
}

/* Offsets count encoded bytes, and the sink may have been given decoded ones. */
static bool is_encoded(const rsp_curl_head *head)
{
    const char *coding = rsp_curl_head_find(head, "Content-Encoding");
    return coding && !rsp_text_is_nocase(rsp_text_of(coding), "identity");
}

/* A signed URL has a new query each time. */
static rsp_text without_query(const char *url)
{
    return (rsp_text){url, strcspn(url, "?")};
}

/* A validator means nothing at another URL, and some servers ignore If-Range. */
static bool is_same_file(const rsp_sink *sink, const rsp_curl_head *head, const char *source)
{
    const char *name = strong_validator(&sink->first), *value = rsp_curl_head_find(head, name);
    return value && strcmp(value, rsp_curl_head_find(&sink->first, name)) == 0 &&
           rsp_text_is(without_query(source), rsp_buffer_text(&sink->source).data);
}

rsp_fit rsp_sink_fit(const rsp_sink *sink, const rsp_curl_head *head, const char *source)
{
    if (head->status != PARTIAL_CONTENT && head->status != RANGE_NOT_SATISFIABLE)
        return RSP_FIT_APART;
    if (!sink->is_resumable) /* a hedge beside this attempt has given that up */
        return RSP_FIT_WRONG;
    content_range range = content_range_of(head);
    bool only_old_part = sink->first.status == 0;
    if (head->status == RANGE_NOT_SATISFIABLE)
        return only_old_part && (range.total < 0 || (uint64_t)range.total == sink->size)
                   ? RSP_FIT_COMPLETE
                   : RSP_FIT_WRONG;
    bool is_rest = range.first >= 0 && (uint64_t)range.first == sink->size &&
                   range.last >= range.first && range.last == range.total - 1 &&
                   (sink->total < 0 || range.total == sink->total);
    return is_rest && !is_encoded(head) && (only_old_part || is_same_file(sink, head, source))
               ? RSP_FIT_CONTINUES
               : RSP_FIT_WRONG;
}

bool rsp_sink_give_up_resuming(rsp_sink *sink)
{
    sink->is_resumable = false;
    return sink->request->rewind != NULL;
}

bool rsp_sink_keeps_part(const rsp_sink *sink)
{
    return !sink->is_current && (sink->has_old_part || (sink->used && !sink->request->rewind));
}

static bool remember(rsp_sink *sink, const rsp_curl_head *head, const char *source)
{
    sink->is_resumable = sink->may_resume && !is_encoded(head) && strong_validator(head) &&
                         (head->status == OK || sink->has_old_part);
    if (!sink->is_resumable)
        return true;
    rsp_buffer_clear(&sink->source);
    rsp_buffer_append(&sink->source, source, without_query(source).size);
    sink->is_resumable = rsp_curl_head_copy(&sink->first, head) && !sink->source.failed;
    return sink->is_resumable;
}

bool rsp_sink_open(rsp_sink *sink, rsp_fit fit, rsp_curl_head *head, const char *source)
{
    if (fit == RSP_FIT_CONTINUES) {
        sink->total = content_range_of(head).total;
    } else if (!rewind_sink(sink)) {
        return false;
    } else if (sink->may_resume) {
        const char *length = rsp_curl_head_find(head, "Content-Length");
        sink->total = length && !is_encoded(head) ? number_or_none(rsp_text_of(length)) : -1;
    }
    sink->used = sink->is_current = true;
    bool kept =
        sink->first.status ? rsp_curl_head_copy(head, &sink->first) : remember(sink, head, source);
    return kept || !rsp_fail_memory(&sink->response->error);
}

bool rsp_sink_allows_retry(const rsp_sink *sink)
{
    return sink->request->rewind || sink->is_resumable;
}

bool rsp_sink_write(rsp_sink *sink, rsp_text data)
{
    const respite_request *request = sink->request;
    sink->size += data.size;
    return data.size == 0 ||
           request->sink(sink->response, data.data, data.size, request->context) ||
           fail(sink, "the answer's body could not be written");
}

bool rsp_sink_is_whole(const rsp_sink *sink)
{
    return sink->size == (uint64_t)sink->total;
}

void rsp_sink_finish(rsp_sink *sink)
{
    respite_response *response = sink->response;
    if (!sink->request->sink)
        return;
    if (response->status == 0)
        sink->is_current = false;
    if (rsp_sink_keeps_part(sink))
        return;
    respite_error earlier = response->error;
    if (sink->is_current ? !sink->is_copied : rewind_sink(sink))
        rsp_sink_write(sink, (rsp_text){response->body, response->body_size});
    if (earlier.code)
        response->error = earlier;
    rsp_response_take_body(response, &(rsp_buffer){0});
}
