#include "engine/admission/overload.h"

#include "base/units.h"

/* `usual` follows a lasting rise in about this time, so a queue that builds up stands out. */
#define MEMORY (20 * RESPITE_SECOND)
#define FEWEST_SAMPLES 3

/* The way from the usual latency to a timeout has this many steps, and a climb covers several. */
#define STEPS 12
#define STEPS_CLIMBED 3
#define SHORTEST_CLIMB 10
/* A queue's wait grows faster than the clock only by the factor of its load. */
#define STEEPEST 16

/* Where attempts are lost at any load, chance makes runs of timeouts, so more are needed. */
#define LOSS_WEIGHT (1.0 / 16)
#define TIMEOUTS_IF_ALL_LOST 40

#define FEWEST_TIMEOUTS 3
#define MOST_TIMEOUTS 64

/* Timeouts that are further apart than this are too few for a breaker with its defaults. */
#define SPARSE (RESPITE_SECOND / 2)
#define SILENT_TIMEOUTS 5
#define LONGEST_SILENCE (10 * RESPITE_SECOND)

static double per_second(double count, respite_time span)
{
    return count * (double)RESPITE_SECOND / (double)span;
}

/* Moves a mean that remembers for about `memory` towards a sample, `elapsed` after the last. */
static respite_time follow(respite_time mean, respite_time sample, respite_time elapsed,
                           respite_time memory)
{
    double weight = (double)elapsed / (double)(elapsed + memory);
    return mean + (respite_time)((double)(sample - mean) * weight);
}

static void follow_latency(rsp_overload *overload, respite_time latency, respite_time now)
{
    respite_time usual = overload->samples++ > 0 ? overload->usual : latency;
    respite_time elapsed = rsp_max(now - overload->sampled_at, 0);
    overload->sampled_at = now;
    overload->recent =
        follow(overload->recent, latency, elapsed, usual / 2 + 50 * RESPITE_MILLISECOND);
    overload->usual = latency < usual ? (usual + latency) / 2
                                      : follow(usual, rsp_min(latency, 2 * usual),
                                               rsp_min(elapsed, MEMORY / 8), MEMORY);
}

/* A sample adds at most one step, so a dependency that has suddenly become slow does not climb. */
static bool has_climbed(rsp_climb *climb, respite_time started, respite_time latency,
                        respite_time step)
{
    if (started <= climb->last_start) /* overtaken, so it was slow for reasons of its own */
        return false;
    respite_time change = latency - climb->last_latency;
    bool is_gradual = change >= -step && change <= step + STEEPEST * (started - climb->last_start);
    climb->last_start = started;
    climb->last_latency = latency;
    /* One jump may be our own process stalling, so it only sets the climb back. */
    climb->rise = is_gradual ? climb->rise + rsp_min(change, step) : climb->rise / 2;
    climb->length = is_gradual ? climb->length + 1 : climb->length / 3;
    if (climb->length > 0 && climb->rise > (started - climb->first_start) / 50)
        return climb->length >= SHORTEST_CLIMB && climb->rise >= STEPS_CLIMBED * step;
    climb->first_start = started;
    climb->first_latency = latency;
    climb->rise = climb->length = 0;
    return false;
}

double rsp_overload_sample(rsp_overload *overload, const rsp_observation *answer)
{
    respite_time latency = rsp_max(answer->ended - answer->started, RSP_MICROSECOND);
    follow_latency(overload, latency, answer->ended);
    overload->lossy = overload->lossy * (1 - LOSS_WEIGHT);
    rsp_climb *climb = &overload->climb;
    respite_time room = answer->patience - overload->usual;
    if (room <= 0 || !has_climbed(climb, answer->started, latency, room / STEPS) ||
        answer->ended < overload->doubted_until)
        return 0;

    /* The wait is still growing by both measures: the climb's slope, and our own attempts. */
    double by_slope = 1 + (double)(latency - climb->first_latency) /
                              (double)rsp_max(answer->started - climb->first_start, 1);
    double by_count = (double)answer->in_flight / (double)answer->ahead;
    respite_time nearly_timeout = answer->patience - room / STEPS;
    double growth_to_timeout = (double)nearly_timeout / (double)latency;
    if (by_slope < growth_to_timeout || by_count < growth_to_timeout || answer->in_flight <= 1)
        return 0;
    return per_second((double)answer->ahead, latency); /* Little's law */
}

void rsp_overload_reset(rsp_overload *overload)
{
    overload->served = 0;
    overload->excess = overload->unanswered = 0;
    overload->has_timeouts = false;
}

void rsp_overload_doubt(rsp_overload *overload, respite_time until)
{
    overload->doubted_until = until;
    overload->crowded_until = 0;
    overload->lossy = 1;
}

static int64_t timeouts_by_chance(const rsp_overload *overload)
{
    return (int64_t)(TIMEOUTS_IF_ALL_LOST * overload->lossy);
}

static void note_loss(rsp_overload *overload)
{
    overload->lossy = overload->lossy + (1 - overload->lossy) * LOSS_WEIGHT;
}

void rsp_overload_answered(rsp_overload *overload, const rsp_observation *answer)
{
    if (overload->unanswered > 0 && answer->ahead > 0)
        note_loss(overload);
    overload->unanswered = 0;
    /* Where later attempts overtake those that time out, only a few answers refute a queue. */
    overload->excess -= 1 + timeouts_by_chance(overload) / 4;
    if (overload->excess <= 0)
        rsp_overload_reset(overload);
}

/* A caller with few calls may see no slow answer at all before the timeouts begin. */
static bool has_been_silent(const rsp_overload *overload, respite_time waited, respite_time now)
{
    respite_time silence = now - overload->silent_since;
    bool is_sparse = overload->unanswered * SPARSE < silence + waited;
    return overload->unanswered >= SILENT_TIMEOUTS + timeouts_by_chance(overload) &&
           silence >= waited && (is_sparse || silence >= LONGEST_SILENCE);
}

double rsp_overload_timed_out(rsp_overload *overload, const rsp_observation *timeout)
{
    respite_time now = timeout->ended;
    respite_time waited = now - timeout->started;
    respite_time usual = overload->samples >= FEWEST_SAMPLES ? overload->usual : 0;
    /* An impatient caller shows nothing, and one with an attempt at a time holds itself back. */
    if (waited <= usual + usual / 8 || timeout->in_flight <= 1)
        return 0;
    if (timeout->ahead > 0 && timeout->started < overload->climb.last_start)
        note_loss(overload);
    overload->has_timeouts = true;
    if (overload->unanswered++ == 0)
        overload->silent_since = now;
    if (overload->recent > usual + (waited - usual) / 3 && now >= overload->doubted_until)
        overload->crowded_until = now + 2 * waited;
    double in_flight = (double)timeout->in_flight;
    if (now >= overload->crowded_until)
        return has_been_silent(overload, waited, now) ? per_second(in_flight / 3, waited) : 0;

    if (overload->excess == 0)
        overload->excess_since = now;
    double served = (double)(timeout->ahead - ++overload->excess);
    if (overload->served == 0 && timeout->ahead > 0)
        overload->served = served > 0.5 ? served : 0.5;
    int64_t needed = FEWEST_TIMEOUTS + timeouts_by_chance(overload) + timeout->in_flight / 8;
    /* Attempts that all end at one moment were cut off, as when their caller has exited. */
    if (overload->served == 0 || overload->excess < rsp_min(needed, MOST_TIMEOUTS) ||
        now - overload->excess_since < waited / 32)
        return 0;
    return per_second(overload->served, waited);
}
