#include "ledger/batcher.h"

#include "base/threads.h"
#include "base/units.h"

#include <stdlib.h>

#define GROUP_CLAIMS 256
#define GROUP_BYTES (4 << 20)

/* Past either, new requests are refused. What is owed is always taken. */
#define MOST_CLAIMS 16384
#define MOST_BYTES (64 << 20)

/* After so many keys in a row have been new, the next is likely to be. */
#define NEW_KEYS_FOR_A_GUESS 64

#define FIRST_PAUSE (5 * RESPITE_MILLISECOND)
#define LONGEST_POLL (100 * RESPITE_MILLISECOND)
#define LONGEST_RETRY (500 * RESPITE_MILLISECOND)

/* What a thread is given, at closing, to return from a step whose time is up. */
#define CLOSING_GRACE RESPITE_SECOND

typedef struct claim_queue {
    rsp_claim *first, *last;
    size_t count;
} claim_queue;

/* A thread, and the claims that wait for it. */
typedef struct work_lane {
    rsp_batcher *batcher;
    rsp_channel channel;
    pthread_t thread;
    bool started;
    pthread_cond_t woken;
    claim_queue owed, ready, later;
    respite_time next_due;     /* of those in `later` */
    respite_time durations[2]; /* of its last two groups that succeeded */
    respite_time began;        /* when it took its present group */
    bool is_behind;            /* it has not been idle since its last group */
    rsp_claim *group[GROUP_CLAIMS];
    rsp_query queries[GROUP_CLAIMS * RSP_QUERIES_PER_TASK];
} work_lane;

enum { READER, WRITER, SETTLER, LANES };

struct rsp_batcher {
    rsp_database *database;
    pthread_mutex_t mutex;
    pthread_cond_t quieter; /* the last claim left, or a thread ended */
    size_t claims, owed, owed_bytes, threads;
    respite_time closes_at; /* RESPITE_NEVER until it is closing */
    bool stopping;
    respite_error last_failure;
    rsp_replays replays;
    size_t new_keys_in_a_row;
    size_t lane_count;
    work_lane lanes[LANES];
};

/* ---- Queues. The batcher is locked. ---- */

static void push(claim_queue *queue, rsp_claim *claim)
{
    claim->next = NULL;
    *(queue->first ? &queue->last->next : &queue->first) = claim;
    queue->last = claim;
    queue->count++;
}

static rsp_claim *pop(claim_queue *queue)
{
    rsp_claim *claim = queue->first;
    if (claim) {
        queue->first = claim->next;
        queue->count--;
    }
    return claim;
}

static work_lane *lane_for(rsp_batcher *batcher, const rsp_claim *claim)
{
    if (rsp_claim_is_owed(claim))
        return &batcher->lanes[batcher->lane_count - 1];
    return &batcher->lanes[claim->task == RSP_TASK_FIND ? READER : WRITER];
}

static void make_ready(work_lane *lane, rsp_claim *claim)
{
    push(rsp_claim_is_owed(claim) ? &lane->owed : &lane->ready, claim);
}

static void queue_now(rsp_batcher *batcher, rsp_claim *claim)
{
    work_lane *lane = lane_for(batcher, claim);
    if (!lane->ready.first && !lane->owed.first)
        pthread_cond_signal(&lane->woken);
    make_ready(lane, claim);
}

/* Only the lane's own thread does this, so nobody need be woken. */
static void queue_later(work_lane *lane, rsp_claim *claim, respite_time not_before)
{
    claim->not_before = not_before;
    lane->next_due = rsp_min(lane->next_due, not_before);
    push(&lane->later, claim);
}

static respite_time after_pause(rsp_claim *claim, respite_time longest)
{
    claim->pause = rsp_min(rsp_max(2 * claim->pause, FIRST_PAUSE), longest);
    return respite_now() + claim->pause;
}

static void promote_due(work_lane *lane, respite_time now)
{
    if (now < lane->next_due)
        return;
    claim_queue waiting = lane->later;
    lane->later = (claim_queue){0};
    lane->next_due = RESPITE_NEVER;
    for (rsp_claim *claim; (claim = pop(&waiting));) {
        if (claim->not_before <= now)
            make_ready(lane, claim);
        else
            queue_later(lane, claim, claim->not_before);
    }
}

/* The shorter of its last two groups, so that one stall is not taken for the database's pace. */
static respite_time group_time(const work_lane *lane)
{
    return rsp_min(lane->durations[0], lane->durations[1]);
}

/*
 * A full group that waits keeps the database at its capacity, so there is always room for one.
 * Past that, the queue may use half of a claim's time: the rest allows for a change of pace.
 */
static bool is_too_far_behind(const rsp_batcher *batcher, const rsp_claim *claim)
{
    /* With one writer, each claim ahead will be back for its turn with a settlement. */
    size_t turns = batcher->lane_count > SETTLER ? 1 : 2, ahead = 0, writes = 0;
    respite_time slowest = 0;
    for (size_t i = 0; i < batcher->lane_count; i++) {
        const work_lane *lane = &batcher->lanes[i];
        ahead += lane->ready.count + lane->owed.count;
        writes += turns * lane->ready.count + lane->owed.count;
        slowest = rsp_max(slowest, group_time(lane));
    }
    if (ahead < GROUP_CLAIMS)
        return false;
    respite_time wait = rsp_multiply(slowest, (int64_t)(writes / GROUP_CLAIMS) + 1);
    return wait > (rsp_claim_last_moment(claim) - respite_now()) / 2;
}

/* ---- What becomes of a claim. The batcher is locked. ---- */

static void count_out(rsp_batcher *batcher, const rsp_claim *claim)
{
    batcher->owed -= rsp_claim_is_owed(claim);
    batcher->owed_bytes -= claim->answer.size;
    if (--batcher->claims == 0)
        pthread_cond_broadcast(&batcher->quieter);
}

static void discard(rsp_batcher *batcher, rsp_claim *claim)
{
    count_out(batcher, claim);
    rsp_claim_free(claim);
}

static void wake_waiter(rsp_claim *claim)
{
    rsp_ticket *ticket = claim->ticket;
    if (!ticket)
        return;
    claim->ticket = NULL;
    ticket->claim = NULL;
    ticket->ready(ticket);
}

/* If a lookup has seen a record, the reply says so: "failed" would invite a retry with a new key.
 */
static void fail_waiter(rsp_claim *claim, rsp_decision decision, const respite_error *failure,
                        bool ledger_failed)
{
    if (!claim->ticket)
        return;
    rsp_admission *admission = &claim->ticket->admission;
    bool seen = claim->fallback != RSP_DECISION_UNREACHABLE && !rsp_claim_is_owed(claim);
    admission->reply = rsp_reply_of(seen ? claim->fallback : decision);
    if (!seen) {
        admission->error = *failure;
        admission->ledger_failed = ledger_failed;
    }
    wake_waiter(claim);
}

static void fail_as_late(const rsp_batcher *batcher, rsp_claim *claim)
{
    respite_error failure;
    const char *name = rsp_database_name(batcher->database);
    bool had_its_time = rsp_claim_is_owed(claim) || respite_now() >= claim->step_ends;
    if (had_its_time)
        rsp_fail(&failure, RESPITE_ERROR_LEDGER,
                 "ledger %s: no answer in time (timeout.ledger is %s)", name,
                 rsp_show_duration(claim->timeout).text);
    else
        rsp_fail(&failure, RESPITE_ERROR_LEDGER, "ledger %s: no answer in time for the call", name);
    fail_waiter(claim, RSP_DECISION_UNREACHABLE, &failure, had_its_time);
}

static void refuse_as_busy(rsp_batcher *batcher, rsp_claim *claim)
{
    respite_error failure;
    rsp_fail(&failure, RESPITE_ERROR_LEDGER, "ledger %s: too much is waiting for it",
             rsp_database_name(batcher->database));
    fail_waiter(claim, RSP_DECISION_BUSY, &failure, false);
    discard(batcher, claim);
}

/* For a claim that the database has, or may have, and that nobody will use. */
static void release_unused(rsp_batcher *batcher, rsp_claim *claim, rsp_task task)
{
    claim->task = task;
    claim->settlement.next = RSP_NEXT_RELEASED;
    batcher->owed++;
    queue_now(batcher, claim);
}

static void give_reply(rsp_batcher *batcher, rsp_claim *claim, rsp_reply reply)
{
    claim->ticket->admission.reply = reply;
    claim->ticket->admission.memory = claim->found.memory;
    claim->found.memory = NULL;
    wake_waiter(claim);
    discard(batcher, claim);
}

static void after_long_answer(rsp_batcher *batcher, rsp_claim *claim)
{
    claim->fallback = RSP_DECISION_NO_ROOM;
    switch (rsp_replays_get(&batcher->replays, claim->budget, &claim->found, &claim->reservation)) {
    case RSP_REPLAY_READY:
        give_reply(batcher, claim, claim->found.reply);
        break;
    case RSP_REPLAY_RESERVED:
    case RSP_REPLAY_LOADING: /* its reader is ahead in this same queue */
        queue_now(batcher, claim);
        break;
    case RSP_REPLAY_NO_ROOM:
        give_reply(batcher, claim, rsp_reply_of(RSP_DECISION_NO_ROOM));
        break;
    }
}

static void after_find(rsp_batcher *batcher, rsp_claim *claim)
{
    rsp_found *found = &claim->found;
    if (claim->reservation)
        rsp_replays_fill(claim->reservation, found);
    claim->reservation = NULL;
    if (found->exists)
        batcher->new_keys_in_a_row = 0;
    if (!claim->ticket) {
        discard(batcher, claim);
    } else if (!found->exists) {
        claim->task = RSP_TASK_CLAIM;
        queue_now(batcher, claim);
    } else if (found->answer_omitted) {
        after_long_answer(batcher, claim);
    } else if (found->reply.decision == RSP_DECISION_IN_FLIGHT &&
               respite_now() < claim->wait_until) {
        respite_time again = rsp_min(after_pause(claim, LONGEST_POLL), claim->wait_until);
        claim->fallback = RSP_DECISION_IN_FLIGHT;
        rsp_claim_begin_step(claim, again);
        queue_later(&batcher->lanes[READER], claim, again);
    } else {
        give_reply(batcher, claim, found->reply);
    }
}

static void after_claim(rsp_batcher *batcher, rsp_claim *claim, bool won)
{
    batcher->new_keys_in_a_row = won ? batcher->new_keys_in_a_row + 1 : 0;
    if (won && claim->ticket) {
        claim->ticket->admission.reply = rsp_reply_of(RSP_DECISION_CLAIM);
        claim->ticket->admission.claim = claim;
        count_out(batcher, claim);
        wake_waiter(claim);
    } else if (won) {
        release_unused(batcher, claim, RSP_TASK_SETTLE);
    } else {
        claim->task = RSP_TASK_FIND;
        claim->in_doubt = false;
        queue_now(batcher, claim);
    }
}

static void after_success(rsp_batcher *batcher, rsp_claim *claim, const rsp_query *query)
{
    if (claim->task == RSP_TASK_FIND) {
        after_find(batcher, claim);
    } else if (claim->task == RSP_TASK_CLAIM) {
        after_claim(batcher, claim, query->changed > 0);
    } else {
        wake_waiter(claim);
        discard(batcher, claim);
    }
}

static void after_failure(rsp_batcher *batcher, rsp_claim *claim, const respite_error *failure)
{
    batcher->last_failure = *failure;
    fail_waiter(claim, RSP_DECISION_UNREACHABLE, failure, failure->code == RESPITE_ERROR_LEDGER);
    if (rsp_claim_is_owed(claim))
        queue_later(lane_for(batcher, claim), claim, after_pause(claim, LONGEST_RETRY));
    else if (claim->in_doubt)
        release_unused(batcher, claim, RSP_TASK_WITHDRAW);
    else
        discard(batcher, claim);
}

/* ---- The threads ---- */

/* A claim that is committed too late must be released, and so costs two writes for nothing. */
static bool is_worth_starting(work_lane *lane, rsp_claim *claim, respite_time now)
{
    respite_time left = rsp_claim_last_moment(claim) - now;
    if (!claim->ticket || left <= 0) {
        fail_as_late(lane->batcher, claim);
        discard(lane->batcher, claim);
        return false;
    }
    if (lane->is_behind && left < group_time(lane) + group_time(lane) / 4) {
        refuse_as_busy(lane->batcher, claim);
        return false;
    }
    return true;
}

static size_t take_group(work_lane *lane)
{
    respite_time now = respite_now();
    promote_due(lane, now);
    size_t count = 0, bytes = 0;
    for (rsp_claim *claim; count < GROUP_CLAIMS && bytes < GROUP_BYTES &&
                           ((claim = pop(&lane->owed)) || (claim = pop(&lane->ready)));) {
        if (rsp_claim_is_owed(claim) || is_worth_starting(lane, claim, now)) {
            lane->group[count++] = claim;
            bytes += rsp_claim_weight(claim);
        }
    }
    lane->is_behind = count > 0;
    lane->began = now;
    return count;
}

/* Processes that all lock rows in this order cannot deadlock. */
static int compare_locators(const void *a, const void *b)
{
    rsp_locator first = rsp_claim_row_locator(&(*(rsp_claim *const *)a)->row);
    rsp_locator second = rsp_claim_row_locator(&(*(rsp_claim *const *)b)->row);
    int order = strcmp(first.key, second.key);
    order = order ? order : strcmp(first.dependency, second.dependency);
    return order ? order : strcmp(first.scope, second.scope);
}

/*
 * Runs one batch, with the batcher unlocked meanwhile, and moves its claims on. If one of several
 * may be to blame for a failure, it leaves them all as they are and returns false.
 */
static bool run_together(work_lane *lane, rsp_claim **group, size_t count)
{
    rsp_batcher *batcher = lane->batcher;
    respite_time closes_at = batcher->closes_at;
    pthread_mutex_unlock(&batcher->mutex);

    respite_time now = respite_now();
    rsp_batch batch = {.queries = lane->queries};
    size_t first_query[GROUP_CLAIMS];
    qsort(group, count, sizeof(rsp_claim *), compare_locators);
    for (size_t i = 0; i < count; i++) {
        first_query[i] = batch.count;
        batch.count += rsp_claim_queries(group[i], &lane->queries[batch.count]);
        batch.deadline = rsp_max(batch.deadline, rsp_claim_deadline(group[i], now));
    }
    batch.deadline = rsp_min(batch.deadline, closes_at);
    respite_error failure;
    respite_code code = rsp_database_run(batcher->database, lane->channel, &batch, &failure);

    respite_time took = respite_now() - now;
    pthread_mutex_lock(&batcher->mutex);
    if (code == RESPITE_OK) {
        lane->durations[1] = lane->durations[0];
        lane->durations[0] = took;
    }
    for (size_t i = 0; i < count; i++)
        group[i]->in_doubt |= batch.doubtful;
    if (code != RESPITE_OK && batch.refused && count > 1)
        return false;
    for (size_t i = 0; i < count; i++) {
        if (code == RESPITE_OK)
            after_success(batcher, group[i], &lane->queries[first_query[i]]);
        else
            after_failure(batcher, group[i], &failure);
    }
    return true;
}

static void *run_lane(void *context)
{
    work_lane *lane = context;
    rsp_batcher *batcher = lane->batcher;
    pthread_mutex_lock(&batcher->mutex);
    while (!batcher->stopping) {
        size_t count = take_group(lane);
        if (count == 0) {
            rsp_condition_wait(&lane->woken, &batcher->mutex, lane->next_due);
        } else if (!run_together(lane, lane->group, count)) {
            for (size_t i = 0; i < count; i++)
                run_together(lane, &lane->group[i], 1);
        }
    }
    batcher->threads--;
    pthread_cond_broadcast(&batcher->quieter);
    pthread_mutex_unlock(&batcher->mutex);
    return NULL;
}

static respite_code start_lane(work_lane *lane, const char *name, respite_error *error)
{
    if (lane->started)
        return RESPITE_OK;
    respite_code code = rsp_thread_start(&lane->thread, name, run_lane, lane, error);
    lane->started = code == RESPITE_OK;
    lane->batcher->threads += lane->started;
    return code;
}

/* ---- The batcher's callers ---- */

static void reset_lane(rsp_batcher *batcher, work_lane *lane, rsp_channel channel)
{
    lane->batcher = batcher;
    lane->channel = channel;
    lane->started = false;
    lane->owed = lane->ready = lane->later = (claim_queue){0};
    lane->next_due = RESPITE_NEVER;
    rsp_condition_init(&lane->woken);
}

static void reset(rsp_batcher *batcher)
{
    batcher->claims = batcher->owed = batcher->owed_bytes = batcher->threads = 0;
    batcher->closes_at = RESPITE_NEVER;
    rsp_condition_init(&batcher->quieter);
    for (size_t i = 0; i < batcher->lane_count; i++)
        reset_lane(batcher, &batcher->lanes[i],
                   i == READER ? RSP_CHANNEL_LOOKUP : RSP_CHANNEL_WRITE);
}

rsp_batcher *rsp_batcher_new(rsp_database *database)
{
    rsp_batcher *batcher = calloc(1, sizeof *batcher);
    if (!batcher)
        return NULL;
    batcher->database = database;
    batcher->lane_count = rsp_database_is_server(database) ? LANES : SETTLER;
    rsp_replays_init(&batcher->replays);
    pthread_mutex_init(&batcher->mutex, NULL);
    reset(batcher);
    return batcher;
}

static respite_code start_lanes(rsp_batcher *batcher, respite_error *error)
{
    static const char *const names[LANES] = {"ledger-read", "ledger-write", "ledger-settle"};
    respite_code code = RESPITE_OK;
    for (size_t i = 0; code == RESPITE_OK && i < batcher->lane_count && i < LANES; i++)
        code = start_lane(&batcher->lanes[i], names[i], error);
    return code;
}

static bool has_room(const rsp_batcher *batcher, const rsp_claim *claim)
{
    return batcher->claims <= MOST_CLAIMS && batcher->owed_bytes <= MOST_BYTES &&
           !is_too_far_behind(batcher, claim);
}

/*
 * On SQLite, while every key is new, lookups are a fifth of the work and find nothing. Skipping one
 * is safe, as a claim that loses is looked up then. But a replay must not queue for a writer that
 * is stuck.
 */
static bool may_skip_lookup(const rsp_batcher *batcher)
{
    const work_lane *writer = &batcher->lanes[WRITER];
    return batcher->lane_count == SETTLER && batcher->new_keys_in_a_row >= NEW_KEYS_FOR_A_GUESS &&
           writer->is_behind && respite_now() - writer->began < 2 * group_time(writer);
}

void rsp_batcher_submit(rsp_batcher *batcher, rsp_claim *claim, rsp_ticket *ticket)
{
    pthread_mutex_lock(&batcher->mutex);
    claim->ticket = ticket;
    claim->pause = 0;
    if (ticket)
        ticket->claim = claim;
    batcher->claims++;
    batcher->owed += rsp_claim_is_owed(claim);
    batcher->owed_bytes += claim->answer.size;

    respite_error failure;
    bool running = start_lanes(batcher, &failure) == RESPITE_OK;
    if (rsp_claim_is_owed(claim) || (running && has_room(batcher, claim))) {
        if (claim->task == RSP_TASK_FIND && may_skip_lookup(batcher))
            claim->task = RSP_TASK_CLAIM;
        queue_now(batcher, claim);
    } else if (running) {
        refuse_as_busy(batcher, claim);
    } else {
        fail_waiter(claim, RSP_DECISION_UNREACHABLE, &failure, false);
        discard(batcher, claim);
    }
    pthread_mutex_unlock(&batcher->mutex);
}

void rsp_batcher_give_up(rsp_batcher *batcher, rsp_ticket *ticket)
{
    pthread_mutex_lock(&batcher->mutex);
    if (ticket->claim)
        fail_as_late(batcher, ticket->claim);
    pthread_mutex_unlock(&batcher->mutex);
}

size_t rsp_batcher_owed(rsp_batcher *batcher)
{
    pthread_mutex_lock(&batcher->mutex);
    size_t owed = batcher->owed;
    pthread_mutex_unlock(&batcher->mutex);
    return owed;
}

static void end_lane(work_lane *lane, bool stuck)
{
    if (stuck) {
        if (lane->started)
            rsp_thread_leave_behind(lane->thread);
        return;
    }
    if (lane->started)
        pthread_join(lane->thread, NULL);
    for (rsp_claim *claim;
         (claim = pop(&lane->owed)) || (claim = pop(&lane->ready)) || (claim = pop(&lane->later));)
        rsp_claim_free(claim);
    pthread_cond_destroy(&lane->woken);
}

static respite_code report_unwritten(const rsp_batcher *batcher, respite_error *error)
{
    if (batcher->owed == 0)
        return RESPITE_OK;
    return rsp_fail(
        error, RESPITE_ERROR_LEDGER, "%zu record%s not written, and will count as unknown: %s",
        batcher->owed, batcher->owed == 1 ? " was" : "s were",
        batcher->last_failure.code ? batcher->last_failure.message : "no answer in time");
}

respite_code rsp_batcher_close(rsp_batcher *batcher, respite_time deadline, bool *stuck,
                               respite_error *error)
{
    pthread_mutex_lock(&batcher->mutex);
    batcher->closes_at = deadline;
    while (batcher->claims > 0 && rsp_condition_wait(&batcher->quieter, &batcher->mutex, deadline))
        continue;
    batcher->stopping = true;
    for (size_t i = 0; i < batcher->lane_count; i++)
        pthread_cond_signal(&batcher->lanes[i].woken);
    respite_time last = rsp_add(deadline, CLOSING_GRACE);
    while (batcher->threads > 0 && rsp_condition_wait(&batcher->quieter, &batcher->mutex, last))
        continue;
    *stuck = batcher->threads > 0;
    respite_code code = report_unwritten(batcher, error);
    pthread_mutex_unlock(&batcher->mutex);

    for (size_t i = 0; i < batcher->lane_count; i++)
        end_lane(&batcher->lanes[i], *stuck);
    if (!*stuck) {
        rsp_replays_destroy(&batcher->replays);
        pthread_cond_destroy(&batcher->quieter);
        pthread_mutex_destroy(&batcher->mutex);
        free(batcher);
    }
    return code;
}

void rsp_batcher_freeze(rsp_batcher *batcher)
{
    pthread_mutex_lock(&batcher->mutex);
}

void rsp_batcher_thaw(rsp_batcher *batcher, bool in_child)
{
    if (in_child)
        reset(batcher);
    pthread_mutex_unlock(&batcher->mutex);
}
