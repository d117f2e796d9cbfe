/* Drives the engine's calls in virtual time. Every decision is the engine's or src/http's. */
#include "sim/model/world.h"

/* The dependency is locked, so the poll has to wait for an event of its own. */
static void wake(void *context)
{
    sim_call *call = context;
    sim_world *world = call->route->world;
    sim_schedule(world, world->now, SIM_CALL_WAKES, call, call->poll_ticket);
}

static uint8_t draw_needs(const sim_server *server, rsp_random *random)
{
    unsigned needs = 0;
    for (size_t i = 0; i < server->link_count; i++)
        needs |= (unsigned)sim_chance(server->links[i].share, random) << i;
    return (uint8_t)needs;
}

sim_call *sim_call_new(sim_route *route, uint32_t instance, unsigned flags, rsp_random *random)
{
    sim_world *world = route->world;
    sim_call *call = sim_pool_take(&world->calls);
    if (!call)
        return NULL;
    memset(call, 0, offsetof(sim_call, engine));
    call->route = route;
    call->began = world->now;
    call->instance = instance;
    call->needs = draw_needs(route->cluster->server, random);
    call->open = true;
    respite_begin_at(&call->engine, route->dependencies[instance], route->request.flags | flags,
                     world->now);
    /* Each dependency has a copy of it, but this one stays in the cache. */
    respite_set_policy(&call->engine, route->policy);
    respite_set_context(&call->engine, wake, call);
    world->open_calls++;
    return call;
}

static void release(sim_world *world, sim_call *call)
{
    call->open = false;
    call->poll_ticket = 0;
    memset(call->attempt_tickets, 0, sizeof call->attempt_tickets);
    world->open_calls--;
    sim_pool_give(&world->calls, call);
}

void sim_call_observe(const sim_call *call, bool succeeded)
{
    const sim_world *world = call->route->world;
    const sim_scenario *scenario = world->scenario;
    if (scenario->observer)
        scenario->observer((size_t)(call->route->cluster - world->clusters), succeeded, call->began,
                           world->now, scenario->observer_context);
}

void sim_call_abandon(sim_call *call)
{
    sim_world *world = call->route->world;
    respite_cancel(&call->engine, world->now);
    respite_end(&call->engine);
    release(world, call);
}

static respite_ending judge(const sim_call *call, const sim_reply *reply)
{
    if (reply->status == 0)
        return rsp_judge_failure((respite_failure)reply->failure,
                                 reply->timed_out ? RSP_CAUSE_TIMED_OUT : RSP_CAUSE_BROKE);
    rsp_answer answer;
    rsp_answer_init(&answer, reply->status);
    answer.retry_forbidden = reply->forbids_retry;
    answer.outcome_unknown = reply->outcome_unknown;
    answer.has_delay = reply->retry_after > 0;
    answer.delay = reply->retry_after;
    return rsp_judge_answer(&call->engine, call->route->request, &answer);
}

/* What a proxy would answer for this failed call, whose last attempt ended with `last`. */
static sim_reply relay(const sim_call *call, respite_outcome outcome, sim_reply last)
{
    if (respite_call_attempts(&call->engine) == 0) {
        last = (sim_reply){.status = (int16_t)rsp_gateway_status(&call->engine, NULL)};
    } else if (last.status == 0) {
        respite_ending ending = judge(call, &last);
        last = (sim_reply){.status = (int16_t)rsp_gateway_status(&call->engine, &ending)};
    }
    last.forbids_retry |= rsp_forbids_retry(&call->engine, outcome);
    last.outcome_unknown = outcome == RESPITE_UNKNOWN;
    return last;
}

static void conclude(sim_world *world, sim_call *call)
{
    respite_outcome outcome = respite_end(&call->engine);
    sim_job *parent = call->parent;
    sim_call_observe(call, outcome == RESPITE_SUCCEEDED);
    if (!parent) {
        sim_meter_ended(&world->meter, outcome, call->unrelated, call->began, world->now);
        release(world, call);
    } else if (outcome == RESPITE_SUCCEEDED) {
        release(world, call);
        sim_job_continue(world, parent, NULL);
    } else {
        sim_reply reply = relay(call, outcome, parent->reply);
        release(world, call);
        sim_job_continue(world, parent, &reply);
    }
}

static sim_replica *choose_replica(sim_call *call, unsigned lane, respite_time now)
{
    const sim_route *route = call->route;
    if (!route->endpoints)
        return route->cluster->replicas;
    size_t count = (size_t)route->cluster->server->replicas;
    rsp_endpoint *const *endpoints = &route->endpoints[call->instance * count];
    return &route->cluster
                ->replicas[rsp_choose_endpoint(&call->engine, lane, endpoints, count, now)];
}

static void count_attempt(sim_world *world, const sim_call *call, unsigned lane)
{
    world->attempts++;
    if (call->route->cluster->watched)
        sim_meter_sent(&world->meter);
    if (rsp_lane_is_open(&call->engine, RSP_LANES - 1 - lane))
        world->meter.counts.hedges++;
    else if (rsp_lane_attempt(&call->engine, lane) > 1)
        world->meter.counts.retries++;
}

static void attempt(sim_world *world, sim_call *call, unsigned lane)
{
    respite_time now = world->now;
    sim_request request = {.call = call,
                           .deadline = rsp_advertised_timeout_ms(&call->engine, lane, now) *
                                       RESPITE_MILLISECOND,
                           .ticket = sim_new_ticket(world),
                           .errors = call->errors,
                           .is_retry = rsp_lane_marks_retry(&call->engine, lane),
                           .needs = call->needs};
    call->attempt_tickets[lane] = request.ticket;
    count_attempt(world, call, lane);
    sim_schedule(world, rsp_phase_deadline(&call->engine, lane, RSP_PHASE_HEADERS, now),
                 SIM_ATTEMPT_TIMES_OUT, call, request.ticket);
    sim_replica_send(world, choose_replica(call, lane, now), &request);
}

void sim_call_advance(sim_call *call)
{
    sim_world *world = call->route->world;
    respite_step step = respite_poll(&call->engine, world->now);
    while (step.action == RESPITE_ACTION_ATTEMPT) {
        attempt(world, call, step.lane);
        step = respite_poll(&call->engine, world->now);
    }
    if (step.action == RESPITE_ACTION_STOP) {
        conclude(world, call);
        return;
    }
    call->poll_ticket = sim_new_ticket(world);
    sim_schedule(world, step.until, SIM_CALL_WAKES, call, call->poll_ticket);
}

void sim_call_receive(sim_call *call, uint32_t ticket, const sim_reply *reply)
{
    unsigned lane = call->attempt_tickets[1] == ticket;
    if (call->attempt_tickets[lane] != ticket || !rsp_lane_is_open(&call->engine, lane))
        return;
    call->attempt_tickets[lane] = 0;
    if (reply->status >= 400 && call->errors < SIM_MAX_AGAIN)
        call->errors++;
    if (call->parent)
        call->parent->reply = *reply;
    respite_ending ending = judge(call, reply);
    respite_finish(&call->engine, lane, &ending, call->route->world->now);
    sim_call_advance(call);
}
