#include "proxy/exchange/claim.h"

#include "proxy/telemetry/log.h"

/* Hashing and parsing a longer body would hold up the loop's other calls. */
#define LONGEST_BODY_ON_LOOP (32 * 1024)

struct proxy_claim {
    proxy_claim_state state;
    proxy_loop *loop;
    proxy_task *task;
    rsp_ledger_service *service;
    rsp_claim_request request;
    rsp_claim *entry; /* the ledger's, while we hold it */
    bool is_hurried;

    proxy_job hashing;
    rsp_ticket ticket;
    proxy_loop_message ready; /* from the ledger's thread */
    proxy_timer patience;

    rsp_rendered_reply rendered;
    size_t replayed; /* of its body */
    char key[RESPITE_KEY_SIZE];
};

/* A replay that cannot be rendered still has a record, so it is not "failed". */
static void deny(proxy_claim *claim)
{
    rsp_reply *denial = &claim->ticket.admission.reply;
    claim->state = PROXY_CLAIM_DENIED;
    if (rsp_reply_render(denial, claim->request.policy, claim->request.dependency,
                         &claim->rendered))
        return;
    claim->rendered.answer = (rsp_whole_answer){0};
    if (denial->replayed)
        *denial = rsp_reply_of(RSP_DECISION_NO_ROOM);
}

static void deny_as(proxy_claim *claim, rsp_decision decision)
{
    claim->ticket.admission.reply = rsp_reply_of(decision);
    deny(claim);
}

/* ---- Waiting for the ledger ---- */

static void take_admission(proxy_claim *claim)
{
    const rsp_admission *admission = &claim->ticket.admission;
    memcpy(claim->key, admission->key, sizeof claim->key);
    claim->entry = admission->claim;
    if (claim->entry)
        claim->state = PROXY_CLAIM_OWNED;
    else if (admission->reply.decision == RSP_DECISION_PASS)
        claim->state = PROXY_CLAIM_PASSED;
    else
        deny(claim);
}

static void on_ready(proxy_loop_message *message)
{
    proxy_claim *claim = PROXY_OWNER(message, proxy_claim, ready);
    const rsp_admission *admission = &claim->ticket.admission;
    proxy_loop_set_timer(claim->loop, &claim->patience, RESPITE_NEVER);
    rsp_ledger_service_observe(claim->service, admission);
    if (claim->state == PROXY_CLAIM_ASKED)
        take_admission(claim);
    else
        claim->state = admission->error.code == RESPITE_OK ? PROXY_CLAIM_SETTLED : PROXY_CLAIM_OWED;
    proxy_loop_defer(claim->loop, claim->task);
}

static void post_ready(rsp_ticket *ticket)
{
    proxy_claim *claim = PROXY_OWNER(ticket, proxy_claim, ticket);
    proxy_loop_post(claim->loop, &claim->ready);
}

static void give_up(proxy_timer *timer)
{
    proxy_claim *claim = PROXY_OWNER(timer, proxy_claim, patience);
    rsp_batcher_give_up(rsp_ledger_service_batcher(claim->service), &claim->ticket);
    proxy_loop_recall(claim->loop, &claim->ready);
    on_ready(&claim->ready);
}

static void submit(proxy_claim *claim, proxy_claim_state waiting)
{
    claim->state = waiting;
    proxy_loop_set_timer(claim->loop, &claim->patience, claim->entry->give_up_at);
    rsp_batcher_submit(rsp_ledger_service_batcher(claim->service), claim->entry, &claim->ticket);
    claim->entry = NULL;
}

void proxy_claim_hurry(proxy_claim *claim)
{
    claim->is_hurried = true;
    if (claim->state == PROXY_CLAIM_ASKED || claim->state == PROXY_CLAIM_SETTLING)
        give_up(&claim->patience);
}

/* ---- Asking ---- */

static void hash(proxy_job *job)
{
    proxy_claim *claim = PROXY_OWNER(job, proxy_claim, hashing);
    claim->entry = rsp_claim_new(&claim->request, &claim->ticket.admission);
}

static void submit_hashed(proxy_claim *claim)
{
    if (!claim->entry) {
        take_admission(claim);
    } else if (claim->is_hurried) {
        rsp_claim_free(claim->entry);
        deny_as(claim, RSP_DECISION_UNREACHABLE);
    } else {
        submit(claim, PROXY_CLAIM_ASKED);
    }
}

static void on_hashed(proxy_job *job)
{
    proxy_claim *claim = PROXY_OWNER(job, proxy_claim, hashing);
    submit_hashed(claim);
    proxy_loop_defer(claim->loop, claim->task);
}

void proxy_claim_ask(proxy_claim *claim, rsp_ledger_service *service, rsp_text body,
                     respite_time deadline)
{
    claim->service = service;
    claim->request.request.body = body;
    claim->request.deadline = deadline;
    if (!service) {
        deny_as(claim, RSP_DECISION_UNREACHABLE);
    } else if (body.size > LONGEST_BODY_ON_LOOP) {
        claim->state = PROXY_CLAIM_HASHING;
        proxy_loop_start_job(claim->loop, &claim->hashing);
    } else {
        hash(&claim->hashing);
        submit_hashed(claim);
    }
}

void proxy_claim_weigh(proxy_claim *claim, int64_t size)
{
    if (claim->state == PROXY_CLAIM_NEEDED &&
        !rsp_body_fits_ledger(claim->request.policy, (uint64_t)size))
        deny_as(claim, RSP_DECISION_TOO_LARGE);
}

static void warn_if_anonymous(const proxy_target *target, const rsp_claim_request *request)
{
    if (!proxy_target_was_advised(target, PROXY_ADVICE_IDENTITY) &&
        !rsp_request_has_identity(request->policy, &request->request) &&
        proxy_target_takes_advice(target, PROXY_ADVICE_IDENTITY))
        proxy_log("%s: warning: a keyed request has no header of idempotency.bind or "
                  "idempotency.scope, so anyone who repeats it gets its answer; list the header "
                  "that identifies your callers",
                  request->dependency);
}

bool proxy_claim_open(proxy_claim **claim, proxy_loop *loop, proxy_task *task,
                      const proxy_target *target, const proxy_request *request)
{
    const rsp_head *head = &request->head;
    if (request->policy->idempotency.keys != RSP_KEYS_ENFORCE)
        return true;
    rsp_keyed_request keyed = {head->method, head->target, head->fields.items, head->fields.count};
    char key[RESPITE_KEY_SIZE];
    rsp_decision decision = rsp_rule_on_key(request->policy, &keyed, key);
    if (decision == RSP_DECISION_PASS)
        return true;
    if (!(*claim = proxy_memory_take(&loop->memory, sizeof **claim)))
        return false;
    **claim = (proxy_claim){
        .loop = loop,
        .task = task,
        .request = {.dependency = target->config->name,
                    .route = request->route ? request->route->prefix : NULL,
                    .policy = request->policy,
                    .request = keyed,
                    .budget = {&loop->memory.meter->used, &loop->memory.meter->limit}},
        .hashing = {hash, on_hashed},
        .ticket.ready = post_ready,
        .ready.deliver = on_ready,
        .patience.fire = give_up,
    };
    if (decision == RSP_DECISION_CLAIM)
        warn_if_anonymous(target, &(*claim)->request);
    else
        deny_as(*claim, decision);
    return true;
}

/* ---- Ending ---- */

void proxy_claim_settle(proxy_claim *claim, const rsp_claim_ending *ending)
{
    rsp_claim_end(claim->entry, ending);
    claim->ticket = (rsp_ticket){.ready = post_ready};
    if (!claim->is_hurried) {
        submit(claim, PROXY_CLAIM_SETTLING);
        return;
    }
    rsp_batcher_submit(rsp_ledger_service_batcher(claim->service), claim->entry, NULL);
    claim->state = PROXY_CLAIM_OWED;
}

/* Other replays share the body, so it is sent a window at a time, and never copied whole. */
void proxy_claim_replay(proxy_claim *claim, proxy_reply *reply, const proxy_verdict *verdict)
{
    const rsp_whole_answer *answer = &claim->rendered.answer;
    bool is_unsized = answer->trailer_count > 0 || reply->request->is_grpc;
    rsp_head head = {.status = answer->status,
                     .phrase = answer->phrase,
                     .fields = {answer->headers, answer->header_count},
                     .length = is_unsized ? -1 : (int64_t)answer->body.size,
                     .has_body = answer->body.size > 0 || answer->trailer_count > 0};
    while (reply->caller && proxy_reply_room(reply) > 0) {
        rsp_part part = {reply->status == 0 ? &head : NULL,
                         rsp_text_skip(answer->body, claim->replayed)};
        part.last = part.data.size <= proxy_reply_room(reply);
        if (part.last)
            part.trailers = (rsp_fields){answer->trailers, answer->trailer_count};
        else
            part.data.size = proxy_reply_room(reply);
        claim->replayed += part.data.size;
        proxy_reply_send(reply, &part, verdict);
    }
}

proxy_claim_state proxy_claim_state_of(const proxy_claim *claim)
{
    return claim->state;
}

bool proxy_claim_is_busy(const proxy_claim *claim)
{
    return claim && (claim->state == PROXY_CLAIM_HASHING || claim->state == PROXY_CLAIM_ASKED ||
                     claim->state == PROXY_CLAIM_OWNED || claim->state == PROXY_CLAIM_SETTLING);
}

const char *proxy_claim_key(const proxy_claim *claim)
{
    return claim->key;
}

const rsp_reply *proxy_claim_denial(const proxy_claim *claim)
{
    return &claim->ticket.admission.reply;
}

rsp_text proxy_claim_problem(const proxy_claim *claim)
{
    return claim->rendered.answer.body;
}

void proxy_claim_free(proxy_claim *claim)
{
    if (!claim)
        return;
    proxy_timers_remove(&claim->loop->timers, &claim->patience);
    rsp_rendered_reply_free(&claim->rendered);
    rsp_admission_free(&claim->ticket.admission);
    proxy_memory_give(&claim->loop->memory, claim, sizeof *claim);
}
