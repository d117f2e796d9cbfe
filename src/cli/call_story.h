/* What `respite call` tells a person, on stderr. */
#ifndef CLI_CALL_STORY_H
#define CLI_CALL_STORY_H

#include "cli/call.h"

typedef struct cli_call_story {
    const cli_call_plan *plan;
    const respite_response *response; /* as it is being filled in */
    const char *ledger_name;          /* or NULL */
    bool quiet;                       /* say nothing of retries */
    respite_time callers_deadline, began;
    respite_time retry_after; /* what the last answer asked for */
} cli_call_story;

/* The dependency's listener. Its context is the story. */
void cli_call_story_hear(const respite_event *event, void *context);

void cli_call_story_show(const cli_call_story *story, const respite_progress *progress);

/*
 * Says why a call did not succeed, and what to do if its outcome is unknown. `local_error` says
 * more than the response can of a failing callback.
 */
void cli_call_story_end(const cli_call_story *story, const respite_error *local_error);

/* call_trace.c: for -v, has libcurl show the headers that pass, less their secrets. */
void cli_call_trace(CURL *easy);

#endif
