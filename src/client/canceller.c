/* A flag and a descriptor, so that cancelling both shows at once and wakes poll(). */
#include "client/canceller.h"

#include "base/error.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

struct respite_canceller {
    int fd; /* never read, so it wakes every call that shares it */
    atomic_bool fired;
};

respite_canceller *respite_canceller_new(respite_error *error)
{
    respite_canceller *canceller = malloc(sizeof *canceller);
    if (!canceller) {
        rsp_fail_memory(error);
        return NULL;
    }
    atomic_init(&canceller->fired, false);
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
    eventfd_write(fd, 1);
    errno = interrupted_errno;
}

void respite_canceller_free(respite_canceller *canceller)
{
    if (canceller)
        close(canceller->fd);
    free(canceller);
}

bool rsp_canceller_has_fired(respite_canceller *canceller)
{
    return canceller && atomic_load(&canceller->fired);
}

int rsp_canceller_fd(const respite_canceller *canceller)
{
    return canceller ? canceller->fd : -1;
}
