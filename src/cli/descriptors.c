#include "cli/descriptors.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

bool cli_read_at(int fd, void *data, size_t size, size_t offset)
{
    for (size_t done = 0; done < size;) {
        ssize_t got = pread(fd, (char *)data + done, size - done, (off_t)(offset + done));
        if (got == 0)
            errno = ENODATA;
        if (got <= 0)
            return false;
        done += (size_t)got;
    }
    return true;
}

bool cli_write_fully(int fd, const char *data, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t written = write(fd, data + done, size - done);
        if (written >= 0)
            done += (size_t)written;
        else if (errno == EAGAIN) /* whoever shares it has made it non-blocking */
            poll(&(struct pollfd){fd, POLLOUT}, 1, -1);
        else if (errno != EINTR)
            return false;
    }
    return true;
}

void cli_reserve_standard_descriptors(void)
{
    int fd = -1;
    do
        fd = open("/", O_PATH | O_CLOEXEC);
    while (fd >= 0 && fd <= STDERR_FILENO);
    cli_close(&fd);
}

void cli_close(int *fd)
{
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
}
