/*
 * One attempt at the command, from its start to its last process's end. Attempts must not overlap,
 * so one that fails is over only when its whole group is gone. One that succeeds may leave a
 * server running.
 */
#include "cli/run/job.h"

#include "base/clock.h"
#include "base/units.h"
#include "cli/descriptors.h"

#include <errno.h>
#include <sys/wait.h>

/* For what outlives the command only to pass on its last output, such as `> >(tee log)`. */
#define LINGER (100 * RESPITE_MILLISECOND)

/* KILL fails on another user's process, and waits for one that is stuck in the kernel. */
#define KILL_PATIENCE (5 * RESPITE_SECOND)

/* When each step towards ending the group is due. A step that was taken is RESPITE_NEVER. */
typedef struct escalation {
    respite_time term, kill, give_up;
} escalation;

void cli_job_wait(cli_job *job, respite_time until)
{
    enum { SIGNALS, INPUT, OUTPUT };
    struct pollfd watched[] = {
        [SIGNALS] = {job->signals.fd, POLLIN},
        [INPUT] = cli_input_interest(&job->input),
        [OUTPUT] = {job->output.pipe, POLLIN},
    };
    if (poll(watched, RSP_COUNT(watched), rsp_ms_until(until, respite_now())) <= 0)
        return;
    if (watched[INPUT].revents)
        cli_input_pump(&job->input, watched[INPUT].revents);
    if (watched[OUTPUT].revents)
        cli_capture_pump(&job->output);
    if (watched[SIGNALS].revents)
        cli_signals_forward(&job->signals, &job->group);
}

static bool start(cli_job *job, bool last, cli_job_ending *ending)
{
    cli_launch launch = {job->argv, -1, -1, &job->signals.mask};
    bool created = cli_input_begin(&job->input, last, &launch.input) &&
                   cli_capture_begin(&job->output, &launch.output) &&
                   cli_group_create(&job->group, &launch);
    if (!created)
        rsp_fail(&ending->fault, RESPITE_ERROR_SYSTEM, "cannot start a process: %s",
                 strerror(errno));
    cli_close(&launch.input);
    cli_close(&launch.output);
    if (!created)
        return false;
    if (job->signals.tty.wanted)
        cli_tty_lend(&job->signals.tty, job->group.id);
    ending->exec_errno = cli_group_start(&job->group);
    return true;
}

static bool has_fault(const cli_job *job)
{
    return job->input.unreadable || job->output.lost.code != RESPITE_OK;
}

/* At the terminal, Ctrl-C may mean no more to the command than "forget this line". */
static bool was_told_to_end(const cli_job *job)
{
    return job->signals.interrupt != 0 && !job->signals.witnessed;
}

static bool succeeded(const cli_job *job, const cli_job_ending *ending)
{
    return job->group.exited && job->group.status == 0 && !ending->timed_out && !has_fault(job) &&
           !was_told_to_end(job);
}

/* Brings steps forward for what has happened. */
static void plan(const cli_job *job, escalation *due, respite_time now)
{
    if (was_told_to_end(job) && due->give_up == RESPITE_NEVER) {
        due->kill = rsp_min(due->kill, rsp_add(now, job->kill_after));
        if (job->signals.interrupt == SIGTERM)
            due->term = RESPITE_NEVER;
    }
    if (due->term != RESPITE_NEVER && (job->group.exited || has_fault(job)))
        due->term = rsp_min(due->term, now + LINGER);
}

static void escalate(cli_job *job, escalation *due, respite_time now, cli_job_ending *ending)
{
    if (now >= due->kill) {
        ending->killed = true;
        cli_group_dismiss_witness(&job->group);
        cli_group_signal(&job->group, SIGKILL);
        *due = (escalation){RESPITE_NEVER, RESPITE_NEVER, now + KILL_PATIENCE};
    } else if (now >= due->term) {
        ending->timed_out = !job->group.exited;
        cli_group_signal(&job->group, SIGTERM);
        cli_group_signal(&job->group, SIGCONT);
        due->term = RESPITE_NEVER;
        due->kill = rsp_min(due->kill, rsp_add(now, job->kill_after));
    } else if (now >= due->give_up) {
        ending->survived = true;
    }
}

static void supervise(cli_job *job, respite_time deadline, cli_job_ending *ending)
{
    escalation due = {deadline, RESPITE_NEVER, RESPITE_NEVER};
    while (!ending->survived) {
        cli_job_wait(job, rsp_min(due.term, rsp_min(due.kill, due.give_up)));
        respite_time now = respite_now();
        if (succeeded(job, ending) ? job->output.pipe < 0 || now >= due.term
                                   : cli_group_is_empty(&job->group))
            return;
        plan(job, &due, now);
        escalate(job, &due, now, ending);
    }
}

static void leave_group(cli_job *job, cli_job_ending *ending)
{
    cli_group_dismiss_witness(&job->group);
    cli_signals_forward(&job->signals, &job->group);

    int status = job->group.exited ? job->group.status : W_EXITCODE(0, SIGKILL);
    ending->signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
    ending->status = ending->signal ? CLI_EXIT_SIGNALLED + ending->signal : WEXITSTATUS(status);
    if (ending->timed_out)
        ending->status = CLI_RUN_TIMED_OUT;
    job->group = (cli_group){0};

    cli_tty_take_back(&job->signals.tty);
    if (ending->signal || ending->timed_out)
        cli_tty_restore_modes(&job->signals.tty);
}

cli_job_ending cli_job_attempt(cli_job *job, respite_time deadline, bool last)
{
    cli_job_ending ending = {0};
    if (start(job, last, &ending)) {
        supervise(job, deadline, &ending);
        leave_group(job, &ending);
    }
    cli_input_end(&job->input);
    cli_capture_end(&job->output);

    if (has_fault(job)) {
        ending.fault = job->input.unreadable ? job->input.lost : job->output.lost;
        rsp_error_context(&ending.fault, "%s",
                          job->input.unreadable ? "cannot read stdin" : "cannot capture stdout");
    }
    if (ending.fault.code != RESPITE_OK)
        ending.status = CLI_RUN_OUR_FAULT;
    return ending;
}
