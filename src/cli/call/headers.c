/* The request's headers: -H, and those that other flags imply. The client checks them. */
#include "cli/call/plan.h"
#include "client/header_line.h"

#include <limits.h>
#include <openssl/evp.h>
#include <stdio.h>
#include <stdlib.h>

/* Takes the line, which is NULL if memory ran out. */
static respite_code add_line(cli_call_headers *headers, char *line, respite_error *error)
{
    char **lines = line ? reallocarray(headers->lines, headers->count + 2, sizeof *lines) : NULL;
    if (!lines) {
        free(line);
        return rsp_fail_memory(error);
    }
    lines[headers->count++] = line;
    lines[headers->count] = NULL;
    headers->lines = lines;
    return RESPITE_OK;
}

/* As in curl, -H "$UNSET" adds nothing, and a token may keep the line end that it was read with. */
static respite_code add_given(cli_call_headers *headers, rsp_text line, respite_error *error)
{
    while (line.size > 0 && strchr("\r\n", line.data[line.size - 1]))
        line.size--;
    return line.size > 0 ? add_line(headers, strndup(line.data, line.size), error) : RESPITE_OK;
}

static respite_code add_file(cli_call_headers *headers, const char *name, respite_error *error)
{
    rsp_buffer text = {0};
    respite_code code = cli_call_read_text(name, &text, error);
    for (rsp_text rest = rsp_buffer_text(&text); !code && rest.size > 0;) {
        rsp_text line = rsp_text_split(&rest, '\n');
        if (line.size > 0 && line.data[0] != '#')
            code = add_given(headers, line, error);
    }
    rsp_buffer_free(&text);
    return code;
}

char **cli_call_find_header(const cli_call_headers *headers, const char *name)
{
    for (size_t i = 0; i < headers->count; i++) {
        if (rsp_line_is_header(headers->lines[i], name))
            return &headers->lines[i];
    }
    return NULL;
}

respite_code cli_call_read_headers(cli_call_headers *headers, const cli_arguments *arguments,
                                   respite_error *error)
{
    respite_code code = RESPITE_OK;
    for (size_t i = 0; i < arguments->option_count && !code; i++) {
        const cli_option *use = &arguments->options[i];
        if (use->flag == CALL_HEADER)
            code = use->value[0] == '@' ? add_file(headers, use->value + 1, error)
                                        : add_given(headers, rsp_text_of(use->value), error);
    }
    return code;
}

/* Adds "name: " `prefix` `value`, unless `value` is NULL or -H gave a header of that name. */
static respite_code imply(cli_call_headers *headers, const char *name, const char *prefix,
                          const char *value, respite_error *error)
{
    if (!value || cli_call_find_header(headers, name))
        return RESPITE_OK;
    rsp_buffer line = {0};
    rsp_buffer_printf(&line, "%s: %s%s", name, prefix, value);
    return add_line(headers, rsp_buffer_take(&line), error);
}

/* A header rather than libcurl's option, so that a ledger binds the key to these credentials. */
static respite_code imply_user(cli_call_headers *headers, const char *user, respite_error *error)
{
    if (!user)
        return RESPITE_OK;
    if (!strchr(user, ':'))
        return rsp_fail(error, RESPITE_ERROR_INVALID,
                        "-u takes USER:PASSWORD; for an empty password, end it with the colon");
    size_t size = strnlen(user, INT_MAX / 2);
    rsp_buffer value = {0};
    respite_code code = RESPITE_OK;
    if (rsp_buffer_reserve(&value, (size + 2) / 3 * 4)) {
        EVP_EncodeBlock((unsigned char *)value.data, (const unsigned char *)user, (int)size);
        code = imply(headers, "Authorization", "Basic ", value.data, error);
    } else {
        code = rsp_fail_memory(error);
    }
    rsp_buffer_free(&value);
    return code;
}

/* So too with cookies. A value with no equals sign names a file, which libcurl reads. */
static respite_code imply_cookies(cli_call_headers *headers, const cli_arguments *arguments,
                                  respite_error *error)
{
    rsp_buffer cookies = {0};
    for (size_t i = 0; i < arguments->option_count; i++) {
        const cli_option *use = &arguments->options[i];
        if (use->flag == CALL_COOKIE && strchr(use->value, '='))
            rsp_buffer_printf(&cookies, "%s%s", cookies.size > 0 ? ";" : "", use->value);
    }
    respite_code code =
        cookies.failed ? rsp_fail_memory(error) : imply(headers, "Cookie", "", cookies.data, error);
    rsp_buffer_free(&cookies);
    return code;
}

/* As in curl, a lone number is where the range starts. */
static respite_code imply_range(cli_call_headers *headers, const char *range, respite_error *error)
{
    if (!range)
        return RESPITE_OK;
    if (!range[0] || range[strspn(range, "0123456789-, ")])
        return rsp_fail(error, RESPITE_ERROR_INVALID,
                        "-r takes bytes such as 0-499 or -500, not %s",
                        rsp_quote(rsp_text_of(range)).text);
    char open_ended[32];
    snprintf(open_ended, sizeof open_ended, "%.30s-", range);
    return imply(headers, "Range", "bytes=", strchr(range, '-') ? range : open_ended, error);
}

/* As in curl, even a type that -H gave gets the boundary. */
static respite_code imply_multipart(cli_call_headers *headers, const char *boundary,
                                    respite_error *error)
{
    char **given = cli_call_find_header(headers, "Content-Type");
    if (!given)
        return imply(headers, "Content-Type", "multipart/form-data; boundary=", boundary, error);
    rsp_buffer line = {0};
    rsp_buffer_printf(&line, "%s; boundary=%s", *given, boundary);
    char *whole = rsp_buffer_take(&line);
    if (!whole)
        return rsp_fail_memory(error);
    free(*given);
    *given = whole;
    return RESPITE_OK;
}

respite_code cli_call_imply_headers(cli_call_plan *plan, const cli_arguments *arguments,
                                    respite_error *error)
{
    cli_call_headers *headers = &plan->headers;
    const char *json = cli_has(arguments, CALL_JSON) ? "application/json" : NULL;
    const char *form = plan->has_body ? "application/x-www-form-urlencoded" : NULL;
    const char *agent = cli_value(arguments, CALL_USER_AGENT);
    if ((cli_call_has_form(arguments) && imply_multipart(headers, plan->body.boundary, error)) ||
        imply(headers, "Content-Type", "", json ? json : form, error) ||
        imply(headers, "Accept", "", json, error) ||
        imply(headers, "User-Agent", "", agent ? agent : "respite/" RESPITE_VERSION, error) ||
        imply(headers, "Authorization", "Bearer ", cli_value(arguments, CALL_BEARER), error) ||
        imply_user(headers, cli_value(arguments, CALL_USER), error) ||
        imply_cookies(headers, arguments, error))
        return error->code;
    return imply_range(headers, cli_value(arguments, CALL_RANGE), error);
}
