/*
 * An Idempotency-Key's value. A key has two spellings, bare and quoted, and no other: otherwise two
 * operations could be taken for one.
 */
#include "base/buffer.h"
#include "fuzz/fuzz.h"

#include <respite/http.h>

static void quote(rsp_buffer *out, const char *key)
{
    rsp_buffer_puts(out, "\"");
    for (const char *c = key; *c; c++) {
        REQUIRE(*c >= ' ' && *c <= '~');
        if (*c == '"' || *c == '\\')
            rsp_buffer_puts(out, "\\");
        rsp_buffer_append(out, c, 1);
    }
    rsp_buffer_puts(out, "\"");
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    rsp_text value = fuzz_text(data, size);
    char key[RESPITE_KEY_SIZE];
    char again[RESPITE_KEY_SIZE];
    respite_error error = {0};
    if (respite_read_key(value.data, value.size, key, &error) != RESPITE_OK) {
        REQUIRE(error.message[0]);
        return 0;
    }
    REQUIRE(key[0]);
    rsp_buffer quoted = {0};
    quote(&quoted, key);
    value = rsp_text_trim(value);
    REQUIRE(rsp_text_is(value, key) || fuzz_same(value, rsp_buffer_text(&quoted)));
    REQUIRE(respite_read_key(quoted.data, quoted.size, again, NULL) == RESPITE_OK);
    REQUIRE(strcmp(key, again) == 0);
    rsp_buffer_free(&quoted);
    return 0;
}
