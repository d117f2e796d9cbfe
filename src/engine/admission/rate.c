#include "engine/admission/rate.h"

/* Timers fire late, and a turn that is taken late must not delay those after it. */
#define LATENESS (20 * RESPITE_MILLISECOND)

/* Servers count by the second or longer, so a shorter measurement says little. */
#define SHORTEST_PERIOD RESPITE_SECOND
#define TURNS_IN_PERIOD 4
#define PERIODS_IN_PAUSE 3

#define LONGEST_INTERVAL RSP_MINUTE

/* One wrong header must not shut a dependency off for good. */
#define LONGEST_HOLD RSP_DAY

void rsp_rate_configure(rsp_rate_limit *rate, rsp_limit *limit, rsp_rate policy)
{
    if (policy.is_auto && rate->is_auto)
        return;
    rate->is_on = policy.is_auto || policy.count > 0;
    rate->is_auto = policy.is_auto;
    rate->history = (rsp_rate_history){0};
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

static void change_pace(rsp_rate_history *history, rsp_pacer *pacer, respite_time interval,
                        respite_time now)
{
    pacer->interval = rsp_min(interval, LONGEST_INTERVAL);
    history->since = now;
    history->accepted = history->throttled = 0;
}

/*
 * A server that counts by the minute refuses everything for the rest of one. Then it is the whole
 * spell, from when it last began to accept, that shows its limit.
 */
static respite_time measured_interval(const rsp_rate_history *history, const rsp_pacer *pacer,
                                      respite_time now)
{
    respite_time elapsed = now - history->since;
    respite_time sent = elapsed / (history->accepted + history->throttled + 1);
    respite_time present = pacer->interval > 0 ? pacer->interval : sent;
    if (history->accepted > 0)
        return rsp_max(elapsed / history->accepted, present);
    if (history->accepted_in_spell > 0)
        return rsp_min((now - history->spell_began) / history->accepted_in_spell, 2 * present);
    return present + present / 4;
}

/*
 * The first throttled answer slows it a little, which is enough if it had only just risen too far.
 * If they go on for a period, what was accepted in it is the dependency's limit.
 */
static void slow_down(rsp_rate_history *history, rsp_pacer *pacer, respite_time now)
{
    respite_time elapsed = now - history->since;
    if (history->rises > 0 || history->since == 0) {
        change_pace(history, pacer, pacer->interval + pacer->interval / 12, now);
    } else if (elapsed >= period_of(pacer)) {
        bool ran_dry = history->accepted == 0 && history->accepted_in_spell > 0;
        history->window = ran_dry ? rsp_min(now - history->spell_began, RSP_MINUTE) : 0;
        respite_time interval = measured_interval(history, pacer, now);
        change_pace(history, pacer, interval + interval / 20, now);
    }
    history->throttled++;
    history->is_throttled = true;
    history->last_throttled = now;
    history->rises = 0;
}

/* Each quiet period in which calls had to wait raises it by more than the one before. */
static void speed_up(rsp_rate_history *history, rsp_pacer *pacer, respite_time now)
{
    if (history->is_throttled) {
        history->spell_began = now;
        history->accepted_in_spell = 0;
        history->is_throttled = false;
    }
    history->accepted++;
    history->accepted_in_spell++;
    respite_time quiet_since =
        rsp_max(rsp_max(history->since, history->last_throttled), pacer->held_until);
    if (now - quiet_since < rsp_max(period_of(pacer), history->window / 2))
        return;
    respite_time interval = pacer->interval;
    if (pacer->last_wanted >= history->since) {
        history->rises = (int)rsp_min(history->rises + 1, 8);
        interval = interval * 100 / (100 + history->rises * history->rises);
    }
    history->rises = (int)rsp_max(history->rises, 1);
    change_pace(history, pacer, interval, now);
}

/* What is left of a quota may be used at any pace. The others in flight will use some of it. */
static void note_quota(rsp_limit *limit, const respite_ending *ending, respite_time now)
{
    limit->pacer.quota = (int64_t)ending->quota_left - (limit->in_flight - 1);
    limit->pacer.quota_ends = now + rsp_min(ending->quota_ms * RESPITE_MILLISECOND, LONGEST_HOLD);
}

/* Time in which nothing was sent, for a hint or for lack of calls, says nothing of the limit. */
static void skip_pause(rsp_rate_history *history, rsp_pacer *pacer, respite_time started,
                       respite_time now)
{
    if (history->since > 0 && started - history->last_heard > PERIODS_IN_PAUSE * period_of(pacer))
        change_pace(history, pacer, pacer->interval, started);
    history->last_heard = now;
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
    if (!rate->is_auto)
        return;
    if (ending->quota_ms > 0 && !throttled)
        note_quota(limit, ending, now);
    if (!throttled && ending->facts & RESPITE_FACT_WELL && rate->history.since > 0)
        speed_up(&rate->history, pacer, now);
    skip_pause(&rate->history, pacer, started, now);
    /* An attempt from before the last change says nothing of the present pace. */
    if (throttled && started >= rate->history.since)
        slow_down(&rate->history, pacer, now);
}
