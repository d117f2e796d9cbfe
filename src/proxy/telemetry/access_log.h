/*
 * The access log: a line of JSON for each call. A thread of its own formats and writes them, so a
 * slow disk or pipe costs lines, which are counted, and never holds up an event loop.
 *
 * Every function accepts a NULL log, and all but the last may be called from any thread.
 */
#ifndef PROXY_TELEMETRY_ACCESS_LOG_H
#define PROXY_TELEMETRY_ACCESS_LOG_H

#include "proxy/telemetry/telemetry.h"

typedef struct proxy_access_log proxy_access_log;

/* Appends to `path`, or writes to standard output for "-". NULL on failure. */
proxy_access_log *proxy_access_log_open(const char *path, respite_error *error);

/* Queues a line. It neither allocates nor waits for I/O. */
void proxy_access_log_write(proxy_access_log *log, const proxy_record *record,
                            const proxy_call_event *call);

/* For SIGHUP: opens the path again before the next line. A failure keeps the old file. */
void proxy_access_log_reopen(proxy_access_log *log);

/* Lines lost so far, to a full queue or a failed write. */
int64_t proxy_access_log_dropped(proxy_access_log *log);

/* Writes what is queued, waiting at most 2s for that, and frees the log. */
void proxy_access_log_close(proxy_access_log *log);

#endif
