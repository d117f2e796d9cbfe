#include "proxy/telemetry/telemetry.h"

#include "proxy/telemetry/access_log.h"

void proxy_record_begin(proxy_record *record, proxy_telemetry *telemetry,
                        const proxy_request_event *request)
{
    record->telemetry = telemetry;
    record->request = *request;
    record->trace = (proxy_trace){0};
    record->history_count = 0;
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
    proxy_access_log_write(record->telemetry->access_log, record, call);
}

bool proxy_record_traceparent(const proxy_record *record, unsigned number,
                              char text[PROXY_TRACEPARENT_SIZE])
{
    (void)record, (void)number, (void)text;
    return false;
}
