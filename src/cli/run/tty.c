/* Lends the controlling terminal to an attempt's process group, as a shell does to a job. */
#include "cli/run/tty.h"

#include "cli/descriptors.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/stat.h>
#include <unistd.h>

static bool is_pipe(int fd)
{
    struct stat file;
    return fstat(fd, &file) == 0 && (S_ISFIFO(file.st_mode) || S_ISSOCK(file.st_mode));
}

void cli_tty_open(cli_tty *tty)
{
    *tty = (cli_tty){.fd = open("/dev/tty", O_RDONLY | O_NONBLOCK | O_CLOEXEC)};
    /* In a pipeline, a neighbour such as a pager shares our group and may need the terminal. */
    tty->wanted = isatty(STDIN_FILENO) && !is_pipe(STDOUT_FILENO) && !is_pipe(STDERR_FILENO);
}

void cli_tty_close(cli_tty *tty)
{
    cli_close(&tty->fd);
}

bool cli_tty_lend(cli_tty *tty, pid_t group)
{
    pid_t foreground = tcgetpgrp(tty->fd);
    if (foreground != getpgrp())
        return foreground == group;
    if (!tty->has_modes)
        tty->has_modes = tcgetattr(tty->fd, &tty->modes) == 0;
    if (tcsetpgrp(tty->fd, group) != 0)
        return false;
    tty->borrower = group;
    return true;
}

void cli_tty_take_back(cli_tty *tty)
{
    if (tty->borrower == 0)
        return;
    /* The borrower may have passed it on and died; but if the shell has it, it stays there. */
    pid_t holder = tcgetpgrp(tty->fd);
    if (holder == tty->borrower || (holder > 0 && kill(-holder, 0) != 0 && errno == ESRCH))
        tcsetpgrp(tty->fd, getpgrp());
    tty->borrower = 0;
}

void cli_tty_restore_modes(const cli_tty *tty)
{
    if (tty->has_modes && tcgetpgrp(tty->fd) == getpgrp())
        tcsetattr(tty->fd, TCSANOW, &tty->modes);
}
