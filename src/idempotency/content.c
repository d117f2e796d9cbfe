/*
 * A canonical form is the Content-Type's parts, less any boundary, each with a line feed after it;
 * an empty line; and then the JSON's canonical form, or the SHA-256 of each multipart part.
 */
#include "idempotency/content.h"

#define LONGEST_BOUNDARY 70 /* RFC 2046, section 5.1.1 */

static bool is_json(rsp_text type)
{
    const size_t suffix = sizeof "+json" - 1;
    return rsp_text_is_nocase(type, "application/json") ||
           (type.size > suffix &&
            rsp_text_is_nocase(rsp_text_skip(type, type.size - suffix), "+json"));
}

/* False unless there is one Content-Type, and it describes the bytes as they are. */
static bool find_type(const rsp_keyed_request *request, rsp_text *type)
{
    size_t count = 0;
    for (size_t i = 0; i < request->header_count; i++) {
        if (rsp_text_is_nocase(request->headers[i].name, "Content-Encoding"))
            return false;
        if (rsp_text_is_nocase(request->headers[i].name, "Content-Type")) {
            *type = request->headers[i].value;
            count++;
        }
    }
    return count == 1;
}

static rsp_text unquote(rsp_text value)
{
    bool quoted = value.size >= 2 && value.data[0] == '"' && value.data[value.size - 1] == '"';
    return quoted ? (rsp_text){value.data + 1, value.size - 2} : value;
}

/* Parsers differ over escapes, lists, and a quoted value that looks like more parameters. */
static bool is_plain(rsp_text value)
{
    for (size_t i = 0; i < value.size; i++) {
        if (strchr("\"\\,", value.data[i]))
            return false;
    }
    return value.size > 0;
}

static void put_line(rsp_buffer *out, rsp_text line)
{
    rsp_buffer_append(out, line.data, line.size);
    rsp_buffer_puts(out, "\n");
}

static bool put_parameters(rsp_text rest, rsp_text *boundary, rsp_buffer *out)
{
    while (rest.size > 0) {
        rsp_text parameter = rsp_text_split(&rest, ';'), value = parameter;
        rsp_text name = rsp_text_split(&value, '=');
        bool is_spaced = name.size + 1 + value.size != parameter.size;
        value = unquote(value);
        if (is_spaced || !is_plain(value))
            return false;
        if (rsp_text_is_nocase(name, "boundary") && !boundary->data) {
            *boundary = value;
        } else if (rsp_text_take_prefix(&name, "boundary")) {
            return false;
        } else if (rsp_text_is_nocase(name, "charset")) {
            /* In some other encodings, a character can end in the byte of a backslash. */
            if (!rsp_text_is_nocase(value, "utf-8"))
                return false;
        } else {
            put_line(out, parameter);
        }
    }
    rsp_buffer_puts(out, "\n");
    return true;
}

/*
 * Parsers differ over a preamble, an epilogue, and a boundary that is not on a line of its own. So
 * there may be none of those: each "--boundary" in the body must be an exact delimiter.
 */
static bool put_parts(rsp_text body, rsp_text boundary, const rsp_record_tools *tools,
                      rsp_buffer *out)
{
    if (boundary.size == 0 || boundary.size > LONGEST_BOUNDARY)
        return false;
    char dashed[2 + LONGEST_BOUNDARY] = "--";
    memcpy(dashed + 2, boundary.data, boundary.size);
    rsp_text delimiter = {dashed, 2 + boundary.size}, part;
    if (!rsp_text_take_until(&body, delimiter, &part) || part.size > 0)
        return false;
    while (!out->failed && rsp_text_take_prefix(&body, "\r\n")) {
        if (!rsp_text_take_until(&body, delimiter, &part) || part.size < 2 ||
            !rsp_text_is(rsp_text_skip(part, part.size - 2), "\r\n"))
            return false;
        unsigned char digest[RSP_DIGEST_SIZE];
        out->failed |= !tools->digest(part, rsp_text_of(""), digest);
        rsp_buffer_append(out, digest, sizeof digest);
    }
    return rsp_text_is(body, "--") || rsp_text_is(body, "--\r\n");
}

bool rsp_content_canonicalize(const rsp_keyed_request *request, const rsp_record_tools *tools,
                              rsp_buffer *out)
{
    rsp_text parameters, boundary = {0};
    if (!find_type(request, &parameters))
        return false;
    rsp_text type = rsp_text_split(&parameters, ';'), subtype = type;
    bool is_multipart = rsp_text_take_prefix(&subtype, "multipart/");
    if (!is_multipart && !is_json(type))
        return false;
    put_line(out, type);
    return put_parameters(parameters, &boundary, out) &&
           (is_multipart ? put_parts(request->body, boundary, tools, out)
                         : rsp_json_canonicalize(request->body, out));
}
