/* What `respite call` tells a person, on stderr. */
#ifndef CLI_CALL_REPORTER_H
#define CLI_CALL_REPORTER_H

#include "cli/call/plan.h"

typedef struct cli_call_reporter {
    const cli_call_target *target;
    const respite_response *response; /* as it is being filled in */
    const char *ledger_name;          /* or NULL */
    bool quiet;                       /* say nothing of retries */
    respite_time callers_deadline, began;
    respite_time retry_after; /* what the last answer asked for */
} cli_call_reporter;

void cli_call_reporter_on_event(cli_call_reporter *reporter, const respite_event *event);

void cli_call_reporter_show(const cli_call_reporter *reporter, const respite_progress *progress);

/*
 * Says why a call did not succeed, and what to do if its outcome is unknown. `local_error` says
 * more than the response can of a failing callback.
 */
void cli_call_reporter_end(const cli_call_reporter *reporter, const respite_error *local_error);

/* How the last attempt that counted went wrong; NULL if there was none. */
const char *cli_call_last_failure(const respite_response *response);

/* trace.c: for -v, has libcurl show the headers that pass, less their secrets. */
void cli_call_trace(CURL *easy);

#endif
