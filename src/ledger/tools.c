#include "ledger/tools.h"

#include "base/units.h"

#include <jansson.h>
#include <openssl/evp.h>

static bool digest(rsp_text first, rsp_text second, unsigned char out[RSP_DIGEST_SIZE])
{
    EVP_MD_CTX *context = EVP_MD_CTX_new();
    bool done = context && EVP_DigestInit_ex(context, EVP_sha256(), NULL) &&
                EVP_DigestUpdate(context, first.data, first.size) &&
                EVP_DigestUpdate(context, second.data, second.size) &&
                EVP_DigestFinal_ex(context, out, NULL);
    EVP_MD_CTX_free(context);
    return done;
}

/* Takes "/token" off the front of a JSON pointer, and unescapes it (RFC 6901, section 4). */
static void take_token(const char **pointer, rsp_buffer *token)
{
    const char *at = *pointer + 1;
    for (; *at && *at != '/'; at++) {
        if (at[0] == '~' && (at[1] == '0' || at[1] == '1'))
            rsp_buffer_puts(token, *++at == '0' ? "~" : "/");
        else
            rsp_buffer_append(token, at, 1);
    }
    *pointer = at;
}

static const json_t *child_of(const json_t *parent, rsp_text token)
{
    int64_t index = 0;
    if (json_is_array(parent) && rsp_parse_count(token, &index))
        return json_array_get(parent, (size_t)index);
    return json_object_get(parent, token.data);
}

static rsp_json_lookup append_id(const json_t *value, const char *pointer, rsp_buffer *out)
{
    while (value && *pointer == '/') {
        rsp_buffer token = {0};
        take_token(&pointer, &token);
        out->failed |= token.failed;
        value = child_of(value, rsp_buffer_text(&token));
        rsp_buffer_free(&token);
    }
    if (json_is_string(value))
        rsp_buffer_append(out, json_string_value(value), json_string_length(value));
    else if (json_is_integer(value))
        rsp_buffer_printf(out, "%" JSON_INTEGER_FORMAT, json_integer_value(value));
    else
        return value && !json_is_null(value) ? RSP_JSON_UNUSABLE : RSP_JSON_ABSENT;
    return RSP_JSON_FOUND;
}

/* Others read what Jansson refuses: a byte order mark, half a surrogate pair, NaN, bad UTF-8. */
static bool looks_like_json(rsp_text text)
{
    size_t at = 0;
    while (at < text.size && text.data[at] && strchr(" \t\r\n\xef\xbb\xbf", text.data[at]))
        at++;
    return at < text.size && (text.data[at] == '{' || text.data[at] == '[');
}

static rsp_json_lookup json_id(rsp_text json, const char *pointer, rsp_buffer *out)
{
    /* With a repeated member, the dependency might read another id than we do. */
    size_t flags = JSON_REJECT_DUPLICATES | JSON_ALLOW_NUL | JSON_DECODE_ANY;
    json_error_t error;
    json_t *root = json_loadb(json.data, json.size, flags, &error);
    /* An integer too large for Jansson, anywhere in the body, need not hide an id that is text. */
    if (!root && json_error_code(&error) == json_error_numeric_overflow)
        root = json_loadb(json.data, json.size, flags | JSON_DECODE_INT_AS_REAL, &error);
    if (!root && json_error_code(&error) == json_error_out_of_memory)
        out->failed = true;
    if (!root && looks_like_json(json))
        return RSP_JSON_UNUSABLE;
    rsp_json_lookup lookup = append_id(root, pointer, out);
    json_decref(root);
    return lookup;
}

const rsp_record_tools rsp_ledger_tools = {.digest = digest, .json_id = json_id};
