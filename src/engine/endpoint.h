/* A dependency's endpoints: which to try next, and which sit out. All need its lock. */
#ifndef RSP_ENGINE_ENDPOINT_H
#define RSP_ENGINE_ENDPOINT_H

#include "engine/breaker.h"
#include "engine/driver.h"

#include <sys/queue.h>

struct rsp_endpoint {
    TAILQ_ENTRY(rsp_endpoint) link;
    uint64_t bit;    /* stands for it in a call's set of those tried; shared only past 64 */
    int64_t holders; /* attempts in flight included */
    int64_t in_flight, attempts, failures, failures_in_a_row;
    respite_time time_out, out_until; /* the length and the end of its latest spell out */
    char label[];
};

typedef TAILQ_HEAD(rsp_endpoints, rsp_endpoint) rsp_endpoints;

/* Finds or makes the one with this label, and holds it. */
rsp_endpoint *rsp_endpoints_get(rsp_endpoints *endpoints, const char *label);

/* Lets go of it, and frees it if no one else holds it. */
void rsp_endpoints_put(rsp_endpoints *endpoints, rsp_endpoint *endpoint);

/* The endpoints that a call has tried, as their bits. */
typedef struct rsp_tried {
    uint64_t ever, last;
} rsp_tried;

size_t rsp_endpoints_pick(rsp_endpoint *const *candidates, size_t count, rsp_tried tried,
                          respite_time now, rsp_random *random);

/* Charges it with the end of an attempt. */
void rsp_endpoints_judge(const rsp_endpoints *endpoints, rsp_endpoint *endpoint, rsp_health health,
                         respite_time now);

#endif
