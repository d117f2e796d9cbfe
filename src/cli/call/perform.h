/* The call to one URL: from its request to its exit status. */
#ifndef CLI_CALL_PERFORM_H
#define CLI_CALL_PERFORM_H

#include "cli/call/output.h"
#include "cli/call/plan.h"

/* What the calls of one command line share. */
typedef struct cli_call_context {
    const cli_arguments *arguments;
    cli_call_plan *plan;
    respite_dependency *dependency;
    struct respite_ledger *ledger; /* or NULL */
    respite_canceller *canceller;
    const volatile sig_atomic_t *interruption;
    respite_time callers_deadline;
    cli_output *report, *dump; /* either may be closed */
} cli_call_context;

/* Returns the exit status, having said why if it is not 0. It may fire the canceller. */
int cli_call_perform(const cli_call_context *context, const cli_call_target *target);

#endif
