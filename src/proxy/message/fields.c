#include "proxy/message/fields.h"

bool proxy_field_list_open(proxy_field_list *list, proxy_memory *memory, size_t fields, size_t text)
{
    size_t size = fields * sizeof(rsp_header) + text;
    rsp_header *items = proxy_memory_take(memory, size);
    if (items)
        *list = (proxy_field_list){items, 0, (char *)(items + fields), memory, size};
    return items != NULL;
}

void proxy_field_list_close(proxy_field_list *list)
{
    if (list->items)
        proxy_memory_give(list->memory, list->items, list->size);
    *list = (proxy_field_list){0};
}

rsp_text proxy_field_list_store(proxy_field_list *list, rsp_text text)
{
    rsp_text copy = {list->text, text.size};
    if (text.size > 0)
        memcpy(list->text, text.data, text.size);
    list->text += text.size;
    return copy;
}

void proxy_field_list_put_count(proxy_field_list *list, const char *name, int64_t count)
{
    rsp_text digits = proxy_show_count(list->text, (uint64_t)count, 10);
    list->text += PROXY_COUNT_SIZE;
    proxy_field_list_add(list, (rsp_header){rsp_text_of(name), digits});
}

static size_t size_of(rsp_fields fields)
{
    size_t size = 0;
    for (size_t i = 0; i < fields.count; i++)
        size += fields.items[i].name.size + fields.items[i].value.size;
    return size;
}

static void add_copy(proxy_field_list *list, rsp_header field)
{
    field.name = proxy_field_list_store(list, field.name);
    field.value = proxy_field_list_store(list, field.value);
    proxy_field_list_add(list, field);
}

size_t proxy_head_size(const rsp_head *head)
{
    return head->method.size + head->target.size + head->authority.size + head->phrase.size +
           head->upgrade.size + size_of(head->fields);
}

bool proxy_head_keep(proxy_field_list *list, proxy_memory *memory, const rsp_head *head,
                     rsp_head *copy)
{
    if (!proxy_field_list_open(list, memory, head->fields.count, proxy_head_size(head)))
        return false;
    for (size_t i = 0; i < head->fields.count; i++)
        add_copy(list, head->fields.items[i]);
    *copy = *head;
    copy->fields = proxy_field_list_view(list);
    copy->method = proxy_field_list_store(list, head->method);
    copy->target = proxy_field_list_store(list, head->target);
    copy->authority = proxy_field_list_store(list, head->authority);
    copy->phrase = proxy_field_list_store(list, head->phrase);
    copy->upgrade = proxy_field_list_store(list, head->upgrade);
    return true;
}

bool proxy_trailers_keep(proxy_field_list *list, proxy_memory *memory, rsp_fields trailers)
{
    if (trailers.count == 0)
        return true;
    if (!proxy_field_list_open(list, memory, trailers.count, size_of(trailers)))
        return false;
    for (size_t i = 0; i < trailers.count; i++) {
        if (proxy_may_trail(trailers.items[i].name))
            add_copy(list, trailers.items[i]);
    }
    return true;
}

bool proxy_may_trail(rsp_text name)
{
    static const char *const barred[] = {
        "Host",
        PROXY_FORWARDED_FOR,
        PROXY_FORWARDED_PROTO,
        RSP_HEADER_KEY,
        RSP_HEADER_TIMEOUT,
        RSP_HEADER_ATTEMPT,
        RSP_HEADER_OUTCOME,
        RSP_HEADER_REASON,
        RSP_HEADER_ATTEMPTS,
    };
    for (size_t i = 0; i < RSP_COUNT(barred); i++) {
        if (rsp_text_is_nocase(name, barred[i]))
            return false;
    }
    return true;
}
