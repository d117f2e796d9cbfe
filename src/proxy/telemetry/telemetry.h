/*
 * What is recorded of each call: a line of the access log, counts by route, and spans. The exchange
 * reports four events, on its own thread. None of them waits for I/O, and none allocates once a
 * route has given each of its statuses.
 */
#ifndef PROXY_TELEMETRY_TELEMETRY_H
#define PROXY_TELEMETRY_TELEMETRY_H

#include "base/random.h"
#include "base/text.h"

#include <respite/respite.h>

#define PROXY_MAX_HISTORY 10      /* attempts that a line of the access log lists */
#define PROXY_TRACEPARENT_SIZE 56 /* with its NUL */

/* Where one thread's records go. The server fills it in, and {0} records nothing. */
typedef struct proxy_telemetry {
    struct proxy_access_log *access_log; /* or NULL */
    struct proxy_tracer *tracer;         /* or NULL */
    unsigned thread;                     /* which shard of the counts it adds to */
    rsp_random random;                   /* for ids */
} proxy_telemetry;

/* A request, as its head gave it. Any text may be empty. All are borrowed until the record ends. */
typedef struct proxy_request_event {
    const char *dependency;
    const char *route;                 /* the route's `shown`, or NULL */
    struct proxy_route_counts *counts; /* that route's or dependency's; or NULL */
    const char *client;                /* the caller's address */
    rsp_text method, target;
    rsp_text traceparent, request_id; /* the headers of those names */
    bool is_tls;
    respite_time arrived;
} proxy_request_event;

/* An attempt that has ended, or was called off. */
typedef struct proxy_attempt_event {
    unsigned number; /* from 1 */
    respite_failure failure;
    bool timed_out;
    bool cancelled; /* it lost to a hedge, or its caller left */
    bool is_hedge;
    int status;            /* or 0 */
    const char *grpc_code; /* a static name such as "UNAVAILABLE", or NULL */
    const char *fault;     /* "delay", "status", "request" or "answer" if one was injected */
    const char *endpoint;  /* its label, or NULL; borrowed until the event returns */
    respite_time started, ended;
} proxy_attempt_event;

/* How a call ended. Texts are borrowed until the event returns. */
typedef struct proxy_call_event {
    int status;            /* what the caller was sent, or 0 */
    const char *grpc_code; /* likewise; a static name, or NULL */
    const char *detail;    /* a static text on why the proxy answered for itself; or NULL */
    respite_outcome outcome;
    respite_reason reason;
    unsigned attempts;
    bool replayed;
    rsp_text key;
    const char *endpoint;        /* the last attempt's, or NULL */
    int64_t bytes_in, bytes_out; /* of the request's body and the answer's */
    respite_time answered;       /* when the caller had its whole reply, or left */
} proxy_call_event;

/* ---- A record. Embed it; its members are this folder's. ---- */

typedef struct proxy_history_entry {
    respite_failure failure;
    bool timed_out, cancelled, is_hedge;
    int status;
    const char *grpc_code, *fault;
    respite_time duration, sleep;
} proxy_history_entry;

typedef struct proxy_trace {
    uint64_t trace_id[2];
    uint64_t parent_id; /* 0 if the trace began here */
    uint64_t span_id;   /* of the call; 0 if the proxy takes no part in the trace */
    bool sampled;
} proxy_trace;

typedef struct proxy_record {
    proxy_telemetry *telemetry;
    proxy_request_event request;
    proxy_trace trace;
    unsigned history_count;
    proxy_history_entry history[PROXY_MAX_HISTORY];
} proxy_record;

/* The record need not be cleared first. A request whose head was refused gets one too. */
void proxy_record_begin(proxy_record *record, proxy_telemetry *telemetry,
                        const proxy_request_event *request);

/* Once for each attempt, in any order. */
void proxy_record_attempt(proxy_record *record, const proxy_attempt_event *attempt);

/* The backoff that follows attempt `number`. Only the first report for an attempt counts. */
void proxy_record_sleep(proxy_record *record, unsigned number, respite_time sleep);

/* Once, last. */
void proxy_record_end(proxy_record *record, const proxy_call_event *call);

/*
 * Writes the `traceparent` that replaces the caller's in attempt `number`. False if tracing is off,
 * and the caller's passes as it is.
 */
bool proxy_record_traceparent(const proxy_record *record, unsigned number,
                              char text[PROXY_TRACEPARENT_SIZE]);

/* Whether the caller's `tracestate` must be dropped, because a new trace began here. */
static inline bool proxy_record_drops_tracestate(const proxy_record *record)
{
    return record->trace.span_id != 0 && record->trace.parent_id == 0;
}

#endif
