/*
 * The encoding of a stored answer, which is part of the ledger's format. It is an HTTP/1.1 message
 * without its version or framing; the body is all that follows the empty line.
 *
 *   201 Created CRLF
 *   Location: /v1/charges/1 CRLF
 *   CRLF
 *   body
 *
 * A trailer is kept as a header, "Respite-Trailer: name: value", so that a release that knows no
 * trailers can still replay the answer.
 */
#include "idempotency/answer.h"

#include "base/units.h"
#include "http/grpc.h"

#define STATUS_DIGITS 3
#define USUAL_HEAD 400 /* room for it spares growing the buffer by steps */
#define TRAILER "Respite-Trailer"

/* A cookie is a credential; the rest speak of one transfer, and whoever replays writes its own. */
static const char *const never_stored[] = {
    "Set-Cookie",      "Set-Cookie2",       "Content-Length",    "Trailer",
    RSP_HEADER_REASON, RSP_HEADER_ATTEMPTS, RSP_HEADER_REPLAYED, RSP_HEADER_OUTCOME,
};

static bool may_be_stored(rsp_header header)
{
    for (size_t i = 0; i < RSP_COUNT(never_stored); i++) {
        if (rsp_text_is_nocase(header.name, never_stored[i]))
            return false;
    }
    return rsp_text_is_token(header.name) && rsp_text_is_field_value(header.value) &&
           !rsp_header_is_hop_by_hop(header.name);
}

static void put_text(rsp_buffer *out, rsp_text text, const char *then)
{
    rsp_buffer_append(out, text.data, text.size);
    rsp_buffer_puts(out, then);
}

static void encode_fields(rsp_buffer *out, const char *prefix, const rsp_header *fields,
                          size_t count)
{
    rsp_buffer of_connection = {0};
    for (size_t i = 0; i < count; i++) {
        if (rsp_text_is_nocase(fields[i].name, "Connection"))
            put_text(&of_connection, fields[i].value, ",");
    }
    for (size_t i = 0; i < count; i++) {
        if (!may_be_stored(fields[i]) || rsp_text_is_nocase(fields[i].name, TRAILER) ||
            rsp_text_lists(rsp_buffer_text(&of_connection), fields[i].name))
            continue;
        rsp_buffer_puts(out, prefix);
        put_text(out, fields[i].name, ": ");
        put_text(out, fields[i].value, "\r\n");
    }
    out->failed |= of_connection.failed;
    rsp_buffer_free(&of_connection);
}

void rsp_stored_answer_encode(rsp_buffer *out, const rsp_whole_answer *answer)
{
    rsp_buffer_reserve(out, USUAL_HEAD + answer->body.size);
    rsp_buffer_printf(out, "%03d ", answer->status);
    if (rsp_text_is_field_value(answer->phrase))
        rsp_buffer_append(out, answer->phrase.data, answer->phrase.size);
    rsp_buffer_puts(out, "\r\n");
    encode_fields(out, "", answer->headers, answer->header_count);
    encode_fields(out, TRAILER ": ", answer->trailers, answer->trailer_count);
    rsp_buffer_puts(out, "\r\n");
    put_text(out, answer->body, "");
}

static bool take_field(rsp_text *headers, rsp_header *header)
{
    rsp_text rest = *headers;
    if (!rsp_text_take_until(&rest, rsp_text_of("\r\n"), &header->value) ||
        !rsp_text_take_until(&header->value, rsp_text_of(": "), &header->name))
        return false;
    *headers = rest;
    return true;
}

bool rsp_stored_header_next(rsp_text *fields, rsp_header *header)
{
    while (take_field(fields, header)) {
        if (!rsp_text_is(header->name, TRAILER))
            return true;
    }
    return false;
}

bool rsp_stored_trailer_next(rsp_text *fields, rsp_header *trailer)
{
    while (take_field(fields, trailer)) {
        if (rsp_text_is(trailer->name, TRAILER) &&
            rsp_text_take_until(&trailer->value, rsp_text_of(": "), &trailer->name) &&
            may_be_stored(*trailer))
            return true;
    }
    return false;
}

static bool decode_status_line(rsp_text line, rsp_stored_answer *answer)
{
    int64_t status = 0;
    if (line.size <= STATUS_DIGITS || line.data[STATUS_DIGITS] != ' ' ||
        !rsp_parse_count((rsp_text){line.data, STATUS_DIGITS}, &status))
        return false;
    answer->status = (int)status;
    answer->phrase = rsp_text_skip(line, STATUS_DIGITS + 1);
    return status >= 200 && rsp_text_is_field_value(answer->phrase);
}

bool rsp_stored_answer_decode(rsp_text encoded, rsp_stored_answer *answer)
{
    rsp_text line;
    if (!rsp_text_take_until(&encoded, rsp_text_of("\r\n"), &line) ||
        !decode_status_line(line, answer))
        return false;

    const char *headers = encoded.data;
    for (rsp_header header; take_field(&encoded, &header);) {
        if (!may_be_stored(header))
            return false;
    }
    answer->headers = (rsp_text){headers, (size_t)(encoded.data - headers)};
    if (!rsp_text_take_until(&encoded, rsp_text_of("\r\n"), &line) || line.size > 0)
        return false;
    answer->body = encoded;
    return true;
}

bool rsp_stored_answer_succeeded(const rsp_stored_answer *answer)
{
    rsp_grpc_answer grpc;
    rsp_grpc_answer_init(&grpc, answer->status);
    bool is_grpc = false;
    rsp_header field;
    for (rsp_text rest = answer->headers; rsp_stored_header_next(&rest, &field);) {
        is_grpc |= rsp_text_is_nocase(field.name, "Content-Type") && rsp_is_grpc(field.value);
        rsp_grpc_answer_read_field(&grpc, field.name, field.value);
    }
    for (rsp_text rest = answer->headers; rsp_stored_trailer_next(&rest, &field);)
        rsp_grpc_answer_read_field(&grpc, field.name, field.value);
    return is_grpc && grpc.has_status ? grpc.code == RSP_GRPC_OK : answer->status < 400;
}
