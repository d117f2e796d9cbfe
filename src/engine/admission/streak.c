#include "engine/admission/streak.h"

#include "base/units.h"

#define WINDOWS_REMEMBERED 6
#define FADE (15.0 / 16)

/* By chance, fewer than one streak in 100,000 is this many times the recent longest. */
#define MARGIN 8

/* So many failures in a row are enough whatever came before: under 1% of attempts succeed. */
#define ALWAYS_DECISIVE 400

static void begin(rsp_streak *streak, respite_time window, respite_time now)
{
    streak->usual *= FADE;
    if (streak->usual < (double)streak->length)
        streak->usual = (double)streak->length;
    if (now - streak->last > WINDOWS_REMEMBERED * window)
        streak->usual = 0;
    streak->length = 1;
    streak->began = now;
}

void rsp_streak_add(rsp_streak *streak, respite_time started, bool broke_off, respite_time window,
                    respite_time now)
{
    /* One restart cuts many streams and long polls at once. Together they are one failure. */
    bool is_old = (broke_off || now - started > window) && started < streak->began;
    if (streak->state == RSP_STREAK_ENDED)
        begin(streak, window, now);
    else if (!is_old)
        streak->length++;
    streak->state = broke_off ? RSP_STREAK_OF_BREAKS : RSP_STREAK_OF_FAILURES;
    streak->last = now;
}

void rsp_streak_forget(rsp_streak *streak)
{
    streak->length = 0;
    streak->usual = 0;
}

bool rsp_streak_is_decisive(const rsp_streak *streak, int64_t min_attempts)
{
    int64_t least = (min_attempts + 1) / 2;
    return streak->length >= least + rsp_min((int64_t)(MARGIN * streak->usual), ALWAYS_DECISIVE);
}
