#include "proxy/telemetry/tracer.h"

#include "config/route.h"
#include "proxy/telemetry/log.h"
#include "proxy/telemetry/otel_settings.h"
#include "proxy/telemetry/queue.h"
#include "proxy/telemetry/span.h"

#include <respite/curl.h>

#include <stdlib.h>
#include <time.h>

#define MAX_ANSWER (1 << 20)

struct proxy_tracer {
    proxy_otel_settings settings;
    proxy_queue *queue;

    /* The exporting thread's own. */
    respite_dependency *collector;
    rsp_buffer batch;
    size_t count;
    respite_time epoch;
    bool is_failing;
};

/* ---- Queueing ---- */

static proxy_span span_of(const proxy_record *record)
{
    const proxy_request_event *request = &record->request;
    return (proxy_span){
        .dependency = proxy_text_or_empty(request->dependency),
        .route = proxy_text_or_empty(request->route),
        .method = request->method,
        .path = request->target.size > 0 ? rsp_target_path(request->target) : request->target,
        .trace = record->trace,
        .is_tls = request->is_tls,
    };
}

void proxy_tracer_add_attempt(proxy_tracer *tracer, const proxy_record *record,
                              const proxy_attempt_event *attempt)
{
    proxy_span span = span_of(record);
    span.endpoint = proxy_text_or_empty(attempt->endpoint);
    span.started = attempt->started;
    span.ended = attempt->ended;
    span.is_attempt = true;
    span.attempt = *attempt;
    proxy_queue_push(tracer->queue, &span, sizeof span);
}

void proxy_tracer_add_call(proxy_tracer *tracer, const proxy_record *record,
                           const proxy_call_event *call)
{
    proxy_span span = span_of(record);
    span.client = proxy_text_or_empty(record->request.client);
    span.started = record->request.arrived;
    span.ended = call->answered;
    span.call = *call;
    proxy_queue_push(tracer->queue, &span, sizeof span);
}

const proxy_sampler *proxy_tracer_sampler(const proxy_tracer *tracer)
{
    return &tracer->settings.sampler;
}

int64_t proxy_tracer_dropped(proxy_tracer *tracer)
{
    return tracer ? proxy_queue_dropped(tracer->queue) : 0;
}

/* ---- Exporting ---- */

/* It names neither the URL nor libcurl's words on it, which may hold a secret. */
static void log_failure(const respite_response *response)
{
    size_t count = response->attempt_count;
    if (response->status != 0)
        proxy_log("spans are being dropped: the collector answered %d", response->status);
    else if (count > 0)
        proxy_log("spans are being dropped: the export failed at %s",
                  respite_failure_name(response->attempts[count - 1].failure));
    else
        proxy_log("spans are being dropped: the OTEL_EXPORTER_OTLP variables cannot be used");
}

static bool post(proxy_tracer *tracer)
{
    respite_request request = {.url = tracer->settings.url,
                               .headers = (const char *const *)tracer->settings.headers,
                               .body = tracer->batch.data,
                               .body_size = tracer->batch.size,
                               .max_response = MAX_ANSWER};
    respite_response response;
    bool is_taken = respite_perform(tracer->collector, &request, &response) == RESPITE_SUCCEEDED &&
                    response.status < 300;
    if (!is_taken && !tracer->is_failing)
        log_failure(&response);
    else if (is_taken && tracer->is_failing)
        proxy_log("the collector takes spans again");
    tracer->is_failing = !is_taken;
    respite_response_free(&response);
    return is_taken;
}

static void flush(void *context)
{
    proxy_tracer *tracer = context;
    if (tracer->count == 0)
        return;
    rsp_buffer_puts(&tracer->batch, "]}]}]}");
    if (tracer->batch.failed || !post(tracer))
        proxy_queue_count_dropped(tracer->queue, tracer->count);
    rsp_buffer_clear(&tracer->batch);
    tracer->count = 0;
}

static void begin_batch(proxy_tracer *tracer)
{
    struct timespec wall = {0};
    clock_gettime(CLOCK_REALTIME, &wall);
    tracer->epoch = wall.tv_sec * RESPITE_SECOND + wall.tv_nsec - respite_now();
    rsp_buffer_printf(&tracer->batch,
                      "{\"resourceSpans\":[{\"resource\":{\"attributes\":%s},\"scopeSpans\":[{"
                      "\"scope\":{\"name\":\"respite\",\"version\":\"%s\"},\"spans\":[",
                      tracer->settings.resource.data, respite_version());
}

static void take(void *context, const void *span)
{
    proxy_tracer *tracer = context;
    if (tracer->count++ == 0)
        begin_batch(tracer);
    else
        rsp_buffer_puts(&tracer->batch, ",");
    proxy_span_write(span, tracer->epoch, &tracer->batch);
    if (tracer->count == tracer->settings.batch_size)
        flush(tracer);
}

/* ---- Opening and closing ---- */

static void free_tracer(proxy_tracer *tracer)
{
    respite_close(tracer->collector);
    proxy_otel_settings_free(&tracer->settings);
    rsp_buffer_free(&tracer->batch);
    free(tracer);
}

static respite_code start(proxy_tracer *tracer, respite_error *error)
{
    const proxy_otel_settings *settings = &tracer->settings;
    const proxy_consumer exporter = {"span-exporter",
                                     tracer,
                                     take,
                                     flush,
                                     PROXY_SPAN_TEXTS,
                                     settings->queue_size,
                                     settings->delay,
                                     settings->batch_size};
    tracer->collector = respite_open_policy("collector", settings->policy, error);
    tracer->queue = tracer->collector ? proxy_queue_open(&exporter, error) : NULL;
    return tracer->queue ? RESPITE_OK : error->code;
}

respite_code proxy_tracer_open(proxy_tracer **tracer, respite_error *error)
{
    proxy_tracer *opened = calloc(1, sizeof *opened);
    if (!opened)
        return rsp_fail_memory(error);
    respite_code code = proxy_otel_settings_read(&opened->settings, error);
    if (code == RESPITE_OK && opened->settings.url)
        code = start(opened, error);
    *tracer = opened->queue ? opened : NULL;
    if (!*tracer)
        free_tracer(opened);
    return code;
}

void proxy_tracer_close(proxy_tracer *tracer)
{
    if (tracer && proxy_queue_close(tracer->queue))
        free_tracer(tracer);
}
