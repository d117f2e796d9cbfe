/* The constants here were chosen with bench/sim/sweep.py. Run it after changing one. */
#include "engine/admission/adaptive.h"

/* The queueing that it aims for is the largest of these, so that noise does not pass for it. */
#define OF_PATIENCE 0.04
#define OF_BASE 0.33
#define DEVIATIONS 0.5
#define STANDARD_ERRORS 2.5
/* It adds this share of the time between attempts: who sends less backs off less, which is fair. */
#define OF_INTERVAL 0.07
/* And it is at most this share of the way from `base` to a timeout. */
#define OF_HEADROOM 0.33

/* Shares of the estimated capacity: while only timeouts come back, once answers do, and at last. */
#define WHILE_SILENT 0.125
#define WHILE_MEASURING 0.5
#define WHEN_DRAINED 0.85
#define FEWEST_MEASURED 4.0

/* If latency is still this near to a timeout after draining, the load was not the cause. */
#define UNIMPROVED 0.8
/* Until an answer is quicker than this, nothing shows that holding attempts back helps. */
#define IMPROVED 0.7
/* While nothing does, so many attempts go at least one to a timeout, to find out soon. */
#define ATTEMPTS_HURRIED 12

/* A proportional-integral controller, for an error that is a share of the time to correct it in. */
#define PROPORTIONAL 0.75
#define INTEGRAL 0.15
#define ALLOWANCES_IN_HORIZON 4.0

/* While the queue stays under this share of the allowance, the rate grows ever faster. */
#define NEARLY_EMPTY 0.7
#define GROWTH 0.06
#define SEARCH_LAGS 1.2
#define CALMEST 7.0
#define OVERSHOOT 0.5

/* If cutting the rate by this factor has not helped, the dependency has become slower. */
#define FRUITLESS_CUT 2.5

#define SETTLED 32
#define FEWEST_SMOOTHED 8.0
#define LONGEST_INTERVAL 8.0     /* in timeouts */
#define SOON 30.0                /* the same */
#define DOUBT 60.0               /* the same */
#define ATTEMPTS_TO_BE_SURE 10.0 /* in a timeout */
#define ATTEMPTS_CHECKED 40
#define QUIET (10 * RESPITE_SECOND)

static double least(double a, double b)
{
    return a < b ? a : b;
}

static double most(double a, double b)
{
    return a > b ? a : b;
}

static double within(double value, double low, double high)
{
    return least(most(value, low), high);
}

static double in_seconds(respite_time time)
{
    return (double)time / (double)RESPITE_SECOND;
}

static respite_time from_seconds(double seconds)
{
    return (respite_time)(least(seconds, in_seconds(RSP_DAY)) * (double)RESPITE_SECOND);
}

/* Newton's method, since the engine links nothing but libc. */
static double square_root(double square)
{
    double root = most(square, 1);
    for (int i = 0; i < 20; i++)
        root = (root + square / root) / 2;
    return root;
}

/* ---- From a rate to a limit ---- */

static double samples_smoothed(const rsp_adaptive *adaptive)
{
    return most(FEWEST_SMOOTHED, 2 * adaptive->rate * adaptive->base);
}

static double headroom_of(const rsp_adaptive *adaptive)
{
    return most(adaptive->patience - adaptive->base, adaptive->patience / 8);
}

/* How long attempts should wait in the dependency's queue. */
static double allowance_of(const rsp_adaptive *adaptive)
{
    double scale = most(OF_PATIENCE * adaptive->patience, OF_BASE * adaptive->base);
    double noise = square_root(adaptive->variance) *
                   (DEVIATIONS + STANDARD_ERRORS / square_root(samples_smoothed(adaptive)));
    return least(most(scale, noise) + OF_INTERVAL / adaptive->rate,
                 OF_HEADROOM * headroom_of(adaptive));
}

static double bounded(const rsp_adaptive *adaptive, double rate)
{
    return within(rate, 1 / (LONGEST_INTERVAL * adaptive->patience), 1e8);
}

/* The slots, from Little's law, stop a sudden queue at once, where the rate would take a round. */
static void set_rate(rsp_adaptive *adaptive, double rate, respite_time now)
{
    if (!adaptive->has_helped && adaptive->checked > 0 && adaptive->checked <= ATTEMPTS_HURRIED)
        rate = most(rate, 1 / adaptive->patience);
    rate = adaptive->rate = bounded(adaptive, rate);
    double allowance = allowance_of(adaptive);
    double latency = adaptive->is_draining ? adaptive->patience : adaptive->base + 0.6 * allowance;
    double burst = most(allowance, 1 / rate) * (1 + adaptive->calm);
    rsp_limit *limit = &adaptive->limit;
    limit->slots = (int64_t)least(rate * latency, INT32_MAX) + 2;
    limit->pacer.interval = from_seconds(1 / rate);
    limit->pacer.burst = adaptive->is_draining ? 0 : from_seconds(burst);
    limit->pacer.lead = limit->pacer.interval / 2;
    rsp_limit_serve(limit, now);
}

static void release(rsp_adaptive *adaptive, respite_time now)
{
    adaptive->is_engaged = false;
    adaptive->limit.is_paced = false;
    adaptive->limit.slots = INT64_MAX;
    rsp_limit_serve(&adaptive->limit, now);
    rsp_overload_reset(&adaptive->overload);
}

static bool has_many_attempts(const rsp_adaptive *adaptive)
{
    return adaptive->capacity * adaptive->patience >= ATTEMPTS_TO_BE_SURE;
}

/*
 * The evidence was false, and is likely to recur. A caller with few attempts cannot be so sure of
 * that, if it has seen the limit help.
 */
static void dismiss(rsp_adaptive *adaptive, respite_time now)
{
    release(adaptive, now);
    bool is_sure = !adaptive->has_helped || has_many_attempts(adaptive);
    rsp_overload_doubt(&adaptive->overload,
                       now + from_seconds(is_sure ? DOUBT * adaptive->patience : 0));
}

/* ---- Draining ---- */

static double mean_of(const rsp_round *round)
{
    return round->total / (double)round->count;
}

static bool was_silent(const rsp_round *round)
{
    return round->timeouts == round->count;
}

static bool is_falling(const rsp_adaptive *adaptive, respite_time now)
{
    double fall = mean_of(&adaptive->previous) - mean_of(&adaptive->round);
    return fall > in_seconds(now - adaptive->round.began) / 10;
}

static void drain(rsp_adaptive *adaptive, double capacity, respite_time now)
{
    adaptive->is_draining = true;
    adaptive->capacity = capacity;
    adaptive->round = (rsp_round){.began = now};
    adaptive->samples = 0;
    adaptive->calm = 0;
    double rate = WHILE_SILENT * capacity;
    set_rate(adaptive, within(1 / adaptive->patience, rate, 2 * rate), now);
}

static void end_draining_round(rsp_adaptive *adaptive, respite_time now)
{
    const rsp_round *round = &adaptive->round;
    const rsp_round *previous = &adaptive->previous;
    if (was_silent(round)) {
        if (adaptive->samples > 0) /* the queue came back, so the estimate was too high */
            adaptive->capacity *= 0.8;
        adaptive->samples = 0;
        bool is_low = adaptive->rate < WHILE_SILENT * adaptive->capacity;
        double lowest = adaptive->may_be_hang ? least(0.4 / adaptive->patience, adaptive->rate) : 0;
        set_rate(adaptive, most(adaptive->rate * (is_low ? 0.9 : 0.7), lowest), now);
        return;
    }
    adaptive->samples += round->count;
    if (was_silent(previous) || (double)adaptive->samples < FEWEST_MEASURED ||
        is_falling(adaptive, now)) {
        set_rate(adaptive, most(adaptive->rate, WHILE_MEASURING * adaptive->capacity), now);
        return;
    }
    int64_t count = round->count + previous->count;
    adaptive->is_draining = false;
    adaptive->base = least(mean_of(round), (round->total + previous->total) / (double)count);
    if (adaptive->base > UNIMPROVED * adaptive->patience) {
        dismiss(adaptive, now);
        return;
    }
    adaptive->smoothed = adaptive->base;
    adaptive->samples = count / 2;
    adaptive->steady = WHEN_DRAINED * adaptive->capacity;
    set_rate(adaptive, adaptive->steady, now);
}

/* ---- Steering ---- */

/* A change and its opposite cancel out, so that noise does not wear the rate down. */
static double changed(double rate, double change)
{
    return change > 0 ? rate * (1 + least(change, 0.7)) : rate / (1 - most(change, -2));
}

/* How long it takes to see the effect of a change. */
static double lag_of(const rsp_adaptive *adaptive, double allowance)
{
    double latency =
        most(adaptive->base + allowance, least(mean_of(&adaptive->round), adaptive->smoothed));
    return most(latency, 1 / adaptive->steady);
}

/* The share of `span` that the round's attempts stand for. */
static double weight_in(const rsp_adaptive *adaptive, double span)
{
    return least((double)adaptive->round.count / adaptive->rate / span, 1);
}

/* An empty queue does not say how much room there is, so search, but never into timeouts. */
static double search(rsp_adaptive *adaptive, double unused, double lag)
{
    double weight = weight_in(adaptive, SEARCH_LAGS * lag);
    double calmer = (unused - (1 - NEARLY_EMPTY)) / NEARLY_EMPTY;
    adaptive->calm = within(adaptive->calm + weight * calmer, 0, CALMEST);
    double calm = most(adaptive->calm - 1, 0);
    double fastest = OVERSHOOT * headroom_of(adaptive) / (lag + 1.5 * adaptive->base);
    return weight * unused * least(GROWTH * calm * calm, fastest);
}

/* Workers that have become faster serve as many at once as before, and so more in a second. */
static void follow_speedup(rsp_adaptive *adaptive)
{
    double mean = mean_of(&adaptive->round);
    double gain = adaptive->base - mean;
    if (adaptive->samples < SETTLED || adaptive->steady * adaptive->base < 1 ||
        gain < adaptive->base / 3 ||
        gain * gain * (double)adaptive->round.count < 6 * adaptive->variance)
        return;
    double factor = least(adaptive->base / most(mean, 1e-6), 2);
    adaptive->steady = bounded(adaptive, adaptive->steady * factor);
    adaptive->base = adaptive->smoothed = adaptive->base / factor;
}

static void check_base(rsp_adaptive *adaptive, double excess, respite_time now)
{
    if (excess <= 0)
        adaptive->capacity = adaptive->steady;
    if (adaptive->steady * FRUITLESS_CUT > adaptive->capacity || is_falling(adaptive, now) ||
        was_silent(&adaptive->round))
        return;
    adaptive->base += (least(mean_of(&adaptive->round), adaptive->smoothed) - adaptive->base) / 2;
    adaptive->capacity *= 0.7;
}

static void end_steering_round(rsp_adaptive *adaptive, respite_time now)
{
    if (was_silent(&adaptive->round) && was_silent(&adaptive->previous)) {
        drain(adaptive, adaptive->steady, now);
        return;
    }
    follow_speedup(adaptive);
    double allowance = allowance_of(adaptive);
    double lag = lag_of(adaptive, allowance);
    double horizon = most(lag, ALLOWANCES_IN_HORIZON * allowance);
    double excess = mean_of(&adaptive->round) - adaptive->base - allowance;
    double change = search(adaptive, within(-excess / allowance, -2, 1), lag) -
                    INTEGRAL * weight_in(adaptive, horizon) * excess / horizon;

    /* A rate that holds no one back is not being tested, so it must not grow. */
    respite_time lately = adaptive->previous.began - from_seconds(2 * horizon);
    if (adaptive->limit.pacer.last_wanted >= lately ||
        adaptive->smoothed > adaptive->base + allowance)
        adaptive->steady = bounded(adaptive, changed(adaptive->steady, change));
    check_base(adaptive, excess, now);
    set_rate(adaptive, changed(adaptive->steady, -PROPORTIONAL * excess / horizon), now);
}

/* The variance is that of successive differences, which a queue's slow swings do not inflate. */
static void add_sample(rsp_adaptive *adaptive, double latency)
{
    double step = latency - adaptive->last_latency;
    adaptive->last_latency = latency;
    if (adaptive->is_draining)
        return;
    double samples = (double)++adaptive->samples;
    adaptive->smoothed +=
        (latency - adaptive->smoothed) / least(samples, samples_smoothed(adaptive));
    adaptive->variance += (step * step / 2 - adaptive->variance) / least(samples, 64);
    adaptive->base = least(adaptive->base, adaptive->smoothed);
}

/* ---- Observing ---- */

/* A queue times out long runs of attempts. Timeouts that alternate with answers are losses. */
static bool was_false_alarm(rsp_adaptive *adaptive, bool timed_out)
{
    adaptive->checked += adaptive->checked > 0 || !timed_out;
    adaptive->lone_timeouts += timed_out && adaptive->was_answered;
    adaptive->was_answered = !timed_out;
    /* Among many attempts, some alternate by chance as a queue falls past the timeout. */
    if (!adaptive->has_helped && !has_many_attempts(adaptive) && adaptive->lone_timeouts >= 2)
        return true;
    return adaptive->checked <= ATTEMPTS_CHECKED && adaptive->lone_timeouts >= 3 &&
           8 * adaptive->lone_timeouts >= adaptive->checked;
}

static void learn(rsp_adaptive *adaptive, const rsp_observation *seen)
{
    respite_time now = seen->ended;
    double latency = in_seconds(now - seen->started);
    /* A caller that left early says nothing of how long it would have waited. */
    if (seen->timed_out &&
        latency < least(adaptive->base + allowance_of(adaptive), adaptive->patience / 2))
        return;
    bool is_prompt = latency < adaptive->base + headroom_of(adaptive) / 3;
    if (adaptive->may_be_hang && !seen->timed_out && is_prompt) {
        adaptive->refuted_at = now;
        release(adaptive, now);
        return;
    }
    adaptive->may_be_hang &= seen->timed_out;
    adaptive->has_helped |= !seen->timed_out && latency < IMPROVED * adaptive->patience;
    if (was_false_alarm(adaptive, seen->timed_out)) {
        dismiss(adaptive, now);
        return;
    }
    if (seen->timed_out)
        adaptive->patience += (latency - adaptive->patience) / 8;
    else /* those that timed out may have been the impatient ones */
        adaptive->patience =
            most(adaptive->patience, least(2 * latency, in_seconds(seen->patience)));
    add_sample(adaptive, latency);
    rsp_round *round = &adaptive->round;
    round->count++;
    round->timeouts += seen->timed_out;
    round->total += latency;
    if (seen->started < round->began || now == round->began)
        return;
    if (adaptive->is_draining)
        end_draining_round(adaptive, now);
    else
        end_steering_round(adaptive, now);
    adaptive->previous = *round;
    *round = (rsp_round){.began = now};
}

static void engage(rsp_adaptive *adaptive, double capacity, const rsp_observation *seen)
{
    respite_time now = seen->ended;
    adaptive->patience = in_seconds(seen->timed_out ? now - seen->started : seen->patience);
    adaptive->base = in_seconds(adaptive->overload.usual);
    adaptive->variance = 0;
    adaptive->previous = (rsp_round){0};
    adaptive->checked = seen->timed_out ? 0 : ATTEMPTS_CHECKED; /* a climb leaves no doubt */
    adaptive->lone_timeouts = 0;
    adaptive->was_answered = adaptive->has_helped = false;
    /* If the silence returns soon after it let go, it was an overload after all. */
    bool has_returned = adaptive->refuted_at > 0 &&
                        in_seconds(now - adaptive->refuted_at) < SOON * adaptive->patience;
    adaptive->may_be_hang =
        seen->timed_out && now >= adaptive->overload.crowded_until && !has_returned;
    adaptive->needed_at = now;
    adaptive->limit.is_paced = true;
    drain(adaptive, capacity, now);
    adaptive->limit.pacer.last = now + adaptive->limit.pacer.lead;
    adaptive->is_engaged = true;
}

void rsp_adaptive_observe(rsp_adaptive *adaptive, const rsp_observation *seen)
{
    if (!adaptive->is_enabled)
        return;
    rsp_overload *overload = &adaptive->overload;
    double capacity = seen->ahead > 0 && !seen->timed_out ? rsp_overload_sample(overload, seen) : 0;
    if (capacity == 0 && !seen->timed_out && !rsp_adaptive_heeds_answers(adaptive))
        return;
    pthread_mutex_lock(adaptive->limit.lock);
    if (adaptive->is_engaged) {
        if (seen->was_limited)
            learn(adaptive, seen);
    } else if (adaptive->is_enabled) {
        if (seen->timed_out)
            capacity = rsp_overload_timed_out(overload, seen);
        else
            rsp_overload_answered(overload, seen);
        if (capacity > 0)
            engage(adaptive, capacity, seen);
    }
    pthread_mutex_unlock(adaptive->limit.lock);
}

void rsp_adaptive_configure(rsp_adaptive *adaptive, const rsp_limit_policy *policy)
{
    adaptive->is_enabled = policy->adaptive;
    adaptive->limit.queue_size = policy->queue;
    /* In an overload most who wait are refused. Those who are served need not have waited too. */
    adaptive->limit.newest_first = true;
    if (!policy->adaptive)
        release(adaptive, RSP_TIME_UNKNOWN);
}

void rsp_adaptive_advance(rsp_adaptive *adaptive, bool is_refusing, respite_time now)
{
    if (is_refusing) /* the timeouts so far were those of a dependency that is taken for dead */
        adaptive->overload.unanswered = 0;
    if (!adaptive->is_engaged)
        return;
    adaptive->needed_at =
        is_refusing ? now : rsp_max(adaptive->needed_at, adaptive->limit.pacer.last_wanted);
    double quiet = 4 * most(adaptive->patience, 2 / adaptive->rate);
    if (now - adaptive->needed_at > rsp_max(QUIET, from_seconds(quiet)))
        release(adaptive, now);
}
