#include "policy/assignment.h"

#include <stdio.h>

static bool is_name_character(char c)
{
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '.' || c == '_' || c == '-';
}

static rsp_text leading_name(rsp_text text)
{
    size_t size = 0;
    while (size < text.size && is_name_character(text.data[size]))
        size++;
    return (rsp_text){text.data, size};
}

static bool starts_assignment(rsp_text text)
{
    size_t size = leading_name(text).size;
    return size > 0 && size < text.size && text.data[size] == '=';
}

static size_t bare_value_size(rsp_text text)
{
    for (size_t i = 0; i < text.size; i++) {
        if (strchr(" \t\r\n", text.data[i]) && starts_assignment(rsp_text_skip(text, i + 1)))
            return i;
    }
    return text.size;
}

respite_code rsp_assignment_take(rsp_text *rest, rsp_assignment *assignment, respite_error *error)
{
    rsp_text name = leading_name(*rest);
    if (!starts_assignment(*rest))
        return rsp_fail(error, RESPITE_ERROR_INVALID,
                        "expected name=value, with no space before the =, at %s",
                        rsp_quote(name.size > 0 ? name : (rsp_text){rest->data, 1}).text);
    snprintf(assignment->name, sizeof assignment->name, "%.*s", RSP_TEXT_ARGS(name));

    rsp_text value = rsp_text_skip(*rest, name.size + 1);
    size_t taken = bare_value_size(value);
    assignment->value = (rsp_text){value.data, taken};
    if (value.size > 0 && value.data[0] == '"') {
        const char *end = memchr(value.data + 1, '"', value.size - 1);
        if (!end)
            return rsp_fail(error, RESPITE_ERROR_INVALID, "%s: the closing quote is missing",
                            assignment->name);
        taken = (size_t)(end + 1 - value.data);
        assignment->value = (rsp_text){value.data + 1, taken - 2};
    }
    *rest = rsp_text_trim(rsp_text_skip(value, taken));
    return RESPITE_OK;
}
