/* Making idempotency keys, and reading them from a header. */
#include "idempotency/record.h"

#include "base/error.h"
#include "base/random.h"
#include "base/text.h"

#define UUID_BYTES 16

respite_code respite_new_key(char key[RESPITE_KEY_SIZE], respite_error *error)
{
    static const char hex[] = "0123456789abcdef";
    unsigned char bytes[UUID_BYTES];
    respite_code code = rsp_entropy(bytes, sizeof bytes, error);
    if (code != RESPITE_OK)
        return code;
    /* The version and the variant (RFC 9562, section 5.4). */
    bytes[6] = (bytes[6] & 0x0f) | 0x40;
    bytes[8] = (bytes[8] & 0x3f) | 0x80;
    for (size_t i = 0; i < sizeof bytes; i++) {
        if (i == 4 || i == 6 || i == 8 || i == 10)
            *key++ = '-';
        *key++ = hex[bytes[i] >> 4];
        *key++ = hex[bytes[i] & 0x0f];
    }
    *key = '\0';
    return RESPITE_OK;
}

static bool is_printable(rsp_text text)
{
    for (size_t i = 0; i < text.size; i++) {
        if ((unsigned char)text.data[i] < ' ' || (unsigned char)text.data[i] > '~')
            return false;
    }
    return true;
}

bool rsp_text_is_key(rsp_text text)
{
    return text.size > 0 && text.size < RESPITE_KEY_SIZE && is_printable(text);
}

rsp_text rsp_quote_key(const char *key, char quoted[2 * RESPITE_KEY_SIZE + 1])
{
    size_t size = 0;
    quoted[size++] = '"';
    for (; *key; key++) {
        if (*key == '"' || *key == '\\')
            quoted[size++] = '\\';
        quoted[size++] = *key;
    }
    quoted[size++] = '"';
    return (rsp_text){quoted, size};
}

static const char too_long[] = "is longer than 255 bytes";

/* A Structured Field string (RFC 9651, section 4.2.5). These return what is wrong, or NULL. */
static const char *read_quoted(rsp_text text, char key[RESPITE_KEY_SIZE])
{
    size_t size = 0;
    size_t at = 1;
    for (; at < text.size && text.data[at] != '"'; at++) {
        if (text.data[at] == '\\' && (++at == text.size || !strchr("\"\\", text.data[at])))
            return "has a backslash that escapes neither a quote nor a backslash";
        if (size == RESPITE_KEY_SIZE - 1)
            return too_long;
        key[size++] = text.data[at];
    }
    key[size] = '\0';
    if (at == text.size)
        return "has no closing quote";
    return at + 1 == text.size ? NULL : "has more after its closing quote";
}

static const char *read_bare(rsp_text text, char key[RESPITE_KEY_SIZE])
{
    if (text.size >= RESPITE_KEY_SIZE)
        return too_long;
    /* That is how a hop before us would have joined two headers. */
    if (memmem(text.data, text.size, ", ", 2))
        return "looks like a list of keys; put one that holds \", \" in quotes";
    memcpy(key, text.data, text.size);
    key[text.size] = '\0';
    return NULL;
}

static const char *read_key(rsp_text text, char key[RESPITE_KEY_SIZE])
{
    while (text.size > 0 && (text.data[0] == ' ' || text.data[0] == '\t'))
        text = rsp_text_skip(text, 1);
    while (text.size > 0 && (text.data[text.size - 1] == ' ' || text.data[text.size - 1] == '\t'))
        text.size--;
    if (text.size == 0 || rsp_text_is(text, "\"\""))
        return "is empty";
    if (!is_printable(text))
        return "holds a character that is not printable ASCII";
    return text.data[0] == '"' ? read_quoted(text, key) : read_bare(text, key);
}

respite_code respite_read_key(const char *value, size_t size, char key[RESPITE_KEY_SIZE],
                              respite_error *error)
{
    const char *fault = read_key((rsp_text){value, size}, key);
    if (!fault)
        return RESPITE_OK;
    key[0] = '\0';
    return rsp_fail(error, RESPITE_ERROR_INVALID, "the idempotency key %s", fault);
}
