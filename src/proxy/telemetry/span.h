/* A call or an attempt as an OTLP/JSON span, under OpenTelemetry's conventions for HTTP. */
#ifndef PROXY_TELEMETRY_SPAN_H
#define PROXY_TELEMETRY_SPAN_H

#include "base/buffer.h"
#include "proxy/telemetry/telemetry.h"

#define PROXY_SPAN_TEXTS 6

typedef struct proxy_span {
    rsp_text dependency, route, method, path, client, endpoint; /* any may be empty */
    proxy_trace trace;
    respite_time started, ended;
    bool is_tls, is_attempt;
    union { /* but for their borrowed texts */
        proxy_call_event call;
        proxy_attempt_event attempt;
    };
} proxy_span;

/* Appends it. `epoch` is the time since 1970 at which respite_now() was 0. */
void proxy_span_write(const proxy_span *span, respite_time epoch, rsp_buffer *out);

/* Appends an item of a list of attributes. `out` ends in that list's bracket or its last item. */
void proxy_span_write_attribute(rsp_text key, rsp_text value, rsp_buffer *out);

#endif
