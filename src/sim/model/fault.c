/* Starts and stops faults at the replicas that they name. */
#include "sim/model/world.h"

const char *const sim_fault_names[] = {[SIM_FAULT_RESET] = "reset",
                                       [SIM_FAULT_PAUSE] = "pause",
                                       [SIM_FAULT_SLOW] = "slow",
                                       [SIM_FAULT_ERROR] = "error",
                                       [SIM_FAULT_REFUSE] = "refuse",
                                       [SIM_FAULT_SWALLOW] = "swallow",
                                       NULL};

typedef struct span {
    sim_replica *first, *end;
} span;

static span replicas_of(sim_world *world, const sim_fault *fault)
{
    const sim_cluster *cluster = &world->clusters[fault->server];
    if (fault->replica > 0)
        return (span){cluster->replicas + fault->replica - 1, cluster->replicas + fault->replica};
    return (span){cluster->replicas, cluster->replicas + cluster->server->replicas};
}

typedef struct reset {
    sim_world *world;
    const sim_fault *fault;
} reset;

static void reset_job(void *object, void *context)
{
    sim_job *job = object;
    const reset *blip = context;
    sim_cluster *cluster = &blip->world->clusters[blip->fault->server];
    if (job->working && job->replica->cluster == cluster &&
        (blip->fault->replica == 0 || blip->fault->replica == job->replica->index + 1))
        sim_job_finish(blip->world, job, SIM_RESET);
}

void sim_fault_starts(sim_world *world, size_t index)
{
    const sim_fault *fault = &world->scenario->faults[index];
    span replicas = replicas_of(world, fault);
    if (fault->kind == SIM_FAULT_RESET) {
        /* The queues go first, or each freed worker would start on one of their requests. */
        for (sim_replica *replica = replicas.first; replica < replicas.end; replica++)
            sim_replica_reset_queue(world, replica);
        sim_pool_visit(&world->jobs, reset_job, &(reset){world, fault});
        return;
    }
    for (sim_replica *replica = replicas.first; replica < replicas.end; replica++)
        replica->faults |= UINT64_C(1) << index;
    world->active_faults++;
    sim_schedule(world, fault->stop, SIM_FAULT_STOPS, NULL, (uint32_t)index);
}

void sim_fault_stops(sim_world *world, size_t index)
{
    span replicas = replicas_of(world, &world->scenario->faults[index]);
    world->active_faults--;
    for (sim_replica *replica = replicas.first; replica < replicas.end; replica++) {
        replica->faults &= ~(UINT64_C(1) << index);
        sim_replica_resume(world, replica);
    }
}

const sim_fault *sim_fault_hits(sim_world *world, const sim_replica *replica, sim_fault_kind kind,
                                size_t errors)
{
    for (uint64_t left = replica->faults; left != 0; left &= left - 1) {
        const sim_fault *fault = &world->scenario->faults[__builtin_ctzll(left)];
        size_t again = errors < fault->again_count ? errors : fault->again_count;
        if (fault->kind == kind &&
            sim_chance(again > 0 ? fault->again[again - 1] : fault->share, &world->random))
            return fault;
    }
    return NULL;
}
