/*
 * One trial in progress. Fleets begin calls (fleet.c), calls send attempts (caller.c), replicas
 * work on them as jobs (server.c), and faults get in the way (fault.c).
 *
 * Nothing is ever taken off the event queue. An event or a request carries a ticket instead, and
 * counts only while its subject still holds that ticket. No subject waits on ticket 0.
 */
#ifndef SIM_MODEL_WORLD_H
#define SIM_MODEL_WORLD_H

#include "engine/driver.h"
#include "http/answer.h"
#include "sim/model/event_queue.h"
#include "sim/model/meter.h"

typedef struct sim_world sim_world;
typedef struct sim_cluster sim_cluster;
typedef struct sim_job sim_job;

/* What the instances that follow one link have in common. */
typedef struct sim_route {
    sim_world *world;
    sim_cluster *cluster;
    const respite_policy *policy;
    rsp_request_class request;
    size_t instance_count;
    respite_dependency **dependencies; /* one for each instance */
    rsp_endpoint **endpoints;          /* for each instance, one for each replica, if several */
} sim_route;

typedef struct sim_call {
    sim_route *route;
    sim_job *parent; /* NULL for a fleet's call */
    respite_time began;
    uint32_t instance;
    uint32_t poll_ticket, attempt_tickets[RSP_LANES];
    uint8_t needs;  /* a bit for each call that the server must make to answer this one */
    uint8_t errors; /* that it has been answered with, up to SIM_MAX_AGAIN */
    bool open, unrelated;
    _Alignas(SIM_CACHE_LINE) respite_call engine;
} sim_call;

/* An attempt as its server sees it. A queue may hold tens of millions. */
typedef struct sim_request {
    sim_call *call;
    respite_time deadline; /* what Respite-Timeout-Ms says; a moment, once it has arrived */
    uint32_t ticket;
    uint8_t needs, errors;
    bool is_retry; /* it carries the baggage that says so */
} sim_request;

/* How an attempt ends: with a status, or else with a failure. */
typedef struct sim_reply {
    respite_time retry_after;
    int16_t status;
    uint8_t failure; /* a respite_failure */
    bool timed_out, forbids_retry, outcome_unknown;
} sim_reply;

typedef struct sim_replica {
    sim_cluster *cluster;
    uint32_t index;
    int64_t busy;
    sim_fifo queue;
    uint64_t faults;  /* a bit for each of the scenario's that is in force here */
    uint64_t version; /* of the value that writes conflict over */
} sim_replica;

/* A request on its way to a replica, in a worker's hands, or on its way back. */
struct sim_job {
    sim_replica *replica;
    sim_request request;
    sim_reply reply; /* while it works, the latest from the call that it is making */
    sim_call *child;
    uint64_t version;
    uint32_t ticket;
    bool working;
};

/* A server, with all its replicas. */
struct sim_cluster {
    const sim_server *server;
    sim_behaviour behaviour;
    sim_replica *replicas;
    sim_route routes[SIM_MAX_LINKS];
    bool watched;
    int64_t busy, peak_busy, queued, peak_queued;
};

/* A fleet. It has its own randomness, so that every policy meets the same calls. */
typedef struct sim_source {
    const sim_fleet *fleet;
    sim_route route;
    rsp_random random;
    double mean_gap, next; /* nanoseconds */
    uint32_t upcoming[2];  /* the instances that make its next calls */
    uint8_t related;       /* the needs that lead to the watched server */
} sim_source;

struct sim_world {
    const sim_scenario *scenario;
    respite_time now;
    rsp_random random;
    uint32_t last_ticket;
    int64_t attempts;
    int64_t open_calls, active_sources, active_faults;
    sim_allowance allowance;
    sim_pool calls, jobs, chunks;
    sim_meter meter;
    sim_source sources[SIM_MAX_FLEETS];
    sim_cluster clusters[SIM_MAX_SERVERS];
    sim_event_queue events;
};

typedef enum sim_event_kind {
    SIM_SOURCE_STARTS,
    SIM_SOURCE_CALLS,
    SIM_CALL_WAKES,
    SIM_ATTEMPT_TIMES_OUT,
    SIM_JOB_ARRIVES,
    SIM_JOB_HAS_WORKED,
    SIM_JOB_TIMES_OUT,
    SIM_JOB_RETURNS,
    SIM_FAULT_STARTS, /* a fault's ticket is its index */
    SIM_FAULT_STOPS
} sim_event_kind;

static inline uint32_t sim_new_ticket(sim_world *world)
{
    return world->last_ticket = world->last_ticket % UINT32_MAX + 1;
}

/* What would come after the trial's end is left out. */
static inline void sim_schedule(sim_world *world, respite_time time, sim_event_kind kind,
                                void *subject, uint32_t ticket)
{
    if (time >= world->scenario->duration)
        return;
    sim_event_queue_add(&world->events,
                        (sim_event){rsp_max(time, world->now), subject, ticket, kind});
}

/* ---- world.c ---- */

/* The scenario under one policy, at one of its sizes, ready for its first event. */
sim_world *sim_world_new(const sim_scenario *scenario, const sim_policy *policy, size_t size,
                         uint64_t seed, sim_timeline *timeline, respite_error *error);

/* Handles up to `limit` events. False once the trial is over, or its allowance is spent. */
bool sim_world_run(sim_world *world, int limit);

void sim_world_measure(sim_world *world, double figures[SIM_FIGURE_COUNT]);

void sim_world_free(sim_world *world);

/* ---- fleet.c ---- */

void sim_source_starts(sim_world *world, sim_source *source);
void sim_source_calls(sim_world *world, sim_source *source);

/* ---- caller.c ---- */

/* Makes a call, which sim_call_advance() sets going. NULL if the allowance is spent. */
sim_call *sim_call_new(sim_route *route, uint32_t instance, unsigned flags, rsp_random *random);

/* Does what the engine says, until it says to wait. The call may end, and be gone. */
void sim_call_advance(sim_call *call);

/* Ends the attempt that holds `ticket`, if the call is still waiting for it. */
void sim_call_receive(sim_call *call, uint32_t ticket, const sim_reply *reply);

/* Tells the scenario's observer, if it has one, that the call has ended. */
void sim_call_observe(const sim_call *call, bool succeeded);

/* Ends the call, and tells nobody. */
void sim_call_abandon(sim_call *call);

/* ---- server.c ---- */

void sim_replica_send(sim_world *world, sim_replica *replica, const sim_request *request);

/* Gives queued requests to free workers. */
void sim_replica_resume(sim_world *world, sim_replica *replica);

/* Breaks the connection of every queued request. */
void sim_replica_reset_queue(sim_world *world, sim_replica *replica);

void sim_job_handle(sim_world *world, sim_job *job, sim_event_kind kind);

/* The job's call has stopped. `reply` is what a proxy would answer; NULL if it succeeded. */
void sim_job_continue(sim_world *world, sim_job *job, const sim_reply *reply);

/* Stops the work, frees the worker, and sends `reply`. */
void sim_job_finish(sim_world *world, sim_job *job, sim_reply reply);

#define SIM_RESET ((sim_reply){.failure = RESPITE_FAILURE_HEADERS})

/* ---- fault.c ---- */

void sim_fault_starts(sim_world *world, size_t index);
void sim_fault_stops(sim_world *world, size_t index);

/* A fault of this kind that is in force at the replica and strikes this time, or NULL.
 * `errors` is how many the request's call has had. */
const sim_fault *sim_fault_hits(sim_world *world, const sim_replica *replica, sim_fault_kind kind,
                                size_t errors);

#endif
