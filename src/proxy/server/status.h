/* What a running proxy says of itself: the bodies of /status and /metrics. */
#ifndef PROXY_SERVER_STATUS_H
#define PROXY_SERVER_STATUS_H

#include "config/config.h"

/* The proxy at one moment. All of it is borrowed. */
typedef struct proxy_view {
    const respite_config *config;
    respite_dependency *const *dependencies; /* one for each of config's; NULL if not served */
    struct rsp_ledger_service *keeper;       /* NULL with no ledger */
    bool draining;
    int64_t connections;       /* open, from callers */
    int64_t buffered;          /* bytes counted against max_buffered */
    int64_t refused;           /* connections and requests turned away at one of those limits */
    int64_t reload_failures;   /* reloads that kept the old configuration */
    int64_t log_lines_dropped; /* from proxy_access_log_dropped() */
} proxy_view;

/* The caller free()s each result, which is NULL if memory ran out. */
char *proxy_status_json(const proxy_view *view, respite_time now);
char *proxy_status_metrics(const proxy_view *view);

#endif
