/* A flag, and two ways to wait for it: a descriptor for poll(), and a word for a blocked thread. */
#ifndef RSP_BASE_CANCELLER_H
#define RSP_BASE_CANCELLER_H

#include "base/futex.h"

struct respite_canceller {
    int fd; /* never read, so it wakes every call that shares it */
    atomic_bool fired;
    rsp_futex wakeups; /* changes after `fired` does: read it first, and no wakeup is lost */
};

#endif
