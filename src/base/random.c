#include "base/random.h"

#include "base/error.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

respite_code rsp_entropy(void *bytes, size_t size, respite_error *error)
{
    if (getentropy(bytes, size) == 0)
        return RESPITE_OK;
    return rsp_fail(error, RESPITE_ERROR_SYSTEM, "the system gave no randomness: %s",
                    strerror(errno));
}

/* SplitMix64 (Steele, Lea and Flood, 2014). */
uint64_t rsp_random_next(rsp_random *random)
{
    random->state += UINT64_C(0x9e3779b97f4a7c15);
    uint64_t mixed = random->state;
    mixed = (mixed ^ (mixed >> 30)) * UINT64_C(0xbf58476d1ce4e5b9);
    mixed = (mixed ^ (mixed >> 27)) * UINT64_C(0x94d049bb133111eb);
    return mixed ^ (mixed >> 31);
}

int64_t rsp_random_between(rsp_random *random, int64_t low, int64_t high)
{
    /* The remainder's bias is span / 2^64: under a millionth for any span below five hours. */
    uint64_t span = (uint64_t)(high - low) + 1;
    return low + (int64_t)(rsp_random_next(random) % span);
}
