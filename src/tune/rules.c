/* The rules that lead from a group's traffic to advice. docs/tune.md gives them in words. */
#include "tune/advice.h"

#include "sim/scenario/figures.h"
#include "tune/latency.h"

#include <math.h>
#include <stdarg.h>
#include <stdio.h>

#define TAIL 0.001 /* the share of attempts that a timeout may come near */
#define HEADROOM 2 /* an attempt over its tail, which leaves the wait for headers 1.5 times */
#define SHORTEST_TIMEOUT (100 * RESPITE_MILLISECOND)
#define LONGEST_ROUND_TRIP (100 * RESPITE_MILLISECOND)
#define CLOSE_ENOUGH 1.3 /* a timeout within this factor of the advice is left alone */

#define ENOUGH_RETRIES 30
#define ENOUGH_FUTILE_RETRIES 100
#define FUTILE 0.02    /* a share of attempts that succeed */
#define WORTHWHILE 0.2 /* the same */
#define MOST_ADDED_ATTEMPTS 3

#define LONG_TAIL 4 /* the 99.9th percentile over the one at which a hedge starts */
#define WORTH_HEDGING (20 * RESPITE_MILLISECOND)
#define BUSY_BUDGET 0.04 /* with such a share of retries, hedges would compete with them */

#define SHOW_COUNT(count) sim_show((double)(count), SIM_UNIT_COUNT).text
#define SHOW_SHARE(share) sim_show(share, SIM_UNIT_SHARE).text
#define SHOW_TIME(time) rsp_show_elapsed(time).text

RSP_PRINTF(4)
static void advise(tune_advice *advice, tune_setting setting, rsp_shown value, const char *evidence,
                   ...)
{
    tune_change *change = &advice->changes[setting];
    change->is_advised = true;
    change->value = value;
    va_list arguments;
    va_start(arguments, evidence);
    vsnprintf(change->evidence, sizeof change->evidence, evidence, arguments);
    va_end(arguments);
}

static rsp_shown show_count(int64_t count)
{
    return rsp_show_decimal(count, 1);
}

/* To a number that a person would write: 100, 150, ... 950, 1000, 1500. */
static respite_time round_up(respite_time time)
{
    respite_time step = 5 * RESPITE_MILLISECOND;
    while (step * 20 < time)
        step *= 10;
    return (time + step - 1) / step * step;
}

/* ---- What holds at present ---- */

/* 0 if the log does not contradict the default. */
static respite_time infer_timeout(const tune_traffic *traffic, const respite_policy *defaults)
{
    respite_time slowest = tune_traffic_quantile(traffic, 1);
    respite_time wait = traffic->counts.timed_out > 0 ? traffic->longest_timeout : 0;
    /*
     * A timeout well below the slowest healthy answer was a caller's deadline, and not ours. Ours
     * is the wait for headers, 3/4 of an attempt, logged up to 3% late.
     */
    if (wait >= slowest * 3 / 4 && wait > 0)
        return round_up(wait * 4 / 3 * 97 / 100);
    return slowest > defaults->timeout.headers ? round_up(slowest * 4 / 3) : 0;
}

static int64_t infer_attempts(const tune_counts *counts, const respite_policy *defaults)
{
    int64_t most = TUNE_MAX_ATTEMPTS;
    while (most > 1 && counts->healthy[most - 1].of == 0)
        most--;
    return counts->ran_out[most - 1] > 0 ? most : rsp_max(most, defaults->retry.attempts);
}

static respite_code infer_present(respite_policy *policy, const tune_traffic *traffic,
                                  respite_error *error)
{
    respite_time timeout = infer_timeout(traffic, policy);
    int64_t attempts = infer_attempts(&traffic->counts, policy);
    respite_code code = RESPITE_OK;
    if (timeout > 0 && timeout != policy->timeout.attempt)
        code =
            respite_policy_set(policy, "timeout.attempt", rsp_show_duration(timeout).text, error);
    if (!code && attempts != policy->retry.attempts)
        code = respite_policy_set(policy, "retry.attempts", show_count(attempts).text, error);
    if (!code && traffic->counts.hedges > 0)
        code = respite_policy_set(policy, "hedge.after", "p95", error);
    return code;
}

static respite_code find_present(tune_advice *advice, respite_error *error)
{
    const tune_group *group = advice->group;
    advice->present = group->scope ? rsp_policy_copy_values(group->scope->policy, error)
                                   : respite_policy_new(NULL, error);
    if (!advice->present)
        return RESPITE_ERROR_MEMORY;
    if (group->scope)
        return RESPITE_OK;
    /* A new route's calls went under the same settings as the rest of its dependency's. */
    tune_traffic alike = {0};
    for (size_t i = 0; i < advice->dependency->group_count; i++) {
        const tune_group *other = advice->dependency->groups[i];
        bool both_unrouted = (!other->route || other->is_new) && (!group->route || group->is_new);
        if (other == group || both_unrouted)
            tune_traffic_merge(&alike, &other->traffic);
    }
    return infer_present(advice->present, &alike, error);
}

/* ---- timeout.attempt ---- */

/* Without the configuration the present value is a guess, so being near it means nothing. */
static bool is_worth_setting(tune_advice *advice, respite_time timeout)
{
    const respite_policy *present = advice->present;
    double ratio = (double)timeout * 3 / 4 / (double)rsp_policy_headers_wait(present);
    advice->changes[TUNE_TIMEOUT].number = timeout;
    return !advice->group->scope || ratio > CLOSE_ENOUGH || ratio < 1 / CLOSE_ENOUGH;
}

static void advise_on_hidden_tail(tune_advice *advice, const tune_latency *latency)
{
    const tune_traffic *traffic = &advice->group->traffic;
    const tune_counts *counts = &traffic->counts;
    double share = tune_share((tune_rate){counts->timed_out, counts->timed_out + counts->answered});
    respite_time present = advice->present->timeout.attempt;
    /* A quarter of those that timed out would be answered in twice the time. */
    bool would_help = latency->hazard * (double)latency->limit > log(4.0 / 3);
    bool is_our_timeout =
        traffic->longest_timeout > rsp_policy_headers_wait(advice->present) * 9 / 10;
    if (share <= TAIL || !would_help || !is_our_timeout) {
        rsp_buffer_printf(&advice->notes,
                          "No timeout is advised: %s of attempts were cut short, by %s, so the "
                          "log does not show how long the slowest take.\n",
                          SHOW_SHARE(fmax(share, latency->unseen)), SHOW_TIME(latency->limit));
        return;
    }
    respite_time wanted = HEADROOM * tune_latency_quantile(latency, 1 - TAIL);
    respite_time timeout = round_up(rsp_max(rsp_min(wanted, 4 * present), 2 * present));
    if (is_worth_setting(advice, timeout))
        advise(advice, TUNE_TIMEOUT, rsp_show_duration(timeout),
               "%s of attempts timed out, by %s, while healthy answers were still arriving. That "
               "hides the tail, so this is a guess: record another log with it.",
               SHOW_SHARE(share), SHOW_TIME(traffic->longest_timeout));
}

/* Few attempts lie above the 99.9th percentile, so aim higher by two standard deviations. */
static double cautious_share(const tune_traffic *traffic)
{
    double expected = TAIL * (double)traffic->counts.answered;
    return 1 - TAIL * fmax(1 - 2 / sqrt(expected), 0);
}

/* What the timeout must cover, and in `what` the start of a sentence that says so. */
static respite_time find_tail(const tune_advice *advice, const tune_latency *latency,
                              rsp_buffer *what)
{
    const tune_traffic *traffic = &advice->group->traffic;
    if (traffic->counts.sent[TUNE_ONCE] * 100 > tune_traffic_sent(traffic)) {
        rsp_buffer_puts(what, "A write that times out ends unknown, and the slowest answer took");
        return tune_traffic_quantile(traffic, 1);
    }
    double share = fmin(cautious_share(traffic), 1 - latency->unseen);
    respite_time tail = tune_latency_quantile(latency, share);
    char prefix[TUNE_PREFIX_SIZE];
    respite_time rare = advice->group->route
                            ? 0
                            : tune_prefixes_slowest(advice->dependency->prefixes, tail, prefix);
    if (rare > 0)
        rsp_buffer_printf(what, "Calls to %s are too few for a route, and took up to", prefix);
    else
        rsp_buffer_printf(what, "Of %s healthy attempts, over 99.9%% ended within",
                          SHOW_COUNT(traffic->counts.answered));
    return rsp_max(rare, tail);
}

static void advise_on_timeout(tune_advice *advice, const tune_latency *latency)
{
    const tune_traffic *traffic = &advice->group->traffic;
    if (advice->present->preset == RSP_PRESET_STREAM || traffic->counts.answered == 0)
        return;
    if (latency->unseen > TAIL ||
        (double)traffic->counts.timed_out > TAIL * (double)traffic->counts.answered) {
        advise_on_hidden_tail(advice, latency);
        return;
    }
    rsp_buffer what = {0};
    respite_time tail = find_tail(advice, latency, &what);
    /* A new connection takes three more round trips, and a log may have next to none of those. */
    respite_time round_trip = rsp_min(tune_traffic_quantile(traffic, 0.01), LONGEST_ROUND_TRIP);
    respite_time timeout =
        round_up(rsp_max(rsp_max(HEADROOM * tail, tail + 3 * round_trip), SHORTEST_TIMEOUT));
    if (is_worth_setting(advice, timeout))
        advise(advice, TUNE_TIMEOUT, rsp_show_duration(timeout),
               "%s %s. This waits %s for headers, and has room for a new connection.",
               rsp_buffer_text(&what).data, SHOW_TIME(tail), SHOW_TIME(timeout * 3 / 4));
    advice->notes.failed |= what.failed;
    rsp_buffer_free(&what);
}

/* ---- retry.attempts ---- */

static void advise_fewer_attempts(tune_advice *advice, int64_t fewest)
{
    const tune_rate *healthy = advice->group->traffic.counts.healthy;
    int64_t allowed = rsp_min(advice->present->retry.attempts, TUNE_MAX_ATTEMPTS);
    tune_rate later = {0};
    for (int64_t kept = allowed - 1; kept >= fewest; kept--) {
        later.count += healthy[kept].count;
        later.of += healthy[kept].of;
        if (healthy[kept].of >= ENOUGH_FUTILE_RETRIES && tune_share(healthy[kept]) < FUTILE &&
            tune_share(later) < FUTILE)
            advise(advice, TUNE_ATTEMPTS, show_count(kept),
                   "Of %s attempts after attempt %s, %s were healthy. They only add load and time.",
                   SHOW_COUNT(later.of), SHOW_COUNT(kept), SHOW_COUNT(later.count));
    }
}

static void advise_more_attempts(tune_advice *advice)
{
    const tune_traffic *traffic = &advice->group->traffic;
    int64_t allowed = advice->present->retry.attempts;
    if (allowed < 2 || allowed > TUNE_MAX_ATTEMPTS)
        return;
    tune_rate last = traffic->counts.healthy[allowed - 1];
    tune_rate ran_out = {traffic->counts.ran_out[allowed - 1], tune_traffic_sent(traffic)};
    if (last.of < ENOUGH_RETRIES || tune_share(last) < WORTHWHILE || tune_share(ran_out) <= TAIL)
        return;
    double needed = ceil(log(TAIL / tune_share(ran_out)) / log(1 - tune_share(last)));
    int64_t attempts = allowed + (int64_t)fmax(fmin(needed, MOST_ADDED_ATTEMPTS), 1);
    advice->changes[TUNE_ATTEMPTS].number = attempts;
    advise(advice, TUNE_ATTEMPTS, show_count(attempts),
           "%s of calls ran out of attempts, though %s of the %s last attempts were healthy.",
           SHOW_SHARE(tune_share(ran_out)), SHOW_SHARE(tune_share(last)), SHOW_COUNT(last.of));
}

/* ---- hedge.after ---- */

static bool could_hedge(const tune_advice *advice)
{
    const tune_traffic *traffic = &advice->group->traffic;
    const tune_counts *counts = &traffic->counts;
    bool is_request_slow =
        counts->timed_out_again.of >= ENOUGH_RETRIES && tune_share(counts->timed_out_again) > 0.5;
    return !rsp_policy_hedges(advice->present) && advice->present->retry.attempts > 1 &&
           advice->present->preset != RSP_PRESET_STREAM && !is_request_slow &&
           counts->sent[TUNE_READ] * 2 > tune_traffic_sent(traffic) &&
           tune_share(counts->passing[0]) < BUSY_BUDGET && counts->answered > 0;
}

static void advise_on_hedge(tune_advice *advice, const tune_latency *latency)
{
    respite_time usual = tune_latency_quantile(latency, 0.95);
    respite_time tail = rsp_min(tune_latency_quantile(latency, 1 - TAIL), latency->limit);
    char prefix[TUNE_PREFIX_SIZE];
    bool is_prefix_slow =
        !advice->group->route &&
        tune_prefixes_slowest(advice->dependency->prefixes, 2 * usual, prefix) > 0;
    if (could_hedge(advice) && !is_prefix_slow && tail > LONG_TAIL * usual &&
        tail - usual > WORTH_HEDGING)
        advise(advice, TUNE_HEDGE, (rsp_shown){"p95"},
               "95%% of attempts ended within %s, but one in 1,000 took %s or more. This helps "
               "unless it is the request itself that is slow.",
               SHOW_TIME(usual), SHOW_TIME(tail));
}

respite_code tune_advise(tune_advice *advice, respite_error *error)
{
    respite_code code = find_present(advice, error);
    const tune_traffic *traffic = &advice->group->traffic;
    if (code || traffic->counts.calls == 0)
        return code;
    if (tune_traffic_sent(traffic) < TUNE_ENOUGH_CALLS) {
        rsp_buffer_printf(&advice->notes, "Advice needs %s calls that made an attempt, not %s.\n",
                          SHOW_COUNT(TUNE_ENOUGH_CALLS), SHOW_COUNT(tune_traffic_sent(traffic)));
        return RESPITE_OK;
    }
    tune_latency latency;
    tune_latency_estimate(&latency, traffic);
    advise_on_timeout(advice, &latency);
    advise_on_hedge(advice, &latency);
    bool hedges = advice->changes[TUNE_HEDGE].is_advised || rsp_policy_hedges(advice->present);
    /* A log of an outage would have every retry look futile. */
    if (tune_share(traffic->counts.healthy[0]) > 0.5)
        advise_fewer_attempts(advice, hedges ? 2 : 1);
    advise_more_attempts(advice);
    return advice->notes.failed ? rsp_fail_memory(error) : RESPITE_OK;
}
