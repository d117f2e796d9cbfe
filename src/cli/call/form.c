/*
 * The multipart body that -F gives (RFC 7578). libcurl's own forms cannot be read back, so they
 * could neither be fingerprinted for a ledger nor shown to be the same on a second run.
 */
#include "cli/call/body.h"
#include "cli/call/flags.h"
#include "cli/terminal.h"

#include <openssl/evp.h>
#include <strings.h>

#define INVALID RESPITE_ERROR_INVALID

/* The boundary is dashes, and then this many bytes of a digest, in hex. */
#define DIGEST_BYTES 12

typedef struct part {
    rsp_text name;
    char source;        /* '@' for a file, '<' for a text in a file, or 0 */
    rsp_buffer content; /* the text, or the file's name */
    rsp_buffer type, filename, headers;
    bool has_filename;
} part;

bool cli_call_has_form(const cli_arguments *arguments)
{
    return cli_has(arguments, CALL_FORM) || cli_has(arguments, CALL_FORM_STRING);
}

/* ---- curl's syntax ---- */

static bool skip(const char **at, const char *prefix)
{
    bool is_there = strncasecmp(*at, prefix, strlen(prefix)) == 0;
    *at += is_there ? strlen(prefix) : 0;
    return is_there;
}

static bool read_quoted(const char **at, rsp_buffer *word)
{
    size_t size_before = word->size;
    const char *c = *at + 1;
    for (; *c && *c != '"'; c++) {
        c += c[0] == '\\' && (c[1] == '\\' || c[1] == '"');
        rsp_buffer_append(word, c, 1);
    }
    if (*c)
        *at = c + 1;
    else if (word->size > size_before)
        word->data[word->size = size_before] = '\0';
    return *c != '\0';
}

/* Appends a word that is in quotes, or else runs up to one of `ends`. */
static void read_word(const char **at, const char *ends, rsp_buffer *word)
{
    *at += strspn(*at, " \t\r\n");
    bool is_quoted = **at == '"' && read_quoted(at, word);
    rsp_text plain = {*at, strcspn(*at, ends)};
    *at += plain.size;
    plain = rsp_text_trim(plain);
    if (!is_quoted)
        rsp_buffer_append(word, plain.data, plain.size);
}

static respite_code read_header(const char **at, const char *ends, part *self, respite_error *error)
{
    if (**at == '@' || **at == '<')
        return rsp_fail(error, INVALID, "headers from a file are not supported: give each line");
    size_t start = self->headers.size;
    read_word(at, ends, &self->headers);
    if (!rsp_text_is_field_value(rsp_text_skip(rsp_buffer_text(&self->headers), start)))
        return rsp_fail(error, INVALID, "a header holds a line break");
    rsp_buffer_puts(&self->headers, "\r\n");
    return RESPITE_OK;
}

/* What follows a type, such as "; charset=utf-8", belongs to it unless curl knows it. */
static respite_code read_parameters(const char *at, const char *ends, part *self,
                                    respite_error *error)
{
    for (bool in_type = false; *at == ';';) {
        const char *start = at++;
        at += strspn(at, " \t");
        bool is_type = !in_type && skip(&at, "type=");
        if (is_type) {
            rsp_buffer_clear(&self->type);
            read_word(&at, ends, &self->type);
        } else if (skip(&at, "filename=")) {
            rsp_buffer_clear(&self->filename);
            read_word(&at, ends, &self->filename);
            self->has_filename = self->source != '<';
        } else if (skip(&at, "headers=")) {
            if (read_header(&at, ends, self, error))
                return error->code;
        } else if (skip(&at, "encoder=")) {
            return rsp_fail(error, INVALID, "encoder= is not supported: encode the file first");
        } else {
            at += strcspn(at, ends);
            if (in_type)
                rsp_buffer_append(&self->type, start, (size_t)(at - start));
            else if (at > start + 1)
                cli_say(CLI_YELLOW,
                        "-F %.*s: what follows the semicolon is left out, as in curl; "
                        "--form-string would send it",
                        RSP_TEXT_ARGS(self->name));
            is_type = in_type;
        }
        in_type = is_type;
    }
    if (*at)
        return rsp_fail(error, INVALID,
                        "a list of files is not supported: give -F for each, or "
                        "put a name that has a comma in double quotes");
    return rsp_text_is_field_value(rsp_buffer_text(&self->type))
               ? RESPITE_OK
               : rsp_fail(error, INVALID, "its type holds a line break");
}

static respite_code parse(const cli_option *use, part *self, respite_error *error)
{
    const char *at = use->value + self->name.size + 1;
    if (use->flag == CALL_FORM_STRING) {
        rsp_buffer_puts(&self->content, at);
        return RESPITE_OK;
    }
    if (*at == '(')
        return rsp_fail(error, INVALID,
                        "nested parts are not supported; for text use --form-string");
    if (*at == '@' || *at == '<')
        self->source = *at++;
    const char *ends = self->source == '@' ? ";," : ";";
    read_word(&at, ends, &self->content);
    if (self->source == '@') {
        rsp_buffer_puts(&self->filename, basename(rsp_buffer_text(&self->content).data));
        self->has_filename = true;
    }
    return read_parameters(at, ends, self, error);
}

/* ---- Writing ---- */

/* The extensions that curl knows. */
static const char *type_by_name(const rsp_buffer *name)
{
    static const char *const types[][2] = {
        {".gif", "image/gif"},      {".jpg", "image/jpeg"},    {".jpeg", "image/jpeg"},
        {".png", "image/png"},      {".svg", "image/svg+xml"}, {".txt", "text/plain"},
        {".htm", "text/html"},      {".html", "text/html"},    {".pdf", "application/pdf"},
        {".xml", "application/xml"}};
    const char *extension = strrchr(rsp_buffer_text(name).data, '.');
    for (size_t i = 0; extension && i < RSP_COUNT(types); i++) {
        if (strcasecmp(extension, types[i][0]) == 0)
            return types[i][1];
    }
    return NULL;
}

/* NULL for none, which means text/plain. */
static const char *type_of(const part *self)
{
    if (self->type.size > 0)
        return self->type.data;
    if (strcasestr(rsp_buffer_text(&self->headers).data, "Content-Type:"))
        return NULL;
    bool is_file = self->source && !rsp_text_is(rsp_buffer_text(&self->content), "-");
    const char *type = self->has_filename ? type_by_name(&self->filename) : NULL;
    if (!type && is_file)
        type = type_by_name(&self->content);
    if (!self->has_filename)
        return type && strcmp(type, "text/plain") != 0 ? type : NULL;
    return !type && is_file ? "application/octet-stream" : type;
}

/* Escapes as browsers do. */
static void append_parameter(rsp_buffer *head, const char *name, rsp_text value)
{
    rsp_buffer_printf(head, "; %s=\"", name);
    for (size_t i = 0; i < value.size; i++) {
        if (strchr("\"\r\n", value.data[i]))
            rsp_buffer_printf(head, "%%%02X", (unsigned)value.data[i]);
        else
            rsp_buffer_append(head, &value.data[i], 1);
    }
    rsp_buffer_puts(head, "\"");
}

static void append_head(rsp_buffer *head, const part *self, bool is_form_data)
{
    const char *type = type_of(self);
    if (is_form_data || self->name.size > 0 || self->has_filename) {
        rsp_buffer_printf(head, "\r\nContent-Disposition: %s",
                          is_form_data ? "form-data" : "attachment");
        if (self->name.size > 0)
            append_parameter(head, "name", self->name);
        if (self->has_filename)
            append_parameter(head, "filename", rsp_buffer_text(&self->filename));
    }
    if (type)
        rsp_buffer_printf(head, "\r\nContent-Type: %s", type);
    rsp_buffer_printf(head, "\r\n%s\r\n", rsp_buffer_text(&self->headers).data);
}

static respite_code add_text(cli_call_body *body, const char *text, respite_error *error)
{
    return cli_call_body_add(body, rsp_text_of(text), CLI_BODY_AS_IS, error);
}

static respite_code add_delimiter(cli_call_body *body, const char *then, respite_error *error)
{
    if (add_text(body, body->size > 0 ? "\r\n--" : "--", error) ||
        cli_call_body_add_boundary(body, error))
        return error->code;
    return add_text(body, then, error);
}

static respite_code write_part(cli_call_body *body, const part *self, bool is_form_data,
                               respite_error *error)
{
    rsp_buffer head = {0};
    append_head(&head, self, is_form_data);
    bool failed = head.failed || self->content.failed || self->type.failed ||
                  self->filename.failed || self->headers.failed;
    respite_code code = failed ? rsp_fail_memory(error) : add_delimiter(body, head.data, error);
    rsp_buffer_free(&head);
    if (code)
        return code;
    const char *content = rsp_buffer_text(&self->content).data;
    return self->source ? cli_call_body_add_file(body, content, CLI_BODY_AS_IS, error)
                        : add_text(body, content, error);
}

static respite_code add_part(cli_call_body *body, const cli_option *use, bool is_form_data,
                             respite_error *error)
{
    part self = {.name = {use->value, strcspn(use->value, "=")}};
    if (!use->value[self.name.size])
        return rsp_fail(error, INVALID, "-F takes NAME=TEXT, NAME=@FILE or NAME=<FILE");
    respite_code code = parse(use, &self, error);
    if (!code)
        code = write_part(body, &self, is_form_data, error);
    if (code)
        rsp_error_context(error, "-F %s", rsp_quote(self.name).text);
    rsp_buffer_free(&self.content);
    rsp_buffer_free(&self.type);
    rsp_buffer_free(&self.filename);
    rsp_buffer_free(&self.headers);
    return code;
}

/*
 * The boundary is a digest of the parts. No part can then hold it, and a later run with the same
 * key sends the same bytes, which a server that compares them needs.
 */
static respite_code choose_boundary(cli_call_body *body, respite_error *error)
{
    unsigned char data[CLI_SPOOL_CHUNK];
    memset(body->boundary, '-', CLI_CALL_BOUNDARY_SIZE);
    EVP_MD_CTX *digest = EVP_MD_CTX_new();
    bool hashing = digest && EVP_DigestInit_ex(digest, EVP_sha256(), NULL);
    respite_code code = RESPITE_OK;
    for (size_t offset = 0; offset < body->size && hashing && !code; offset += sizeof data) {
        size_t size = body->size - offset < sizeof data ? body->size - offset : sizeof data;
        code = cli_call_body_read(body, data, size, offset, error);
        hashing = EVP_DigestUpdate(digest, data, size);
    }
    hashing = hashing && EVP_DigestFinal_ex(digest, data, NULL);
    EVP_MD_CTX_free(digest);
    if (!hashing)
        return rsp_fail_memory(error);
    char *digits = body->boundary + CLI_CALL_BOUNDARY_SIZE - 2 * DIGEST_BYTES;
    for (size_t i = 0; i < DIGEST_BYTES; i++)
        snprintf(digits + 2 * i, 3, "%02x", data[i]);
    return code;
}

respite_code cli_call_read_form(cli_call_body *body, const cli_arguments *arguments,
                                bool is_form_data, respite_error *error)
{
    for (size_t i = 0; i < arguments->option_count; i++) {
        const cli_option *use = &arguments->options[i];
        if ((use->flag == CALL_FORM || use->flag == CALL_FORM_STRING) &&
            add_part(body, use, is_form_data, error))
            return error->code;
    }
    return add_delimiter(body, "--\r\n", error) ? error->code : choose_boundary(body, error);
}
