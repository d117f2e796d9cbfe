/* Carries claims from an event loop to the ledger's batcher, and their results back. */
#include "ledger/service/client.h"

#include "base/clock.h"

#include <pthread.h>
#include <stdlib.h>
#include <sys/queue.h>

/* Hashing and parsing a longer body would hold up the loop's other calls. */
#define LONGEST_BODY_ON_LOOP (32 * 1024)

/* One admission or settlement, until its callback. */
typedef struct errand {
    rsp_ticket ticket;
    rsp_ledger_client *desk;
    LIST_ENTRY(errand) among_open;
    struct errand *next_ready;
    uv_timer_t timer;
    respite_time give_up_at;
    proxy_admitted admitted;
    proxy_settled settled;
    void *context;

    /* While libuv's pool does the hashing. */
    bool hashing;
    uv_work_t work;
    rsp_claim_request applicant;
    rsp_claim *claim;
} errand;

struct rsp_ledger_client {
    rsp_ledger_service *keeper;
    rsp_batcher *batcher;
    uv_async_t bell;
    bool hurried, closing;
    LIST_HEAD(, errand) open;

    pthread_mutex_t mutex; /* guards those that are ready, which the batcher's threads add to */
    errand *first_ready, *last_ready;
};

static void free_errand(uv_handle_t *timer)
{
    free(timer->data);
}

static void free_desk(uv_handle_t *bell)
{
    rsp_ledger_client *desk = bell->data;
    pthread_mutex_destroy(&desk->mutex);
    free(desk);
}

static void rest_if_idle(rsp_ledger_client *desk)
{
    uv_handle_t *bell = (uv_handle_t *)&desk->bell;
    if (!LIST_EMPTY(&desk->open) || uv_is_closing(bell))
        return;
    if (desk->closing)
        uv_close(bell, free_desk);
    else
        uv_unref(bell);
}

/* The bell is rung with the mutex held, since once it is let go the desk may be freed. */
static void mark_ready(rsp_ticket *ticket)
{
    errand *ready = (errand *)ticket;
    rsp_ledger_client *desk = ready->desk;
    pthread_mutex_lock(&desk->mutex);
    if (desk->first_ready) {
        desk->last_ready->next_ready = ready;
    } else {
        desk->first_ready = ready;
        uv_async_send(&desk->bell);
    }
    desk->last_ready = ready;
    pthread_mutex_unlock(&desk->mutex);
}

static void deliver(errand *ready)
{
    rsp_admission *admission = &ready->ticket.admission;
    LIST_REMOVE(ready, among_open);
    uv_close((uv_handle_t *)&ready->timer, free_errand);
    rsp_ledger_service_observe(ready->desk->keeper, admission);
    if (ready->admitted)
        ready->admitted(ready->context, admission);
    else
        ready->settled(ready->context, admission->error.code == RESPITE_OK);
    rsp_admission_free(admission);
}

static void deliver_all(uv_async_t *bell)
{
    rsp_ledger_client *desk = bell->data;
    pthread_mutex_lock(&desk->mutex);
    errand *ready = desk->first_ready;
    desk->first_ready = NULL;
    pthread_mutex_unlock(&desk->mutex);
    for (; ready; ready = ready->next_ready)
        deliver(ready);
    rest_if_idle(desk);
}

/* The loop's clock may be behind, so its timer can fire early. */
static void watch(uv_timer_t *timer)
{
    errand *waiting = timer->data;
    int left = rsp_ms_until(waiting->give_up_at, respite_now());
    if (left > 0)
        uv_timer_start(timer, watch, (uint64_t)left, 0);
    else
        rsp_batcher_give_up(waiting->desk->batcher, &waiting->ticket);
}

static void submit(errand *waiting, rsp_claim *claim)
{
    waiting->give_up_at = claim->give_up_at;
    rsp_batcher_submit(waiting->desk->batcher, claim, &waiting->ticket);
    watch(&waiting->timer);
}

static errand *open_errand(rsp_ledger_client *desk, void *context)
{
    errand *opened = desk->closing ? NULL : calloc(1, sizeof *opened);
    if (!opened)
        return NULL;
    opened->ticket.ready = mark_ready;
    opened->desk = desk;
    opened->context = context;
    uv_timer_init(desk->bell.loop, &opened->timer);
    opened->timer.data = opened->work.data = opened;
    LIST_INSERT_HEAD(&desk->open, opened, among_open);
    uv_ref((uv_handle_t *)&desk->bell);
    return opened;
}

static void hash(uv_work_t *work)
{
    errand *waiting = work->data;
    waiting->claim = rsp_claim_new(&waiting->applicant, &waiting->ticket.admission);
}

static void after_hashing(uv_work_t *work, int status)
{
    (void)status;
    errand *waiting = work->data;
    waiting->hashing = false;
    if (waiting->claim && !waiting->desk->hurried) {
        submit(waiting, waiting->claim);
    } else {
        rsp_claim_free(waiting->claim);
        mark_ready(&waiting->ticket);
    }
}

bool rsp_ledger_service_admit(rsp_ledger_client *desk, const rsp_claim_request *applicant,
                              proxy_admitted admitted, void *context)
{
    errand *waiting = open_errand(desk, context);
    if (!waiting)
        return false;
    waiting->admitted = admitted;
    waiting->applicant = *applicant;
    waiting->hashing = applicant->request.body.size > LONGEST_BODY_ON_LOOP;
    if (waiting->hashing) {
        uv_queue_work(desk->bell.loop, &waiting->work, hash, after_hashing);
    } else {
        hash(&waiting->work);
        after_hashing(&waiting->work, 0);
    }
    return true;
}

bool rsp_ledger_service_settle(rsp_ledger_client *desk, rsp_claim *claim,
                               const rsp_claim_ending *ending, proxy_settled settled, void *context)
{
    rsp_claim_end(claim, ending);
    errand *waiting = settled ? open_errand(desk, context) : NULL;
    if (!waiting) {
        rsp_batcher_submit(desk->batcher, claim, NULL);
        return false;
    }
    waiting->settled = settled;
    submit(waiting, claim);
    return true;
}

rsp_ledger_client *rsp_ledger_client_open(rsp_ledger_service *keeper, uv_loop_t *loop,
                                          respite_error *error)
{
    rsp_ledger_client *desk = calloc(1, sizeof *desk);
    int failure = desk ? uv_async_init(loop, &desk->bell, deliver_all) : UV_ENOMEM;
    if (failure) {
        free(desk);
        rsp_fail(error, RESPITE_ERROR_SYSTEM, "cannot reach the ledger's threads: %s",
                 uv_strerror(failure));
        return NULL;
    }
    desk->keeper = keeper;
    desk->batcher = rsp_ledger_service_batcher(keeper);
    desk->bell.data = desk;
    pthread_mutex_init(&desk->mutex, NULL);
    rest_if_idle(desk);
    return desk;
}

void rsp_ledger_client_hurry(rsp_ledger_client *desk)
{
    if (!desk)
        return;
    desk->hurried = true;
    for (errand *each = LIST_FIRST(&desk->open); each; each = LIST_NEXT(each, among_open)) {
        if (!each->hashing)
            rsp_batcher_give_up(desk->batcher, &each->ticket);
    }
    deliver_all(&desk->bell);
}

void rsp_ledger_client_close(rsp_ledger_client *desk)
{
    if (desk)
        desk->closing = true;
    rsp_ledger_client_hurry(desk);
}
