/*
 * The bytes of a ledger that may be damaged. What decodes is fit to send and encodes to the same
 * bytes; and whatever headers an answer had, its encoding decodes with the body intact.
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

static void try_decoding(rsp_text encoded)
{
    rsp_stored_answer stored;
    if (!rsp_stored_answer_decode(encoded, &stored))
        return;
    REQUIRE(stored.status >= 200 && stored.status <= 999 && rsp_text_is_field_value(stored.phrase));
    rsp_header headers[MAX_HEADERS];
    rsp_whole_answer whole = {stored.status, stored.phrase, headers, 0, stored.body};
    while (rsp_stored_header_next(&stored.headers, &headers[whole.header_count])) {
        require_fit_to_send(headers[whole.header_count]);
        if (++whole.header_count == MAX_HEADERS)
            return;
    }
    REQUIRE(stored.headers.size == 0);

    rsp_buffer again = {0};
    rsp_stored_answer_encode(&again, &whole);
    REQUIRE(fuzz_same(rsp_buffer_text(&again), encoded));
    rsp_buffer_free(&again);
}

static void try_encoding(rsp_text text)
{
    rsp_header headers[MAX_HEADERS];
    rsp_whole_answer whole = {.status = 201, .headers = headers, .body = text};
    whole.phrase = rsp_text_split(&text, '|');
    while (text.size > 0 && whole.header_count < MAX_HEADERS) {
        rsp_header *header = &headers[whole.header_count++];
        header->name = rsp_text_split(&text, '|');
        header->value = rsp_text_split(&text, '|');
    }
    rsp_buffer encoded = {0};
    rsp_stored_answer stored;
    rsp_stored_answer_encode(&encoded, &whole);
    REQUIRE(rsp_stored_answer_decode(rsp_buffer_text(&encoded), &stored));
    REQUIRE(stored.status == whole.status && fuzz_same(stored.body, whole.body));
    try_decoding(rsp_buffer_text(&encoded));
    rsp_buffer_free(&encoded);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    rsp_text text = fuzz_text(data, size);
    try_decoding(text);
    try_encoding(text);
    /* However damaged a record is, its key is never free. */
    for (rsp_state state = RSP_STATE_IN_FLIGHT; state <= RSP_STATE_UNKNOWN; state++) {
        REQUIRE(rsp_decide_on_record(state, true, text).status >= 200);
        REQUIRE(!rsp_decide_on_record(state, false, text).replayed);
    }
    return 0;
}
