/*
 * The encoding of a stored answer, which is part of the ledger's format. It is an HTTP/1.1 message
 * without its version or framing; the body is all that follows the empty line.
 *
 *   201 Created CRLF
 *   Location: /v1/charges/1 CRLF
 *   CRLF
 *   body
 */
#include "idempotency/record.h"

#include "base/units.h"

#define STATUS_DIGITS 3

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

static bool list_has(rsp_text list, rsp_text name)
{
    while (list.size > 0) {
        if (rsp_text_same_nocase(rsp_text_split(&list, ','), name))
            return true;
    }
    return false;
}

static void encode_headers(rsp_buffer *out, const rsp_header *headers, size_t count)
{
    rsp_buffer of_connection = {0};
    for (size_t i = 0; i < count; i++) {
        if (rsp_text_is_nocase(headers[i].name, "Connection"))
            rsp_buffer_printf(&of_connection, "%.*s,", RSP_TEXT_ARGS(headers[i].value));
    }
    for (size_t i = 0; i < count; i++) {
        rsp_header header = headers[i];
        if (may_be_stored(header) && !list_has(rsp_buffer_text(&of_connection), header.name))
            rsp_buffer_printf(out, "%.*s: %.*s\r\n", RSP_TEXT_ARGS(header.name),
                              RSP_TEXT_ARGS(header.value));
    }
    out->failed |= of_connection.failed;
    rsp_buffer_free(&of_connection);
}

void rsp_stored_answer_encode(rsp_buffer *out, const rsp_whole_answer *answer)
{
    rsp_buffer_printf(out, "%03d ", answer->status);
    if (answer->phrase.size > 0 && rsp_text_is_field_value(answer->phrase))
        rsp_buffer_append(out, answer->phrase.data, answer->phrase.size);
    rsp_buffer_puts(out, "\r\n");
    encode_headers(out, answer->headers, answer->header_count);
    rsp_buffer_puts(out, "\r\n");
    if (answer->body.size > 0)
        rsp_buffer_append(out, answer->body.data, answer->body.size);
}

/* Takes what comes before `mark`, and the two bytes of the mark, off the front of `rest`. */
static bool take_until(rsp_text *rest, const char mark[2], rsp_text *taken)
{
    const char *end = rest->size > 0 ? memmem(rest->data, rest->size, mark, 2) : NULL;
    if (!end)
        return false;
    *taken = (rsp_text){rest->data, (size_t)(end - rest->data)};
    *rest = rsp_text_skip(*rest, taken->size + 2);
    return true;
}

bool rsp_stored_header_next(rsp_text *headers, rsp_header *header)
{
    rsp_text rest = *headers;
    if (!take_until(&rest, "\r\n", &header->value) ||
        !take_until(&header->value, ": ", &header->name))
        return false;
    *headers = rest;
    return true;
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
    if (!take_until(&encoded, "\r\n", &line) || !decode_status_line(line, answer))
        return false;

    const char *headers = encoded.data;
    for (rsp_header header; rsp_stored_header_next(&encoded, &header);) {
        if (!may_be_stored(header))
            return false;
    }
    answer->headers = (rsp_text){headers, (size_t)(encoded.data - headers)};
    if (!take_until(&encoded, "\r\n", &line) || line.size > 0)
        return false;
    answer->body = encoded;
    return true;
}
