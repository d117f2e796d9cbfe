#include "cli/call/body.h"

#include "cli/descriptors.h"

#include <curl/curl.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

#define BOM "\xef\xbb\xbf"

typedef struct cli_body_piece {
    enum { FROM_SPILL, FROM_FILE, FROM_BOUNDARY } source;
    size_t start, size; /* in the body */
    size_t spill_offset;
    FILE *file;
    struct timespec modified; /* when the file was opened */
} piece;

/* ---- Files ---- */

static respite_code cannot_read(const char *name, respite_error *error)
{
    return rsp_fail(error, RESPITE_ERROR_INVALID, "cannot read %s: %s",
                    strcmp(name, "-") == 0 ? "standard input" : name, strerror(errno));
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
    char data[4096];
    for (size_t size;
         text->size <= CLI_SPILL_MEMORY && (size = fread(data, 1, sizeof data, file)) > 0;) {
        size_t mark = text->size == 0 && size >= 3 && memcmp(data, BOM, 3) == 0 ? 3 : 0;
        rsp_buffer_append(text, data + mark, size - mark);
    }
    respite_code code = ferror(file) ? cannot_read(name, error) : RESPITE_OK;
    close_input(file);
    if (!code && (text->size > CLI_SPILL_MEMORY || strlen(rsp_buffer_text(text).data) < text->size))
        return rsp_fail(error, RESPITE_ERROR_INVALID, "%s is not a text of up to 1MiB", name);
    return !code && text->failed ? rsp_fail_memory(error) : code;
}

/* ---- Adding ---- */

static respite_code add_piece(cli_call_body *body, piece added, respite_error *error)
{
    if (body->piece_count == body->piece_room) {
        piece *pieces = reallocarray(body->pieces, 2 * body->piece_room + 1, sizeof *pieces);
        if (!pieces)
            return rsp_fail_memory(error);
        body->pieces = pieces;
        body->piece_room = 2 * body->piece_room + 1;
    }
    added.start = body->size;
    body->pieces[body->piece_count++] = added;
    body->size += added.size;
    return RESPITE_OK;
}

static respite_code keep(cli_call_body *body, const char *data, size_t size, respite_error *error)
{
    piece added = {FROM_SPILL, .size = size, .spill_offset = cli_spill_size(&body->spill)};
    if (cli_spill_append(&body->spill, data, size, error)) {
        rsp_error_context(error, "the request's body");
        return error->code;
    }
    if (body->piece_count == 0 || body->pieces[body->piece_count - 1].source != FROM_SPILL)
        return add_piece(body, added, error);
    body->pieces[body->piece_count - 1].size += size;
    body->size += size;
    return RESPITE_OK;
}

size_t cli_call_strip_line_ends(char *data, size_t size)
{
    size_t kept = 0;
    for (size_t i = 0; i < size; i++) {
        if (data[i] != '\r' && data[i] != '\n' && data[i] != '\0')
            data[kept++] = data[i];
    }
    return kept;
}

/* As in a form, a space becomes a plus. */
static respite_code keep_encoded(cli_call_body *body, rsp_text text, respite_error *error)
{
    char *encoded = curl_easy_escape(NULL, text.data, (int)text.size);
    if (!encoded)
        return rsp_fail_memory(error);
    size_t size = 0;
    for (const char *at = encoded; *at; size++) {
        bool is_space = strncmp(at, "%20", 3) == 0;
        encoded[size] = (char)(is_space ? '+' : *at);
        at += is_space ? 3 : 1;
    }
    respite_code code = keep(body, encoded, size, error);
    curl_free(encoded);
    return code;
}

respite_code cli_call_body_add(cli_call_body *body, rsp_text text, cli_body_filter filter,
                               respite_error *error)
{
    if (text.size == 0)
        return RESPITE_OK;
    return filter == CLI_BODY_URL_ENCODED ? keep_encoded(body, text, error)
                                          : keep(body, text.data, text.size, error);
}

static respite_code copy_file(cli_call_body *body, FILE *file, cli_body_filter filter,
                              respite_error *error)
{
    char data[CLI_SPOOL_CHUNK];
    respite_code code = RESPITE_OK;
    for (size_t size; !code && (size = fread(data, 1, sizeof data, file)) > 0;) {
        if (filter == CLI_BODY_ONE_LINE)
            size = cli_call_strip_line_ends(data, size);
        code = cli_call_body_add(body, (rsp_text){data, size}, filter, error);
    }
    return code;
}

respite_code cli_call_body_add_file(cli_call_body *body, const char *name, cli_body_filter filter,
                                    respite_error *error)
{
    struct stat facts;
    FILE *file = open_input(name);
    if (!file)
        return cannot_read(name, error);
    bool stays = filter == CLI_BODY_AS_IS && fstat(fileno(file), &facts) == 0 &&
                 S_ISREG(facts.st_mode) && (size_t)facts.st_size > CLI_SPILL_MEMORY &&
                 ftello(file) == 0;
    respite_code code = stays ? add_piece(body,
                                          (piece){FROM_FILE, .size = (size_t)facts.st_size,
                                                  .file = file, .modified = facts.st_mtim},
                                          error)
                              : copy_file(body, file, filter, error);
    if (!code && ferror(file))
        code = cannot_read(name, error);
    if (code || !stays)
        close_input(file);
    return code;
}

respite_code cli_call_body_add_boundary(cli_call_body *body, respite_error *error)
{
    return add_piece(body, (piece){FROM_BOUNDARY, .size = CLI_CALL_BOUNDARY_SIZE}, error);
}

/* ---- Reading ---- */

const char *cli_call_body_bytes(const cli_call_body *body)
{
    return body->size == body->spill.memory.size ? rsp_buffer_text(&body->spill.memory).data : NULL;
}

static bool has_changed(const piece *from)
{
    struct stat now;
    return fstat(fileno(from->file), &now) != 0 || (size_t)now.st_size != from->size ||
           now.st_mtim.tv_sec != from->modified.tv_sec ||
           now.st_mtim.tv_nsec != from->modified.tv_nsec;
}

static respite_code read_piece(const cli_call_body *body, const piece *from, char *data,
                               size_t size, size_t offset, respite_error *error)
{
    if (from->source == FROM_BOUNDARY) {
        memcpy(data, body->boundary + offset, size);
        return RESPITE_OK;
    }
    bool read = from->file ? cli_read_at(fileno(from->file), data, size, offset)
                           : cli_spill_read(&body->spill, data, size, from->spill_offset + offset);
    if (from->file && has_changed(from))
        return rsp_fail(error, RESPITE_ERROR_SYSTEM, "the body's file changed during the call");
    return read ? RESPITE_OK : cannot_read("the request's body", error);
}

static int compare_offset(const void *key, const void *element)
{
    size_t offset = *(const size_t *)key;
    const piece *each = element;
    return offset < each->start ? -1 : offset >= each->start + each->size;
}

respite_code cli_call_body_read(const cli_call_body *body, void *data, size_t size, size_t offset,
                                respite_error *error)
{
    respite_code code = RESPITE_OK;
    for (size_t at = offset, end = offset + size; at < end && !code;) {
        const piece *from =
            bsearch(&at, body->pieces, body->piece_count, sizeof *from, compare_offset);
        size_t stop = end < from->start + from->size ? end : from->start + from->size;
        code = read_piece(body, from, (char *)data + (at - offset), stop - at, at - from->start,
                          error);
        at = stop;
    }
    return code;
}

void cli_call_body_free(cli_call_body *body)
{
    for (size_t i = 0; i < body->piece_count; i++)
        close_input(body->pieces[i].file);
    free(body->pieces);
    cli_spill_empty(&body->spill);
    *body = (cli_call_body){0};
}
