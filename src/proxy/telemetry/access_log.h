/*
 * The access log: a line of JSON for each call. A thread of its own formats and writes them, so a
 * slow disk or pipe costs lines, which are counted, and never holds up an event loop.
 *
 * Every function accepts a NULL log, and all but the last may be called from any thread.
 */
#ifndef PROXY_TELEMETRY_ACCESS_LOG_H
#define PROXY_TELEMETRY_ACCESS_LOG_H

#include "base/text.h"

#include <respite/respite.h>

typedef struct proxy_access_log proxy_access_log;

typedef struct proxy_access_attempt {
    respite_failure failure;
    bool timed_out;
    int status;            /* or 0 */
    respite_time duration; /* of the attempt */
    respite_time sleep;    /* that followed it */
} proxy_access_attempt;

/* One call. All of it is copied, and any text may be empty. */
typedef struct proxy_access {
    rsp_text dependency;
    rsp_text route;       /* the route's `shown` */
    rsp_text client;      /* the caller's address */
    rsp_text endpoint;    /* the last attempt's */
    rsp_text method;      /* as it came */
    rsp_text target;      /* as it came: only its path is logged */
    rsp_text key;         /* Idempotency-Key */
    rsp_text traceparent; /* the request's header */
    int status;           /* what the caller was sent, or 0 */
    respite_outcome outcome;
    respite_reason reason;
    bool replayed;
    unsigned attempts;
    const proxy_access_attempt *history; /* may be NULL, or hold only the first few attempts */
    size_t history_count;
    respite_time duration;
    int64_t bytes_in, bytes_out; /* of the request's body and the answer's */
} proxy_access;

/* Appends to `path`, or writes to standard output for "-". NULL on failure. */
proxy_access_log *proxy_access_log_open(const char *path, respite_error *error);

/* Queues a line. It neither allocates nor waits for I/O. */
void proxy_access_log_write(proxy_access_log *log, const proxy_access *access);

/* For SIGHUP: opens the path again before the next line. A failure keeps the old file. */
void proxy_access_log_reopen(proxy_access_log *log);

/* Lines lost so far, to a full queue or a failed write. */
int64_t proxy_access_log_dropped(proxy_access_log *log);

/* Writes what is queued, waiting at most 2s for that, and frees the log. */
void proxy_access_log_close(proxy_access_log *log);

#endif
