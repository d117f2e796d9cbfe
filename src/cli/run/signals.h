/*
 * Signals and job control for `respite run`. Its command lives in another process group, yet the
 * two must be interrupted, stopped and continued as if they were one job.
 */
#ifndef CLI_RUN_SIGNALS_H
#define CLI_RUN_SIGNALS_H

#include "cli/run/group.h"
#include "cli/run/tty.h"

typedef enum cli_interrupt_source {
    CLI_INTERRUPT_SENT,     /* to us, by a process */
    CLI_INTERRUPT_TYPED,    /* at our terminal */
    CLI_INTERRUPT_WITNESSED /* at the terminal while the command had it */
} cli_interrupt_source;

typedef struct cli_relay {
    int fd;        /* readable when there is something to relay */
    sigset_t mask; /* the one that we started with */
    cli_tty tty;
    int interrupt; /* the latest HUP, INT, QUIT or TERM; or 0 */
    cli_interrupt_source source;
} cli_relay;

/* Sets errno if it returns false. */
bool cli_relay_open(cli_relay *relay);

/* Acts on every signal that has come. This is where we stop, if the job is stopped. */
void cli_relay_signals(cli_relay *relay, cli_group *group);

/* Gives signals their usual effects again. */
void cli_relay_close(cli_relay *relay);

/*
 * After closing. A shell abandons its script on Ctrl-C only if it gets the signal itself and sees
 * its child die of it, so this passes on one that only the command got, and may `die` of it.
 */
void cli_relay_echo_keyboard(const cli_relay *relay, bool die);

#endif
