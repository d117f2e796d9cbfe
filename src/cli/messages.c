/* Messages on stderr about one call: its failed attempts, its waits, and why it stopped. */
#include "cli/messages.h"

#include "base/units.h"
#include "cli/policy_source.h"
#include "cli/terminal.h"

#include <inttypes.h>

/* A call that stops with more time left than this has stopped early, and says why. */
#define NOTICEABLE (100 * RESPITE_MILLISECOND)

void cli_say_retry(const respite_policy *policy, unsigned attempt, const char *what,
                   respite_time sleep)
{
    cli_say(CLI_YELLOW, "attempt %u of %" PRId64 ": %s; retrying in %s", attempt,
            policy->retry.attempts, what, rsp_show_elapsed(sleep).text);
}

respite_time cli_show_countdown(const respite_policy *policy, unsigned next_attempt,
                                respite_time until, respite_time now)
{
    respite_time whole_seconds = (until - now) / RESPITE_SECOND * RESPITE_SECOND;
    if (whole_seconds <= 0) {
        cli_progress_clear();
        return until;
    }
    cli_progress("attempt %u of %" PRId64 " in %s", next_attempt, policy->retry.attempts,
                 rsp_show_duration(whole_seconds).text);
    return until - whole_seconds + 1;
}

static const char *usual_words(const cli_stop *stop)
{
    switch (stop->reason) {
    case RESPITE_REASON_CANCELLED:
        return "interrupted";
    case RESPITE_REASON_NOT_RETRYABLE:
        return "not retried, since it would end the same way";
    case RESPITE_REASON_UNSAFE:
        return "not retried, since that could apply it twice";
    case RESPITE_REASON_TOLD_NOT_TO:
        return "the server said not to retry";
    case RESPITE_REASON_ATTEMPTS:
        return "no attempts are left (raise --retry.attempts)";
    case RESPITE_REASON_RETRY_AFTER:
        return "the server asked for a wait that does not fit";
    case RESPITE_REASON_DEADLINE:
        return "too little time is left";
    case RESPITE_REASON_BREAKER:
        return "the breaker is open";
    case RESPITE_REASON_BUDGET:
        return "the retry budget is spent";
    case RESPITE_REASON_OVERLOAD:
        return "a limit refused it (raise --timeout.queue, --limit.concurrency or --limit.rate)";
    case RESPITE_REASON_LEDGER:
        return "the ledger did not allow it";
    default:
        return respite_reason_name(stop->reason);
    }
}

/* Where time ran short, says whose limit it was. */
static void explain(const respite_policy *policy, const cli_stop *stop, char *why, size_t size)
{
    bool hinted = stop->reason == RESPITE_REASON_RETRY_AFTER;
    if (stop->why || (!hinted && stop->reason != RESPITE_REASON_DEADLINE)) {
        snprintf(why, size, "%s", stop->why ? stop->why : usual_words(stop));
        return;
    }
    char cause[128];
    bool is_early = !hinted && stop->time_left > NOTICEABLE;
    const char *need = is_early ? " for a sleep and retry.min_time" : "";
    if (hinted && stop->retry_after > 0)
        snprintf(cause, sizeof cause, "the server asked for a wait of %s, which does not fit",
                 rsp_show_elapsed(stop->retry_after).text);
    else
        snprintf(cause, sizeof cause, "%s", usual_words(stop));
    if (stop->callers_deadline)
        snprintf(why, size, "%s before the caller's deadline (" CLI_TIMEOUT_VARIABLE ")%s", cause,
                 need);
    else
        snprintf(why, size, "%s in the %s allowed%s (raise --timeout.total%s)", cause,
                 rsp_show_duration(stop->total ? stop->total : policy->timeout.total).text, need,
                 is_early ? ", or lower --retry.min_time" : "");
}

void cli_say_stop(const respite_policy *policy, const cli_stop *stop)
{
    char why[640];
    explain(policy, stop, why, sizeof why);
    if (stop->attempts == 0)
        cli_say(CLI_RED, "no attempt was made: %s", why);
    else if (!stop->what)
        cli_say(CLI_RED, "%s", why);
    else if (policy->retry.attempts == 1 && stop->reason == RESPITE_REASON_ATTEMPTS && !stop->why)
        cli_say(CLI_RED, "%s", stop->what);
    else
        cli_say(CLI_RED, "attempt %u of %" PRId64 ": %s; %s", stop->attempts,
                policy->retry.attempts, stop->what, why);
}
