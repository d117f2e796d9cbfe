/* Signals and job control for `respite run`. */
#include "cli/run/signals.h"

#include "base/text.h"
#include "cli/descriptors.h"

#include <sys/signalfd.h>
#include <unistd.h>

/* What a batch of signals asks of the job as a whole. */
typedef struct job_control {
    int ours;    /* a stop signal that reached our group */
    int theirs;  /* one that reached the command's */
    bool resume; /* we have been continued */
} job_control;

static bool is_ignored(int number)
{
    struct sigaction action;
    return sigaction(number, NULL, &action) == 0 && action.sa_handler == SIG_IGN;
}

static bool is_stop(int number)
{
    return number == SIGTSTP || number == SIGTTIN || number == SIGTTOU;
}

static bool is_interrupt(int number)
{
    return number == SIGHUP || number == SIGINT || number == SIGQUIT || number == SIGTERM;
}

bool cli_signals_open(cli_signals *signals)
{
    static const int forwarded[] = {SIGHUP,  SIGINT,  SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2,
                                    SIGALRM, SIGTSTP, SIGTTIN, SIGTTOU, SIGCONT, SIGWINCH};
    sigset_t set;
    sigemptyset(&set);
    for (size_t i = 0; i < RSP_COUNT(forwarded); i++)
        if (!is_ignored(forwarded[i])) /* as under nohup */
            sigaddset(&set, forwarded[i]);
    sigaddset(&set, SIGCHLD);
    sigaddset(&set, CLI_SIGNAL_WITNESSED);
    sigaddset(&set, SIGPIPE); /* these two become errors from write() */
    sigaddset(&set, SIGXFSZ);
    signal(SIGCHLD, SIG_DFL); /* ignoring it would discard the command's exit status */

    *signals = (cli_signals){.fd = signalfd(-1, &set, SFD_NONBLOCK | SFD_CLOEXEC)};
    if (signals->fd < 0)
        return false;
    sigprocmask(SIG_BLOCK, &set, &signals->mask);
    cli_tty_open(&signals->tty);
    return true;
}

static void interrupt(cli_signals *signals, int number, bool witnessed)
{
    signals->interrupt = number;
    signals->witnessed = witnessed;
}

static void on_witnessed(cli_signals *signals, int number, job_control *control)
{
    if (is_stop(number))
        control->theirs = number;
    else if (signals->tty.borrower != 0 && !is_ignored(number))
        interrupt(signals, number, true);
}

static void on_signal(cli_signals *signals, cli_group *group, const struct signalfd_siginfo *info,
                      job_control *control)
{
    int number = (int)info->ssi_signo;
    if (number == CLI_SIGNAL_WITNESSED) {
        on_witnessed(signals, info->ssi_int, control);
    } else if (number == SIGCHLD) {
        int stopped_by = cli_group_reap(group);
        control->theirs = is_stop(stopped_by) ? stopped_by : control->theirs;
    } else if (number == SIGCONT) {
        control->resume = true;
    } else if (is_stop(number)) {
        control->ours = number;
    } else if (is_interrupt(number)) {
        interrupt(signals, number, false);
        cli_group_signal(group, number);
        cli_group_signal(group, SIGCONT);
    } else if (number != SIGPIPE && number != SIGXFSZ) {
        cli_group_signal(group, number);
    }
}

static job_control read_signals(cli_signals *signals, cli_group *group)
{
    job_control control = {0};
    struct signalfd_siginfo info;
    while (read(signals->fd, &info, sizeof info) == sizeof info)
        on_signal(signals, group, &info, &control);
    return control;
}

/*
 * Stops `whom`, which includes us, and returns whether we were then continued. We were not if no
 * shell could do that, since the kernel then discards the signal.
 */
static bool stop(cli_signals *signals, cli_group *group, pid_t whom, int number)
{
    cli_tty_take_back(&signals->tty);
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, number);
    kill(whom, number);
    sigprocmask(SIG_UNBLOCK, &set, NULL);
    sigprocmask(SIG_BLOCK, &set, NULL);
    return read_signals(signals, group).resume; /* other news of the same stop is stale now */
}

/* Each of these two returns whether the command should now go on. */

static bool on_our_stop(cli_signals *signals, cli_group *group, int number)
{
    if (number != SIGTSTP && signals->tty.borrower != 0) {
        /* A neighbour in our pipeline needs the terminal back. */
        signals->tty.wanted = false;
        cli_tty_take_back(&signals->tty);
        kill(0, SIGCONT);
        return false;
    }
    cli_group_signal(group, SIGTSTP);
    stop(signals, group, getpid(), number);
    return true;
}

static bool on_their_stop(cli_signals *signals, cli_group *group, int number)
{
    if (number == SIGTSTP) {
        if (signals->tty.borrower == 0)
            return false;
        stop(signals, group, 0, number);
        return true;
    }
    if (signals->tty.fd < 0)
        return false;
    signals->tty.wanted = true;
    return cli_tty_lend(&signals->tty, group->id) || stop(signals, group, 0, number);
}

void cli_signals_forward(cli_signals *signals, cli_group *group)
{
    job_control control = read_signals(signals, group);
    if (control.ours != 0)
        control.resume = on_our_stop(signals, group, control.ours);
    else if (control.theirs != 0 && group->id != 0 && !group->exited)
        control.resume |= on_their_stop(signals, group, control.theirs);

    if (!control.resume || group->id == 0)
        return;
    if (signals->tty.wanted)
        cli_tty_lend(&signals->tty, group->id);
    cli_group_signal(group, SIGCONT);
}

void cli_signals_close(cli_signals *signals)
{
    read_signals(signals, &(cli_group){0});
    cli_close(&signals->fd);
    cli_tty_close(&signals->tty);
    sigprocmask(SIG_SETMASK, &signals->mask, NULL);
}

void cli_signals_pass_up_interrupt(const cli_signals *signals)
{
    if (signals->interrupt == 0 || !signals->witnessed)
        return;
    signal(signals->interrupt, SIG_IGN);
    kill(0, signals->interrupt);
}
