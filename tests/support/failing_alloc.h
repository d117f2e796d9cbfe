/*
 * Fails each of the project's own allocations in turn. Link the CMake target `failing-alloc`.
 *
 *     for (long n = 0; n == 0 || allocation_has_failed(); n++) {
 *         fail_allocation(n);
 *         ... use the API, and accept either success or RESPITE_ERROR_MEMORY ...
 *     }
 *     fail_allocation(NO_ALLOCATION);
 *
 * The loop ends with the first round that makes fewer than n + 1 allocations.
 */
#ifndef TESTS_FAILING_ALLOC_H
#define TESTS_FAILING_ALLOC_H

#include <stdbool.h>

#define NO_ALLOCATION (-1L)

/* Lets `n` more allocations succeed, on any thread, and fails the next. */
void fail_allocation(long n);

/* Whether that one has been reached since. */
bool allocation_has_failed(void);

#endif
