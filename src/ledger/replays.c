#include "ledger/replays.h"

#include <stdlib.h>

typedef struct rsp_shared_answer {
    rsp_answer_hold hold;
    rsp_replays *owner;
    LIST_ENTRY(rsp_shared_answer) entry;
    size_t holders;
    rsp_replay_budget budget;
    rsp_found found; /* with no memory until it has been read */
} shared_answer;

void rsp_replays_init(rsp_replays *replays)
{
    *replays = (rsp_replays){0};
    pthread_mutex_init(&replays->mutex, NULL);
}

void rsp_replays_destroy(rsp_replays *replays)
{
    pthread_mutex_destroy(&replays->mutex);
}

static void drop(rsp_answer_hold *hold)
{
    shared_answer *shared = (shared_answer *)hold;
    rsp_replays *replays = shared->owner;
    pthread_mutex_lock(&replays->mutex);
    bool last = --shared->holders == 0;
    if (last) {
        LIST_REMOVE(shared, entry);
        replays->bytes -= shared->found.answer_size;
    }
    pthread_mutex_unlock(&replays->mutex);
    if (last) {
        rsp_answer_hold_drop(shared->found.memory);
        *shared->budget.used -= shared->found.answer_size;
        free(shared);
    }
}

static bool is_same_answer(const rsp_found *a, const rsp_found *b)
{
    return a->token == b->token && a->state == b->state && a->answer_size == b->answer_size;
}

/* Replays can be asked for again, so together they leave half the budget to calls that cannot. */
static bool has_room(const rsp_replays *replays, rsp_replay_budget budget, int64_t size)
{
    int64_t limit = *budget.limit;
    return *budget.used + size <= limit &&
           (replays->bytes == 0 || replays->bytes + size <= limit / 2);
}

static rsp_answer_hold *reserve(rsp_replays *replays, rsp_replay_budget budget,
                                const rsp_found *found)
{
    shared_answer *shared =
        has_room(replays, budget, found->answer_size) ? malloc(sizeof *shared) : NULL;
    if (!shared)
        return NULL;
    *shared = (shared_answer){{drop}, replays, .holders = 1, .budget = budget, .found = *found};
    LIST_INSERT_HEAD(&replays->answers, shared, entry);
    replays->bytes += found->answer_size;
    *budget.used += found->answer_size;
    return &shared->hold;
}

rsp_replay_status rsp_replays_get(rsp_replays *replays, rsp_replay_budget budget, rsp_found *found,
                                  rsp_answer_hold **reservation)
{
    pthread_mutex_lock(&replays->mutex);
    shared_answer *shared = LIST_FIRST(&replays->answers);
    while (shared && !is_same_answer(&shared->found, found))
        shared = LIST_NEXT(shared, entry);
    rsp_replay_status status = RSP_REPLAY_LOADING;
    if (!shared) {
        *reservation = reserve(replays, budget, found);
        status = *reservation ? RSP_REPLAY_RESERVED : RSP_REPLAY_NO_ROOM;
    } else if (shared->found.memory) {
        shared->holders++;
        *found = shared->found;
        found->memory = &shared->hold;
        status = RSP_REPLAY_READY;
    }
    pthread_mutex_unlock(&replays->mutex);
    return status;
}

void rsp_replays_fill(rsp_answer_hold *reservation, rsp_found *found)
{
    shared_answer *shared = (shared_answer *)reservation;
    if (!found->memory || !is_same_answer(&shared->found, found)) {
        drop(reservation);
        return;
    }
    pthread_mutex_lock(&shared->owner->mutex);
    shared->found = *found;
    pthread_mutex_unlock(&shared->owner->mutex);
    found->memory = reservation;
}
