#include "base/canceller.h"

#include "base/error.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

respite_canceller *respite_canceller_new(respite_error *error)
{
    respite_canceller *canceller = malloc(sizeof *canceller);
    if (!canceller) {
        rsp_fail_memory(error);
        return NULL;
    }
    atomic_init(&canceller->fired, false);
    atomic_init(&canceller->wakeups, 0);
    canceller->fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (canceller->fd < 0) {
        rsp_fail(error, RESPITE_ERROR_SYSTEM, "cannot make a canceller: %s", strerror(errno));
        free(canceller);
        return NULL;
    }
    return canceller;
}

void respite_canceller_fire(respite_canceller *canceller)
{
    int interrupted_errno = errno;
    int fd = canceller->fd;
    atomic_store(&canceller->fired, true);
    rsp_futex_wake(&canceller->wakeups, RSP_FUTEX_ANY);
    eventfd_write(fd, 1);
    errno = interrupted_errno;
}

void respite_canceller_free(respite_canceller *canceller)
{
    if (canceller)
        close(canceller->fd);
    free(canceller);
}

bool respite_canceller_has_fired(const respite_canceller *canceller)
{
    return canceller && atomic_load(&canceller->fired);
}

int respite_canceller_fd(const respite_canceller *canceller)
{
    return canceller ? canceller->fd : -1;
}
