/*
 * A caller's bytes, "@@", and a dependency's, through the whole proxy. It writes only well-formed
 * messages, every request that arrives is one that it wrote itself, and no POST is sent twice.
 */
#include "base/units.h"
#include "fuzz/fuzz.h"
#include "fuzz/stage.h"
#include "proxy/h1/parser.h"
#include "proxy/server/negotiate.h"

typedef struct reader {
    proxy_expected expected;
    bool first_only; /* without knowing which request was a HEAD, its answer has no clear end */
    size_t posts;
} reader;

static size_t occurrences(rsp_text text, const char *word)
{
    size_t count = 0;
    for (; text.size >= strlen(word); text = rsp_text_skip(text, 1))
        count += memcmp(text.data, word, strlen(word)) == 0;
    return count;
}

static size_t fields_named(const proxy_message *message, const char *name)
{
    size_t count = 0;
    for (size_t i = 0; i < message->head.fields.count; i++)
        count += rsp_text_is_nocase(message->head.fields.items[i].name, name);
    return count;
}

/* Returns whether HTTP may follow this message. */
static bool check_head(const proxy_message *message, reader *side)
{
    if (side->expected == PROXY_EXPECT_REQUEST) {
        REQUIRE(message->hosts == 1);
        REQUIRE(fields_named(message, RSP_HEADER_TIMEOUT) == 1);
        REQUIRE(fields_named(message, RSP_HEADER_ATTEMPT) <= 1);
        side->posts += rsp_text_is(message->head.method, "POST");
    } else if (message->head.status >= 200) {
        size_t outcomes = fields_named(message, RSP_HEADER_OUTCOME);
        REQUIRE(outcomes == 1 || (outcomes == 0 && message->head.status < 400));
    }
    return !side->first_only && message->head.upgrade.size == 0 && message->head.status != 101;
}

static void check_stream(rsp_buffer *stream, reader *side)
{
    proxy_meter meter = {.limit = INT64_MAX};
    proxy_memory memory = {.meter = &meter};
    proxy_input input = {stream->data, stream->size};
    for (bool more = true; more && input.size > 0;) {
        proxy_parser parser;
        rsp_text body;
        proxy_parser_init(&parser, side->expected, &memory);
        proxy_parsed parsed = proxy_parse(&parser, &input, &body);
        more = parsed == PROXY_PARSED_HEAD && check_head(&parser.message, side);
        if (more)
            parsed = proxy_parse(&parser, &input, &body);
        REQUIRE(parsed != PROXY_PARSED_MALFORMED);
        more = more && parsed == PROXY_PARSED_END;
        proxy_parser_clear(&parser);
    }
    proxy_memory_clear(&memory);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    rsp_text all = fuzz_text(data, size);
    const char *mark = memmem(all.data, size, "@@", 2);
    rsp_text request = {all.data, mark ? (size_t)(mark - all.data) : size};
    rsp_text answer = rsp_text_skip(all, mark ? request.size + 2 : size);
    stage_record record = {0};
    stage_play(request, answer, &record);

    reader caller = {PROXY_EXPECT_ANSWER, .first_only = occurrences(request, "HEAD") > 0};
    reader dependency = {PROXY_EXPECT_REQUEST};
    rsp_text start = {request.data,
                      (size_t)rsp_min((int64_t)request.size, strlen(PROXY_H2_PREFACE_START))};
    bool is_http2 = rsp_text_is(start, PROXY_H2_PREFACE_START); /* fuzz_h2_inbound.c reads those */
    if (!is_http2)
        check_stream(&record.to_caller, &caller);
    for (size_t i = 0; i < record.connections; i++)
        check_stream(&record.to_dependency[i], &dependency);

    /* A key makes a second POST safe, however its path is spelled, and so may a 4xx. */
    bool keyed = occurrences(request, "keyed") + occurrences(request, "%") > 0;
    if (!keyed && !is_http2 && occurrences(answer, " 4") == 0)
        REQUIRE(dependency.posts <= occurrences(request, "POST"));
    stage_record_free(&record);
    return 0;
}
