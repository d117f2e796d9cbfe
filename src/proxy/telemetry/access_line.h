/* One call as a line of the access log. */
#ifndef PROXY_TELEMETRY_ACCESS_LINE_H
#define PROXY_TELEMETRY_ACCESS_LINE_H

#include "base/buffer.h"
#include "proxy/telemetry/access_log.h"

#include <time.h>

/* Appends the line and its newline. Returns false, with `out` as it was, if memory ran out. */
bool proxy_access_line(const proxy_access *access, struct timespec ended, rsp_buffer *out);

#endif
