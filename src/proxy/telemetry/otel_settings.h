/* What OpenTelemetry's environment variables ask of an exporter of spans. */
#ifndef PROXY_TELEMETRY_OTEL_SETTINGS_H
#define PROXY_TELEMETRY_OTEL_SETTINGS_H

#include "base/buffer.h"
#include "proxy/telemetry/trace.h"

#define PROXY_OTEL_MAX_HEADERS 32

typedef struct proxy_otel_settings {
    char *url;              /* NULL if tracing is off. It may hold a secret, as may the headers */
    respite_policy *policy; /* for an export */
    char *headers[PROXY_OTEL_MAX_HEADERS + 2]; /* "Name: value", ending in NULL */
    rsp_buffer resource;                       /* its attributes, as a JSON list */
    proxy_sampler sampler;
    respite_time delay;
    size_t queue_size, batch_size;
} proxy_otel_settings;

/*
 * A value that makes no sense is logged and ignored, as the specification asks: the variables are
 * often set for a whole pod. Free the settings, after a failure too.
 */
respite_code proxy_otel_settings_read(proxy_otel_settings *settings, respite_error *error);
void proxy_otel_settings_free(proxy_otel_settings *settings);

#endif
