/*
 * JSON's canonical form: no space between tokens, and each object's members sorted. Numbers and
 * strings keep their spelling, which is why no JSON library does this: one would read 0.1 and
 * 0.100000000000000001 as the same double, where a service with decimals would not.
 *
 * Some services take "orderId", "order_id" and "ORDERID" for one member, and let the last win. So
 * members are sorted by a folded name, and those that fold alike stay in their order.
 */
#include "idempotency/content.h"

#include <stdint.h>
#include <stdlib.h>

/* Each level copies what is inside it, so this bounds the time as well as the stack. */
#define DEEPEST 32
/* In all the objects that are open at once. It bounds the memory. */
#define MOST_MEMBERS 100000

typedef struct member {
    rsp_text name;      /* as it is spelt, without its quotes */
    size_t start, size; /* of its canonical text in the output */
} member;

typedef struct scanner {
    const char *at, *end;
    rsp_buffer *out;
    rsp_buffer members; /* of the open objects, outermost first */
} scanner;

/* ---- The order of members ---- */

/* Takes one character off a name that has been scanned. Past 16 bits it may give any surrogate. */
static uint32_t take_character(rsp_text *name)
{
    const unsigned char *bytes = (const unsigned char *)name->data;
    uint32_t c = bytes[0];
    size_t size = 1;
    if (c == '\\' && bytes[1] == 'u') {
        char hex[5] = {0};
        c = (uint32_t)strtoul(memcpy(hex, bytes + 2, 4), NULL, 16);
        size = 6;
    } else if (c == '\\') {
        c = strchr("bfnrt", bytes[1]) ? '\n' : bytes[1];
        size = 2;
    } else if (c >= 0x80) {
        for (c &= c < 0xe0 ? 0x1f : 0x0f; size < name->size && (bytes[size] & 0xc0) == 0x80; size++)
            c = c << 6 | (bytes[size] & 0x3f);
        c = size == 2 || size == 3 ? c : 0xd800;
    }
    *name = rsp_text_skip(*name, size);
    return c;
}

/* The next character that counts, folded, or 0. It may fold too much, but never too little. */
static uint32_t take_folded(rsp_text *name)
{
    while (name->size > 0) {
        uint32_t c = take_character(name);
        if (c == 0) /* where a C string would end */
            name->size = 0;
        if (c == 0x212a || c == 0x17f || c == 0x130 || c == 0x131) /* these have ASCII's cases */
            return c == 0x212a ? 'k' : c == 0x17f ? 's' : 'i';
        if (c >= 'A' && c <= 'Z')
            return c - 'A' + 'a';
        bool is_caseless = (c >= 0x3000 && c < 0xa640) || (c >= 0xac00 && c < 0xd800);
        if (is_caseless || (c > ' ' && c < 0x80 && c != '_' && c != '-'))
            return c;
    }
    return 0;
}

static int compare_names(rsp_text a, rsp_text b)
{
    for (;;) {
        uint32_t x = take_folded(&a), y = take_folded(&b);
        if (x != y || x == 0)
            return (x > y) - (x < y);
    }
}

static int by_spelling(const void *first, const void *second)
{
    rsp_text a = ((const member *)first)->name, b = ((const member *)second)->name;
    return a.size == b.size ? memcmp(a.data, b.data, a.size) : a.size < b.size ? -1 : 1;
}

static int by_folded_name(const void *first, const void *second)
{
    const member *a = first, *b = second;
    int order = compare_names(a->name, b->name);
    return order ? order : (a->start > b->start) - (a->start < b->start);
}

/* Rewrites the members that end the output. False if a name is repeated. */
static bool sort_members(rsp_buffer *out, member *members, size_t count)
{
    size_t start = members[0].start, size = out->size - start;
    qsort(members, count, sizeof *members, by_spelling);
    for (size_t i = 1; i < count; i++) {
        if (by_spelling(&members[i - 1], &members[i]) == 0)
            return false;
    }
    qsort(members, count, sizeof *members, by_folded_name);
    if (!rsp_buffer_reserve(out, size))
        return false;
    char *sorted = out->data + out->size;
    for (size_t i = 0; i < count; sorted += members[i++].size)
        memcpy(sorted, out->data + members[i].start, members[i].size);
    memcpy(out->data + start, out->data + out->size, size);
    return true;
}

/* ---- Tokens (RFC 8259) ---- */

static size_t skip_any(scanner *json, const char *set, size_t most)
{
    size_t count = 0;
    for (; count < most && json->at < json->end && *json->at && strchr(set, *json->at); count++)
        json->at++;
    return count;
}

static bool skip_one(scanner *json, const char *set)
{
    return skip_any(json, set, 1) == 1;
}

static bool skip_digits(scanner *json)
{
    return skip_any(json, "0123456789", SIZE_MAX) > 0;
}

static void skip_space(scanner *json)
{
    skip_any(json, " \t\r\n", SIZE_MAX);
}

static bool skip_mark(scanner *json, const char *mark)
{
    skip_space(json);
    return skip_one(json, mark);
}

/* From after its opening quote. */
static bool skip_string(scanner *json)
{
    while (json->at < json->end && (unsigned char)*json->at >= ' ') {
        char c = *json->at++;
        if (c == '"')
            return true;
        if (c == '\\' && !skip_one(json, "\"\\/bfnrt") &&
            !(skip_one(json, "u") && skip_any(json, "0123456789abcdefABCDEF", 4) == 4))
            return false;
    }
    return false;
}

static bool skip_number(scanner *json)
{
    skip_one(json, "-");
    if ((!skip_one(json, "0") && !skip_digits(json)) || (skip_one(json, ".") && !skip_digits(json)))
        return false;
    if (!skip_one(json, "eE"))
        return true;
    skip_one(json, "+-");
    return skip_digits(json);
}

static bool copy_scalar(scanner *json)
{
    const char *start = json->at;
    bool valid;
    if (skip_one(json, "\"")) {
        valid = skip_string(json);
    } else {
        rsp_text word = {start, skip_any(json, "aeflnrstu", SIZE_MAX)};
        valid = word.size == 0 ? skip_number(json)
                               : rsp_text_is(word, "true") || rsp_text_is(word, "false") ||
                                     rsp_text_is(word, "null");
    }
    rsp_buffer_append(json->out, start, (size_t)(json->at - start));
    return valid;
}

/* ---- Values. A comma follows each, the last too, so that members can change places. ---- */

/* NOLINTBEGIN(misc-no-recursion): DEEPEST bounds it. */
static bool copy_value(scanner *json, int depth);

static bool copy_member(scanner *json, int depth)
{
    if (!skip_mark(json, "\""))
        return false;
    member added = {.name.data = json->at, .start = json->out->size};
    if (!skip_string(json))
        return false;
    added.name.size = (size_t)(json->at - added.name.data) - 1;
    rsp_buffer_append(json->out, added.name.data - 1, added.name.size + 2);
    if (!skip_mark(json, ":") || !copy_value(json, depth))
        return false;
    added.size = json->out->size - added.start;
    rsp_buffer_append(&json->members, &added, sizeof added);
    json->out->failed |= json->members.failed;
    return !json->out->failed && json->members.size <= MOST_MEMBERS * sizeof added;
}

static bool copy_list(scanner *json, bool (*copy)(scanner *json, int depth), const char *ends,
                      int depth)
{
    if (skip_mark(json, ends))
        return true;
    do {
        if (depth > DEEPEST || !copy(json, depth))
            return false;
    } while (skip_mark(json, ","));
    return skip_one(json, ends);
}

static bool copy_members(scanner *json, int depth)
{
    size_t outer = json->members.size;
    if (!copy_list(json, copy_member, "}", depth))
        return false;
    size_t count = (json->members.size - outer) / sizeof(member);
    json->members.size = outer;
    return count < 2 || sort_members(json->out, (void *)(json->members.data + outer), count);
}

static bool copy_value(scanner *json, int depth)
{
    bool valid;
    if (skip_mark(json, "{")) {
        rsp_buffer_puts(json->out, "{");
        valid = copy_members(json, depth + 1);
        rsp_buffer_puts(json->out, "},");
    } else if (skip_one(json, "[")) {
        rsp_buffer_puts(json->out, "[");
        valid = copy_list(json, copy_value, "]", depth + 1);
        rsp_buffer_puts(json->out, "],");
    } else {
        valid = copy_scalar(json);
        rsp_buffer_puts(json->out, ",");
    }
    return valid;
}
/* NOLINTEND(misc-no-recursion) */

bool rsp_json_canonicalize(rsp_text text, rsp_buffer *out)
{
    if (text.size == 0)
        return false;
    scanner json = {text.data, text.data + text.size, out};
    bool valid = copy_value(&json, 0);
    skip_space(&json);
    rsp_buffer_free(&json.members);
    return valid && json.at == json.end;
}
