/* Whether the ledger is up, and what is logged about it. Thread-safe. */
#ifndef RSP_LEDGER_SERVICE_MONITOR_H
#define RSP_LEDGER_SERVICE_MONITOR_H

#include "base/error.h"

#include <pthread.h>

/* The time for each step in the background, and for the flush at exit. */
#define RSP_STEP_TIMEOUT (2 * RESPITE_SECOND)

typedef struct rsp_monitor {
    void (*log)(void *context, const char *line);
    void *log_context;
    pthread_mutex_t mutex;
    respite_error trouble; /* the latest failure, until the ledger works again */
    respite_time trouble_at;
    respite_time next_trouble_line, next_warning_line;
} rsp_monitor;

void rsp_monitor_init(rsp_monitor *monitor, void (*log)(void *context, const char *line),
                      void *log_context);
void rsp_monitor_destroy(rsp_monitor *monitor);

RSP_PRINTF(2) void rsp_monitor_log(rsp_monitor *monitor, const char *format, ...);

/* Logs a failure that does not stop claims, unless one was logged a moment ago. */
void rsp_monitor_warn(rsp_monitor *monitor, const respite_error *error);

/* The same for one that does: the ledger is down. */
void rsp_monitor_note_down(rsp_monitor *monitor, const respite_error *error);

/* The ledger with this name is up, if nothing has failed since that moment. */
void rsp_monitor_note_up(rsp_monitor *monitor, const char *name, respite_time since);

/* Why the ledger is down; RESPITE_OK while it is up. */
respite_error rsp_monitor_trouble(rsp_monitor *monitor);

#endif
