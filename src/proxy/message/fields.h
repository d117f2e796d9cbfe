/* A list of fields in one pooled block: a head being put together, or a copy of one. */
#ifndef PROXY_MESSAGE_FIELDS_H
#define PROXY_MESSAGE_FIELDS_H

#include "http/message.h"
#include "io/memory.h"

#define PROXY_FORWARDED_FOR "X-Forwarded-For"
#define PROXY_FORWARDED_PROTO "X-Forwarded-Proto"

/* All zeros is an empty list, with no room. */
typedef struct proxy_field_list {
    rsp_header *items;
    size_t count;
    char *text; /* where the next text goes */
    proxy_memory *memory;
    size_t size;
} proxy_field_list;

/* Makes room for so many fields and bytes of text. Nothing below checks it. False if no memory. */
bool proxy_field_list_open(proxy_field_list *list, proxy_memory *memory, size_t fields,
                           size_t text);

/* Leaves it empty. */
void proxy_field_list_close(proxy_field_list *list);

static inline rsp_fields proxy_field_list_view(const proxy_field_list *list)
{
    return (rsp_fields){list->items, list->count};
}

/* These two borrow the texts. */
static inline void proxy_field_list_add(proxy_field_list *list, rsp_header field)
{
    list->items[list->count++] = field;
}

static inline void proxy_field_list_put(proxy_field_list *list, const char *name, const char *value)
{
    proxy_field_list_add(list, (rsp_header){rsp_text_of(name), rsp_text_of(value)});
}

void proxy_field_list_put_count(proxy_field_list *list, const char *name, int64_t count);

/* Copies a text into the list's room. Texts that are stored in a row are contiguous. */
rsp_text proxy_field_list_store(proxy_field_list *list, rsp_text text);

/* The bytes of text that a copy takes. */
size_t proxy_head_size(const rsp_head *head);

/* Opens the list for a copy of the head, to which `copy` then points. False if memory ran out. */
bool proxy_head_keep(proxy_field_list *list, proxy_memory *memory, const rsp_head *head,
                     rsp_head *copy);

/* The same for trailers, less those that may not trail. */
bool proxy_trailers_keep(proxy_field_list *list, proxy_memory *memory, rsp_fields trailers);

/* Some peers merge trailers into the headers, where a few would undo what the proxy has decided. */
bool proxy_may_trail(rsp_text name);

#endif
