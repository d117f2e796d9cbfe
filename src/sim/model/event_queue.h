/*
 * The events to come, in order of time; those of one moment in the order that they were added.
 *
 * It is a radix heap. Times are read as digits of six bits, and an event lies in the bucket of the
 * highest digit in which it differs from the present. When that bucket's turn comes, its events
 * move to lower digits. So an event moves at most ten times however many there are, and always
 * through memory in sequence, where a binary heap of a million would miss the cache at each level.
 */
#ifndef SIM_MODEL_EVENT_QUEUE_H
#define SIM_MODEL_EVENT_QUEUE_H

#include "base/units.h"
#include "sim/model/fifo.h"

#define SIM_DIGIT_BITS 6
#define SIM_DIGITS 11

typedef struct sim_event {
    respite_time time;
    void *subject;
    uint32_t ticket;
    uint32_t kind;
} sim_event;

typedef struct sim_bucket {
    sim_fifo events;
    respite_time earliest;
} sim_bucket;

/* Set the first two members, and leave the rest zero. */
typedef struct sim_event_queue {
    sim_pool *chunks;
    void (*preview)(const sim_event *events, size_t count); /* shown most events shortly ahead */
    respite_time now;
    respite_time previewed_until;
    uint64_t occupied[SIM_DIGITS];
    sim_bucket buckets[SIM_DIGITS][1 << SIM_DIGIT_BITS];
} sim_event_queue;

/* The event's time is not before that of the last one taken. Inline, to keep it in registers. */
static inline void sim_event_queue_add(sim_event_queue *queue, sim_event event)
{
    uint64_t differing = (uint64_t)(event.time ^ queue->now) | 1;
    unsigned digit = (unsigned)(63 - __builtin_clzll(differing)) / SIM_DIGIT_BITS;
    unsigned value = (unsigned)(event.time >> (digit * SIM_DIGIT_BITS)) % (1 << SIM_DIGIT_BITS);
    sim_bucket *bucket = &queue->buckets[digit][value];
    sim_event *place = sim_fifo_push(&bucket->events, queue->chunks);
    if (!place)
        return;
    *place = event;
    bucket->earliest =
        bucket->events.count == 1 ? event.time : rsp_min(event.time, bucket->earliest);
    queue->occupied[digit] |= UINT64_C(1) << value;
}

/* The next event, which can be read until the chunks are next used. NULL if there is none. */
const sim_event *sim_event_queue_take(sim_event_queue *queue);

#endif
