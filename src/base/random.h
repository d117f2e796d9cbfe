/* Randomness: the operating system's for keys and seeds, and a quick generator for jitter. */
#ifndef RSP_BASE_RANDOM_H
#define RSP_BASE_RANDOM_H

#include <respite/respite.h>

/* At most 256 bytes. */
respite_code rsp_entropy(void *bytes, size_t size, respite_error *error);

/* Any state is a good seed. Not thread-safe, and not for secrets. */
typedef struct rsp_random {
    uint64_t state;
} rsp_random;

uint64_t rsp_random_next(rsp_random *random);

/* Uniform on [low, high], for 0 <= low <= high. */
int64_t rsp_random_between(rsp_random *random, int64_t low, int64_t high);

#endif
