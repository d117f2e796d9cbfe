#include "proxy/exchange/fault.h"

#include "base/units.h"
#include "policy/policy.h"
#include "proxy/message/spool.h"

#define NOTE "a fault was injected"
#define BODY "This answer is a fault that respite proxy injected, as fault.status asks.\n"

typedef enum fault_kind { DELAY, STATUS, LOSE_REQUEST, LOSE_ANSWER } fault_kind;

static const char *const kind_names[] = {"delay", "status", "request", "answer"};

typedef struct fault {
    proxy_upstream upstream; /* to the attempt */
    proxy_caller caller;     /* to the pool */
    proxy_caller *attempt;   /* each is NULL once its stream has ended */
    proxy_upstream *pool;
    proxy_loop *loop;
    const respite_policy *policy;
    const char **injected;
    fault_kind kind;
    bool is_grpc, is_ready;
    respite_time due; /* when the answer, or its loss, is let through */
    proxy_spool answer;
    proxy_task task; /* does all that may not happen inside a side's call, and alone frees it */
    proxy_timer timer;
} fault;

static bool sends_nothing(const fault *self)
{
    return self->kind == STATUS || self->kind == LOSE_REQUEST;
}

static void start_delay(fault *self)
{
    if (self->due == RESPITE_NEVER)
        self->due = rsp_add(self->loop->now, self->policy->fault.delay);
    proxy_loop_defer(self->loop, &self->task);
}

static void break_off(fault *self, proxy_trouble trouble, const char *note)
{
    proxy_caller *attempt = self->attempt;
    self->attempt = NULL;
    proxy_loop_defer(self->loop, &self->task);
    if (attempt)
        attempt->ops->reset(attempt, trouble, note);
}

static void leave_pool(fault *self, proxy_trouble why)
{
    proxy_upstream *pool = self->pool;
    self->pool = NULL;
    if (pool)
        pool->ops->reset(pool, why);
}

/* ---- What the attempt does ---- */

static void make_up_answer(fault *self)
{
    rsp_header type = {rsp_text_of("Content-Type"), rsp_text_of("text/plain")};
    rsp_head head = {.status = (int)self->policy->fault.status,
                     .phrase = rsp_text_of("Injected Fault"),
                     .fields = {&type, 1},
                     .length = sizeof BODY - 1,
                     .has_body = true};
    if (!proxy_spool_add(&self->answer, &(rsp_part){&head, rsp_text_of(BODY), .last = true}))
        break_off(self, PROXY_TROUBLE_EXHAUSTED, NULL);
}

/* A gRPC caller may wait for an answer before it ends its request. */
static void swallow(fault *self, const rsp_part *part)
{
    proxy_caller *attempt = self->attempt;
    attempt->ops->progress(attempt, part->last ? PROXY_SENT : PROXY_SENDING);
    attempt->ops->consumed(attempt, part->data.size);
    if (self->is_grpc ? !part->head : !part->last)
        return;
    start_delay(self);
    if (self->kind == STATUS)
        make_up_answer(self);
}

static void on_request(proxy_upstream *upstream, const rsp_part *part)
{
    fault *self = PROXY_OWNER(upstream, fault, upstream);
    self->caller.send_by = self->attempt->send_by;
    *self->injected = kind_names[self->kind];
    if (sends_nothing(self))
        swallow(self, part);
    else if (self->pool)
        self->pool->ops->send(self->pool, part);
}

static void on_answer_consumed(proxy_upstream *upstream, size_t count)
{
    fault *self = PROXY_OWNER(upstream, fault, upstream);
    if (self->pool && !sends_nothing(self))
        self->pool->ops->consumed(self->pool, count);
}

static void on_attempt_reset(proxy_upstream *upstream, proxy_trouble why)
{
    fault *self = PROXY_OWNER(upstream, fault, upstream);
    self->attempt = NULL;
    /* A timeout that we caused says nothing of the connection. */
    leave_pool(self,
               self->due == RESPITE_NEVER && !sends_nothing(self) ? why : PROXY_TROUBLE_CANCELLED);
    proxy_loop_defer(self->loop, &self->task);
}

static bool is_delivered(proxy_upstream *upstream)
{
    fault *self = PROXY_OWNER(upstream, fault, upstream);
    return !self->pool || sends_nothing(self) || self->pool->ops->is_delivered(self->pool);
}

/* ---- What the pool does ---- */

static void on_answer(proxy_caller *caller, const rsp_part *part)
{
    fault *self = PROXY_OWNER(caller, fault, caller);
    if (part->last)
        self->pool = NULL;
    start_delay(self);
    if (self->kind == DELAY && !proxy_spool_add(&self->answer, part))
        break_off(self, PROXY_TROUBLE_EXHAUSTED, NULL);
}

static void on_request_consumed(proxy_caller *caller, size_t count)
{
    fault *self = PROXY_OWNER(caller, fault, caller);
    if (self->attempt)
        self->attempt->ops->consumed(self->attempt, count);
}

static void on_pool_reset(proxy_caller *caller, proxy_trouble trouble, const char *note)
{
    fault *self = PROXY_OWNER(caller, fault, caller);
    self->pool = NULL;
    if (!self->is_ready || !sends_nothing(self))
        break_off(self, trouble, note);
}

static void on_attach(proxy_caller *caller, proxy_upstream *upstream,
                      const proxy_destination *destination, bool reused)
{
    fault *self = PROXY_OWNER(caller, fault, caller);
    self->pool = upstream;
    self->attempt->ops->attach(self->attempt, &self->upstream, destination, reused);
}

static void on_progress(proxy_caller *caller, proxy_stage stage)
{
    fault *self = PROXY_OWNER(caller, fault, caller);
    self->is_ready = stage >= PROXY_READY;
    proxy_loop_defer(self->loop, &self->task);
    if (self->attempt)
        self->attempt->ops->progress(self->attempt, stage);
}

/* ---- Its own steps ---- */

static void let_through(fault *self)
{
    if (self->kind == LOSE_REQUEST || self->kind == LOSE_ANSWER)
        break_off(self, PROXY_TROUBLE_BROKE, NOTE);
    for (rsp_part part; self->attempt && proxy_spool_take(&self->answer, SIZE_MAX, &part);) {
        proxy_caller *attempt = self->attempt;
        if (part.last)
            self->attempt = NULL;
        attempt->ops->send(attempt, &part);
    }
}

static void advance(proxy_task *task)
{
    fault *self = PROXY_OWNER(task, fault, task);
    proxy_loop *loop = self->loop;
    if (loop->now >= self->due)
        let_through(self);
    if (!self->attempt || (self->is_ready && sends_nothing(self)))
        leave_pool(self, PROXY_TROUBLE_CANCELLED);
    if (self->attempt) {
        self->caller.send_by = self->attempt->send_by;
        proxy_loop_set_timer(loop, &self->timer, loop->now < self->due ? self->due : RESPITE_NEVER);
        return;
    }
    proxy_loop_undefer(loop, task);
    proxy_timers_remove(&loop->timers, &self->timer);
    proxy_spool_clear(&self->answer);
    proxy_memory_give(&loop->memory, self, sizeof *self);
}

static void on_timer(proxy_timer *timer)
{
    advance(&PROXY_OWNER(timer, fault, timer)->task);
}

/* A delay goes with any of the others. */
static fault_kind kind_of(const respite_policy *policy)
{
    if (policy->fault.lose == RSP_LOSE_NONE)
        return policy->fault.status != 0 ? STATUS : DELAY;
    return policy->fault.lose == RSP_LOSE_REQUEST ? LOSE_REQUEST : LOSE_ANSWER;
}

static bool is_drawn(const respite_policy *policy, rsp_random *random)
{
    if (policy->fault.share == 0)
        return false;
    if (random->state == 0 && rsp_entropy(random, sizeof *random, NULL) != RESPITE_OK)
        return false;
    return rsp_random_between(random, 1, RSP_ONE) <= policy->fault.share;
}

void proxy_fault_connect(proxy_loop *loop, rsp_random *random, proxy_connector *connector,
                         proxy_caller *caller, const proxy_demand *demand, const char **injected)
{
    static const proxy_upstream_ops upstream_ops = {on_request, on_answer_consumed,
                                                    on_attempt_reset, .is_delivered = is_delivered};
    static const proxy_caller_ops caller_ops = {on_answer, on_request_consumed, on_pool_reset,
                                                on_attach, on_progress};
    fault *self =
        is_drawn(demand->policy, random) ? proxy_memory_take(&loop->memory, sizeof *self) : NULL;
    if (self)
        *self = (fault){.upstream = {&upstream_ops},
                        .caller = {&caller_ops, caller->send_by},
                        .attempt = caller,
                        .loop = loop,
                        .policy = demand->policy,
                        .injected = injected,
                        .kind = kind_of(demand->policy),
                        .is_grpc = demand->is_grpc,
                        .due = RESPITE_NEVER,
                        .answer.body.memory = &loop->memory,
                        .task.run = advance,
                        .timer.fire = on_timer};
    connector->connect(connector, self ? &self->caller : caller, demand);
}
