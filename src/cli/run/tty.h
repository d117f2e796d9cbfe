/* Lends the controlling terminal to an attempt's process group, as a shell does to a job. */
#ifndef CLI_RUN_TTY_H
#define CLI_RUN_TTY_H

#include <stdbool.h>
#include <sys/types.h>
#include <termios.h>

typedef struct cli_tty {
    int fd;         /* -1 if there is no terminal */
    bool wanted;    /* lend it whenever it is ours, without waiting for the command to ask */
    pid_t borrower; /* or 0 */
    bool has_modes;
    struct termios modes; /* as they were before the first loan */
} cli_tty;

void cli_tty_open(cli_tty *tty);
void cli_tty_close(cli_tty *tty);

/* These need SIGTTOU blocked. Lending fails unless we are in the foreground. */
bool cli_tty_lend(cli_tty *tty, pid_t group);
void cli_tty_take_back(cli_tty *tty);

/* Undoes what a command that was killed left behind, such as a password prompt's silence. */
void cli_tty_restore_modes(const cli_tty *tty);

#endif
