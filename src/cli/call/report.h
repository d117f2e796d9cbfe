/* What `respite call` tells programs about a call: --report and --write-out. */
#ifndef CLI_CALL_REPORT_H
#define CLI_CALL_REPORT_H

#include "base/buffer.h"

#include <respite/curl.h>

/* One line of JSON, for the caller to free(). NULL without memory. */
char *cli_call_report(const respite_response *response);

/* Appends `format` with its %{variables} and escapes filled in. Fails on an unknown variable. */
respite_code cli_call_write_out(rsp_buffer *out, const char *format,
                                const respite_response *response, respite_time elapsed,
                                respite_error *error);

#endif
