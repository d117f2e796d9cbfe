#include "proxy/exchange/ledger_client.h"

/* Hashing and parsing a longer body would hold up the loop's other calls. */
#define LONGEST_BODY_ON_LOOP ((size_t)32 * 1024)

/* One admission or settlement, until its callback. */
typedef struct proxy_ledger_operation {
    rsp_ticket ticket;
    proxy_ledger_client *client;
    LIST_ENTRY(proxy_ledger_operation) entry; /* once it is hashed */
    proxy_loop_message result;
    proxy_timer timer;
    proxy_admitted admitted;
    proxy_settled settled;
    void *context;

    proxy_job hashing;
    rsp_claim_request request;
    rsp_claim *claim;
} operation;

static rsp_batcher *batcher_of(const proxy_ledger_client *client)
{
    return rsp_ledger_service_batcher(client->service);
}

static void post_result(rsp_ticket *ticket)
{
    operation *ready = PROXY_OWNER(ticket, operation, ticket);
    proxy_loop_post(ready->client->loop, &ready->result);
}

static void deliver(proxy_loop_message *message)
{
    operation *ready = PROXY_OWNER(message, operation, result);
    proxy_loop *loop = ready->client->loop;
    rsp_admission *admission = &ready->ticket.admission;
    LIST_REMOVE(ready, entry);
    proxy_timers_remove(&loop->timers, &ready->timer);
    rsp_ledger_service_observe(ready->client->service, admission);
    if (ready->admitted)
        ready->admitted(ready->context, admission);
    else
        ready->settled(ready->context, admission->error.code == RESPITE_OK);
    rsp_admission_free(admission);
    proxy_memory_give(&loop->memory, ready, sizeof *ready);
}

static void give_up(proxy_timer *timer)
{
    operation *late = PROXY_OWNER(timer, operation, timer);
    rsp_batcher_give_up(batcher_of(late->client), &late->ticket);
}

static operation *new_operation(proxy_ledger_client *client, void *context)
{
    operation *made = proxy_memory_take(&client->loop->memory, sizeof *made);
    if (made)
        *made = (operation){.ticket.ready = post_result,
                            .client = client,
                            .result.deliver = deliver,
                            .timer.fire = give_up,
                            .context = context};
    return made;
}

/* With no claim, the ticket has its result already. */
static void submit(operation *waiting, rsp_claim *claim)
{
    proxy_ledger_client *client = waiting->client;
    LIST_INSERT_HEAD(&client->open, waiting, entry);
    if (claim) {
        proxy_loop_set_timer(client->loop, &waiting->timer, claim->give_up_at);
        rsp_batcher_submit(batcher_of(client), claim, &waiting->ticket);
    } else {
        post_result(&waiting->ticket);
    }
}

static void hash(proxy_job *job)
{
    operation *waiting = PROXY_OWNER(job, operation, hashing);
    waiting->claim = rsp_claim_new(&waiting->request, &waiting->ticket.admission);
}

static void after_hashing(proxy_job *job)
{
    operation *waiting = PROXY_OWNER(job, operation, hashing);
    if (waiting->client->hurried) {
        rsp_claim_free(waiting->claim);
        waiting->claim = NULL;
    }
    submit(waiting, waiting->claim);
}

bool proxy_ledger_admit(proxy_ledger_client *client, const rsp_claim_request *request,
                        proxy_admitted admitted, void *context)
{
    operation *waiting = new_operation(client, context);
    if (!waiting)
        return false;
    proxy_meter *meter = client->loop->memory.meter;
    waiting->admitted = admitted;
    waiting->request = *request;
    waiting->request.budget = (rsp_replay_budget){&meter->used, &meter->limit};
    waiting->hashing = (proxy_job){.run = hash, .done = after_hashing};
    if (request->request.body.size > LONGEST_BODY_ON_LOOP) {
        proxy_loop_start_job(client->loop, &waiting->hashing);
    } else {
        hash(&waiting->hashing);
        after_hashing(&waiting->hashing);
    }
    return true;
}

bool proxy_ledger_settle(proxy_ledger_client *client, rsp_claim *claim,
                         const rsp_claim_ending *ending, proxy_settled settled, void *context)
{
    rsp_claim_end(claim, ending);
    operation *waiting = settled && !client->hurried ? new_operation(client, context) : NULL;
    if (!waiting) {
        rsp_batcher_submit(batcher_of(client), claim, NULL);
        return false;
    }
    waiting->settled = settled;
    submit(waiting, claim);
    return true;
}

void proxy_ledger_hurry(proxy_ledger_client *client)
{
    client->hurried = true;
    while (!LIST_EMPTY(&client->open)) {
        operation *first = LIST_FIRST(&client->open);
        rsp_batcher_give_up(batcher_of(client), &first->ticket);
        proxy_loop_recall(client->loop, &first->result);
        deliver(&first->result);
    }
}
