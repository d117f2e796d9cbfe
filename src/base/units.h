/* Numbers, durations, ratios and sizes as people write them, whatever the locale. */
#ifndef RSP_BASE_UNITS_H
#define RSP_BASE_UNITS_H

#include "base/text.h"

#include <respite/respite.h>

#define RSP_MICROSECOND INT64_C(1000)
#define RSP_MINUTE (60 * RESPITE_SECOND)
#define RSP_HOUR (60 * RSP_MINUTE)
#define RSP_DAY (24 * RSP_HOUR)

/* Ratios and factors are kept in millionths, so that 10% of 200 is exactly 20. */
#define RSP_ONE INT64_C(1000000)

static inline int64_t rsp_min(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

static inline int64_t rsp_max(int64_t a, int64_t b)
{
    return a > b ? a : b;
}

/* Sum and product that stop at INT64_MAX, which is RESPITE_NEVER. `b` is not negative. */
static inline int64_t rsp_add(int64_t a, int64_t b)
{
    int64_t sum = 0;
    return __builtin_add_overflow(a, b, &sum) ? INT64_MAX : sum;
}

static inline int64_t rsp_multiply(int64_t a, int64_t b)
{
    int64_t product = 0;
    return __builtin_mul_overflow(a, b, &product) ? INT64_MAX : product;
}

/*
 * Each parser takes the whole of `text` or returns false. None takes a sign, and a value too large
 * becomes INT64_MAX, for the caller's range check to refuse.
 */
bool rsp_parse_count(rsp_text text, int64_t *count);                  /* 12 */
bool rsp_parse_decimal(rsp_text text, int64_t scale, int64_t *value); /* 1.5, times `scale` */
bool rsp_parse_duration(rsp_text text, respite_time *duration);       /* 300ms, 1.5 s, 1m30s */
bool rsp_parse_ratio(rsp_text text, int64_t *millionths);             /* 10%, 0.1 */
bool rsp_parse_size(rsp_text text, int64_t *bytes);                   /* 64KiB, 1MB, 512 */

/* Returned by value, for use as printf("%s", rsp_show_duration(d).text). */
typedef struct rsp_shown {
    char text[48];
} rsp_shown;

/* Each writes the exact value, as its parser reads it. */
rsp_shown rsp_show_decimal(int64_t value, int64_t scale); /* `scale` is a power of ten */
rsp_shown rsp_show_duration(respite_time duration);
rsp_shown rsp_show_ratio(int64_t millionths);
rsp_shown rsp_show_size(int64_t bytes);

/* A measured duration, to about three figures. */
rsp_shown rsp_show_elapsed(respite_time duration);

#endif
