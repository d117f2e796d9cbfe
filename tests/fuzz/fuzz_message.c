/*
 * A byte stream from a caller or from a dependency. How it is cut into reads changes nothing, and
 * what the proxy writes for a message reads back as that one message, to the byte.
 */
#include "base/buffer.h"
#include "fuzz/fuzz.h"
#include "proxy/h1/wire.h"

typedef struct reading {
    proxy_parsed ending;
    size_t used;          /* of the input */
    rsp_buffer rewritten; /* with the whole body in one piece */
} reading;

static void require_fit_to_send(const proxy_section *section)
{
    for (size_t i = 0; i < section->count; i++) {
        rsp_header field = section->fields[i];
        REQUIRE(rsp_text_is_token(field.name) && rsp_text_is_field_value(field.value));
        REQUIRE(!rsp_header_is_hop_by_hop(field.name));
        REQUIRE(!rsp_text_is_nocase(field.name, "Content-Length"));
    }
}

static void write_head(proxy_bytes *out, const proxy_message *message)
{
    if (message->status) {
        proxy_put_status(out, message->status, message->phrase);
    } else {
        REQUIRE(rsp_text_is_token(message->method) && rsp_text_is_field_value(message->target));
        proxy_bytes_append(out, message->method);
        proxy_bytes_puts(out, " ");
        proxy_bytes_append(out, message->target);
        proxy_bytes_puts(out, " HTTP/1.1\r\n");
    }
    for (size_t i = 0; i < message->head.count; i++)
        proxy_put_field(out, message->head.fields[i].name, message->head.fields[i].value);
    proxy_end_head(out, message->framing, message->length);
}

static void rewrite(rsp_buffer *to, const proxy_message *message, rsp_text body,
                    proxy_memory *memory)
{
    require_fit_to_send(&message->head);
    require_fit_to_send(&message->trailers);
    REQUIRE(message->framing != PROXY_FRAMING_NONE || body.size == 0);
    REQUIRE(message->framing != PROXY_FRAMING_LENGTH || (int64_t)body.size == message->length);

    proxy_bytes out = {.memory = memory};
    write_head(&out, message);
    proxy_put_body(&out, message->framing, body);
    proxy_end_body(&out, message->framing, &message->trailers);
    rsp_buffer_append(to, proxy_bytes_text(&out).data, proxy_bytes_size(&out));
    proxy_bytes_clear(&out);
}

/* The piece is freed at once, as a read buffer would be used again. */
static void feed(proxy_parser *parser, rsp_text piece, rsp_buffer *body, reading *result)
{
    char *copy = malloc(piece.size);
    REQUIRE(copy);
    proxy_input input = {memcpy(copy, piece.data, piece.size), piece.size};
    do {
        rsp_text content;
        result->ending = proxy_parse(parser, &input, &content);
        rsp_buffer_append(body, content.data, content.size);
    } while (result->ending == PROXY_PARSED_HEAD);
    REQUIRE(result->ending != PROXY_PARSED_MORE || input.size == 0);
    result->used += piece.size - input.size;
    free(copy);
}

static reading read_message(rsp_text stream, proxy_expected expected, size_t step)
{
    proxy_meter meter = {.limit = INT64_MAX};
    proxy_memory memory = {.meter = &meter};
    proxy_parser parser;
    proxy_parser_init(&parser, expected, &memory);
    reading result = {.ending = PROXY_PARSED_MORE};
    rsp_buffer body = {0};
    while (result.ending == PROXY_PARSED_MORE && result.used < stream.size) {
        rsp_text piece = rsp_text_skip(stream, result.used);
        feed(&parser, (rsp_text){piece.data, piece.size < step ? piece.size : step}, &body,
             &result);
    }
    if (result.ending == PROXY_PARSED_MORE && proxy_parser_ends_at_close(&parser))
        result.ending = PROXY_PARSED_END;
    if (result.ending == PROXY_PARSED_END)
        rewrite(&result.rewritten, &parser.message, rsp_buffer_text(&body), &memory);
    rsp_buffer_free(&body);
    proxy_parser_clear(&parser);
    proxy_memory_trim(&memory);
    REQUIRE(meter.used == 0);
    return result;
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
        if (whole.ending == PROXY_PARSED_END && whole.rewritten.size <= PROXY_MAX_HEAD)
            require_reads_as(rsp_buffer_text(&whole.rewritten), each, SIZE_MAX, &whole,
                             whole.rewritten.size);
        rsp_buffer_free(&whole.rewritten);
    }
    return 0;
}
