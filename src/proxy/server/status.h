/* What a running proxy says of itself: the bodies of /status and /metrics. */
#ifndef PROXY_SERVER_STATUS_H
#define PROXY_SERVER_STATUS_H

#include "base/buffer.h"
#include "proxy/upstream/snapshot.h"

/* The proxy at one moment. All of it is borrowed. */
typedef struct proxy_view {
    proxy_snapshot *snapshot;
    struct rsp_ledger_service *ledger; /* or NULL */
    bool draining;
    int64_t connections;       /* open, from callers */
    int64_t buffered;          /* bytes counted against max_buffered */
    int64_t refused;           /* connections and requests turned away at one of those limits */
    int64_t reload_failures;   /* reloads that kept the old configuration */
    int64_t log_lines_dropped; /* from proxy_access_log_dropped() */
} proxy_view;

/* Each appends to `out`. */
void proxy_status_json(const proxy_view *view, rsp_buffer *out);
void proxy_status_metrics(const proxy_view *view, rsp_buffer *out);

#endif
