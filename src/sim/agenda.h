/*
 * The events to come, in order of time; those of one moment in the order that they were added.
 *
 * It is a radix heap. Times are read as digits of six bits, and an event lies in the bucket of the
 * highest digit in which it differs from the present. When that bucket's turn comes, its events
 * move to lower digits. So an event moves at most ten times however many there are, and always
 * through memory in sequence, where a binary heap of a million would miss the cache at each level.
 */
#ifndef SIM_AGENDA_H
#define SIM_AGENDA_H

#include "sim/fifo.h"

#include <respite/respite.h>

#define SIM_DIGIT_BITS 6
#define SIM_DIGITS 11

typedef struct sim_event {
    respite_time time;
    void *subject;
    uint32_t ticket;
    uint16_t kind;
    uint16_t footprint; /* bytes of the subject to bring into the cache as its time nears */
} sim_event;

typedef struct sim_bucket {
    sim_fifo events;
    respite_time earliest;
} sim_bucket;

/* Set `chunks`, and leave the rest zero. */
typedef struct sim_agenda {
    sim_pool *chunks;
    respite_time now;
    uint64_t occupied[SIM_DIGITS];
    sim_bucket buckets[SIM_DIGITS][1 << SIM_DIGIT_BITS];
} sim_agenda;

/* The event's time is not before that of the last one taken. */
void sim_agenda_add(sim_agenda *agenda, const sim_event *event);

/* False if there is none. */
bool sim_agenda_take(sim_agenda *agenda, sim_event *event);

#endif
