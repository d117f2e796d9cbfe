/* A health check is one more caller of a pool. */
#include "proxy/upstream/health.h"

#include "base/units.h"
#include "http/grpc.h"
#include "proxy/telemetry/log.h"

#include <stdlib.h>

/* So that a short interval does not fail a distant endpoint. */
#define LEAST_PATIENCE RESPITE_SECOND

struct proxy_health_check {
    proxy_caller caller;
    proxy_waiter waiter;
    proxy_pool *pool;
    proxy_loop *loop;
    const respite_policy *policy;
    bool is_grpc;
    char *target;
    proxy_timer timer; /* for the next check, or the end of this one */
    proxy_task ask;

    /* Of the check that is under way. */
    bool is_running;
    respite_time started;
    proxy_upstream *upstream;
    int status;
    size_t received;
    char content[16]; /* enough for gRPC's answer */
};

static void hang_up(proxy_health_check *check, proxy_trouble why)
{
    proxy_waiter_leave(&check->waiter, why == PROXY_TROUBLE_TIMED_OUT);
    if (check->upstream)
        check->upstream->ops->reset(check->upstream, why);
}

/* A failure for want of our own memory or descriptors says nothing of the endpoint. */
static void finish(proxy_health_check *check, proxy_trouble trouble, bool passed)
{
    const proxy_peer *peer = proxy_pool_peer(check->pool);
    check->is_running = false;
    check->upstream = NULL;
    check->waiter.need.is_new = trouble != PROXY_TROUBLE_NONE;
    proxy_loop_undefer(check->loop, &check->ask);
    respite_time next = rsp_add(check->started, check->policy->health.interval);
    proxy_loop_set_timer(check->loop, &check->timer, rsp_max(next, check->loop->now + 1));
    if (trouble == PROXY_TROUBLE_EXHAUSTED ||
        !rsp_endpoint_checked(peer->service->dependency, proxy_pool_endpoint(check->pool), passed))
        return;
    char address[INET6_ADDRSTRLEN] = "";
    if (peer->url->address.size == 0)
        proxy_address_show(&peer->address, address);
    proxy_log("%s: %s%s%s %s its health checks", peer->service->config->name,
              peer->url->destination.shown, address[0] ? " at " : "", address,
              passed ? "passes" : "fails");
}

static bool has_passed(const proxy_health_check *check, rsp_fields trailers)
{
    if (!check->is_grpc)
        return check->status / 100 == 2;
    return check->status == 200 &&
           rsp_text_is(rsp_fields_find(trailers, RSP_HEADER_GRPC_STATUS), "0") &&
           check->received <= sizeof check->content &&
           rsp_grpc_is_serving((rsp_text){check->content, check->received});
}

static void on_part(proxy_caller *caller, const rsp_part *part)
{
    proxy_health_check *check = PROXY_OWNER(caller, proxy_health_check, caller);
    size_t size = part->data.size;
    if (part->head)
        check->status = part->head->status;
    if (size > 0 && check->received + size <= sizeof check->content)
        memcpy(check->content + check->received, part->data.data, size);
    check->received += size;
    if (part->last)
        finish(check, PROXY_TROUBLE_NONE, has_passed(check, part->trailers));
    else if (size > 0)
        check->upstream->ops->consumed(check->upstream, size);
}

static void on_consumed(proxy_caller *caller, size_t count)
{
    (void)caller, (void)count;
}

static void on_reset(proxy_caller *caller, proxy_trouble trouble, const char *note)
{
    (void)note;
    finish(PROXY_OWNER(caller, proxy_health_check, caller), trouble, false);
}

static void on_attach(proxy_caller *caller, proxy_upstream *upstream,
                      const proxy_destination *destination, bool reused)
{
    (void)destination, (void)reused;
    PROXY_OWNER(caller, proxy_health_check, caller)->upstream = upstream;
}

static void on_progress(proxy_caller *caller, proxy_stage stage)
{
    proxy_health_check *check = PROXY_OWNER(caller, proxy_health_check, caller);
    if (stage == PROXY_READY)
        proxy_loop_defer(check->loop, &check->ask);
}

static void ask(proxy_task *task)
{
    proxy_health_check *check = PROXY_OWNER(task, proxy_health_check, ask);
    rsp_header fields[] = {{rsp_text_of("User-Agent"), rsp_text_of("respite-health-check")},
                           {rsp_text_of("Content-Type"), rsp_text_of(RSP_GRPC_CONTENT_TYPE)}};
    rsp_head head = {
        .method = rsp_text_of(check->is_grpc ? "POST" : "GET"),
        .target = rsp_text_of(check->target),
        .authority = rsp_text_of(proxy_pool_peer(check->pool)->url->destination.authority),
        .wants_trailers = check->is_grpc,
        .fields = {fields, check->is_grpc ? 2 : 1},
        .length = -1,
        .has_body = check->is_grpc,
    };
    rsp_part part = {&head, check->is_grpc ? RSP_GRPC_HEALTH_REQUEST : rsp_text_of(""),
                     .last = true};
    check->upstream->ops->send(check->upstream, &part);
}

static void on_wait_ended(proxy_waiter *waiter, proxy_trouble trouble, const char *note)
{
    if (trouble != PROXY_TROUBLE_NONE)
        on_reset(waiter->need.caller, trouble, note);
}

static void on_timer(proxy_timer *timer)
{
    proxy_health_check *check = PROXY_OWNER(timer, proxy_health_check, timer);
    if (check->is_running) {
        hang_up(check, PROXY_TROUBLE_TIMED_OUT);
        finish(check, PROXY_TROUBLE_TIMED_OUT, false);
        return;
    }
    const respite_policy *policy = check->policy;
    respite_time patience =
        rsp_min(rsp_max(policy->health.interval, LEAST_PATIENCE), policy->timeout.attempt);
    check->is_running = true;
    check->started = check->loop->now;
    check->status = 0;
    check->received = 0;
    proxy_loop_set_timer(check->loop, timer, rsp_add(check->started, patience));
    if (!proxy_pool_serve(check->pool, &check->waiter.need) &&
        !proxy_pool_wait(check->pool, &check->waiter))
        finish(check, PROXY_TROUBLE_EXHAUSTED, false);
}

proxy_health_check *proxy_health_check_new(const proxy_peer *peer)
{
    static const proxy_caller_ops ops = {on_part, on_consumed, on_reset, on_attach, on_progress};
    const respite_policy *policy = peer->service->config->scope.policy;
    proxy_health_check *check = malloc(sizeof *check);
    if (!check)
        return NULL;
    bool is_grpc = strcmp(policy->health.path, RSP_GRPC_HEALTH_PATH) == 0;
    bool http2 = proxy_uses_http2(policy, is_grpc);
    proxy_peer own = *peer;
    own.most_idle = 1;
    *check = (proxy_health_check){
        .caller = {&ops, .send_by = RESPITE_NEVER},
        .waiter = {{&check->caller, policy, RESPITE_REPEATABLE, http2}, .ended = on_wait_ended},
        .pool = proxy_pool_new(&own),
        .loop = peer->loop,
        .policy = policy,
        .is_grpc = is_grpc,
        .timer.fire = on_timer,
        .ask.run = ask};
    if (asprintf(&check->target, "%s%s", peer->url->destination.base, policy->health.path) < 0)
        check->target = NULL;
    if (!check->pool || !check->target) {
        proxy_health_check_free(check);
        return NULL;
    }
    proxy_loop_set_timer(check->loop, &check->timer, check->loop->now);
    return check;
}

void proxy_health_check_free(proxy_health_check *check)
{
    if (!check)
        return;
    hang_up(check, PROXY_TROUBLE_CANCELLED);
    proxy_loop_undefer(check->loop, &check->ask);
    proxy_timers_remove(&check->loop->timers, &check->timer);
    proxy_pool_free(check->pool);
    free(check->target);
    free(check);
}
