#include "proxy/telemetry/trace.h"

#include "base/units.h"

#include <endian.h>

/* Where each part of "00-TRACE-PARENT-FLAGS" starts. */
enum { AT_TRACE = 3, AT_PARENT = 36, AT_FLAGS = 53, SIZE = PROXY_TRACEPARENT_SIZE - 1 };

#define WORD_DIGITS 16
#define FLAG_SAMPLED 1
#define RANDOM_BITS 56 /* the end of a trace's id, which is what all makers of ids keep random */

/* Capitals are not allowed. */
static bool read_hex(const char *digits, size_t count, uint64_t *value)
{
    *value = 0;
    for (size_t i = 0; i < count; i++) {
        char c = digits[i];
        if (!rsp_is_digit(c) && (c < 'a' || c > 'f'))
            return false;
        *value = *value << 4 | (uint64_t)(rsp_is_digit(c) ? c - '0' : c - 'a' + 10);
    }
    return true;
}

/* Trace Context, section 3.2: a later version may go on after a dash, and no id is all zeros. */
static bool read_parent(rsp_text text, proxy_trace *trace)
{
    const char *at = text.data;
    uint64_t version = 0, flags = 0;
    if (text.size < SIZE || !read_hex(at, 2, &version) || version == 0xff ||
        (text.size > SIZE && (version == 0 || at[SIZE] != '-')))
        return false;
    if (at[AT_TRACE - 1] != '-' || at[AT_PARENT - 1] != '-' || at[AT_FLAGS - 1] != '-' ||
        !read_hex(at + AT_TRACE, WORD_DIGITS, &trace->trace_id[0]) ||
        !read_hex(at + AT_TRACE + WORD_DIGITS, WORD_DIGITS, &trace->trace_id[1]) ||
        !read_hex(at + AT_PARENT, WORD_DIGITS, &trace->parent_id) ||
        !read_hex(at + AT_FLAGS, 2, &flags))
        return false;
    trace->sampled = flags & FLAG_SAMPLED;
    return (trace->trace_id[0] | trace->trace_id[1]) != 0 && trace->parent_id != 0;
}

static uint64_t new_id(rsp_random *random)
{
    uint64_t id = rsp_random_next(random);
    return id != 0 ? id : 1;
}

/* It goes by the id alone, so proxies with the same share keep the same traces. */
static bool is_in_share(const proxy_trace *trace, int64_t share)
{
    uint64_t range = UINT64_C(1) << RANDOM_BITS;
    return share >= RSP_ONE || trace->trace_id[1] % range < range / RSP_ONE * (uint64_t)share;
}

proxy_trace proxy_trace_begin(const proxy_sampler *sampler, rsp_text traceparent,
                              rsp_random *random)
{
    proxy_trace trace = {0};
    bool has_parent = read_parent(traceparent, &trace);
    if (!has_parent)
        trace = (proxy_trace){{new_id(random), new_id(random)}};
    if (!has_parent || !sampler->follows_parent)
        trace.sampled = is_in_share(&trace, sampler->share);
    if (!has_parent || trace.sampled)
        trace.span_id = new_id(random);
    return trace;
}

uint64_t proxy_trace_attempt_id(const proxy_trace *trace, unsigned number)
{
    return new_id(&(rsp_random){trace->span_id + number});
}

/* Spreads 32 bits to a digit in each byte, all at once: every attempt pays for 48 of these. */
static void show_half(uint32_t half, char *text)
{
    uint64_t x = half;
    x = (x | x << 16) & UINT64_C(0x0000ffff0000ffff);
    x = (x | x << 8) & UINT64_C(0x00ff00ff00ff00ff);
    x = (x | x << 4) & UINT64_C(0x0f0f0f0f0f0f0f0f);
    uint64_t each = UINT64_C(0x0101010101010101);
    uint64_t is_letter = (x + 6 * each) >> 4 & each;
    x = htobe64(x + '0' * each + is_letter * ('a' - '0' - 10));
    memcpy(text, &x, sizeof x);
}

char *proxy_trace_show_id(const uint64_t *words, size_t count, char *text)
{
    for (size_t i = 0; i < count; i++) {
        show_half((uint32_t)(words[i] >> 32), text + i * WORD_DIGITS);
        show_half((uint32_t)words[i], text + i * WORD_DIGITS + WORD_DIGITS / 2);
    }
    text[count * WORD_DIGITS] = '\0';
    return text;
}

void proxy_trace_show_parent(const proxy_trace *trace, unsigned number,
                             char text[PROXY_TRACEPARENT_SIZE])
{
    uint64_t id = proxy_trace_attempt_id(trace, number);
    memcpy(text, "00", sizeof "00");
    proxy_trace_show_id(trace->trace_id, 2, text + AT_TRACE);
    proxy_trace_show_id(&id, 1, text + AT_PARENT);
    memcpy(text + AT_FLAGS, trace->sampled ? "01" : "00", sizeof "00");
    text[AT_TRACE - 1] = text[AT_PARENT - 1] = text[AT_FLAGS - 1] = '-';
}
