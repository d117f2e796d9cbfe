#include "base/text.h"

#include "base/units.h"

#include <stdio.h>

/* Names are compared by this many characters at most when looking for the nearest. */
#define MOST_SLIPS 3
#define STEM 4 /* letters that retries and retry have in common */
#define NEAREST_LIMIT 64

static int lower(char c)
{
    return c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c;
}

static bool is_space(char c)
{
    return c == ' ' || c == '\t' || c == '\r' || c == '\n';
}

bool rsp_text_same_nocase(rsp_text a, rsp_text b)
{
    if (a.size != b.size)
        return false;
    size_t i = 0;
    while (a.size - i >= 8 && memcmp(a.data + i, b.data + i, 8) == 0) /* A word at a time. */
        i += 8;
    for (; i < a.size; i++) {
        if (a.data[i] != b.data[i] && lower(a.data[i]) != lower(b.data[i]))
            return false;
    }
    return true;
}

rsp_text rsp_text_trim(rsp_text text)
{
    while (text.size > 0 && is_space(text.data[0]))
        text = rsp_text_skip(text, 1);
    while (text.size > 0 && is_space(text.data[text.size - 1]))
        text.size--;
    return text;
}

rsp_text rsp_text_split(rsp_text *rest, char separator)
{
    if (rest->size == 0)
        return *rest;
    const char *end = memchr(rest->data, separator, rest->size);
    rsp_text item = {rest->data, end ? (size_t)(end - rest->data) : rest->size};
    *rest = rsp_text_skip(*rest, end ? item.size + 1 : item.size);
    return rsp_text_trim(item);
}

bool rsp_text_take_prefix(rsp_text *text, const char *prefix)
{
    size_t size = strlen(prefix);
    if (text->size < size || !rsp_text_is_nocase((rsp_text){text->data, size}, prefix))
        return false;
    *text = rsp_text_skip(*text, size);
    return true;
}

bool rsp_text_take_until(rsp_text *rest, rsp_text mark, rsp_text *taken)
{
    const char *end = rest->size > 0 ? memmem(rest->data, rest->size, mark.data, mark.size) : NULL;
    if (!end)
        return false;
    *taken = (rsp_text){rest->data, (size_t)(end - rest->data)};
    *rest = rsp_text_skip(*rest, taken->size + mark.size);
    return true;
}

bool rsp_text_lists(rsp_text list, rsp_text item)
{
    while (list.size > 0) {
        if (rsp_text_same_nocase(rsp_text_split(&list, ','), item))
            return true;
    }
    return false;
}

bool rsp_text_is_token(rsp_text text)
{
    for (size_t i = 0; i < text.size; i++) {
        unsigned char c = (unsigned char)text.data[i];
        if (c <= ' ' || c >= 0x7f || strchr("\"(),/:;<=>?@[\\]{}", c))
            return false;
    }
    return text.size > 0;
}

bool rsp_text_is_field_value(rsp_text text)
{
    for (size_t i = 0; i < text.size; i++) {
        unsigned char c = (unsigned char)text.data[i];
        if ((c < ' ' && c != '\t') || c == 0x7f)
            return false;
    }
    return true;
}

rsp_quoted rsp_quote(rsp_text text)
{
    rsp_quoted quoted = {"\""};
    const size_t full = sizeof quoted.text - sizeof "\\x00...\"";
    size_t size = 1;
    for (; text.size > 0 && size < full; text = rsp_text_skip(text, 1)) {
        unsigned char c = (unsigned char)text.data[0];
        if (c < ' ' || c == 0x7f)
            size += (size_t)snprintf(quoted.text + size, sizeof "\\x00", "\\x%02x", c);
        else
            quoted.text[size++] = (char)c;
    }
    snprintf(quoted.text + size, sizeof quoted.text - size, "%s\"", text.size > 0 ? "..." : "");
    return quoted;
}

/* Levenshtein's distance, one row at a time. */
static size_t edit_distance(const char *a, const char *b)
{
    size_t a_size = strnlen(a, NEAREST_LIMIT);
    size_t b_size = strnlen(b, NEAREST_LIMIT);
    int64_t rows[3][NEAREST_LIMIT + 1] = {{0}}; /* this one, and the two before it */
    for (size_t i = 0; i <= a_size; i++) {
        int64_t *row = rows[i % 3];
        const int64_t *last = rows[(i + 2) % 3];
        for (size_t j = 0; j <= b_size; j++) {
            if (i == 0 || j == 0) {
                row[j] = (int64_t)(i + j);
                continue;
            }
            int64_t replaced = last[j - 1] + (lower(a[i - 1]) != lower(b[j - 1]));
            row[j] = rsp_min(replaced, rsp_min(row[j - 1], last[j]) + 1);
            /* Swapping two neighbours is one slip too. */
            if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
                row[j] = rsp_min(row[j], rows[(i + 1) % 3][j - 2] + 1);
        }
    }
    return (size_t)rows[a_size % 3][b_size];
}

void rsp_nearest_offer(rsp_nearest *nearest, const char *name)
{
    size_t distance = edit_distance(nearest->typed, name);
    /* "attempts" is nearer to "retry.attempts" than any count of edits says. */
    const char *dot = strchr(name, '.');
    if (dot && distance > 1 && strcmp(dot + 1, nearest->typed) == 0)
        distance = 1;
    if (!nearest->best || distance < nearest->distance) {
        nearest->best = name;
        nearest->distance = distance;
    }
}

static const char *last_part(const char *name)
{
    const char *dot = strrchr(name, '.');
    return dot ? dot + 1 : name;
}

const char *rsp_nearest_if_close(const rsp_nearest *nearest)
{
    if (!nearest->best)
        return NULL;
    /* A shared group, as in timeout.foo and timeout.dns, does not make two names alike. */
    const char *typed = last_part(nearest->typed);
    size_t size = strlen(typed);
    size_t slips = 1 + size / 4;
    bool has_stem = size >= STEM && strncmp(typed, last_part(nearest->best), STEM) == 0;
    return nearest->distance <= (size_t)rsp_min((int64_t)slips, MOST_SLIPS) || has_stem
               ? nearest->best
               : NULL;
}

size_t rsp_control_size(const char *text)
{
    const unsigned char *bytes = (const unsigned char *)text;
    if (bytes[0] == 0xC2)
        return bytes[1] >= 0x80 && bytes[1] < 0xA0 ? 2 : 0;
    return bytes[0] < ' ' || bytes[0] == 0x7F ? 1 : 0;
}

bool rsp_has_control(const char *text)
{
    while (*text && rsp_control_size(text) == 0)
        text++;
    return *text != '\0';
}
