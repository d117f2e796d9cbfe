/* A mapping's keys: each appears once, and `<<` brings in those that it lacks. */
#include "config/tree.h"

#include <stdlib.h>

typedef struct candidate {
    rsp_entry entry;
    size_t place; /* in the mapping, once merged */
    bool merged;
} candidate;

static int compare_places(const void *left, const void *right)
{
    const candidate *a = left;
    const candidate *b = right;
    return (a->place > b->place) - (a->place < b->place);
}

/* Of those with one key, the one that counts comes first: the mapping's own, or the earliest. */
static int compare_claims(const void *left, const void *right)
{
    const candidate *a = left;
    const candidate *b = right;
    int order = strcmp(a->entry.key, b->entry.key);
    if (order == 0)
        order = a->merged - b->merged;
    return order != 0 ? order : compare_places(left, right);
}

static bool is_merge(const rsp_entry *entry)
{
    return strcmp(entry->key, "<<") == 0;
}

static void nominate(rsp_buffer *candidates, const rsp_entry *entry, bool merged)
{
    candidate added = {*entry, candidates->size / sizeof added, merged};
    rsp_buffer_append(candidates, &added, sizeof added);
}

static respite_code nominate_merged(rsp_buffer *candidates, const rsp_entry *merge,
                                    respite_error *error)
{
    bool is_list = merge->value->kind == RSP_NODE_LIST;
    const rsp_entry *sources = is_list ? merge->value->entries : merge;
    for (size_t i = 0; i < (is_list ? merge->value->count : 1); i++) {
        const rsp_node *source = sources[i].value;
        if (source->kind != RSP_NODE_MAPPING && source->kind != RSP_NODE_EMPTY)
            return rsp_entry_fail(merge, error, "expected a mapping's alias, or a list of them");
        for (size_t j = 0; j < source->count; j++)
            nominate(candidates, &source->entries[j], true);
    }
    return RESPITE_OK;
}

/* Moves the candidates that count to the front, and reduces `*count` to their number. */
static respite_code elect(candidate *candidates, size_t *count, respite_error *error)
{
    qsort(candidates, *count, sizeof *candidates, compare_claims);
    size_t kept = 1;
    for (size_t i = 1; i < *count; i++) {
        const rsp_entry *first = &candidates[kept - 1].entry;
        if (strcmp(first->key, candidates[i].entry.key) != 0)
            candidates[kept++] = candidates[i];
        else if (!candidates[i].merged)
            return rsp_entry_fail(&candidates[i].entry, error,
                                  "this key is repeated; it is also on line %u", first->line);
    }
    *count = kept;
    return RESPITE_OK;
}

static respite_code install(rsp_document *document, rsp_node *mapping, candidate *elected,
                            size_t count, respite_error *error)
{
    rsp_entry *entries = rsp_arena_take(&document->arena, count * sizeof *entries);
    if (!entries)
        return rsp_fail_memory(error);
    qsort(elected, count, sizeof *elected, compare_places);
    mapping->entries = entries;
    mapping->count = 0;
    for (size_t i = 0; i < count; i++)
        if (!is_merge(&elected[i].entry))
            entries[mapping->count++] = elected[i].entry;
    return RESPITE_OK;
}

respite_code rsp_tree_merge(rsp_document *document, rsp_node *mapping, respite_error *error)
{
    rsp_buffer candidates = {0};
    respite_code code = RESPITE_OK;
    bool merges = false;
    for (size_t i = 0; !code && i < mapping->count; i++) {
        nominate(&candidates, &mapping->entries[i], false);
        if (is_merge(&mapping->entries[i])) {
            merges = true;
            code = nominate_merged(&candidates, &mapping->entries[i], error);
        }
    }
    size_t count = candidates.size / sizeof(candidate);
    if (!code && candidates.failed)
        code = rsp_fail_memory(error);
    if (!code && count > 0)
        code = elect((void *)candidates.data, &count, error);
    if (!code && merges)
        code = install(document, mapping, (void *)candidates.data, count, error);
    rsp_buffer_free(&candidates);
    return code;
}
