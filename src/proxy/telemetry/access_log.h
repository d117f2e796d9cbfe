/*
 * The access log: a line of JSON for each call. A thread of its own formats and writes them, so a
 * slow disk or pipe costs lines, which are counted, and never holds up an event loop.
 *
 * All but the last may be called from any thread, and the last three accept a NULL log.
 */
#ifndef PROXY_TELEMETRY_ACCESS_LOG_H
#define PROXY_TELEMETRY_ACCESS_LOG_H

#include "proxy/telemetry/telemetry.h"

typedef struct proxy_access_log proxy_access_log;

/* Whether it could be opened. It makes no file. */
respite_code proxy_access_log_try(const char *path, respite_error *error);

/* Appends to `path`, which it borrows, or writes to standard output for "-". NULL on failure. */
proxy_access_log *proxy_access_log_open(const char *path, respite_error *error);

/* Queues a line. It neither allocates nor waits for I/O. */
void proxy_access_log_write(proxy_access_log *log, const proxy_record *record,
                            const proxy_call_event *call);

/* Opens the path again before the next line. A failure keeps the old file. */
void proxy_access_log_reopen(proxy_access_log *log);

/* Lines lost so far, to a full queue or a failed write. */
int64_t proxy_access_log_dropped(proxy_access_log *log);

/* Writes what is queued, waiting at most 2s for that, and frees the log. */
void proxy_access_log_close(proxy_access_log *log);

#endif
