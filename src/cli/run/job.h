/* The command of `respite run`, and one attempt at it from its start to its last process's end. */
#ifndef CLI_RUN_JOB_H
#define CLI_RUN_JOB_H

#include "cli/interrupt.h"
#include "cli/run/capture.h"
#include "cli/run/input.h"
#include "cli/run/signals.h"

/* The statuses that timeout(1) and the shell use. */
enum {
    CLI_RUN_TIMED_OUT = 124,
    CLI_RUN_OUR_FAULT = 125,
    CLI_RUN_CANNOT_RUN = 126,
    CLI_RUN_NOT_FOUND = 127,
    CLI_RUN_STATUSES = 256
};

typedef struct cli_job {
    char *const *argv;
    respite_time kill_after;
    cli_signals signals;
    cli_input input;
    cli_capture output;
    cli_group group;
} cli_job;

typedef struct cli_job_ending {
    int status;          /* what we exit with, if this attempt is the last */
    int signal;          /* the one that the command died of, or 0 */
    int exec_errno;      /* why it never started, or 0 */
    bool timed_out;      /* it was still running at its deadline */
    bool killed;         /* some of it outlasted --kill-after */
    bool survived;       /* and even KILL */
    respite_error fault; /* what went wrong on our side; RESPITE_OK if nothing did */
} cli_job_ending;

cli_job_ending cli_job_attempt(cli_job *job, respite_time deadline, bool last);

/* Waits until something has happened and been dealt with, or until `until`. */
void cli_job_wait(cli_job *job, respite_time until);

#endif
