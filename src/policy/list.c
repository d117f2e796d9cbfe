/* A setting's list of strings. */
#include "policy/policy.h"

#include <stdlib.h>

bool rsp_list_has(const rsp_list *list, rsp_text item)
{
    for (size_t i = 0; i < list->count; i++) {
        if (rsp_text_is(item, list->items[i]))
            return true;
    }
    return false;
}

bool rsp_list_equal(const rsp_list *a, const rsp_list *b)
{
    bool equal = a->count == b->count;
    for (size_t i = 0; equal && i < a->count; i++)
        equal = strcmp(a->items[i], b->items[i]) == 0;
    return equal;
}

bool rsp_list_duplicate(rsp_list *list)
{
    rsp_list original = *list;
    *list = (rsp_list){.items = original.count > 0 ? calloc(original.count, sizeof(char *)) : NULL};
    while (list->items && list->count < original.count) {
        char *item = strdup(original.items[list->count]);
        if (!item)
            break;
        list->items[list->count++] = item;
    }
    if (list->count == original.count)
        return true;
    rsp_list_free(list);
    return false;
}

void rsp_list_free(rsp_list *list)
{
    for (size_t i = 0; i < list->count; i++)
        free(list->items[i]);
    free(list->items);
    *list = (rsp_list){0};
}
