/*
 * A dependency's endpoints: which to try next, and which sit out. A healthy attempt uses one with
 * no lock. Only the functions that say so need it.
 */
#ifndef RSP_ENGINE_ENDPOINT_H
#define RSP_ENGINE_ENDPOINT_H

#include "engine/admission/breaker.h"
#include "engine/driver.h"

#include <sys/queue.h>

struct rsp_endpoint {
    TAILQ_ENTRY(rsp_endpoint) link;
    uint64_t bit; /* stands for it in a call's set of those tried; shared only past 64 */
    _Atomic int64_t references, holders; /* the difference is its attempts in flight */
    _Atomic int64_t attempts, failures_in_a_row;
    _Atomic int64_t failing; /* the share of its last few attempts that failed, in millionths */
    _Atomic respite_time out_until;
    atomic_bool is_down; /* by health checks */
    int contrary_checks; /* in a row */
    int64_t failures;
    respite_time ejection; /* the length of its latest spell out */
    char label[];
};

typedef TAILQ_HEAD(rsp_endpoints, rsp_endpoint) rsp_endpoints;

/* The endpoints that a call has tried, as their bits. */
typedef struct rsp_tried {
    uint64_t ever, last;
} rsp_tried;

/* These need the lock. An endpoint is freed when its last holder and attempt are done with it. */
rsp_endpoint *rsp_endpoints_get(rsp_endpoints *endpoints, const char *label);
void rsp_endpoints_put(rsp_endpoints *endpoints, rsp_endpoint *endpoint);
void rsp_endpoints_forget_checks(rsp_endpoints *endpoints);
bool rsp_endpoint_note_check(rsp_endpoint *endpoint, bool passed);
void rsp_endpoints_blame(const rsp_endpoints *endpoints, rsp_endpoint *endpoint, respite_time now);

/* In a forked child: the attempts in flight become holders, since most of them will never end. */
void rsp_endpoints_forget_attempts(rsp_endpoints *endpoints);

static inline int64_t rsp_endpoint_in_flight(const rsp_endpoint *endpoint)
{
    return endpoint->references - endpoint->holders;
}

static inline void rsp_endpoint_enter(rsp_endpoint *endpoint)
{
    endpoint->references++;
}

/* Ends an attempt's use of it, unless no one else has it. Then the attempt has become a holder. */
bool rsp_endpoint_leave(rsp_endpoint *endpoint);

/* Counts the end of an attempt. A failure also needs rsp_endpoints_blame(). */
void rsp_endpoint_count(rsp_endpoint *endpoint, rsp_health health);

size_t rsp_endpoints_pick(rsp_endpoint *const *candidates, size_t count, rsp_tried tried,
                          respite_time now, rsp_random *random);

/* Whether the best of the backups, which come last, is better than the best of the others. */
bool rsp_endpoints_prefer_backup(rsp_endpoint *const *candidates, size_t count, size_t backups,
                                 rsp_tried tried, respite_time now);

#endif
