/*
 * Signals and job control for `respite run`. Its command lives in another process group, yet the
 * two must be interrupted, stopped and continued as if they were one job.
 */
#ifndef CLI_RUN_SIGNALS_H
#define CLI_RUN_SIGNALS_H

#include "cli/run/group.h"
#include "cli/run/tty.h"

typedef struct cli_signals {
    int fd;        /* readable when there is a signal to act on */
    sigset_t mask; /* the one that we started with */
    cli_tty tty;
    int interrupt;  /* the latest HUP, INT, QUIT or TERM; or 0 */
    bool witnessed; /* it was typed while the command had the terminal, and did not reach us */
} cli_signals;

/* Sets errno if it returns false. */
bool cli_signals_open(cli_signals *signals);

/* Acts on every signal that has come. This is where we stop, if the job is stopped. */
void cli_signals_forward(cli_signals *signals, cli_group *group);

/* Gives signals their usual effects again. */
void cli_signals_close(cli_signals *signals);

/* After closing: passes a Ctrl-C that only the command got on to the shell that started us. */
void cli_signals_pass_up_interrupt(const cli_signals *signals);

#endif
