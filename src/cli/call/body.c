#include "cli/call/body.h"

#include "cli/call/call.h"

#include <errno.h>

#define BOM "\xef\xbb\xbf"

static respite_code cannot_read(const char *name, respite_error *error)
{
    return rsp_fail(error, RESPITE_ERROR_INVALID, "cannot read %s: %s",
                    strcmp(name, "-") == 0 ? "standard input" : name, strerror(errno));
}

static respite_code keep(cli_call_body *body, const char *data, size_t size, respite_error *error)
{
    respite_code code = cli_spill_append(&body->spill, data, size, error);
    if (code)
        rsp_error_context(error, "the request's body");
    return code;
}

static FILE *open_input(const char *name)
{
    return strcmp(name, "-") == 0 ? stdin : fopen(name, "re");
}

static void close_input(FILE *file)
{
    if (file && file != stdin)
        fclose(file);
}

respite_code cli_call_read_text(const char *name, rsp_buffer *text, respite_error *error)
{
    FILE *file = open_input(name);
    if (!file)
        return cannot_read(name, error);
    char piece[4096];
    for (size_t size;
         text->size <= CLI_SPILL_MEMORY && (size = fread(piece, 1, sizeof piece, file)) > 0;) {
        size_t mark = text->size == 0 && size >= 3 && memcmp(piece, BOM, 3) == 0 ? 3 : 0;
        rsp_buffer_append(text, piece + mark, size - mark);
    }
    respite_code code = ferror(file) ? cannot_read(name, error) : RESPITE_OK;
    close_input(file);
    if (!code && (text->size > CLI_SPILL_MEMORY || strlen(rsp_buffer_text(text).data) < text->size))
        return rsp_fail(error, RESPITE_ERROR_INVALID, "%s is not a text of up to 1MiB", name);
    return !code && text->failed ? rsp_fail_memory(error) : code;
}

static bool is_data(size_t flag)
{
    return flag == CALL_DATA || flag == CALL_DATA_BINARY || flag == CALL_DATA_RAW ||
           flag == CALL_JSON;
}

static size_t count_parts(const cli_arguments *arguments)
{
    size_t count = 0;
    for (size_t i = 0; i < arguments->option_count; i++)
        count += is_data(arguments->options[i].flag);
    return count;
}

bool cli_call_has_body(const cli_arguments *arguments)
{
    return count_parts(arguments) > 0;
}

/* As curl's -d does with a file. */
static size_t strip_line_ends(char *data, size_t size)
{
    size_t kept = 0;
    for (size_t i = 0; i < size; i++) {
        if (data[i] != '\r' && data[i] != '\n' && data[i] != '\0')
            data[kept++] = data[i];
    }
    return kept;
}

static respite_code copy_file(cli_call_body *body, FILE *file, const cli_option *part,
                              respite_error *error)
{
    char piece[64 * 1024];
    for (size_t size; (size = fread(piece, 1, sizeof piece, file)) > 0;) {
        if (part->flag == CALL_DATA)
            size = strip_line_ends(piece, size);
        if (keep(body, piece, size, error))
            return error->code;
    }
    return ferror(file) ? cannot_read(part->value + 1, error) : RESPITE_OK;
}

static bool can_send_in_place(cli_call_body *body, FILE *file)
{
    return fstat(fileno(file), &body->as_opened) == 0 && S_ISREG(body->as_opened.st_mode) &&
           (size_t)body->as_opened.st_size > CLI_SPILL_MEMORY && ftello(file) == 0;
}

static respite_code add_part(cli_call_body *body, const cli_option *part, bool alone,
                             respite_error *error)
{
    if (part->value[0] != '@' || part->flag == CALL_DATA_RAW)
        return keep(body, part->value, strlen(part->value), error);
    FILE *file = open_input(part->value + 1);
    if (!file)
        return cannot_read(part->value + 1, error);
    if (alone && part->flag != CALL_DATA && can_send_in_place(body, file)) {
        body->file = file;
        return RESPITE_OK;
    }
    respite_code code = copy_file(body, file, part, error);
    close_input(file);
    return code;
}

respite_code cli_call_body_load(cli_call_body *body, const cli_arguments *arguments,
                                respite_error *error)
{
    bool alone = count_parts(arguments) == 1;
    for (size_t i = 0; i < arguments->option_count; i++) {
        const cli_option *part = &arguments->options[i];
        if (!is_data(part->flag))
            continue;
        if (cli_spill_size(&body->spill) > 0 && part->flag != CALL_JSON &&
            keep(body, "&", 1, error))
            return error->code;
        respite_code code = add_part(body, part, alone, error);
        if (code)
            return code;
    }
    return RESPITE_OK;
}

size_t cli_call_body_size(const cli_call_body *body)
{
    return body->file ? (size_t)body->as_opened.st_size : cli_spill_size(&body->spill);
}

const char *cli_call_body_bytes(const cli_call_body *body)
{
    return body->file || body->spill.spool.size ? NULL : rsp_buffer_text(&body->spill.memory).data;
}

static bool has_changed(const cli_call_body *body)
{
    struct stat now;
    const struct stat *then = &body->as_opened;
    return fstat(fileno(body->file), &now) != 0 || now.st_size != then->st_size ||
           now.st_mtim.tv_sec != then->st_mtim.tv_sec ||
           now.st_mtim.tv_nsec != then->st_mtim.tv_nsec;
}

respite_code cli_call_body_read(cli_call_body *body, void *data, size_t size, size_t offset,
                                respite_error *error)
{
    bool read = body->file ? cli_read_at(fileno(body->file), data, size, offset)
                           : cli_spill_read(&body->spill, data, size, offset);
    if (body->file && has_changed(body))
        return rsp_fail(error, RESPITE_ERROR_SYSTEM, "the body's file changed during the call");
    return read ? RESPITE_OK : cannot_read("the request's body", error);
}

void cli_call_body_free(cli_call_body *body)
{
    cli_spill_empty(&body->spill);
    close_input(body->file);
}
