/* Messages on stderr about one call: its failed attempts, its waits, and why it stopped. */
#ifndef CLI_MESSAGES_H
#define CLI_MESSAGES_H

#include "policy/policy.h"

/* In each function, `what` is the way an attempt failed: "503 Service Unavailable", "exit 7". */

/* "attempt 1 of 3: WHAT; retrying in 240ms" */
void cli_say_retry(const respite_policy *policy, unsigned attempt, const char *what,
                   respite_time sleep);

/*
 * Draws "attempt 2 of 3 in 12s" on a terminal, while a second or more is left of the sleep that
 * ends at `until`. Returns when to call it again, which is `until` at the latest.
 */
respite_time cli_show_countdown(const respite_policy *policy, unsigned next_attempt,
                                respite_time until, respite_time now);

/* A call that did not succeed. */
typedef struct cli_stop {
    respite_reason reason;
    unsigned attempts;
    const char *what;         /* how the last attempt failed; NULL if there was none */
    respite_time retry_after; /* the wait that the last answer asked for, or 0 */
    bool callers_deadline;    /* the deadline that it met came from RESPITE_TIMEOUT_MS */
    respite_time time_left;   /* until that deadline */
    respite_time total;       /* the limit to name in place of timeout.total; or 0 */
    const char *why;          /* replaces the usual words for `reason`; or NULL */
} cli_stop;

/* "attempt 3 of 3: WHAT; no attempts are left (raise --retry.attempts)" */
void cli_say_stop(const respite_policy *policy, const cli_stop *stop);

#endif
