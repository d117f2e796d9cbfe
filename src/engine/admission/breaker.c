#include "engine/admission/breaker.h"

#include "base/units.h"

/* In a slot's `due`: under `auto`, its probe failed while others were still out. */
#define PROBE_FAILED (RESPITE_NEVER - 1)

static rsp_tally totals_of(const rsp_breaker *breaker)
{
    uint64_t healthy = breaker->counters
                           ? rsp_counters_sum(breaker->counters, RSP_TOTAL_HEALTHY_FOR_BREAKER)
                           : breaker->healthy;
    return (rsp_tally){.healthy = (uint32_t)healthy, .charges = breaker->failures};
}

static bool is_auto(const rsp_breaker *breaker)
{
    return breaker->policy.failure_ratio == 0;
}

static respite_breaker_state state_of(const rsp_breaker *breaker)
{
    return rsp_epoch_state(rsp_breaker_epoch(breaker));
}

static void enter(rsp_breaker *breaker, respite_breaker_state state)
{
    rsp_epoch next = rsp_breaker_epoch(breaker) - state_of(breaker) + RSP_EPOCH_STEP + state;
    atomic_store_explicit(&breaker->epoch, next, memory_order_relaxed);
}

static void close_afresh(rsp_breaker *breaker)
{
    rsp_window_forget(&breaker->window, totals_of(breaker));
    rsp_streak_end(&breaker->streak, true);
    enter(breaker, RESPITE_BREAKER_CLOSED);
}

/* The spread keeps a fleet's probes from arriving together. */
static void trip(rsp_breaker *breaker, respite_time now, rsp_random *random)
{
    respite_time open = breaker->policy.open;
    breaker->open_until = now + rsp_random_between(random, open - open / 5, open + open / 5);
    enter(breaker, RESPITE_BREAKER_OPEN);
}

typedef struct probe_count {
    int64_t passed, failed, out;
} probe_count;

static probe_count count_probes(const rsp_breaker *breaker, respite_time now)
{
    probe_count count = {0};
    for (int64_t i = 0; i < breaker->policy.probes; i++) {
        respite_time due = breaker->slots[i].due;
        count.passed += due == RESPITE_NEVER;
        count.failed += due == PROBE_FAILED;
        count.out += due > now && due < PROBE_FAILED;
    }
    return count;
}

void rsp_breaker_configure(rsp_breaker *breaker, const rsp_breaker_policy *policy)
{
    bool switched = policy->enabled != breaker->policy.enabled;
    breaker->policy = *policy;
    rsp_window_set_span(&breaker->window, policy->window);
    if (breaker->mode != RESPITE_BREAKER_AUTOMATIC)
        return;
    /* With fewer probes asked for, none may be left to settle it. */
    probe_count probes = count_probes(breaker, 0);
    if (switched || (state_of(breaker) == RESPITE_BREAKER_HALF_OPEN &&
                     probes.passed + probes.failed == policy->probes))
        close_afresh(breaker);
}

void rsp_breaker_force(rsp_breaker *breaker, respite_breaker_mode mode)
{
    if (mode == breaker->mode)
        return;
    breaker->mode = mode;
    if (mode == RESPITE_BREAKER_FORCED_OPEN) {
        breaker->open_until = RESPITE_NEVER;
        enter(breaker, RESPITE_BREAKER_OPEN);
    } else {
        rsp_streak_forget(&breaker->streak);
        close_afresh(breaker);
    }
}

void rsp_breaker_advance(rsp_breaker *breaker, respite_time now)
{
    rsp_window_advance(&breaker->window, totals_of(breaker), now);
}

static int64_t free_slot(const rsp_breaker *breaker, respite_time when)
{
    probe_count probes = count_probes(breaker, when);
    if (probes.failed > 0 && probes.out > 0)
        return -1;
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

respite_time rsp_breaker_open_for(const rsp_breaker *breaker, respite_time now)
{
    if (state_of(breaker) != RESPITE_BREAKER_OPEN || breaker->mode != RESPITE_BREAKER_AUTOMATIC)
        return 0;
    return rsp_max(0, breaker->open_until - now);
}

bool rsp_breaker_admit(rsp_breaker *breaker, respite_time now, respite_time due, rsp_permit *permit)
{
    if (!rsp_breaker_would_admit(breaker, now))
        return false;
    if (state_of(breaker) == RESPITE_BREAKER_OPEN) {
        memset(breaker->slots, 0, sizeof breaker->slots);
        breaker->probes_sent = 0;
        enter(breaker, RESPITE_BREAKER_HALF_OPEN);
    }
    *permit = (rsp_permit){.epoch = rsp_breaker_epoch(breaker)};
    if (state_of(breaker) == RESPITE_BREAKER_HALF_OPEN) {
        permit->probe = ++breaker->probes_sent;
        breaker->slots[free_slot(breaker, now)] = (rsp_probe_slot){permit->probe, due};
    }
    return true;
}

/* An overdue probe may have lost its slot to another, and then it settles nothing. */
static void settle_slot(rsp_breaker *breaker, uint32_t probe, rsp_health health)
{
    static const respite_time marks[] = {[RSP_HEALTH_UNTOLD] = 0,
                                         [RSP_HEALTH_WELL] = RESPITE_NEVER,
                                         [RSP_HEALTH_ILL] = PROBE_FAILED};
    for (size_t i = 0; i < RSP_MAX_PROBES; i++) {
        if (breaker->slots[i].probe == probe)
            breaker->slots[i] = (rsp_probe_slot){.due = marks[health]};
    }
}

/*
 * Under `auto` one healthy answer among failures shows that it is not dead. Failures come faster
 * than answers, so the other probes are heard out.
 */
static void judge_probe(rsp_breaker *breaker, const rsp_breaker_report *report, respite_time now,
                        rsp_random *random)
{
    settle_slot(breaker, report->permit.probe, report->health);
    probe_count probes = count_probes(breaker, now);
    bool has_failed = probes.failed > 0 || report->health == RSP_HEALTH_ILL;
    if (probes.passed == breaker->policy.probes ||
        (is_auto(breaker) && has_failed && probes.passed > 0)) {
        if (!has_failed)
            rsp_streak_forget(&breaker->streak);
        close_afresh(breaker);
    } else if (has_failed && (!is_auto(breaker) || probes.out == 0)) {
        trip(breaker, now, random);
    }
}

/* `auto` asks for half, as a ratio would, and for a streak that chance does not explain. */
static bool has_failed_enough(const rsp_breaker *breaker)
{
    const rsp_breaker_policy *policy = &breaker->policy;
    if (is_auto(breaker) && !rsp_streak_is_decisive(&breaker->streak, policy->min_attempts))
        return false;
    rsp_tally recent = rsp_window_count(&breaker->window, totals_of(breaker), RSP_SLICES - 1);
    int64_t attempts = (int64_t)recent.healthy + recent.charges;
    int64_t ratio = is_auto(breaker) ? RSP_ONE / 2 : policy->failure_ratio;
    return attempts >= policy->min_attempts && recent.charges * RSP_ONE >= attempts * ratio;
}

/* A dependency that sheds load refuses at once, long before it answers what it took. */
static bool disproves_opening(const rsp_breaker *breaker, const rsp_breaker_report *report)
{
    rsp_epoch opened = report->permit.epoch + RSP_EPOCH_STEP + RESPITE_BREAKER_OPEN;
    return is_auto(breaker) && report->health == RSP_HEALTH_WELL &&
           rsp_epoch_state(report->permit.epoch) == RESPITE_BREAKER_CLOSED &&
           rsp_breaker_epoch(breaker) == opened && breaker->streak.state == RSP_STREAK_OF_FAILURES;
}

void rsp_breaker_judge(rsp_breaker *breaker, const rsp_breaker_report *report, respite_time now,
                       rsp_random *random)
{
    if (!breaker->policy.enabled || breaker->mode != RESPITE_BREAKER_AUTOMATIC)
        return;
    if (report->permit.epoch != rsp_breaker_epoch(breaker)) {
        if (disproves_opening(breaker, report))
            close_afresh(breaker);
    } else if (report->permit.probe > 0) {
        judge_probe(breaker, report, now, random);
    } else if (state_of(breaker) == RESPITE_BREAKER_CLOSED && report->health == RSP_HEALTH_ILL) {
        breaker->failures++;
        rsp_streak_add(&breaker->streak, report->started, report->broke_off, breaker->policy.window,
                       now);
        if (has_failed_enough(breaker))
            trip(breaker, now, random);
    }
}
