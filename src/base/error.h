/* Filling in a respite_error, which may be NULL. Each function returns the code that it set. */
#ifndef RSP_BASE_ERROR_H
#define RSP_BASE_ERROR_H

#include <respite/respite.h>

#define RSP_PRINTF(at) __attribute__((format(printf, at, (at) + 1)))

RSP_PRINTF(3)
respite_code rsp_fail(respite_error *error, respite_code code, const char *format, ...);
respite_code rsp_fail_memory(respite_error *error);

/* Puts "context: " before the message that `error` already holds. */
RSP_PRINTF(2) void rsp_error_context(respite_error *error, const char *format, ...);

#endif
