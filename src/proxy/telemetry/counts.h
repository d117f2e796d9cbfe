/*
 * Responses, attempts' durations and injected faults, by route. Any thread may add or read. A route
 * takes memory, and has series, only once it has had traffic.
 */
#ifndef PROXY_TELEMETRY_COUNTS_H
#define PROXY_TELEMETRY_COUNTS_H

#include "config/config.h"

typedef struct proxy_route_counts proxy_route_counts;

/*
 * A table by route number, with the dependency's own first. Routes that `old` had under the same
 * name go on counting where they were; it and `old_table` may be NULL. NULL if memory ran out.
 */
proxy_route_counts **proxy_counts_open(const rsp_config_dependency *dependency,
                                       const rsp_config_dependency *old,
                                       proxy_route_counts *const *old_table);

/* Accepts NULL. */
void proxy_counts_close(proxy_route_counts **table);

/* `grpc_code` is one of rsp_grpc_codes, which then stands for the status; or NULL. */
void proxy_count_response(proxy_route_counts *counts, unsigned thread, int status,
                          const char *grpc_code);
void proxy_count_attempt(proxy_route_counts *counts, unsigned thread, respite_time duration);
void proxy_count_fault(proxy_route_counts *counts, unsigned thread);

/* The metrics that these make. Prometheus wants all of a family's samples together. */
typedef struct proxy_route_family {
    const char *name, *type, *help;
    void (*write)(const proxy_route_counts *counts, const char *name, const char *labels,
                  rsp_buffer *out);
} proxy_route_family;

#define PROXY_ROUTE_FAMILIES 3
extern const proxy_route_family proxy_route_families[PROXY_ROUTE_FAMILIES];

/* Appends one dependency's samples of a family. */
void proxy_counts_write(const rsp_config_dependency *dependency, proxy_route_counts *const *table,
                        const proxy_route_family *family, rsp_buffer *out);

#endif
