/* What the fuzz targets share. */
#ifndef FUZZ_FUZZ_H
#define FUZZ_FUZZ_H

#include "base/text.h"

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* An assertion that no build turns off. */
#define REQUIRE(condition) ((condition) ? (void)0 : fuzz_fail(__FILE__, __LINE__, #condition))

static inline _Noreturn void fuzz_fail(const char *file, int line, const char *condition)
{
    (void)fprintf(stderr, "%s:%d: does not hold: %s\n", file, line, condition);
    abort();
}

static inline rsp_text fuzz_text(const uint8_t *data, size_t size)
{
    return (rsp_text){(const char *)data, size};
}

/* The text up to its first NUL, to free(). */
static inline char *fuzz_string(rsp_text text)
{
    char *string = strndup(text.data, text.size);
    REQUIRE(string);
    return string;
}

static inline bool fuzz_same(rsp_text a, rsp_text b)
{
    return a.size == b.size && (a.size == 0 || memcmp(a.data, b.data, a.size) == 0);
}

#endif
