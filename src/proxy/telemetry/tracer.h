/* Sends spans to an OpenTelemetry collector, in batches, from a thread of its own. */
#ifndef PROXY_TELEMETRY_TRACER_H
#define PROXY_TELEMETRY_TRACER_H

#include "proxy/telemetry/trace.h"

typedef struct proxy_tracer proxy_tracer;

/* As the environment says. `*tracer` is NULL if that is not at all. */
respite_code proxy_tracer_open(proxy_tracer **tracer, respite_error *error);

const proxy_sampler *proxy_tracer_sampler(const proxy_tracer *tracer);

/* Each queues a span, from any thread. */
void proxy_tracer_add_attempt(proxy_tracer *tracer, const proxy_record *record,
                              const proxy_attempt_event *attempt);
void proxy_tracer_add_call(proxy_tracer *tracer, const proxy_record *record,
                           const proxy_call_event *call);

/* Spans lost so far, to a full queue or a failed export. Accepts NULL. */
int64_t proxy_tracer_dropped(proxy_tracer *tracer);

/* Sends what is queued, waiting at most 2s for that, and frees it. Accepts NULL. */
void proxy_tracer_close(proxy_tracer *tracer);

#endif
