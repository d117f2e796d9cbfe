#include "support/failing_alloc.h"

#include <errno.h>
#include <stdatomic.h>
#include <stddef.h>

static atomic_long countdown = NO_ALLOCATION;
static atomic_bool has_failed;

void fail_allocation(long n)
{
    has_failed = false;
    countdown = n;
}

bool allocation_has_failed(void)
{
    return has_failed;
}

static bool must_fail(void)
{
    if (countdown < 0 || countdown-- != 0)
        return false;
    has_failed = true;
    errno = ENOMEM;
    return true;
}

/* The linker's --wrap chooses these names. NOLINTBEGIN(bugprone-*) */
#define WRAP(name, parameters, arguments)                                                          \
    void *__real_##name parameters;                                                                \
    void *__wrap_##name parameters;                                                                \
    void *__wrap_##name parameters                                                                 \
    {                                                                                              \
        return must_fail() ? NULL : __real_##name arguments;                                       \
    }

WRAP(malloc, (size_t size), (size))
WRAP(calloc, (size_t count, size_t size), (count, size))
WRAP(realloc, (void *old, size_t size), (old, size))
WRAP(reallocarray, (void *old, size_t count, size_t size), (old, count, size))
WRAP(aligned_alloc, (size_t alignment, size_t size), (alignment, size))
WRAP(strdup, (const char *string), (string))
WRAP(strndup, (const char *string, size_t size), (string, size))
/* NOLINTEND(bugprone-*) */
