#include "engine/breaker.h"

#include "base/units.h"

static rsp_tally totals_of(const rsp_breaker *breaker, const rsp_counters *counters)
{
    uint64_t healthy = rsp_counters_sum(counters, RSP_TOTAL_HEALTHY_FOR_BREAKER);
    return (rsp_tally){.healthy = (uint32_t)healthy, .troubles = breaker->failures};
}

static respite_breaker_state state_of(const rsp_breaker *breaker)
{
    return rsp_era_state(rsp_breaker_era(breaker));
}

static void enter(rsp_breaker *breaker, respite_breaker_state state)
{
    rsp_era next = rsp_breaker_era(breaker) - state_of(breaker) + RSP_ERA_STEP + state;
    atomic_store_explicit(&breaker->era, next, memory_order_relaxed);
}

static void close_afresh(rsp_breaker *breaker, const rsp_counters *counters)
{
    rsp_window_forget(&breaker->window, totals_of(breaker, counters));
    enter(breaker, RESPITE_BREAKER_CLOSED);
}

/* The spread keeps a fleet's probes from arriving together. */
static void trip(rsp_breaker *breaker, respite_time now, rsp_random *random)
{
    respite_time open = breaker->policy.open;
    breaker->open_until = now + rsp_random_between(random, open - open / 5, open + open / 5);
    enter(breaker, RESPITE_BREAKER_OPEN);
}

static bool all_probes_passed(const rsp_breaker *breaker)
{
    for (int64_t i = 0; i < breaker->policy.probes; i++) {
        if (breaker->slots[i].due != RESPITE_NEVER)
            return false;
    }
    return true;
}

void rsp_breaker_configure(rsp_breaker *breaker, const rsp_breaker_policy *policy,
                           const rsp_counters *counters)
{
    bool switched = policy->enabled != breaker->policy.enabled;
    breaker->policy = *policy;
    rsp_window_set_span(&breaker->window, policy->window);
    /* With fewer probes asked for, those that passed may be all, and no other would be admitted. */
    if (switched || (state_of(breaker) == RESPITE_BREAKER_HALF_OPEN && all_probes_passed(breaker)))
        close_afresh(breaker, counters);
}

void rsp_breaker_advance(rsp_breaker *breaker, const rsp_counters *counters, respite_time now)
{
    rsp_window_advance(&breaker->window, totals_of(breaker, counters), now);
}

static int64_t free_slot(const rsp_breaker *breaker, respite_time when)
{
    for (int64_t i = 0; i < breaker->policy.probes; i++) {
        if (breaker->slots[i].due <= when)
            return i;
    }
    return -1;
}

bool rsp_breaker_would_admit(const rsp_breaker *breaker, respite_time when)
{
    if (state_of(breaker) == RESPITE_BREAKER_HALF_OPEN)
        return free_slot(breaker, when) >= 0;
    return state_of(breaker) == RESPITE_BREAKER_CLOSED || when >= breaker->open_until;
}

bool rsp_breaker_admit(rsp_breaker *breaker, respite_time now, respite_time due, rsp_pass *pass)
{
    if (!rsp_breaker_would_admit(breaker, now))
        return false;
    if (state_of(breaker) == RESPITE_BREAKER_OPEN) {
        memset(breaker->slots, 0, sizeof breaker->slots);
        breaker->probes_sent = 0;
        enter(breaker, RESPITE_BREAKER_HALF_OPEN);
    }
    *pass = (rsp_pass){.era = rsp_breaker_era(breaker)};
    if (state_of(breaker) == RESPITE_BREAKER_HALF_OPEN) {
        pass->probe = ++breaker->probes_sent;
        breaker->slots[free_slot(breaker, now)] = (rsp_probe_slot){pass->probe, due};
    }
    return true;
}

/* An overdue probe may have lost its slot to another, and then it settles nothing. */
static void settle_slot(rsp_breaker *breaker, uint32_t probe, bool passed)
{
    for (size_t i = 0; i < RSP_MAX_PROBES; i++) {
        if (breaker->slots[i].probe == probe)
            breaker->slots[i] = (rsp_probe_slot){.due = passed ? RESPITE_NEVER : 0};
    }
}

static bool has_failed_enough(const rsp_breaker *breaker, const rsp_counters *counters)
{
    rsp_tally recent =
        rsp_window_count(&breaker->window, totals_of(breaker, counters), RSP_SLICES - 1);
    int64_t attempts = (int64_t)recent.healthy + recent.troubles;
    return attempts >= breaker->policy.min_attempts &&
           recent.troubles * RSP_ONE >=
               attempts *
                   (breaker->policy.failure_ratio ? breaker->policy.failure_ratio : RSP_ONE / 2);
}

void rsp_breaker_judge(rsp_breaker *breaker, const rsp_counters *counters, rsp_pass pass,
                       rsp_health health, respite_time now, rsp_random *random)
{
    if (!breaker->policy.enabled || pass.era != rsp_breaker_era(breaker))
        return;
    if (pass.probe > 0 && health == RSP_HEALTH_ILL) {
        trip(breaker, now, random);
    } else if (pass.probe > 0) {
        settle_slot(breaker, pass.probe, health == RSP_HEALTH_WELL);
        if (all_probes_passed(breaker))
            close_afresh(breaker, counters);
    } else if (state_of(breaker) == RESPITE_BREAKER_CLOSED && health == RSP_HEALTH_ILL) {
        breaker->failures++;
        if (has_failed_enough(breaker, counters))
            trip(breaker, now, random);
    }
}
