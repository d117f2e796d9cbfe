/* The radix heap of events. */
#include "sim/model/event_queue.h"

#include <assert.h>

static_assert(sizeof(sim_event) == SIM_ITEM_SIZE, "events are a FIFO's items");

/* So few events that their subjects will all stay in the cache until their turn. */
#define NEAR 512

static void spill_with_preview(sim_event_queue *agenda, sim_fifo *events)
{
    sim_event near[NEAR];
    size_t count = 0;
    do {
        near[count] = *(const sim_event *)sim_fifo_pop(events, agenda->chunks);
        agenda->previewed_until = rsp_max(agenda->previewed_until, near[count++].time);
    } while (events->count > 0);
    agenda->preview(near, count);
    for (size_t i = 0; i < count; i++)
        sim_event_queue_add(agenda, near[i]);
}

static void spill(sim_event_queue *agenda, sim_fifo *events)
{
    if (agenda->preview && events->count <= NEAR && agenda->now > agenda->previewed_until)
        spill_with_preview(agenda, events);
    for (const sim_event *event; (event = sim_fifo_pop(events, agenda->chunks));)
        sim_event_queue_add(agenda, *event);
}

const sim_event *sim_event_queue_take(sim_event_queue *agenda)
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
            return sim_fifo_pop(&bucket->events, agenda->chunks);
        spill(agenda, &bucket->events);
        digit = 0;
    }
    return NULL;
}
