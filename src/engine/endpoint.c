#include "engine/endpoint.h"

#include "base/units.h"

#include <stdlib.h>

#define FAILURES_TO_SIT_OUT 5
#define FIRST_TIME_OUT RESPITE_SECOND
#define LONGEST_TIME_OUT (30 * RESPITE_SECOND)

rsp_endpoint *rsp_endpoints_get(rsp_endpoints *endpoints, const char *label)
{
    uint64_t bits_in_use = 0;
    unsigned count = 0;
    rsp_endpoint *endpoint = NULL;
    TAILQ_FOREACH (endpoint, endpoints, link) {
        if (strcmp(endpoint->label, label) == 0) {
            endpoint->holders++;
            return endpoint;
        }
        bits_in_use |= endpoint->bit;
        count++;
    }

    size_t label_size = strlen(label) + 1;
    endpoint = calloc(1, sizeof *endpoint + label_size);
    if (!endpoint)
        return NULL;
    memcpy(endpoint->label, label, label_size);
    endpoint->bit =
        UINT64_C(1) << (~bits_in_use ? (unsigned)__builtin_ctzll(~bits_in_use) : count % 64);
    endpoint->holders = 1;
    TAILQ_INSERT_TAIL(endpoints, endpoint, link);
    return endpoint;
}

void rsp_endpoints_put(rsp_endpoints *endpoints, rsp_endpoint *endpoint)
{
    if (--endpoint->holders > 0)
        return;
    TAILQ_REMOVE(endpoints, endpoint, link);
    free(endpoint);
}

/* Lower is better: untried, then tried, then the one that has just failed, then sitting out. */
static int rank_of(const rsp_endpoint *endpoint, rsp_tried tried, respite_time now)
{
    return 3 * (endpoint->out_until > now) + ((tried.ever & endpoint->bit) != 0) +
           (tried.last == endpoint->bit);
}

size_t rsp_endpoints_pick(rsp_endpoint *const *candidates, size_t count, rsp_tried tried,
                          respite_time now, rsp_random *random)
{
    /* One pass draws two of the best rank, in a random order (reservoir sampling). */
    size_t drawn[2] = {0, 0};
    int best = rank_of(candidates[0], tried, now);
    int64_t seen = 1;
    for (size_t i = 1; i < count; i++) {
        int rank = rank_of(candidates[i], tried, now);
        if (rank < best) {
            best = rank;
            drawn[0] = drawn[1] = i;
            seen = 1;
        } else if (rank == best) {
            int64_t place = rsp_random_between(random, 0, seen++);
            if (place < 2)
                drawn[place] = i;
        }
    }
    return drawn[candidates[drawn[1]]->in_flight < candidates[drawn[0]]->in_flight];
}

static bool another_is_in(const rsp_endpoints *endpoints, const rsp_endpoint *endpoint,
                          respite_time now)
{
    const rsp_endpoint *other = NULL;
    TAILQ_FOREACH (other, endpoints, link) {
        if (other != endpoint && other->out_until <= now)
            return true;
    }
    return false;
}

void rsp_endpoints_judge(const rsp_endpoints *endpoints, rsp_endpoint *endpoint, rsp_health health,
                         respite_time now)
{
    endpoint->attempts++;
    if (health == RSP_HEALTH_WELL) {
        endpoint->failures_in_a_row = 0;
        endpoint->time_out = 0;
    }
    if (health != RSP_HEALTH_ILL)
        return;
    endpoint->failures++;
    /* Attempts that were in flight when it was sent out do not lengthen that spell. */
    if (++endpoint->failures_in_a_row < FAILURES_TO_SIT_OUT || endpoint->out_until > now ||
        !another_is_in(endpoints, endpoint, now))
        return;
    endpoint->time_out = rsp_min(rsp_max(2 * endpoint->time_out, FIRST_TIME_OUT), LONGEST_TIME_OUT);
    endpoint->out_until = now + endpoint->time_out;
}
