/* Borrowed runs of bytes, which need not end in a NUL. Case is ASCII's, whatever the locale. */
#ifndef RSP_BASE_TEXT_H
#define RSP_BASE_TEXT_H

#include <stdbool.h>
#include <stddef.h>
#include <string.h>

#define RSP_COUNT(array) (sizeof(array) / sizeof((array)[0]))

/* The two arguments that "%.*s" takes. */
#define RSP_TEXT_ARGS(text) (int)(text).size, (text).data

typedef struct rsp_text {
    const char *data;
    size_t size;
} rsp_text;

static inline rsp_text rsp_text_of(const char *string)
{
    return (rsp_text){string, strlen(string)};
}

static inline bool rsp_text_is(rsp_text text, const char *string)
{
    return text.size == strlen(string) && memcmp(text.data, string, text.size) == 0;
}

bool rsp_text_same_nocase(rsp_text a, rsp_text b);

/* Inline, so that against a literal most mismatches cost one comparison of sizes. */
static inline bool rsp_text_is_nocase(rsp_text text, const char *string)
{
    return text.size == strlen(string) && rsp_text_same_nocase(text, rsp_text_of(string));
}

static inline rsp_text rsp_text_skip(rsp_text text, size_t count)
{
    return (rsp_text){text.data + count, text.size - count};
}

static inline bool rsp_is_digit(char c)
{
    return c >= '0' && c <= '9';
}

/* Drops spaces, tabs and line ends from both ends. */
rsp_text rsp_text_trim(rsp_text text);

/* Takes the next item, trimmed, off the front of a list. `rest` is empty after the last. */
rsp_text rsp_text_split(rsp_text *rest, char separator);

/* Takes `prefix`, in any case, off the front. False if it is not there. */
bool rsp_text_take_prefix(rsp_text *text, const char *prefix);

/* Takes what comes before `mark`, and the mark, off the front of `rest`. False with no mark. */
bool rsp_text_take_until(rsp_text *rest, rsp_text mark, rsp_text *taken);

/* Whether a list with commas has this item, in any case. */
bool rsp_text_lists(rsp_text list, rsp_text item);

/* Whether this could be a method or a header's name (RFC 9110, section 5.6.2). */
bool rsp_text_is_token(rsp_text text);

/* Whether this could be a header's value: no control character but the tab. */
bool rsp_text_is_field_value(rsp_text text);

/* The size of the C0 or C1 control character that UTF-8 `text` starts with, or 0. */
size_t rsp_control_size(const char *text);
bool rsp_has_control(const char *text);

/* Someone's text for a message: in quotes, cut short, and with control characters escaped. */
typedef struct rsp_quoted {
    char text[96];
} rsp_quoted;

rsp_quoted rsp_quote(rsp_text text);

/* Finds the likeliest meaning of a mistyped name: set `typed`, offer each name, read `best`. */
typedef struct rsp_nearest {
    const char *typed;
    const char *best;
    size_t distance;
} rsp_nearest;

void rsp_nearest_offer(rsp_nearest *nearest, const char *name);

/* `best` if a slip of the hand or a longer form of the word could explain it; else NULL. */
const char *rsp_nearest_if_close(const rsp_nearest *nearest);

#endif
