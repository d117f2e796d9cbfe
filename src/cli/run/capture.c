/*
 * --capture: holds an attempt's stdout back until it is known to be the last. The command writes
 * to a pipe, since a file would be emptied each time that it opened /dev/stdout.
 */
#include "cli/run/capture.h"

#include "cli/descriptors.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/ioctl.h>
#include <unistd.h>

bool cli_capture_begin(cli_capture *capture, int *theirs)
{
    *theirs = -1;
    if (!capture->enabled)
        return true;
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return false;
    cli_spool_empty(&capture->held);
    capture->pipe = ends[0];
    *theirs = ends[1];
    return fcntl(capture->pipe, F_SETFL, O_NONBLOCK) == 0;
}

void cli_capture_pump(cli_capture *capture)
{
    char chunk[CLI_SPOOL_CHUNK];
    ssize_t size = read(capture->pipe, chunk, sizeof chunk);
    if (size < 0 && errno == EAGAIN)
        return;
    if (size <= 0 ||
        cli_spool_append(&capture->held, chunk, (size_t)size, &capture->lost) != RESPITE_OK)
        cli_close(&capture->pipe);
}

void cli_capture_end(cli_capture *capture)
{
    /* Something left running may write for ever, so take only what is there now. */
    int waiting = 0;
    if (capture->pipe >= 0)
        ioctl(capture->pipe, FIONREAD, &waiting);
    for (; waiting > 0 && capture->pipe >= 0; waiting -= CLI_SPOOL_CHUNK)
        cli_capture_pump(capture);
    cli_close(&capture->pipe);
}

bool cli_capture_release(cli_capture *capture)
{
    char chunk[CLI_SPOOL_CHUNK];
    for (int64_t done = 0; done < capture->held.size;) {
        ssize_t size = cli_spool_read(&capture->held, done, chunk, sizeof chunk);
        if (size <= 0 || !cli_write_fully(STDOUT_FILENO, chunk, (size_t)size))
            return false;
        done += size;
    }
    cli_spool_empty(&capture->held);
    return true;
}
