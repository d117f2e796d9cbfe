/*
 * What a running proxy says of itself: the bodies of /status and /metrics. With many routes they
 * run to tens of megabytes, so they are written a piece at a time, on any thread.
 */
#ifndef PROXY_ADMIN_PAGE_H
#define PROXY_ADMIN_PAGE_H

#include "base/buffer.h"
#include "ledger/service/service.h"
#include "proxy/upstream/snapshot.h"

/* The proxy at one moment. All of it is borrowed. */
typedef struct proxy_view {
    proxy_snapshot *snapshot;
    rsp_ledger_service *ledger; /* or NULL */
    bool draining;
    int64_t connections;     /* open, from callers */
    int64_t buffered;        /* bytes counted against max_buffered */
    int64_t refused;         /* connections and requests turned away at one of those limits */
    int64_t reload_failures; /* reloads that kept the old configuration */
    int64_t upgrade_failures;
    int64_t log_lines_dropped, spans_dropped;
} proxy_view;

/* Start from zero, with the view. */
typedef struct proxy_page {
    proxy_view view;
    size_t piece; /* the next */
    bool has_items;
} proxy_page;

/* Appends the next piece. Returns whether there is another. */
typedef bool proxy_page_writer(proxy_page *page, rsp_buffer *out);

proxy_page_writer proxy_write_status, proxy_write_metrics;

#endif
