/*
 * A byte stream from a caller or from a dependency. How it is cut into reads changes nothing, and
 * what the proxy writes for a message reads back as that one message, to the byte.
 */
#include "base/buffer.h"
#include "fuzz/fuzz.h"
#include "proxy/h1/writer.h"

typedef struct reading {
    proxy_parsed ending;
    size_t used;          /* of the input */
    rsp_buffer rewritten; /* with the whole body in one piece */
    proxy_writer writer;
    rsp_buffer body;
} reading;

static void require_fit_to_send(rsp_fields fields)
{
    for (size_t i = 0; i < fields.count; i++) {
        rsp_header field = fields.items[i];
        REQUIRE(rsp_text_is_token(field.name) && rsp_text_is_field_value(field.value));
        REQUIRE(!rsp_header_is_hop_by_hop(field.name));
        REQUIRE(!rsp_text_is_nocase(field.name, "Content-Length"));
        REQUIRE(!rsp_text_is_nocase(field.name, "Host"));
    }
}

static void write_head(proxy_writer *writer, const proxy_parser *parser)
{
    rsp_head head = parser->message.head;
    rsp_part first = {&head, .last = !head.has_body};
    require_fit_to_send(head.fields);
    head.upgrade = rsp_text_of(head.status == 101 ? "other" : "");
    if (parser->expected == PROXY_EXPECT_REQUEST) {
        REQUIRE(rsp_text_is_token(head.method) && rsp_text_is_field_value(head.target));
        proxy_write_request(writer, &first);
    } else {
        bool has_none = parser->expected == PROXY_EXPECT_ANSWER_TO_HEAD || head.status < 200;
        proxy_write_answer(writer, &first, &(proxy_message){0}, has_none, true);
    }
}

static void write_rest(reading *result, const proxy_message *message)
{
    rsp_text body = rsp_buffer_text(&result->body);
    require_fit_to_send(message->trailers);
    REQUIRE(message->framing != PROXY_FRAMING_NONE || body.size == 0);
    REQUIRE(message->framing != PROXY_FRAMING_LENGTH || (int64_t)body.size == message->head.length);
    proxy_write_body(&result->writer, &(rsp_part){NULL, body, true, message->trailers}, NULL);
    rsp_text written = proxy_bytes_text(&result->writer.bytes);
    rsp_buffer_append(&result->rewritten, written.data, written.size);
}

/* The piece is freed at once, as a read buffer would be used again. */
static void feed(proxy_parser *parser, rsp_text piece, reading *result)
{
    REQUIRE(piece.size > 0);
    char *copy = malloc(piece.size);
    REQUIRE(copy);
    proxy_input input = {memcpy(copy, piece.data, piece.size), piece.size};
    do {
        rsp_text content;
        result->ending = proxy_parse(parser, &input, &content);
        rsp_buffer_append(&result->body, content.data, content.size);
        if (result->ending == PROXY_PARSED_HEAD)
            write_head(&result->writer, parser);
    } while (result->ending == PROXY_PARSED_HEAD);
    REQUIRE(result->ending != PROXY_PARSED_MORE || input.size == 0);
    if (result->ending == PROXY_PARSED_END)
        write_rest(result, &parser->message);
    result->used += piece.size - input.size;
    free(copy);
}

static reading read_message(rsp_text stream, proxy_expected expected, size_t step)
{
    proxy_meter meter = {.limit = INT64_MAX};
    proxy_memory memory = {.meter = &meter};
    proxy_parser parser;
    proxy_parser_init(&parser, expected, &memory);
    reading result = {.ending = PROXY_PARSED_MORE, .writer.bytes.memory = &memory};
    while (result.ending == PROXY_PARSED_MORE && result.used < stream.size) {
        rsp_text piece = rsp_text_skip(stream, result.used);
        feed(&parser, (rsp_text){piece.data, piece.size < step ? piece.size : step}, &result);
    }
    if (result.ending == PROXY_PARSED_MORE && proxy_parser_ends_at_close(&parser)) {
        result.ending = PROXY_PARSED_END;
        write_rest(&result, &parser.message);
    }
    rsp_buffer_free(&result.body);
    proxy_bytes_clear(&result.writer.bytes);
    proxy_parser_clear(&parser);
    proxy_memory_trim(&memory);
    proxy_memory_clear(&memory);
    REQUIRE(meter.used == 0);
    return (reading){result.ending, result.used, result.rewritten};
}

static void require_reads_as(rsp_text stream, proxy_expected expected, size_t step,
                             const reading *model, size_t used)
{
    reading result = read_message(stream, expected, step);
    REQUIRE(result.ending == model->ending);
    REQUIRE(result.ending != PROXY_PARSED_END || result.used == used);
    REQUIRE(fuzz_same(rsp_buffer_text(&result.rewritten), rsp_buffer_text(&model->rewritten)));
    rsp_buffer_free(&result.rewritten);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    rsp_text stream = fuzz_text(data, size);
    for (proxy_expected each = PROXY_EXPECT_REQUEST; each <= PROXY_EXPECT_ANSWER_TO_HEAD; each++) {
        reading whole = read_message(stream, each, SIZE_MAX);
        require_reads_as(stream, each, 1, &whole, whole.used);
        require_reads_as(stream, each, 2 + size % 29, &whole, whole.used);
        /* Rewriting adds a space to a field that had none, which could pass the limit. */
        if (whole.ending == PROXY_PARSED_END && whole.rewritten.size <= RSP_MAX_HEAD)
            require_reads_as(rsp_buffer_text(&whole.rewritten), each, SIZE_MAX, &whole,
                             whole.rewritten.size);
        rsp_buffer_free(&whole.rewritten);
    }
    return 0;
}
