#include "proxy/telemetry/counts.h"

#include "base/units.h"
#include "engine/admission/counters.h"
#include "engine/driver.h"
#include "http/grpc.h"

#include <inttypes.h>
#include <stdlib.h>

#define SHARDS 16                        /* further threads share them */
#define CLASSES (RSP_STATUS_LIMIT / 100) /* 1xx to 5xx, with gRPC's codes in place of 0xx */
#define CLASS_SIZE 100

typedef _Atomic uint64_t counter;

typedef struct shard {
    counter durations[RSP_DURATION_BUCKETS], microseconds, faults;
    _Atomic(void *) classes[CLASSES]; /* each CLASS_SIZE counters, or NULL */
} shard;

struct proxy_route_counts {
    atomic_size_t holders;
    _Atomic(void *) shards[SHARDS];
};

/* ---- Counting ---- */

/* What `place` points to, which is made, of zeros, by whoever first needs it. It may be NULL. */
static void *on_demand(_Atomic(void *) *place, size_t size)
{
    void *found = atomic_load_explicit(place, memory_order_acquire);
    if (found)
        return found;
    void *made = calloc(1, size);
    if (atomic_compare_exchange_strong(place, &found, made))
        return made;
    free(made);
    return found;
}

static shard *shard_of(proxy_route_counts *counts, unsigned thread)
{
    return on_demand(&counts->shards[thread % SHARDS], sizeof(shard));
}

static void add(counter *total, uint64_t amount)
{
    atomic_fetch_add_explicit(total, amount, memory_order_relaxed);
}

void proxy_count_response(proxy_route_counts *counts, unsigned thread, int status,
                          const char *grpc_code)
{
    /* RFC 9110, section 15: a status past 599 is taken as a 5xx. */
    int code = grpc_code ? (int)rsp_grpc_code_named(rsp_text_of(grpc_code))
                         : (int)rsp_min(status, RSP_STATUS_LIMIT - 1);
    shard *own = grpc_code || code >= CLASS_SIZE ? shard_of(counts, thread) : NULL;
    counter *class =
        own ? on_demand(&own->classes[code / CLASS_SIZE], CLASS_SIZE * sizeof(counter)) : NULL;
    if (class)
        add(&class[code % CLASS_SIZE], 1);
}

void proxy_count_attempt(proxy_route_counts *counts, unsigned thread, respite_time duration)
{
    shard *own = shard_of(counts, thread);
    if (!own)
        return;
    size_t bucket = 0;
    while (duration > rsp_duration_bounds[bucket])
        bucket++;
    add(&own->durations[bucket], 1);
    add(&own->microseconds, (uint64_t)(rsp_max(duration, 0) / RSP_MICROSECOND));
}

void proxy_count_fault(proxy_route_counts *counts, unsigned thread)
{
    shard *own = shard_of(counts, thread);
    if (own)
        add(&own->faults, 1);
}

/* ---- Tables. Each ends in NULL. ---- */

static const char *route_name(const rsp_config_dependency *dependency, size_t number)
{
    return number > 0 ? dependency->routes[number - 1].shown : "";
}

/* Most routes keep their place, so the search starts there. No two get the same counts. */
static proxy_route_counts *inherit(const char *name, size_t number,
                                   const rsp_config_dependency *old,
                                   proxy_route_counts *const *old_table, bool *taken)
{
    for (size_t step = 0; old_table && step <= old->route_count; step++) {
        size_t each = (number + step) % (old->route_count + 1);
        if (!taken[each] && strcmp(route_name(old, each), name) == 0) {
            taken[each] = true;
            return old_table[each];
        }
    }
    return NULL;
}

proxy_route_counts **proxy_counts_open(const rsp_config_dependency *dependency,
                                       const rsp_config_dependency *old,
                                       proxy_route_counts *const *old_table)
{
    bool taken[RSP_MAX_ROUTES + 1] = {false};
    proxy_route_counts **table = calloc(dependency->route_count + 2, sizeof(proxy_route_counts *));
    for (size_t i = 0; table && i <= dependency->route_count; i++) {
        table[i] = inherit(route_name(dependency, i), i, old, old_table, taken);
        if (!table[i] && !(table[i] = calloc(1, sizeof(proxy_route_counts)))) {
            proxy_counts_close(table);
            return NULL;
        }
        atomic_fetch_add(&table[i]->holders, 1);
    }
    return table;
}

static void free_counts(proxy_route_counts *counts)
{
    for (size_t i = 0; i < SHARDS; i++) {
        shard *each = counts->shards[i];
        for (size_t class = 0; each && class < CLASSES; class ++)
            free(each->classes[class]);
        free(each);
    }
    free(counts);
}

void proxy_counts_close(proxy_route_counts **table)
{
    for (size_t i = 0; table && table[i]; i++) {
        if (atomic_fetch_sub(&table[i]->holders, 1) == 1)
            free_counts(table[i]);
    }
    free(table);
}

/* ---- Metrics ---- */

static void write_responses(const proxy_route_counts *counts, const char *name, const char *labels,
                            rsp_buffer *out)
{
    uint64_t totals[RSP_STATUS_LIMIT] = {0};
    for (size_t i = 0; i < SHARDS; i++) {
        const shard *each = counts->shards[i];
        for (size_t class = 0; each && class < CLASSES; class ++) {
            const counter *counters = each->classes[class];
            for (size_t code = 0; counters && code < CLASS_SIZE; code++)
                totals[class * CLASS_SIZE + code] += counters[code];
        }
    }
    for (int code = 0; code < RSP_STATUS_LIMIT; code++) {
        if (totals[code] > 0)
            rsp_buffer_printf(out, "%s{%s,code=\"%s\"} %" PRIu64 "\n", name, labels,
                              code < CLASS_SIZE ? rsp_grpc_codes[code]
                                                : rsp_show_decimal(code, 1).text,
                              totals[code]);
    }
}

static void write_durations(const proxy_route_counts *counts, const char *name, const char *labels,
                            rsp_buffer *out)
{
    uint64_t count = 0, microseconds = 0;
    for (size_t bucket = 0; bucket < RSP_DURATION_BUCKETS; bucket++) {
        for (size_t i = 0; i < SHARDS; i++) {
            const shard *each = counts->shards[i];
            count += each ? each->durations[bucket] : 0;
            microseconds += each && bucket == 0 ? each->microseconds : 0;
        }
        respite_time bound = rsp_duration_bounds[bucket];
        rsp_shown seconds = rsp_show_decimal(bound, RESPITE_SECOND);
        rsp_buffer_printf(out, "%s_bucket{%s,le=\"%s\"} %" PRIu64 "\n", name, labels,
                          bound == RESPITE_NEVER ? "+Inf" : seconds.text, count);
    }
    rsp_shown sum = rsp_show_decimal((int64_t)microseconds, RESPITE_SECOND / RSP_MICROSECOND);
    rsp_buffer_printf(out, "%s_sum{%s} %s\n", name, labels, sum.text);
    rsp_buffer_printf(out, "%s_count{%s} %" PRIu64 "\n", name, labels, count);
}

static void write_faults(const proxy_route_counts *counts, const char *name, const char *labels,
                         rsp_buffer *out)
{
    uint64_t faults = 0;
    for (size_t i = 0; i < SHARDS; i++) {
        const shard *each = counts->shards[i];
        faults += each ? each->faults : 0;
    }
    if (faults > 0)
        rsp_buffer_printf(out, "%s{%s} %" PRIu64 "\n", name, labels, faults);
}

const proxy_route_family proxy_route_families[PROXY_ROUTE_FAMILIES] = {
    {"respite_responses_total", "counter", "Responses to callers, by status or gRPC code.",
     write_responses},
    {"respite_attempt_duration_seconds", "histogram", "Time from an attempt's start to its end.",
     write_durations},
    {"respite_faults_injected_total", "counter", "Attempts that were given a fault on purpose.",
     write_faults},
};

static bool has_had_traffic(const proxy_route_counts *counts)
{
    for (size_t i = 0; i < SHARDS; i++) {
        if (counts->shards[i])
            return true;
    }
    return false;
}

void proxy_counts_write(const rsp_config_dependency *dependency, proxy_route_counts *const *table,
                        const proxy_route_family *family, rsp_buffer *out)
{
    rsp_buffer labels = {0};
    for (size_t i = 0; table[i]; i++) {
        if (!has_had_traffic(table[i]))
            continue;
        rsp_buffer_clear(&labels);
        rsp_metrics_label(&labels, "dependency", dependency->name);
        rsp_buffer_puts(&labels, ",");
        rsp_metrics_label(&labels, "route", route_name(dependency, i));
        out->failed |= labels.failed;
        family->write(table[i], family->name, rsp_buffer_text(&labels).data, out);
    }
    rsp_buffer_free(&labels);
}
