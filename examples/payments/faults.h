/* Misbehaviour on request, for the demo and the tests. Leave it out of your copy. */
#ifndef PAYMENTS_FAULTS_H
#define PAYMENTS_FAULTS_H

#include <respite/respite.h>

#include <stdatomic.h>

typedef struct faults {
    bool ignore_keys;                          /* behave as a service that never heard of them */
    long stall_every, refuse_every, die_every; /* 0 for never */
    long stall_ms;
    atomic_long requests, commits;
} faults;

/* May stall, but not past the deadline. Returns whether to refuse the charge. */
bool fault_before_charge(faults *self, respite_time deadline);

/* May not return: the money has moved, and the caller will never hear of it. */
void fault_after_commit(faults *self);

#endif
