#include "proxy/telemetry/telemetry.h"

#include "proxy/telemetry/access_log.h"
#include "proxy/telemetry/counts.h"
#include "proxy/telemetry/tracer.h"

void proxy_record_begin(proxy_record *record, proxy_telemetry *telemetry,
                        const proxy_request_event *request)
{
    record->telemetry = telemetry;
    record->request = *request;
    record->trace = (proxy_trace){0};
    record->history_count = 0;
    if (telemetry->tracer)
        record->trace = proxy_trace_begin(proxy_tracer_sampler(telemetry->tracer),
                                          request->traceparent, &telemetry->random);
}

/* NULL if there is no log, or its line has no room for this attempt. */
static proxy_history_entry *history_entry(proxy_record *record, unsigned number)
{
    if (!record->telemetry->access_log || number == 0 || number > PROXY_MAX_HISTORY)
        return NULL;
    while (record->history_count < number)
        record->history[record->history_count++] = (proxy_history_entry){0};
    return &record->history[number - 1];
}

void proxy_record_attempt(proxy_record *record, const proxy_attempt_event *attempt)
{
    proxy_telemetry *telemetry = record->telemetry;
    if (record->request.counts && !attempt->cancelled)
        proxy_count_attempt(record->request.counts, telemetry->thread,
                            attempt->ended - attempt->started);
    if (record->request.counts && attempt->fault)
        proxy_count_fault(record->request.counts, telemetry->thread);
    if (record->trace.sampled)
        proxy_tracer_add_attempt(telemetry->tracer, record, attempt);
    proxy_history_entry *entry = history_entry(record, attempt->number);
    if (entry)
        *entry = (proxy_history_entry){attempt->failure,   attempt->timed_out,
                                       attempt->cancelled, attempt->is_hedge,
                                       attempt->status,    attempt->grpc_code,
                                       attempt->fault,     attempt->ended - attempt->started,
                                       entry->sleep};
}

void proxy_record_sleep(proxy_record *record, unsigned number, respite_time sleep)
{
    proxy_history_entry *entry = history_entry(record, number);
    if (entry && entry->sleep == 0)
        entry->sleep = sleep;
}

void proxy_record_end(proxy_record *record, const proxy_call_event *call)
{
    proxy_telemetry *telemetry = record->telemetry;
    if (record->request.counts)
        proxy_count_response(record->request.counts, telemetry->thread, call->status,
                             call->grpc_code);
    if (record->trace.sampled)
        proxy_tracer_add_call(telemetry->tracer, record, call);
    if (telemetry->access_log)
        proxy_access_log_write(telemetry->access_log, record, call);
}

bool proxy_record_traceparent(const proxy_record *record, unsigned number,
                              char text[PROXY_TRACEPARENT_SIZE])
{
    if (record->trace.span_id == 0)
        return false;
    proxy_trace_show_parent(&record->trace, number, text);
    return true;
}
