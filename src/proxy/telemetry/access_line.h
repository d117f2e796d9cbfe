/* One call as a line of the access log. */
#ifndef PROXY_TELEMETRY_ACCESS_LINE_H
#define PROXY_TELEMETRY_ACCESS_LINE_H

#include "base/buffer.h"
#include "proxy/telemetry/telemetry.h"

#include <time.h>

#define PROXY_ACCESS_TEXTS 9

/* A call that has ended. Any text may be empty. */
typedef struct proxy_access {
    rsp_text dependency, route, client, endpoint, method, path, key, traceparent, request_id;
    struct timespec ended;
    respite_time duration;
    proxy_call_event call; /* but for its borrowed texts, which are above */
    proxy_trace trace;
    size_t history_count;
    proxy_history_entry history[PROXY_MAX_HISTORY]; /* last, so that it can be cut short */
} proxy_access;

/* Appends the line and its newline. Returns false, with `out` as it was, if memory ran out. */
bool proxy_access_line(const proxy_access *access, rsp_buffer *out);

#endif
