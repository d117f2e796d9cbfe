/*
 * Signals and job control for `respite run`. Its command lives in another process group, yet the
 * two must be interrupted, stopped and continued as if they were one job.
 */
#ifndef CLI_RUN_SIGNALS_H
#define CLI_RUN_SIGNALS_H

#include "cli/run/group.h"
#include "cli/run/tty.h"

typedef struct cli_relay {
    int fd;        /* readable when there is something to relay */
    sigset_t mask; /* the one that we started with */
    cli_tty tty;
    int interrupt;  /* the latest HUP, INT, QUIT or TERM; or 0 */
    bool witnessed; /* it was typed while the command had the terminal, and did not reach us */
} cli_relay;

/* Sets errno if it returns false. */
bool cli_relay_open(cli_relay *relay);

/* Acts on every signal that has come. This is where we stop, if the job is stopped. */
void cli_relay_signals(cli_relay *relay, cli_group *group);

/* Gives signals their usual effects again. */
void cli_relay_close(cli_relay *relay);

/* After closing: passes a Ctrl-C that only the command got on to the shell that started us. */
void cli_relay_echo_keyboard(const cli_relay *relay);

#endif
