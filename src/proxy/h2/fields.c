/* Keeps received fields, sets pseudo-headers apart, and lists fields for sending. */
#include "proxy/h2/fields.h"

#include "base/units.h"
#include "http/problem.h"

#define FIELD_OVERHEAD 32 /* RFC 9113, section 6.5.2 */
#define NO_CONTENT 204

/* ---- Blocks ---- */

/* In a block, each name and its value follow one of these. */
typedef struct record {
    uint32_t name_size, value_size;
} record;

/* Where `size` more bytes go, or NULL. */
static char *extend(proxy_bytes *bytes, size_t size)
{
    if (!proxy_bytes_reserve(bytes, size))
        return NULL;
    bytes->end += size;
    return bytes->block + bytes->end - size;
}

static void keep(proxy_h2_block *block, rsp_header field)
{
    record sizes = {(uint32_t)field.name.size, (uint32_t)field.value.size};
    char *at = extend(&block->records, sizeof sizes + field.name.size + field.value.size);
    if (!at)
        return;
    memcpy(at, &sizes, sizeof sizes);
    memcpy(at + sizeof sizes, field.name.data, field.name.size);
    if (field.value.size > 0)
        memcpy(at + sizeof sizes + field.name.size, field.value.data, field.value.size);
    block->count++;
}

static rsp_header take_field(rsp_text *records)
{
    record sizes;
    memcpy(&sizes, records->data, sizeof sizes);
    const char *name = records->data + sizeof sizes;
    *records = rsp_text_skip(*records, sizeof sizes + sizes.name_size + sizes.value_size);
    return (rsp_header){{name, sizes.name_size}, {name + sizes.name_size, sizes.value_size}};
}

void proxy_h2_block_receive(proxy_h2_block *block, rsp_header field)
{
    block->size += field.name.size + field.value.size + FIELD_OVERHEAD;
    if (!proxy_h2_block_is_too_large(block))
        keep(block, (rsp_header){field.name, rsp_text_trim(field.value)});
}

void proxy_h2_block_copy(proxy_h2_block *block, rsp_fields fields)
{
    for (size_t i = 0; i < fields.count; i++)
        keep(block, fields.items[i]);
}

void proxy_h2_block_clear(proxy_h2_block *block)
{
    proxy_bytes_clear(&block->records);
    block->count = block->size = 0;
}

static int64_t number_of(rsp_text text, int64_t otherwise)
{
    int64_t number = 0;
    return rsp_parse_count(text, &number) ? number : otherwise;
}

/* nghttp2 has seen to it that :status comes first, and has three digits. */
int proxy_h2_block_status(const proxy_h2_block *block)
{
    rsp_text records = proxy_bytes_text(&block->records);
    return block->count > 0 ? (int)number_of(take_field(&records).value, 0) : 0;
}

/* ---- Views ---- */

/* HTTP/2 has no phrase, but some clients of HTTP/1.1 cannot read an answer without one. */
static void read_status(rsp_head *head, rsp_text digits)
{
    head->status = (int)number_of(digits, 0);
    head->phrase = rsp_text_of(head->status < 300   ? "OK"
                               : head->status < 400 ? "Redirection"
                                                    : rsp_problem_title(head->status));
}

static void read_pseudo_header(rsp_head *head, rsp_header field)
{
    if (rsp_text_is(field.name, ":status"))
        read_status(head, field.value);
    else if (rsp_text_is(field.name, ":method"))
        head->method = field.value;
    else if (rsp_text_is(field.name, ":path"))
        head->target = field.value;
    else if (rsp_text_is(field.name, ":authority"))
        head->authority = field.value;
}

static void read_host(proxy_h2_view *view, rsp_text host)
{
    if (view->head.authority.size == 0)
        view->head.authority = host;
    else if (!rsp_text_same_nocase(view->head.authority, host))
        view->has_two_hosts = true;
}

/* HTTP/1.1 has one Cookie, where HTTP/2 may have one for each pair (RFC 9113, section 8.2.3). */
static void join_cookie(proxy_h2_view *view, rsp_text pair)
{
    if (proxy_bytes_size(&view->cookies) > 0 && pair.size > 0)
        proxy_bytes_puts(&view->cookies, "; ");
    proxy_bytes_append(&view->cookies, pair);
}

static void pass_on(proxy_h2_view *view, rsp_header field)
{
    proxy_bytes_append(&view->index, (rsp_text){(const char *)&field, sizeof field});
}

static void read_field(proxy_h2_view *view, rsp_header field)
{
    if (field.name.data[0] == ':')
        read_pseudo_header(&view->head, field);
    else if (rsp_text_is(field.name, "content-length"))
        view->head.length = number_of(field.value, -1);
    else if (rsp_text_is(field.name, "host"))
        read_host(view, field.value);
    else if (rsp_text_is(field.name, "cookie"))
        join_cookie(view, field.value);
    else if (!rsp_header_is_hop_by_hop(field.name))
        pass_on(view, field);
}

bool proxy_h2_view_open(proxy_h2_view *view, const proxy_h2_block *block)
{
    const rsp_text none = {"", 0};
    *view = (proxy_h2_view){
        .head = {none, none, none, .phrase = none, .length = -1, .upgrade = none},
        .index.memory = block->records.memory,
        .cookies.memory = block->records.memory,
    };
    for (rsp_text records = proxy_bytes_text(&block->records); records.size > 0;)
        read_field(view, take_field(&records));
    if (proxy_bytes_size(&view->cookies) > 0)
        pass_on(view, (rsp_header){rsp_text_of("cookie"), proxy_bytes_text(&view->cookies)});
    view->head.fields = (rsp_fields){(const rsp_header *)view->index.block,
                                     proxy_bytes_size(&view->index) / sizeof(rsp_header)};
    return !block->records.failed && !view->index.failed && !view->cookies.failed;
}

void proxy_h2_view_close(proxy_h2_view *view)
{
    proxy_bytes_clear(&view->index);
    proxy_bytes_clear(&view->cookies);
}

/* ---- Lists. nghttp2 puts names into lower case as it copies them. ---- */

static void list_item(proxy_h2_list *list, rsp_text name, rsp_text value, uint8_t flags)
{
    nghttp2_nv item = {(uint8_t *)name.data, (uint8_t *)value.data, name.size, value.size, flags};
    proxy_bytes_append(&list->items, (rsp_text){(const char *)&item, sizeof item});
}

static void list_field(proxy_h2_list *list, rsp_text name, rsp_text value)
{
    list_item(list, name, value, NGHTTP2_NV_FLAG_NONE);
}

/* `name` is static, and in lower case. */
static void list_own(proxy_h2_list *list, const char *name, rsp_text value)
{
    list_item(list, rsp_text_of(name), value, NGHTTP2_NV_FLAG_NO_COPY_NAME);
}

static void list_fields(proxy_h2_list *list, const rsp_head *head)
{
    for (size_t i = 0; i < head->fields.count; i++)
        list_field(list, head->fields.items[i].name, head->fields.items[i].value);
    if (head->length >= 0 && head->status != NO_CONTENT)
        list_own(list, "content-length",
                 proxy_show_count(list->length, (uint64_t)head->length, 10));
}

void proxy_h2_list_request(proxy_h2_list *list, const rsp_head *head, bool is_https)
{
    list_own(list, ":method", head->method);
    list_own(list, ":scheme", rsp_text_of(is_https ? "https" : "http"));
    list_own(list, ":authority", head->authority);
    list_own(list, ":path", head->target);
    if (head->wants_trailers)
        list_own(list, "te", rsp_text_of("trailers"));
    list_fields(list, head);
}

void proxy_h2_list_answer(proxy_h2_list *list, const rsp_head *head)
{
    list_own(list, ":status", proxy_show_count(list->status, (uint64_t)head->status, 10));
    list_fields(list, head);
}

void proxy_h2_list_block(proxy_h2_list *list, const proxy_h2_block *block)
{
    for (rsp_text records = proxy_bytes_text(&block->records); records.size > 0;) {
        rsp_header field = take_field(&records);
        list_field(list, field.name, field.value);
    }
    list->items.failed |= block->records.failed;
}
