/*
 * One attempt's processes: the command, in a process group of its own, and a witness.
 *
 * The witness is a fork of ours that sits in that group. A terminal signals a whole group, so the
 * witness learns of a Ctrl-C that the command catches, or of a grandchild that wants the keyboard,
 * and tells us. And if we are killed outright, it ends the group.
 */
#ifndef CLI_RUN_GROUP_H
#define CLI_RUN_GROUP_H

#include <signal.h>
#include <stdbool.h>

/* Sent to us by the witness, with the signal that it saw as the value. It must be blocked. */
#define CLI_SIGNAL_WITNESSED SIGRTMIN

typedef struct cli_launch {
    char *const *argv;
    int input, output; /* or -1 to inherit */
    const sigset_t *mask;
} cli_launch;

typedef struct cli_group {
    pid_t id;      /* also the command's; 0 between attempts */
    pid_t witness; /* or 0 */
    int gate;      /* the command waits at the other end */
    bool exited;   /* the command has, whatever it left behind */
    int status;    /* as from wait() */
} cli_group;

/* Makes the group, but holds the command back. Sets errno if it returns false. */
bool cli_group_create(cli_group *group, const cli_launch *launch);

/* Lets the command start. Returns 0, or the errno with which it could not. */
int cli_group_start(cli_group *group);

void cli_group_signal(const cli_group *group, int number);

/* Collects every child that has died. Returns the signal that has stopped the command, or 0. */
int cli_group_reap(cli_group *group);

bool cli_group_is_empty(const cli_group *group);

/* Sends the witness away. When this returns, all that it saw has been told. */
void cli_group_dismiss_witness(cli_group *group);

#endif
