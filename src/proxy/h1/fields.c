/* Splits field lines strictly, and sets apart those that speak of one connection only. */
#include "proxy/h1/fields.h"

/* Each costs a pass over the fields. */
#define MAX_CONNECTION_OPTIONS 32

typedef struct connection_options {
    rsp_text names[MAX_CONNECTION_OPTIONS];
    size_t count;
} connection_options;

static bool is_blank(char c)
{
    return c == ' ' || c == '\t';
}

/* llhttp 8 lets folded lines, empty names and blanks before the colon through. */
static const char *split_field(rsp_text line, rsp_header *field)
{
    if (is_blank(line.data[0]))
        return "a header is folded over several lines";
    const char *colon = memchr(line.data, ':', line.size);
    if (!colon || colon == line.data || is_blank(colon[-1]))
        return "a header has no valid name";
    field->name = (rsp_text){line.data, (size_t)(colon - line.data)};
    field->value = rsp_text_trim(rsp_text_skip(line, field->name.size + 1));
    return NULL;
}

static const char *read_options(connection_options *options, rsp_text list)
{
    if (rsp_text_is(list, "keep-alive")) /* as nearly always */
        return NULL;
    while (list.size > 0) {
        rsp_text name = rsp_text_split(&list, ',');
        if (name.size == 0 || rsp_header_is_hop_by_hop(name))
            continue;
        if (options->count == MAX_CONNECTION_OPTIONS)
            return "Connection names more than 32 headers";
        options->names[options->count++] = name;
    }
    return NULL;
}

static const char *read_hop_field(rsp_header field, proxy_hop *hop, connection_options *options)
{
    if (rsp_text_is_nocase(field.name, "Connection"))
        return read_options(options, field.value);
    if (rsp_text_is_nocase(field.name, "Keep-Alive")) {
        hop->keep_alive = field.value;
    } else if (rsp_text_is_nocase(field.name, "Upgrade")) {
        hop->upgrade = field.value;
    } else if (rsp_text_is_nocase(field.name, "Transfer-Encoding")) {
        hop->transfer_encoding = field.value;
        hop->transfer_encodings++;
    }
    return NULL;
}

static size_t drop_named(rsp_header *fields, size_t count, rsp_text name)
{
    size_t kept = 0;
    for (size_t i = 0; i < count; i++) {
        if (!rsp_text_same_nocase(fields[i].name, name))
            fields[kept++] = fields[i];
    }
    return kept;
}

static const char *read_line(proxy_bytes *index, rsp_text line, proxy_hop *hop,
                             connection_options *options)
{
    rsp_header field;
    const char *complaint = split_field(line, &field);
    if (complaint)
        return complaint;
    if (rsp_header_is_hop_by_hop(field.name))
        return read_hop_field(field, hop, options);
    if (rsp_text_is_nocase(field.name, "Host")) {
        hop->host = field.value;
        hop->hosts++;
    } else if (!rsp_text_is_nocase(field.name, "Content-Length")) {
        proxy_bytes_append(index, (rsp_text){(const char *)&field, sizeof field});
    }
    return NULL;
}

const char *proxy_fields_read(rsp_fields *fields, proxy_bytes *index, rsp_text lines,
                              proxy_hop *hop)
{
    connection_options options;
    options.count = 0;
    for (rsp_text line;;) {
        if (!proxy_take_line(&lines, &line))
            return "a line does not end in CRLF";
        if (line.size == 0)
            break;
        const char *complaint = read_line(index, line, hop, &options);
        if (complaint)
            return complaint;
    }
    if (lines.size > 0)
        return "the headers have no clear end";
    rsp_header *items = (rsp_header *)index->block;
    *fields = (rsp_fields){items, proxy_bytes_size(index) / sizeof *items};
    for (size_t i = 0; i < options.count; i++)
        fields->count = drop_named(items, fields->count, options.names[i]);
    return NULL;
}
