#include "engine/admission/rate.h"

/* Timers fire late, and a turn that is taken late must not delay those after it. */
#define LATENESS (20 * RESPITE_MILLISECOND)

/* Servers count by the second or longer, so a shorter measurement says little. */
#define SHORTEST_PERIOD RESPITE_SECOND
#define TURNS_IN_PERIOD 4

#define LONGEST_INTERVAL RSP_MINUTE

/* One wrong header must not shut a dependency off for good. */
#define LONGEST_HOLD RSP_DAY

void rsp_rate_configure(rsp_rate_limit *rate, rsp_limit *limit, rsp_rate policy)
{
    if (policy.is_auto && rate->policy.is_auto)
        return;
    *rate = (rsp_rate_limit){.policy = policy, .is_on = policy.is_auto || policy.count > 0};
    rsp_pacer *pacer = &limit->pacer;
    if (!rate->is_on)
        *pacer = (rsp_pacer){0};
    pacer->interval = policy.count > 0 ? (policy.period + policy.count - 1) / policy.count : 0;
    pacer->burst = LATENESS;
    pacer->quota_ends = 0;
    limit->is_paced = policy.count > 0 || pacer->held_until > 0;
}

static respite_time period_of(const rsp_pacer *pacer)
{
    return rsp_max(SHORTEST_PERIOD, TURNS_IN_PERIOD * pacer->interval);
}

static void change_pace(rsp_rate_limit *rate, rsp_pacer *pacer, respite_time interval,
                        respite_time now)
{
    pacer->interval = rsp_min(interval, LONGEST_INTERVAL);
    rate->since = now;
    rate->accepted = rate->throttled = 0;
}

/*
 * The first throttled answer slows it a little, which is enough if it had only just risen too far.
 * If they go on for a period, what was accepted in it is the dependency's limit.
 */
static void slow_down(rsp_rate_limit *rate, rsp_pacer *pacer, respite_time now)
{
    respite_time elapsed = now - rate->since;
    if (rate->rises > 0 || rate->since == 0) {
        change_pace(rate, pacer, pacer->interval + pacer->interval / 12, now);
    } else if (elapsed >= period_of(pacer)) {
        respite_time sent = elapsed / (rate->accepted + rate->throttled + 1);
        respite_time accepted = elapsed / rsp_max(rate->accepted, 1);
        respite_time slowest = pacer->interval > 0 ? 2 * pacer->interval : 8 * sent;
        respite_time interval = rsp_min(rsp_max(accepted, pacer->interval), slowest);
        change_pace(rate, pacer, interval + interval / 20, now);
    }
    rate->throttled++;
    rate->last_throttled = now;
    rate->rises = 0;
}

/* Each quiet period in which calls had to wait raises it by more than the one before. */
static void speed_up(rsp_rate_limit *rate, rsp_pacer *pacer, respite_time now)
{
    rate->accepted++;
    respite_time quiet_since =
        rsp_max(rsp_max(rate->since, rate->last_throttled), pacer->held_until);
    if (now - quiet_since < period_of(pacer))
        return;
    respite_time interval = pacer->interval;
    if (pacer->last_wanted >= rate->since) {
        rate->rises = (int)rsp_min(rate->rises + 1, 8);
        interval = interval * 100 / (100 + rate->rises * rate->rises);
    }
    rate->rises = (int)rsp_max(rate->rises, 1);
    change_pace(rate, pacer, interval, now);
}

/* What is left of a quota may be used at any pace. The others in flight will use some of it. */
static void note_quota(rsp_limit *limit, const respite_ending *ending, respite_time now)
{
    limit->pacer.quota = (int64_t)ending->quota_left - (limit->in_flight - 1);
    limit->pacer.quota_ends = now + rsp_min(ending->quota_ms * RESPITE_MILLISECOND, LONGEST_HOLD);
}

void rsp_rate_learn(rsp_rate_limit *rate, rsp_limit *limit, const respite_ending *ending,
                    respite_time started, respite_time now)
{
    if (!rate->is_on)
        return;
    rsp_pacer *pacer = &limit->pacer;
    bool throttled = ending->facts & RESPITE_FACT_THROTTLED;
    limit->is_paced = true;
    if (throttled && ending->retry_after > 0)
        pacer->held_until =
            rsp_max(pacer->held_until, now + rsp_min(ending->retry_after, LONGEST_HOLD));
    if (!rate->policy.is_auto)
        return;
    if (ending->quota_ms > 0 && !throttled)
        note_quota(limit, ending, now);
    /* An attempt from before the last change says nothing of the present pace. */
    if (throttled && started >= rate->since)
        slow_down(rate, pacer, now);
    else if (ending->facts & RESPITE_FACT_WELL && rate->since > 0)
        speed_up(rate, pacer, now);
}
