/* Drives the engine with a command's attempts, and says what each ending means to it. */
#ifndef CLI_RUN_RETRY_H
#define CLI_RUN_RETRY_H

#include "cli/run/job.h"

typedef struct cli_retry {
    respite_dependency *dependency;
    const respite_policy *policy;
    bool on_exit[CLI_RUN_STATUSES]; /* the statuses that are worth another attempt */
    bool quiet;
} cli_retry;

/* Returns how the last attempt ended, or the interruption or deadline that came in its place. */
cli_job_ending cli_retry_job(const cli_retry *retry, cli_job *job);

#endif
