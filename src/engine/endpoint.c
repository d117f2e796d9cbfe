#include "engine/endpoint.h"

#include "base/units.h"

#include <stdlib.h>

#define FAILURES_TO_SIT_OUT 5
#define FIRST_EJECTION RESPITE_SECOND
#define LONGEST_EJECTION (30 * RESPITE_SECOND)
#define CHECKS_TO_CHANGE 2

/* `failing` follows about this many attempts, and below this share an endpoint is doing well. */
#define RECENT_ATTEMPTS 8
#define DOING_WELL (RSP_ONE / 4)

rsp_endpoint *rsp_endpoints_get(rsp_endpoints *endpoints, const char *label)
{
    uint64_t bits_in_use = 0;
    unsigned count = 0;
    rsp_endpoint *endpoint = NULL;
    TAILQ_FOREACH (endpoint, endpoints, link) {
        if (strcmp(endpoint->label, label) == 0) {
            endpoint->holders++;
            endpoint->references++;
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
    endpoint->holders = endpoint->references = 1;
    TAILQ_INSERT_TAIL(endpoints, endpoint, link);
    return endpoint;
}

void rsp_endpoints_put(rsp_endpoints *endpoints, rsp_endpoint *endpoint)
{
    endpoint->holders--;
    if (--endpoint->references > 0)
        return;
    TAILQ_REMOVE(endpoints, endpoint, link);
    free(endpoint);
}

bool rsp_endpoint_leave(rsp_endpoint *endpoint)
{
    int64_t references = endpoint->references;
    while (references > 1) {
        if (atomic_compare_exchange_weak(&endpoint->references, &references, references - 1))
            return true;
    }
    endpoint->holders++;
    return false;
}

void rsp_endpoints_forget_attempts(rsp_endpoints *endpoints)
{
    rsp_endpoint *endpoint = NULL;
    TAILQ_FOREACH (endpoint, endpoints, link)
        endpoint->holders = endpoint->references;
}

void rsp_endpoints_forget_checks(rsp_endpoints *endpoints)
{
    rsp_endpoint *endpoint = NULL;
    TAILQ_FOREACH (endpoint, endpoints, link) {
        endpoint->is_down = false;
        endpoint->contrary_checks = 0;
    }
}

bool rsp_endpoint_note_check(rsp_endpoint *endpoint, bool passed)
{
    endpoint->contrary_checks = passed == endpoint->is_down ? endpoint->contrary_checks + 1 : 0;
    if (endpoint->contrary_checks < CHECKS_TO_CHANGE)
        return false;
    endpoint->contrary_checks = 0;
    endpoint->is_down = !passed;
    return true;
}

static bool is_out(const rsp_endpoint *endpoint, respite_time now)
{
    return endpoint->is_down || endpoint->out_until > now;
}

/* Lower is better: untried, then tried, then the one that has just failed, then those out. */
static int rank_of(const rsp_endpoint *endpoint, rsp_tried tried, respite_time now)
{
    return 3 * is_out(endpoint, now) + ((tried.ever & endpoint->bit) != 0) +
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
    return drawn[rsp_endpoint_in_flight(candidates[drawn[1]]) <
                 rsp_endpoint_in_flight(candidates[drawn[0]])];
}

static int best_rank(rsp_endpoint *const *candidates, size_t count, rsp_tried tried,
                     respite_time now)
{
    int best = rank_of(candidates[0], tried, now);
    for (size_t i = 1; i < count; i++)
        best = (int)rsp_min(best, rank_of(candidates[i], tried, now));
    return best;
}

bool rsp_endpoints_prefer_backup(rsp_endpoint *const *candidates, size_t count, size_t backups,
                                 rsp_tried tried, respite_time now)
{
    size_t mains = count - backups;
    return best_rank(candidates + mains, backups, tried, now) <
           best_rank(candidates, mains, tried, now);
}

/* Threads may lose each other's updates of `failing`, which is only an estimate. */
void rsp_endpoint_count(rsp_endpoint *endpoint, rsp_health health)
{
    endpoint->attempts++;
    int64_t failing = endpoint->failing;
    if (health == RSP_HEALTH_ILL) {
        endpoint->failing = failing + (RSP_ONE - failing) / RECENT_ATTEMPTS;
    } else if (health == RSP_HEALTH_WELL && failing > 0) {
        endpoint->failing = failing * (RECENT_ATTEMPTS - 1) / RECENT_ATTEMPTS;
        endpoint->failures_in_a_row = 0;
    }
}

/* When they all fail alike, as in an overload, ejecting some only leaves less capacity. */
static bool another_does_well(const rsp_endpoints *endpoints, const rsp_endpoint *endpoint,
                              respite_time now)
{
    const rsp_endpoint *other = NULL;
    TAILQ_FOREACH (other, endpoints, link) {
        if (other != endpoint && !is_out(other, now) && other->failing < DOING_WELL)
            return true;
    }
    return false;
}

void rsp_endpoints_blame(const rsp_endpoints *endpoints, rsp_endpoint *endpoint, respite_time now)
{
    endpoint->failures++;
    int64_t in_a_row = ++endpoint->failures_in_a_row;
    if (in_a_row == 1)
        endpoint->ejection = 0;
    /* Attempts that were in flight when it was sent out do not lengthen that spell. */
    if (in_a_row < FAILURES_TO_SIT_OUT || endpoint->out_until > now ||
        !another_does_well(endpoints, endpoint, now))
        return;
    endpoint->ejection = rsp_min(rsp_max(2 * endpoint->ejection, FIRST_EJECTION), LONGEST_EJECTION);
    endpoint->out_until = now + endpoint->ejection;
}
