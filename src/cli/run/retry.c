/* Drives the engine with a command's attempts, and says what each ending means to it. */
#include "cli/run/retry.h"

#include "base/units.h"
#include "cli/messages.h"
#include "cli/policy_source.h"
#include "cli/terminal.h"
#include "engine/driver.h"
#include "policy/settings.h"

#include <stdlib.h>
#include <unistd.h>

typedef struct run {
    const cli_retry *retry;
    const respite_policy *policy;
    cli_job *job;
    respite_call call;
    cli_job_ending last;
    char what[640]; /* how the last attempt failed, in words */
    char why[640];  /* why no attempt like it could do better; or empty */
} run;

static void export_number(const char *name, int64_t value)
{
    setenv(name, rsp_show_decimal(value, 1).text, 1);
}

/* As in `respite run -- yes | head`. */
static bool stdout_has_no_reader(void)
{
    struct pollfd output = {STDOUT_FILENO};
    return poll(&output, 1, 0) == 1 && (output.revents & (POLLERR | POLLHUP));
}

static const char *limit_met(const run *self, respite_time deadline)
{
    bool cut_short = deadline >= rsp_call_deadline(&self->call);
    if (cut_short && deadline < rsp_call_total_deadline(&self->call))
        return "the caller's deadline, " CLI_TIMEOUT_VARIABLE;
    if (!cut_short || !rsp_policy_is_given(self->policy, "timeout.total"))
        return "raise --timeout.attempt";
    bool both = self->policy->timeout.attempt >= self->policy->timeout.total;
    return both && rsp_policy_is_given(self->policy, "timeout.attempt")
               ? "raise --timeout.attempt and --timeout.total"
               : "raise --timeout.total";
}

static void describe(run *self, respite_time allowed, const char *limit)
{
    const cli_job_ending *last = &self->last;
    size_t room = sizeof self->what;
    if (last->timed_out)
        snprintf(self->what, room, "timed out after %s (%s)", rsp_show_elapsed(allowed).text,
                 limit);
    else if (last->signal)
        snprintf(self->what, room, "ended by signal %d (%s)", last->signal,
                 strsignal(last->signal));
    else
        snprintf(self->what, room, "exit %d", last->status);

    size_t used = strlen(self->what);
    if (last->killed)
        snprintf(self->what + used, room - used, ", killed %s later (raise --kill-after)",
                 rsp_show_duration(self->job->kill_after).text);
}

/* Fills in `why`, if anything rules out another attempt. */
static bool rules_out_retry(run *self)
{
    int status = self->last.status;
    const respite_error *input = &self->job->input.lost;
    size_t room = sizeof self->why;
    if (status == CLI_RUN_CANNOT_RUN || status == CLI_RUN_NOT_FOUND)
        snprintf(self->why, room, "a command that cannot be found or run is never retried");
    else if (!self->retry->on_exit[status])
        snprintf(self->why, room, "not retried, since --on-exit does not list %d", status);
    else if (self->last.survived)
        snprintf(self->why, room, "not retried, since some of it is still running");
    else if (input->code != RESPITE_OK)
        snprintf(self->why, room, "not retried, since stdin could not be kept: %s%s",
                 input->message,
                 input->code == RESPITE_ERROR_INVALID ? " (raise --retry.buffer)" : "");
    else if (stdout_has_no_reader())
        snprintf(self->why, room, "not retried, since nothing is reading stdout");
    return self->why[0] != '\0' || self->last.fault.code != RESPITE_OK;
}

static respite_ending judge(run *self)
{
    if (self->last.status == 0)
        return respite_ending_of(RESPITE_HEALTHY);
    respite_ending ending =
        respite_ending_of(rules_out_retry(self) ? RESPITE_BROKEN : RESPITE_LOST);
    if (self->last.timed_out)
        ending.facts |= RESPITE_FACT_TIMED_OUT;
    if (self->job->signals.interrupt)
        ending.facts |= RESPITE_FACT_ABANDONED;
    return ending;
}

static void attempt(run *self, respite_time deadline, respite_time now)
{
    unsigned number = respite_call_attempts(&self->call);
    export_number("RESPITE_ATTEMPT", number);
    export_number(CLI_TIMEOUT_VARIABLE, rsp_max(1, (deadline - now) / RESPITE_MILLISECOND));
    self->last = cli_job_attempt(self->job, deadline, number == self->policy->retry.attempts);

    describe(self, deadline - now, limit_met(self, deadline));
    respite_ending ending = judge(self);
    respite_finish(&self->call, 0, &ending, respite_now());
}

static void back_off(run *self, respite_time until, respite_time now)
{
    cli_signals *signals = &self->job->signals;
    unsigned next = respite_call_attempts(&self->call) + 1;
    bool counting = !self->retry->quiet;
    do {
        cli_job_wait(self->job,
                     counting ? cli_show_countdown(self->policy, next, until, now) : until);
        now = respite_now();
    } while (now < until && !signals->interrupt);
    cli_progress_clear();

    if (signals->interrupt) {
        self->last = (cli_job_ending){CLI_EXIT_SIGNALLED + signals->interrupt, signals->interrupt};
        respite_cancel(&self->call, now);
    }
}

static void on_event(const respite_event *event, void *context)
{
    const run *self = context;
    if (event->kind == RESPITE_EVENT_SLEEP && !self->retry->quiet)
        cli_say_retry(self->policy, event->attempt, self->what, event->duration);
}

static void tell_why_it_stopped(const run *self)
{
    const cli_job_ending *last = &self->last;
    bool lost_reader = last->status == CLI_EXIT_SIGNALLED + SIGPIPE && stdout_has_no_reader();
    bool interrupted = last->signal != 0 && last->signal == self->job->signals.interrupt;
    cli_stop stop = {
        .reason = respite_call_reason(&self->call),
        .attempts = respite_call_attempts(&self->call),
        .what = interrupted ? NULL : self->what,
        .callers_deadline = rsp_call_met_callers_deadline(&self->call),
        .time_left = rsp_call_deadline(&self->call) - respite_now(),
    };
    if (stop.reason == RESPITE_REASON_NOT_RETRYABLE)
        stop.why = self->why;

    if (last->fault.code != RESPITE_OK)
        cli_say(CLI_RED, "%s", last->fault.message);
    else if (last->exec_errno)
        cli_say(CLI_RED, "cannot run \"%s\": %s", self->job->argv[0], strerror(last->exec_errno));
    else if (last->status != 0 && !lost_reader && !self->retry->quiet)
        cli_say_stop(self->policy, &stop);
}

cli_job_ending cli_retry_job(const cli_retry *retry, cli_job *job)
{
    run self = {retry, retry->policy, job};
    self.last.status = CLI_RUN_TIMED_OUT; /* should there be no time for any attempt */
    respite_on_event(retry->dependency, on_event, &self);

    respite_time now = respite_now();
    respite_begin_at(&self.call, retry->dependency, RESPITE_REPEATABLE, now);
    respite_set_policy(&self.call, retry->policy);
    respite_set_deadline(&self.call, cli_callers_deadline(now));
    for (respite_step step; (step = respite_poll(&self.call, now)).action != RESPITE_ACTION_STOP;
         now = respite_now()) {
        if (step.action == RESPITE_ACTION_ATTEMPT)
            attempt(&self, step.until, now);
        else
            back_off(&self, step.until, now);
    }
    respite_end(&self.call);
    respite_on_event(retry->dependency, NULL, NULL);
    tell_why_it_stopped(&self);
    return self.last;
}
