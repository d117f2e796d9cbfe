/* The proxy's messages to its operator. */
#ifndef PROXY_TELEMETRY_LOG_H
#define PROXY_TELEMETRY_LOG_H

#include "base/error.h"

/* Writes "respite: ..." as one line on standard error, from any thread. */
RSP_PRINTF(1) void proxy_log(const char *format, ...);

/* Has changes of its breakers, and of why its calls are refused, logged. Before its first call. */
void proxy_log_events(respite_dependency *dependency);

#endif
