/*
 * The bytes of a ledger that may be damaged. What decodes is fit to send and encodes to the same
 * bytes; and whatever headers and trailers an answer had, its encoding decodes with the body
 * intact.
 */
#include "fuzz/fuzz.h"
#include "idempotency/record.h"

#define MAX_HEADERS 256

static void require_fit_to_send(rsp_header header)
{
    REQUIRE(rsp_text_is_token(header.name) && rsp_text_is_field_value(header.value));
    REQUIRE(!rsp_text_is_nocase(header.name, "Set-Cookie"));
    REQUIRE(!rsp_text_is_nocase(header.name, "Content-Length"));
    REQUIRE(!rsp_text_is_nocase(header.name, "Transfer-Encoding"));
}

typedef bool (*field_reader)(rsp_text *fields, rsp_header *field);

static size_t read_fields(rsp_text fields, field_reader next, rsp_header out[MAX_HEADERS])
{
    size_t count = 0;
    while (count < MAX_HEADERS && next(&fields, &out[count]))
        require_fit_to_send(out[count++]);
    REQUIRE(count == MAX_HEADERS || fields.size == 0);
    return count;
}

/* Bytes that the encoder did not write may have a trailer out of place, or one that is skipped. */
static bool names_a_trailer(rsp_text fields)
{
    while (fields.size > 0) {
        rsp_text line = rsp_text_split(&fields, '\n');
        if (rsp_text_is_nocase(rsp_text_split(&line, ':'), "Respite-Trailer"))
            return true;
    }
    return false;
}

static void try_decoding(rsp_text encoded, bool from_encoder)
{
    rsp_stored_answer stored;
    if (!rsp_stored_answer_decode(encoded, &stored))
        return;
    REQUIRE(stored.status >= 200 && stored.status <= 999 && rsp_text_is_field_value(stored.phrase));
    rsp_header headers[MAX_HEADERS];
    rsp_header trailers[MAX_HEADERS];
    rsp_whole_answer whole = {
        .status = stored.status,
        .phrase = stored.phrase,
        .headers = headers,
        .header_count = read_fields(stored.headers, rsp_stored_header_next, headers),
        .body = stored.body,
        .trailers = trailers,
        .trailer_count = read_fields(stored.headers, rsp_stored_trailer_next, trailers),
    };
    if (whole.header_count == MAX_HEADERS || whole.trailer_count == MAX_HEADERS ||
        (!from_encoder && names_a_trailer(stored.headers)))
        return;

    rsp_buffer again = {0};
    rsp_stored_answer_encode(&again, &whole);
    REQUIRE(fuzz_same(rsp_buffer_text(&again), encoded));
    rsp_buffer_free(&again);
}

static size_t split_fields(rsp_text text, rsp_header out[MAX_HEADERS])
{
    size_t count = 0;
    for (; text.size > 0 && count < MAX_HEADERS; count++) {
        out[count].name = rsp_text_split(&text, '|');
        out[count].value = rsp_text_split(&text, '|');
    }
    return count;
}

/* The input is "phrase|name|value|...", then a tab and the trailers in the same form. */
static void try_encoding(rsp_text text)
{
    rsp_header headers[MAX_HEADERS];
    rsp_header trailers[MAX_HEADERS];
    rsp_whole_answer whole = {
        .status = 201, .headers = headers, .body = text, .trailers = trailers};
    whole.phrase = rsp_text_split(&text, '|');
    whole.header_count = split_fields(rsp_text_split(&text, '\t'), headers);
    whole.trailer_count = split_fields(text, trailers);

    rsp_buffer encoded = {0};
    rsp_stored_answer stored;
    rsp_stored_answer_encode(&encoded, &whole);
    REQUIRE(rsp_stored_answer_decode(rsp_buffer_text(&encoded), &stored));
    REQUIRE(stored.status == whole.status && fuzz_same(stored.body, whole.body));
    try_decoding(rsp_buffer_text(&encoded), true);
    rsp_buffer_free(&encoded);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    rsp_text text = fuzz_text(data, size);
    try_decoding(text, false);
    try_encoding(text);
    /* However damaged a record is, its key is never free. */
    for (rsp_state state = RSP_STATE_IN_FLIGHT; state <= RSP_STATE_UNKNOWN; state++) {
        REQUIRE(rsp_decide_on_record(state, true, text).status >= 200);
        REQUIRE(!rsp_decide_on_record(state, false, text).replayed);
    }
    return 0;
}
