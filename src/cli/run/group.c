/* One attempt's processes: the command, in a process group of its own, and a witness. */
#include "cli/run/group.h"

#include "base/text.h"
#include "cli/descriptors.h"

#include <errno.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

/* To the witness, from us or at our death. Lower signals that are pending are taken first. */
#define SIGNAL_LEAVE (SIGRTMIN + 1)

enum { EXIT_CANNOT_RUN = 126, EXIT_NOT_FOUND = 127 };

static _Noreturn void be_the_witness(pid_t parent)
{
    static const int from_terminal[] = {SIGHUP, SIGINT, SIGQUIT, SIGTSTP, SIGTTIN, SIGTTOU};
    sigset_t watched;
    sigemptyset(&watched);
    for (size_t i = 0; i < RSP_COUNT(from_terminal); i++)
        sigaddset(&watched, from_terminal[i]);
    sigaddset(&watched, SIGNAL_LEAVE);

    pid_t parents_group = getpgid(parent);
    closefrom(0); /* or a pipe that it inherited would never end */
    prctl(PR_SET_NAME, "respite-witness");
    prctl(PR_SET_PDEATHSIG, SIGNAL_LEAVE);
    while (getppid() == parent) {
        siginfo_t seen;
        int number = sigwaitinfo(&watched, &seen);
        if (number == SIGNAL_LEAVE && getppid() == parent)
            _exit(0);
        if (number > 0 && number != SIGNAL_LEAVE && seen.si_pid != parent)
            sigqueue(parent, CLI_SIGNAL_WITNESSED, (union sigval){.sival_int = number});
    }
    if (parents_group > 0 && getpgrp() != parents_group)
        kill(0, SIGKILL);
    _exit(0);
}

static bool add_witness(cli_group *group)
{
    sigset_t all;
    sigset_t ours;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, &ours);
    pid_t parent = getpid();
    pid_t witness = fork();
    if (witness == 0)
        be_the_witness(parent);
    sigprocmask(SIG_SETMASK, &ours, NULL);
    if (witness < 0)
        return false;
    group->witness = witness;
    return setpgid(witness, group->id) == 0;
}

static _Noreturn void be_the_command(const cli_launch *launch, int gate)
{
    char go = 0;
    if (read(gate, &go, 1) != 1)
        _exit(EXIT_CANNOT_RUN);
    if (launch->input >= 0)
        dup2(launch->input, STDIN_FILENO);
    if (launch->output >= 0)
        dup2(launch->output, STDOUT_FILENO);
    sigprocmask(SIG_SETMASK, launch->mask, NULL);
    execvp(launch->argv[0], launch->argv);

    int cause = errno;
    send(gate, &cause, sizeof cause, MSG_NOSIGNAL);
    _exit(cause == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN);
}

bool cli_group_create(cli_group *group, const cli_launch *launch)
{
    /* Orphans come to us, so that we hear of their deaths and no zombie keeps a group alive. */
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        return false;
    *group = (cli_group){.id = fork(), .gate = ends[0]};
    if (group->id == 0) {
        close(ends[0]);
        be_the_command(launch, ends[1]);
    }
    close(ends[1]);
    if (group->id > 0 && setpgid(group->id, group->id) == 0 && add_witness(group))
        return true;

    int cause = errno;
    cli_group_dismiss_witness(group);
    close(group->gate);
    *group = (cli_group){0};
    errno = cause;
    return false;
}

int cli_group_start(cli_group *group)
{
    int cause = 0;
    if (send(group->gate, "", 1, MSG_NOSIGNAL) == 1)
        recv(group->gate, &cause, sizeof cause, MSG_WAITALL);
    cli_close(&group->gate);
    return cause;
}

void cli_group_signal(const cli_group *group, int number)
{
    if (group->id == 0)
        return;
    kill(-group->id, number);
    if (!group->exited && getpgid(group->id) != group->id)
        kill(group->id, number);
}

int cli_group_reap(cli_group *group)
{
    int stopped_by = 0;
    int status = 0;
    for (pid_t child; (child = waitpid(-1, &status, WNOHANG | WUNTRACED)) > 0;) {
        if (WIFSTOPPED(status)) {
            stopped_by = child == group->id ? WSTOPSIG(status) : stopped_by;
        } else if (child == group->witness) {
            group->witness = 0;
        } else if (child == group->id) {
            group->exited = true;
            group->status = status;
        }
    }
    return stopped_by;
}

bool cli_group_is_empty(const cli_group *group)
{
    if (!group->exited)
        return false;
    if (group->witness > 0) /* it steps outside while we count */
        setpgid(group->witness, group->witness);
    bool empty = kill(-group->id, 0) != 0 && errno == ESRCH;
    if (group->witness > 0 && !empty)
        setpgid(group->witness, group->id);
    return empty;
}

void cli_group_dismiss_witness(cli_group *group)
{
    if (group->witness == 0)
        return;
    kill(group->witness, SIGNAL_LEAVE);
    kill(group->witness, SIGCONT);
    waitpid(group->witness, NULL, 0);
    group->witness = 0;
}
