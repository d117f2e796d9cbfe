/* The radix heap of events. */
#include "sim/agenda.h"

#include <assert.h>

static_assert(sizeof(sim_event) == SIM_ITEM_SIZE, "events are a FIFO's items");

/* So few events that their subjects will all stay in the cache until their turn. */
#define NEAR 512

static inline void place(sim_agenda *agenda, const sim_event *event)
{
    uint64_t differing = (uint64_t)(event->time ^ agenda->now) | 1;
    int digit = (63 - __builtin_clzll(differing)) / SIM_DIGIT_BITS;
    int value = (int)(event->time >> (digit * SIM_DIGIT_BITS)) & ((1 << SIM_DIGIT_BITS) - 1);
    sim_bucket *bucket = &agenda->buckets[digit][value];
    if (bucket->events.count == 0 || event->time < bucket->earliest)
        bucket->earliest = event->time;
    if (sim_fifo_push(&bucket->events, agenda->chunks, event))
        agenda->occupied[digit] |= UINT64_C(1) << value;
}

void sim_agenda_add(sim_agenda *agenda, const sim_event *event)
{
    place(agenda, event);
}

/* Fetching many subjects together costs far less than waiting for each in turn. */
static void warm(sim_event *event)
{
    for (size_t at = 0; at < event->footprint; at += SIM_CACHE_LINE)
        __builtin_prefetch((char *)event->subject + at);
    event->footprint = 0;
}

static void spill(sim_agenda *agenda, sim_fifo *events)
{
    bool near = events->count <= NEAR;
    for (sim_event event; sim_fifo_pop(events, agenda->chunks, &event);) {
        if (near)
            warm(&event);
        place(agenda, &event);
    }
}

bool sim_agenda_take(sim_agenda *agenda, sim_event *event)
{
    for (int digit = 0; digit < SIM_DIGITS;) {
        uint64_t *occupied = &agenda->occupied[digit];
        if (*occupied == 0) {
            digit++;
            continue;
        }
        sim_bucket *bucket = &agenda->buckets[digit][__builtin_ctzll(*occupied)];
        agenda->now = bucket->earliest;
        bool alone = bucket->events.count == 1;
        if (alone || digit > 0)
            *occupied &= *occupied - 1;
        if (alone || digit == 0)
            return sim_fifo_pop(&bucket->events, agenda->chunks, event);
        spill(agenda, &bucket->events);
        digit = 0;
    }
    return false;
}
