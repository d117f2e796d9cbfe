/* The radix heap of events. */
#include "sim/model/event_queue.h"

#include <assert.h>

static_assert(sizeof(sim_event) == SIM_ITEM_SIZE, "events are a FIFO's items");

/* So few events that their subjects will all stay in the cache until their turn. */
#define NEAR 512

static void spill_with_preview(sim_event_queue *queue, sim_fifo *events)
{
    sim_event near[NEAR];
    size_t count = 0;
    do {
        near[count] = *(const sim_event *)sim_fifo_pop(events, queue->chunks);
        queue->previewed_until = rsp_max(queue->previewed_until, near[count++].time);
    } while (events->count > 0);
    queue->preview(near, count);
    for (size_t i = 0; i < count; i++)
        sim_event_queue_add(queue, near[i]);
}

static void spill(sim_event_queue *queue, sim_fifo *events)
{
    if (queue->preview && events->count <= NEAR && queue->now > queue->previewed_until)
        spill_with_preview(queue, events);
    for (const sim_event *event; (event = sim_fifo_pop(events, queue->chunks));)
        sim_event_queue_add(queue, *event);
}

const sim_event *sim_event_queue_take(sim_event_queue *queue)
{
    for (int digit = 0; digit < SIM_DIGITS;) {
        uint64_t *occupied = &queue->occupied[digit];
        if (*occupied == 0) {
            digit++;
            continue;
        }
        sim_bucket *bucket = &queue->buckets[digit][__builtin_ctzll(*occupied)];
        queue->now = bucket->earliest;
        bool alone = bucket->events.count == 1;
        if (alone || digit > 0)
            *occupied &= *occupied - 1;
        if (alone || digit == 0)
            return sim_fifo_pop(&bucket->events, queue->chunks);
        spill(queue, &bucket->events);
        digit = 0;
    }
    return NULL;
}
