/* The body that -d and its kin give. */
#include "cli/call/body.h"
#include "cli/call/flags.h"

static bool is_data(size_t flag)
{
    return flag >= CALL_DATA && flag <= CALL_JSON;
}

bool cli_call_has_data(const cli_arguments *arguments)
{
    for (size_t i = 0; i < arguments->option_count; i++) {
        if (is_data(arguments->options[i].flag))
            return true;
    }
    return false;
}

static respite_code add_text(cli_call_body *body, rsp_text text, respite_error *error)
{
    return cli_call_body_add(body, text, CLI_BODY_AS_IS, error);
}

/* TEXT, =TEXT, NAME=TEXT, @FILE or NAME@FILE. The name is taken to be encoded already. */
static respite_code add_encoded(cli_call_body *body, const char *field, respite_error *error)
{
    const char *mark = strchr(field, '=') ? strchr(field, '=') : strchr(field, '@');
    if (mark && mark > field &&
        (add_text(body, (rsp_text){field, (size_t)(mark - field)}, error) ||
         add_text(body, rsp_text_of("="), error)))
        return error->code;
    if (mark && *mark == '@')
        return cli_call_body_add_file(body, mark + 1, CLI_BODY_URL_ENCODED, error);
    return cli_call_body_add(body, rsp_text_of(mark ? mark + 1 : field), CLI_BODY_URL_ENCODED,
                             error);
}

static respite_code add_part(cli_call_body *body, const cli_option *part, respite_error *error)
{
    if (body->size > 0 && part->flag != CALL_JSON && add_text(body, rsp_text_of("&"), error))
        return error->code;
    if (part->flag == CALL_DATA_URLENCODE)
        return add_encoded(body, part->value, error);
    if (part->value[0] != '@' || part->flag == CALL_DATA_RAW)
        return add_text(body, rsp_text_of(part->value), error);
    bool is_text = part->flag == CALL_DATA || part->flag == CALL_DATA_ASCII;
    return cli_call_body_add_file(body, part->value + 1,
                                  is_text ? CLI_BODY_ONE_LINE : CLI_BODY_AS_IS, error);
}

respite_code cli_call_read_data(cli_call_body *body, const cli_arguments *arguments,
                                respite_error *error)
{
    respite_code code = RESPITE_OK;
    for (size_t i = 0; i < arguments->option_count && !code; i++) {
        if (is_data(arguments->options[i].flag))
            code = add_part(body, &arguments->options[i], error);
    }
    return code;
}
