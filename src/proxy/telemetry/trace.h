/* W3C trace context, and OpenTelemetry's samplers. */
#ifndef PROXY_TELEMETRY_TRACE_H
#define PROXY_TELEMETRY_TRACE_H

#include "base/random.h"
#include "proxy/telemetry/telemetry.h"

typedef struct proxy_sampler {
    bool follows_parent;
    int64_t share; /* of the other traces, in millionths */
} proxy_sampler;

/*
 * Joins the caller's trace, or begins one if `traceparent` is not valid. A caller's trace that is
 * not sampled here is left alone.
 */
proxy_trace proxy_trace_begin(const proxy_sampler *sampler, rsp_text traceparent,
                              rsp_random *random);

/* The span of attempt `number`, which is a child of the call's. */
uint64_t proxy_trace_attempt_id(const proxy_trace *trace, unsigned number);

/* Writes 16 hex digits for each of `count` words, and a NUL. Returns `text`. */
char *proxy_trace_show_id(const uint64_t *words, size_t count, char *text);

void proxy_trace_show_parent(const proxy_trace *trace, unsigned number,
                             char text[PROXY_TRACEPARENT_SIZE]);

#endif
