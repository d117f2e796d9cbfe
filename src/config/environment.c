/* ${NAME} in a value. It is replaced after parsing, so a variable's text is never read as YAML. */
#include "config/tree.h"

#include <stdlib.h>

#define NAME_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_"

/* Appends the variable whose name is at `*at`, and moves past its closing brace. */
static respite_code append_variable(rsp_node *scalar, const char **at, rsp_buffer *out,
                                    respite_error *error)
{
    char name[256] = "";
    size_t size = strspn(*at, NAME_CHARACTERS);
    if (size == 0 || size >= sizeof name || (*at)[size] != '}')
        return rsp_document_fail(scalar->document, scalar->line, error,
                                 "expected ${NAME}, a name of letters, digits and _; for the "
                                 "text itself, write $${");
    memcpy(name, *at, size);
    const char *value = getenv(name);
    if (!value)
        return rsp_document_fail(scalar->document, scalar->line, error,
                                 "the environment variable %s is not set", name);
    /* A secret kept in a file usually ends in a newline that is no part of it. */
    rsp_text trimmed = rsp_text_of(value);
    while (trimmed.size > 0 && strchr("\r\n", value[trimmed.size - 1]))
        trimmed.size--;
    rsp_buffer_append(out, trimmed.data, trimmed.size);
    scalar->from_environment = true;
    *at += size + 1;
    return RESPITE_OK;
}

static respite_code substitute(rsp_node *scalar, size_t room, rsp_buffer *out, respite_error *error)
{
    respite_code code = RESPITE_OK;
    /* Past `room` the text is refused, so the rest of it does not matter. */
    for (const char *at = scalar->written; *at && !code && out->size <= room;) {
        if (strncmp(at, "$${", 3) == 0) {
            rsp_buffer_puts(out, "${");
            at += 3;
        } else if (strncmp(at, "${", 2) == 0) {
            at += 2;
            code = append_variable(scalar, &at, out, error);
        } else {
            rsp_buffer_append(out, at++, 1);
        }
    }
    return code;
}

respite_code rsp_tree_substitute(rsp_document *document, rsp_node *scalar, size_t room,
                                 respite_error *error)
{
    if (!strstr(scalar->written, "${"))
        return RESPITE_OK;
    rsp_buffer out = {0};
    respite_code code = substitute(scalar, room, &out, error);
    const char *text = out.failed ? NULL : rsp_arena_copy(&document->arena, rsp_buffer_text(&out));
    rsp_buffer_free(&out);
    if (!text)
        return code ? code : rsp_fail_memory(error);
    scalar->text = text;
    return code;
}
