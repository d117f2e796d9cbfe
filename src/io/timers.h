/* Timers that cost a few stores to set, and never allocate: a pairing heap. */
#ifndef RSP_IO_TIMERS_H
#define RSP_IO_TIMERS_H

#include <respite/respite.h>

/* The struct that has `pointer` as its `member`. */
#define PROXY_OWNER(pointer, type, member) ((type *)((char *)(pointer)-offsetof(type, member)))

/* Start from {.fire = ...}. */
typedef struct proxy_timer {
    void (*fire)(struct proxy_timer *timer);
    respite_time due;
    respite_time rank; /* its place in the heap, which may be earlier than `due`; 0 outside it */
    struct proxy_timer *child, *next;
    struct proxy_timer *previous; /* a sibling, or the parent of a first child */
} proxy_timer;

typedef struct proxy_timers {
    proxy_timer *root;
} proxy_timers;

/* Putting a timer off, also to RESPITE_NEVER, leaves the heap alone until its old time comes. */
void proxy_timers_set(proxy_timers *timers, proxy_timer *timer, respite_time due);

/* Needed before a timer's memory is freed. */
void proxy_timers_remove(proxy_timers *timers, proxy_timer *timer);

/* No timer is due before this. */
static inline respite_time proxy_timers_next(const proxy_timers *timers)
{
    return timers->root ? timers->root->rank : RESPITE_NEVER;
}

/* Fires each timer that is due, once. */
void proxy_timers_run(proxy_timers *timers, respite_time now);

#endif
