/* Builds a trial from a scenario, runs its events, and takes it down. */
#include "sim/model/world.h"

#include "base/error.h"
#include "sim/model/warm.h"
#include "sim/scenario/limits.h"

#include <stdio.h>
#include <stdlib.h>

static bool hold_endpoints(sim_route *route)
{
    size_t replicas = (size_t)route->cluster->server->replicas;
    if (replicas == 1)
        return true;
    route->endpoints = calloc(route->instance_count * replicas, sizeof(rsp_endpoint *));
    if (!route->endpoints)
        return false;
    for (size_t i = 0; i < route->instance_count * replicas; i++) {
        char label[24];
        snprintf(label, sizeof label, "%zu", i % replicas + 1);
        route->endpoints[i] = rsp_endpoint_hold(route->dependencies[i / replicas], label);
        if (!route->endpoints[i])
            return false;
    }
    return true;
}

/* Opens a real dependency for each instance. */
static bool open_route(sim_world *world, sim_route *route, const sim_link *link,
                       const sim_policy *compared, int64_t instances)
{
    const respite_policy *policy = sim_link_policy(link, compared);
    rsp_request_traits traits = {.method = rsp_text_of(link->method)};
    traits.has_key =
        rsp_takes_key(policy, traits.method) && policy->idempotency.keys != RSP_KEYS_NONE;
    traits.claimed = traits.has_key && policy->idempotency.keys == RSP_KEYS_ENFORCE;
    *route = (sim_route){.world = world,
                         .cluster = &world->clusters[link->server],
                         .policy = policy,
                         .request = rsp_classify_request(policy, &traits),
                         .dependencies = calloc((size_t)instances, sizeof(respite_dependency *))};
    if (!route->dependencies)
        return false;
    while (route->instance_count < (size_t)instances) {
        respite_dependency *dependency = respite_open_policy("simulated", policy, NULL);
        if (!dependency)
            return false;
        respite_seed(dependency, rsp_random_next(&world->random));
        route->dependencies[route->instance_count++] = dependency;
    }
    return hold_endpoints(route);
}

static void close_route(sim_route *route)
{
    size_t replicas = route->endpoints ? (size_t)route->cluster->server->replicas : 0;
    for (size_t i = 0; i < route->instance_count * replicas && route->endpoints[i]; i++)
        rsp_endpoint_drop(route->dependencies[i / replicas], route->endpoints[i]);
    for (size_t i = 0; i < route->instance_count; i++)
        respite_close(route->dependencies[i]);
    free(route->endpoints);
    free(route->dependencies);
}

static bool build_cluster(sim_world *world, size_t index, const sim_policy *policy)
{
    const sim_scenario *scenario = world->scenario;
    sim_cluster *cluster = &world->clusters[index];
    cluster->server = &scenario->servers[index];
    cluster->watched = index == scenario->watched;
    cluster->behaviour = policy->behaviour[index];
    cluster->behaviour.workers = sim_sampled(scenario, cluster->behaviour.workers);
    cluster->behaviour.queue = sim_sampled(scenario, cluster->behaviour.queue);
    cluster->replicas = calloc((size_t)cluster->server->replicas, sizeof *cluster->replicas);
    if (!cluster->replicas)
        return false;
    for (uint32_t i = 0; i < cluster->server->replicas; i++)
        cluster->replicas[i] = (sim_replica){.cluster = cluster, .index = i};
    return true;
}

static bool build_servers(sim_world *world, const sim_policy *policy)
{
    size_t count = world->scenario->server_count;
    for (size_t i = 0; i < count; i++)
        if (!build_cluster(world, i, policy))
            return false;
    for (sim_cluster *cluster = world->clusters; cluster < world->clusters + count; cluster++)
        for (size_t i = 0; i < cluster->server->link_count; i++)
            if (!open_route(world, &cluster->routes[i], &cluster->server->links[i], policy,
                            cluster->server->replicas))
                return false;
    return true;
}

static bool build_fleets(sim_world *world, const sim_policy *policy, size_t size)
{
    for (size_t i = 0; i < world->scenario->fleet_count; i++) {
        sim_source *source = &world->sources[i];
        source->fleet = &world->scenario->fleets[i];
        source->random.state = rsp_random_next(&world->random);
        if (!open_route(world, &source->route, &source->fleet->link, policy,
                        sim_sampled(world->scenario, source->fleet->instances[size])))
            return false;
        world->active_sources++;
        sim_schedule(world, source->fleet->start, SIM_SOURCE_STARTS, source, 0);
    }
    return true;
}

sim_world *sim_world_new(const sim_scenario *scenario, const sim_policy *policy, size_t size,
                         uint64_t seed, sim_timeline *timeline, respite_error *error)
{
    sim_world *world = calloc(1, sizeof *world);
    if (!world) {
        rsp_fail_memory(error);
        return NULL;
    }
    world->scenario = scenario;
    world->random.state = seed;
    world->allowance.left = SIM_MAX_MEMORY;
    world->calls = (sim_pool){sizeof(sim_call), &world->allowance};
    world->jobs = (sim_pool){sizeof(sim_job), &world->allowance};
    world->chunks = (sim_pool){sizeof(sim_chunk), &world->allowance};
    world->events.chunks = &world->chunks;
    world->events.preview = sim_warm_events;
    sim_meter_init(&world->meter, scenario, timeline);
    /* Faults come first, so that one at 0s meets the first call. */
    for (uint32_t i = 0; i < scenario->fault_count; i++)
        sim_schedule(world, scenario->faults[i].start, SIM_FAULT_STARTS, NULL, i);
    if (build_servers(world, policy) && build_fleets(world, policy, size))
        return world;
    sim_world_free(world);
    rsp_fail_memory(error);
    return NULL;
}

static void handle(sim_world *world, sim_event event)
{
    static const sim_reply timeout = {.failure = RESPITE_FAILURE_HEADERS, .timed_out = true};
    switch ((sim_event_kind)event.kind) {
    case SIM_SOURCE_STARTS:
        sim_source_starts(world, event.subject);
        break;
    case SIM_SOURCE_CALLS:
        sim_source_calls(world, event.subject);
        break;
    case SIM_CALL_WAKES:
        if (((sim_call *)event.subject)->poll_ticket == event.ticket)
            sim_call_advance(event.subject);
        break;
    case SIM_ATTEMPT_TIMES_OUT:
        sim_call_receive(event.subject, event.ticket, &timeout);
        break;
    case SIM_FAULT_STARTS:
        sim_fault_starts(world, event.ticket);
        break;
    case SIM_FAULT_STOPS:
        sim_fault_stops(world, event.ticket);
        break;
    default:
        if (((sim_job *)event.subject)->ticket == event.ticket)
            sim_job_handle(world, event.subject, (sim_event_kind)event.kind);
    }
}

static bool is_over(const sim_world *world)
{
    bool calls_are_over = world->active_sources == 0 && world->open_calls == 0;
    return world->allowance.spent || (calls_are_over && world->scenario->duration == RESPITE_NEVER);
}

bool sim_world_run(sim_world *world, int limit)
{
    for (; limit > 0; limit--) {
        const sim_event *event = is_over(world) ? NULL : sim_event_queue_take(&world->events);
        if (!event)
            return false;
        world->now = event->time;
        if (world->now > SIM_MAX_DURATION)
            return false;
        sim_meter_advance(&world->meter, world->now);
        handle(world, *event);
    }
    return true;
}

void sim_world_measure(sim_world *world, double figures[SIM_FIGURE_COUNT])
{
    sim_meter_finish(&world->meter, figures);
    figures[SIM_CLIENTS] = 0;
    for (size_t i = 0; i < world->scenario->fleet_count; i++)
        figures[SIM_CLIENTS] += (double)world->sources[i].route.instance_count;
    figures[SIM_PEAK_WORKERS] = (double)world->sources[0].route.cluster->peak_busy;
    figures[SIM_PEAK_QUEUE] = (double)world->clusters[world->scenario->watched].peak_queued;
}

static void abandon_if_open(void *object, void *context)
{
    (void)context;
    sim_call *call = object;
    if (call->open)
        sim_call_abandon(call);
}

void sim_world_free(sim_world *world)
{
    sim_pool_visit(&world->calls, abandon_if_open, NULL);
    for (size_t i = 0; i < SIM_MAX_FLEETS; i++)
        close_route(&world->sources[i].route);
    for (sim_cluster *cluster = world->clusters; cluster < world->clusters + SIM_MAX_SERVERS;
         cluster++) {
        for (size_t i = 0; i < SIM_MAX_LINKS; i++)
            close_route(&cluster->routes[i]);
        free(cluster->replicas);
    }
    sim_pool_free(&world->calls);
    sim_pool_free(&world->jobs);
    sim_pool_free(&world->chunks);
    free(world);
}
