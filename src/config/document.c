/* A document's life, and errors that point into it. */
#include "config/tree.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#define READ_SIZE (64 * (size_t)1024)

static respite_code fail_to_read(const char *path, respite_error *error)
{
    char cause[128];
    if (errno == ENOMEM)
        return rsp_fail_memory(error);
    return rsp_fail(error, RESPITE_ERROR_INVALID, "cannot read %s: %s", path,
                    strerror_r(errno, cause, sizeof cause));
}

/* Stops just past the limit, since the path may name a pipe with no end. */
static respite_code read_file(const char *path, rsp_buffer *text, respite_error *error)
{
    FILE *file = fopen(path, "rbe");
    if (!file)
        return fail_to_read(path, error);
    respite_code code = RESPITE_OK;
    while (!code && !feof(file) && text->size <= RSP_DOCUMENT_MAX_BYTES) {
        if (rsp_buffer_reserve(text, READ_SIZE))
            text->size += fread(text->data + text->size, 1, READ_SIZE, file);
        else
            code = rsp_fail_memory(error);
        if (ferror(file))
            code = fail_to_read(path, error);
    }
    fclose(file);
    return code;
}

rsp_document *rsp_document_load(const char *path, respite_error *error)
{
    rsp_buffer text = {0};
    rsp_document *document = NULL;
    if (read_file(path, &text, error) == RESPITE_OK)
        document = rsp_document_parse(path, rsp_buffer_text(&text), error);
    rsp_buffer_free(&text);
    return document;
}

rsp_document *rsp_document_parse(const char *name, rsp_text text, respite_error *error)
{
    if (text.size > RSP_DOCUMENT_MAX_BYTES) {
        rsp_fail(error, RESPITE_ERROR_INVALID, "%s: the file is larger than the limit of %dMiB",
                 name, RSP_DOCUMENT_MAX_BYTES >> 20);
        return NULL;
    }
    rsp_document *document = calloc(1, sizeof *document);
    if (document)
        document->name = rsp_arena_copy(&document->arena, rsp_text_of(name));
    if (!document || !document->name)
        rsp_fail_memory(error);
    else if (rsp_tree_build(document, text, error) == RESPITE_OK)
        return document;
    rsp_document_free(document);
    return NULL;
}

void rsp_document_free(rsp_document *document)
{
    if (document)
        rsp_arena_free(&document->arena);
    free(document);
}

const char *rsp_document_name(const rsp_document *document)
{
    return document->name;
}

rsp_entry rsp_document_entry(const rsp_document *document)
{
    return (rsp_entry){"", document->root->line, document->root};
}

char *rsp_document_path(const rsp_document *document, const char *path)
{
    rsp_buffer joined = {0};
    const char *slash = document ? strrchr(document->name, '/') : NULL;
    if (slash && path[0] != '/' && path[0] != '\0')
        rsp_buffer_append(&joined, document->name, (size_t)(slash + 1 - document->name));
    rsp_buffer_append(&joined, path, strlen(path) + 1);
    return rsp_buffer_take(&joined);
}

/* A message may quote the file, and is bound for a terminal or a log. */
static void disarm(char *message)
{
    for (char *at = message; *at; at++)
        memset(at, '?', rsp_control_size(at));
}

__attribute__((format(printf, 5, 0))) static void describe(const rsp_document *document,
                                                           unsigned line, const char *key,
                                                           respite_error *error, const char *format,
                                                           va_list arguments)
{
    if (!error)
        return;
    char cause[sizeof error->message]; /* an argument may be the message itself */
    vsnprintf(cause, sizeof cause, format, arguments);
    rsp_fail(error, RESPITE_ERROR_INVALID, "%.100s%s%s", key, *key ? ": " : "", cause);
    if (document)
        rsp_error_context(error, "%s:%u", document->name, line);
    disarm(error->message);
}

respite_code rsp_document_fail(const rsp_document *document, unsigned line, respite_error *error,
                               const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    describe(document, line, "", error, format, arguments);
    va_end(arguments);
    return RESPITE_ERROR_INVALID;
}

respite_code rsp_entry_fail(const rsp_entry *entry, respite_error *error, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    describe(entry->value->document, entry->line, entry->key, error, format, arguments);
    va_end(arguments);
    return RESPITE_ERROR_INVALID;
}

respite_code rsp_entry_fail_unknown(const rsp_entry *entry, const char *nearest,
                                    respite_error *error)
{
    const rsp_document *document = entry->value->document;
    /* What follows a colon was meant as a value, and may be a secret. */
    int size = (int)strcspn(entry->key, ":");
    if (entry->key[size] == ':')
        return rsp_document_fail(document, entry->line, error, "put a space after \"%.*s:\"",
                                 size > 100 ? 100 : size, entry->key);
    if (!nearest)
        return rsp_document_fail(document, entry->line, error, "unknown key \"%.100s\"",
                                 entry->key);
    return rsp_document_fail(document, entry->line, error,
                             "unknown key \"%.100s\"; did you mean \"%s\"?", entry->key, nearest);
}
