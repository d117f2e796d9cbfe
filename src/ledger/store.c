/* The store's blocking functions: each hands a claim to the batcher, and waits. */
#include "ledger/maintenance.h"

#include "base/threads.h"
#include "base/units.h"

#define INTERRUPTION_POLL (10 * RESPITE_MILLISECOND)

typedef struct waiter {
    rsp_ticket ticket;
    pthread_mutex_t mutex;
    pthread_cond_t woken;
    bool ready;
} waiter;

static void wake(rsp_ticket *ticket)
{
    waiter *waiting = (waiter *)ticket;
    pthread_mutex_lock(&waiting->mutex);
    waiting->ready = true;
    pthread_cond_signal(&waiting->woken);
    pthread_mutex_unlock(&waiting->mutex);
}

static bool is_ready_by(waiter *waiting, respite_time until)
{
    pthread_mutex_lock(&waiting->mutex);
    while (!waiting->ready && rsp_condition_wait(&waiting->woken, &waiting->mutex, until))
        continue;
    bool ready = waiting->ready;
    pthread_mutex_unlock(&waiting->mutex);
    return ready;
}

static bool await(waiter *waiting, respite_time until, const rsp_interruption *interruption)
{
    if (!interruption)
        return is_ready_by(waiting, until);
    while (!is_ready_by(waiting, rsp_min(until, respite_now() + INTERRUPTION_POLL))) {
        if (respite_now() >= until || interruption->requested(interruption->context))
            return false;
    }
    return true;
}

static void submit_and_wait(rsp_batcher *batcher, rsp_claim *claim,
                            const rsp_interruption *interruption, rsp_admission *admission)
{
    waiter waiting = {.ticket = {wake, *admission}};
    pthread_mutex_init(&waiting.mutex, NULL);
    rsp_condition_init(&waiting.woken);
    respite_time until = claim->give_up_at;
    rsp_batcher_submit(batcher, claim, &waiting.ticket);
    if (!await(&waiting, until, interruption))
        rsp_batcher_give_up(batcher, &waiting.ticket);
    pthread_cond_destroy(&waiting.woken);
    pthread_mutex_destroy(&waiting.mutex);
    *admission = waiting.ticket.admission;
}

static void fetch_status(const respite_record *record, respite_inquiry *inquiry, void *context)
{
    const rsp_claim_request *request = context;
    /* With no reconcile.url of its own, a caller cannot know which credentials the query needs. */
    bool withheld = !request->policy->reconcile.url ||
                    rsp_reconcile_withholds_headers(request->policy, record->reconcile_url);
    if (withheld)
        rsp_inquiry_note_withheld(inquiry);
    rsp_whole_answer answer = {0};
    if (request->fetcher.fetch(record->reconcile_url, !withheld, &answer, request->fetcher.context))
        rsp_inquiry_tell(inquiry, &answer);
}

/* Whether the record is no longer unknown. */
static bool ask_about(const respite_ledger *ledger, const rsp_claim_request *request,
                      const rsp_identity *identity)
{
    respite_ledger hurried = {ledger->store, ledger->database, ledger->batcher,
                              request->policy->timeout.ledger};
    if (request->deadline > 0)
        hurried.timeout = rsp_min(hurried.timeout, request->deadline - respite_now());
    rsp_claim_request asked_for = *request;
    respite_record_filter filter = {identity->key, request->dependency, identity->scope};
    respite_reconciler reconciler = {.fetch = fetch_status, .context = &asked_for};
    int64_t unsettled = 0;
    return hurried.timeout > 0 &&
           respite_ledger_reconcile(&hurried, &filter, &reconciler, &unsettled, NULL) ==
               RESPITE_OK &&
           unsettled == 0;
}

/* Unless a record decides, what was seen first stands: a refusal would read as "not applied". */
static void admit_again(respite_ledger *ledger, const rsp_claim_request *request,
                        const rsp_interruption *interruption, rsp_admission *admission)
{
    rsp_admission second;
    rsp_claim *claim = rsp_claim_new(request, &second);
    if (claim)
        submit_and_wait(ledger->batcher, claim, interruption, &second);
    if (second.reply.decision == RSP_DECISION_UNREACHABLE ||
        second.reply.decision == RSP_DECISION_BUSY)
        return;
    rsp_admission_free(admission);
    *admission = second;
}

static void admit(respite_ledger *ledger, const rsp_claim_request *request,
                  const rsp_interruption *interruption, rsp_admission *admission)
{
    rsp_claim *claim = rsp_claim_new(request, admission);
    if (!claim)
        return;
    rsp_identity identity = claim->row.identity;
    submit_and_wait(ledger->batcher, claim, interruption, admission);
    if (admission->reply.decision == RSP_DECISION_UNKNOWN && request->fetcher.fetch &&
        ask_about(ledger, request, &identity))
        admit_again(ledger, request, interruption, admission);
}

static respite_code settle(respite_ledger *ledger, rsp_claim *claim, const rsp_claim_ending *ending,
                           respite_error *error)
{
    rsp_claim_end(claim, ending);
    rsp_admission result = {0};
    submit_and_wait(ledger->batcher, claim, NULL, &result);
    if (error && result.error.code != RESPITE_OK)
        *error = result.error;
    return result.error.code;
}

const rsp_store rsp_ledger_store = {.admit = admit, .settle = settle};
