/* Fleets: instances that begin calls, all at once or as a Poisson process. */
#include "sim/model/warm.h"
#include "sim/model/world.h"

static void begin_call(sim_world *world, sim_source *source, size_t instance)
{
    sim_call *call = sim_call_new(&source->route, (uint32_t)instance, 0, &source->random);
    if (!call)
        return;
    call->unrelated = world->active_faults > 0 && !source->route.cluster->watched &&
                      (call->needs & source->related) == 0;
    world->meter.counts.started++;
    sim_call_advance(call);
}

static void await_next(sim_world *world, sim_source *source)
{
    source->next += sim_exponential(source->mean_gap, &source->random);
    if (source->next < (double)rsp_min(source->fleet->stop, SIM_MAX_DURATION))
        sim_schedule(world, (respite_time)source->next, SIM_SOURCE_CALLS, source, 0);
    else
        world->active_sources--;
}

/* Draws two calls ahead, which gives the cache time. */
static uint32_t next_instance(sim_source *source)
{
    uint32_t instance = source->upcoming[0];
    int64_t last = (int64_t)source->route.instance_count - 1;
    source->upcoming[0] = source->upcoming[1];
    source->upcoming[1] = (uint32_t)rsp_random_between(&source->random, 0, last);
    sim_warm_dependencies(source->route.dependencies[source->upcoming[0]],
                          source->route.dependencies[source->upcoming[1]]);
    return instance;
}

static uint8_t related_needs(const sim_scenario *scenario, const sim_server *server)
{
    unsigned needs = 0;
    for (size_t i = 0; i < server->link_count; i++)
        needs |= (scenario->servers[server->links[i].server].reaches >> scenario->watched & 1) << i;
    return (uint8_t)needs;
}

void sim_source_starts(sim_world *world, sim_source *source)
{
    size_t instances = source->route.instance_count;
    source->related = related_needs(world->scenario, source->route.cluster->server);
    for (int64_t round = 0; round < source->fleet->burst; round++)
        for (size_t i = 0; i < instances; i++)
            begin_call(world, source, i);
    if (source->fleet->rate == 0) {
        world->active_sources--;
        return;
    }
    /* The instances' processes add up to one, whose every call falls to any of them alike. */
    double per_second = (double)source->fleet->rate / (double)RSP_ONE * (double)instances;
    source->mean_gap = (double)RESPITE_SECOND / per_second;
    source->next = (double)world->now;
    for (size_t i = 0; i < RSP_COUNT(source->upcoming); i++)
        next_instance(source);
    await_next(world, source);
}

void sim_source_calls(sim_world *world, sim_source *source)
{
    begin_call(world, source, next_instance(source));
    await_next(world, source);
}
