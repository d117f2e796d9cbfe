/* The request's headers: -H, and those that other flags imply. The client checks them. */
#include "cli/call/call.h"
#include "client/header_line.h"

#include <limits.h>
#include <openssl/evp.h>
#include <stdlib.h>

/* Takes the line, which is NULL if memory ran out. */
static respite_code add_line(cli_call_plan *plan, char *line, respite_error *error)
{
    char **headers =
        line ? reallocarray(plan->headers, plan->header_count + 2, sizeof *headers) : NULL;
    if (!headers) {
        free(line);
        return rsp_fail_memory(error);
    }
    headers[plan->header_count++] = line;
    headers[plan->header_count] = NULL;
    plan->headers = headers;
    return RESPITE_OK;
}

static respite_code add_file(cli_call_plan *plan, const char *name, respite_error *error)
{
    rsp_buffer text = {0};
    respite_code code = cli_call_read_text(name, &text, error);
    for (rsp_text rest = rsp_buffer_text(&text); !code && rest.size > 0;) {
        rsp_text line = rsp_text_split(&rest, '\n');
        if (line.size > 0 && line.data[0] != '#')
            code = add_line(plan, strndup(line.data, line.size), error);
    }
    rsp_buffer_free(&text);
    return code;
}

bool cli_call_has_header(const cli_call_plan *plan, const char *name)
{
    for (size_t i = 0; i < plan->header_count; i++) {
        if (rsp_line_is_header(plan->headers[i], name))
            return true;
    }
    return false;
}

/* Adds a header unless -H gave one of that name. */
static respite_code imply(cli_call_plan *plan, const char *name, const char *value,
                          respite_error *error)
{
    if (!value || cli_call_has_header(plan, name))
        return RESPITE_OK;
    rsp_buffer line = {0};
    rsp_buffer_printf(&line, "%s: %s", name, value);
    return add_line(plan, rsp_buffer_take(&line), error);
}

/* A header rather than libcurl's option, so that a ledger binds the key to these credentials. */
static respite_code imply_user(cli_call_plan *plan, const char *user, respite_error *error)
{
    if (!user)
        return RESPITE_OK;
    if (!strchr(user, ':'))
        return rsp_fail(error, RESPITE_ERROR_INVALID,
                        "-u takes USER:PASSWORD; for an empty password, end it with the colon");
    size_t size = strnlen(user, INT_MAX / 2);
    rsp_buffer value = {0};
    rsp_buffer_puts(&value, "Basic ");
    respite_code code = RESPITE_OK;
    if (rsp_buffer_reserve(&value, (size + 2) / 3 * 4)) {
        EVP_EncodeBlock((unsigned char *)value.data + value.size, (const unsigned char *)user,
                        (int)size);
        code = imply(plan, "Authorization", value.data, error);
    } else {
        code = rsp_fail_memory(error);
    }
    rsp_buffer_free(&value);
    return code;
}

respite_code cli_call_read_headers(cli_call_plan *plan, const cli_arguments *arguments,
                                   respite_error *error)
{
    respite_code code = RESPITE_OK;
    for (size_t i = 0; i < arguments->option_count && !code; i++) {
        const cli_option *option = &arguments->options[i];
        if (option->flag == CALL_HEADER)
            code = option->value[0] == '@' ? add_file(plan, option->value + 1, error)
                                           : add_line(plan, strdup(option->value), error);
    }
    const char *json = cli_has(arguments, CALL_JSON) ? "application/json" : NULL;
    const char *form = cli_call_has_body(arguments) ? "application/x-www-form-urlencoded" : NULL;
    const char *agent = cli_value(arguments, CALL_USER_AGENT);
    const char *const implied[][2] = {{"Content-Type", json ? json : form},
                                      {"Accept", json},
                                      {"User-Agent", agent ? agent : "respite/" RESPITE_VERSION}};
    for (size_t i = 0; i < RSP_COUNT(implied) && !code; i++)
        code = imply(plan, implied[i][0], implied[i][1], error);
    return code ? code : imply_user(plan, cli_value(arguments, CALL_USER), error);
}
