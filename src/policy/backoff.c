#include "policy/backoff.h"

#include "base/units.h"

/* Decorrelated jitter draws each sleep from up to this many times the one before. */
#define DECORRELATED_GROWTH 3

/* By squaring, to stay clear of libm. Too large a power becomes infinity, which the cap meets. */
static double power(double factor, int64_t exponent)
{
    double result = 1;
    for (; exponent > 0; exponent /= 2) {
        if (exponent % 2 == 1)
            result *= factor;
        factor *= factor;
    }
    return result;
}

respite_time rsp_backoff_ceiling(const rsp_backoff_policy *backoff, int64_t n)
{
    if (backoff->base == 0)
        return 0;
    double growth = backoff->jitter == RSP_JITTER_DECORRELATED
                        ? power(DECORRELATED_GROWTH, n + 1)
                        : power((double)backoff->multiplier / (double)RSP_ONE, n);
    double nearest = (double)backoff->base * growth + 0.5;
    return nearest < (double)backoff->cap ? (respite_time)nearest : backoff->cap;
}

respite_time rsp_backoff_sum(const rsp_backoff_policy *backoff, int64_t sleeps)
{
    respite_time last = rsp_backoff_ceiling(backoff, sleeps - 1);
    respite_time sum = 0;
    for (int64_t n = 0; n < sleeps; n++) {
        respite_time ceiling = rsp_backoff_ceiling(backoff, n);
        if (ceiling == last)
            return rsp_add(sum, rsp_multiply(ceiling, sleeps - n));
        sum = rsp_add(sum, ceiling);
    }
    return sum;
}

respite_time rsp_backoff_draw(const rsp_backoff_policy *backoff, int64_t n, respite_time previous,
                              rsp_random *random)
{
    if (backoff->jitter == RSP_JITTER_DECORRELATED) {
        respite_time reach = DECORRELATED_GROWTH * rsp_max(n > 0 ? previous : 0, backoff->base);
        return rsp_min(backoff->cap, rsp_random_between(random, backoff->base, reach));
    }
    respite_time ceiling = rsp_backoff_ceiling(backoff, n);
    if (backoff->jitter == RSP_JITTER_NONE)
        return ceiling;
    return rsp_random_between(random, backoff->jitter == RSP_JITTER_EQUAL ? ceiling / 2 : 0,
                              ceiling);
}
