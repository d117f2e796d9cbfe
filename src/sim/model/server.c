/*
 * The model of a server. A request crosses the network, waits its turn, and takes a worker. The
 * worker spends the server's latency on it, makes the calls that it needs one after another, and
 * answers. A server never learns that a caller has left.
 */
#include "sim/model/world.h"

#include <assert.h>

static_assert(sizeof(sim_request) == SIM_ITEM_SIZE, "requests are a FIFO's items");

enum { OK = 200, PRECONDITION_FAILED = 412, UNAVAILABLE = 503, GATEWAY_TIMEOUT = 504 };

static sim_job *new_job(sim_world *world, sim_replica *replica, const sim_request *request)
{
    sim_job *job = sim_pool_take(&world->jobs);
    if (job)
        *job = (sim_job){.replica = replica, .request = *request, .ticket = sim_new_ticket(world)};
    return job;
}

static void free_job(sim_world *world, sim_job *job)
{
    job->ticket = 0;
    sim_pool_give(&world->jobs, job);
}

static respite_time crossing(sim_world *world, const sim_replica *replica)
{
    return sim_delay_draw(&replica->cluster->behaviour.network, &world->random);
}

/* Always by way of the event queue, so that a run of instant failures does not recurse. */
static void send_back(sim_world *world, sim_job *job, sim_reply reply, respite_time delay)
{
    /* In an overload most answers are for callers that left long ago, and they cost a cache miss
     * each. The deadline came in whole milliseconds, so its caller may wait one more. */
    if (world->now - RESPITE_MILLISECOND > job->request.deadline) {
        free_job(world, job);
        return;
    }
    job->reply = reply;
    job->ticket = sim_new_ticket(world);
    sim_schedule(world, world->now + delay + crossing(world, job->replica), SIM_JOB_RETURNS, job,
                 job->ticket);
}

static void reject(sim_world *world, sim_replica *replica, const sim_request *request,
                   sim_reply reply, respite_time delay)
{
    sim_job *job = new_job(world, replica, request);
    if (job)
        send_back(world, job, reply, delay);
}

static respite_time draw_work(sim_world *world, const sim_replica *replica)
{
    const sim_behaviour *behaviour = &replica->cluster->behaviour;
    const sim_fault *slow = sim_fault_hits(world, replica, SIM_FAULT_SLOW, 0);
    respite_time work = sim_delay_draw(slow ? &slow->latency : &behaviour->latency, &world->random);
    /* The value that was read goes to the caller, and the write comes back. */
    for (int message = 0; behaviour->conflicts && message < 2; message++)
        work += crossing(world, replica);
    return work;
}

static void start_work(sim_world *world, sim_replica *replica, const sim_request *request)
{
    sim_cluster *cluster = replica->cluster;
    if (cluster->behaviour.drop_expired && world->now >= request->deadline)
        return;
    sim_job *job = new_job(world, replica, request);
    if (!job)
        return;
    job->working = true;
    job->version = replica->version;
    replica->busy++;
    cluster->peak_busy = rsp_max(cluster->peak_busy, ++cluster->busy);
    sim_schedule(world, world->now + draw_work(world, replica), SIM_JOB_HAS_WORKED, job,
                 job->ticket);
    sim_schedule(world, rsp_add(world->now, cluster->behaviour.timeout), SIM_JOB_TIMES_OUT, job,
                 job->ticket);
}

static bool has_free_worker(sim_world *world, const sim_replica *replica)
{
    return replica->busy < replica->cluster->behaviour.workers &&
           !sim_fault_hits(world, replica, SIM_FAULT_PAUSE, 0);
}

static void enqueue(sim_world *world, sim_replica *replica, const sim_request *request)
{
    sim_cluster *cluster = replica->cluster;
    if ((int64_t)replica->queue.count >= cluster->behaviour.queue) {
        reject(world, replica, request, (sim_reply){.status = UNAVAILABLE}, 0);
        return;
    }
    sim_request *place = sim_fifo_push(&replica->queue, &world->chunks);
    if (place)
        *place = *request;
    cluster->peak_queued = rsp_max(cluster->peak_queued, ++cluster->queued);
}

static bool dequeue(sim_world *world, sim_replica *replica, sim_request *request)
{
    const sim_request *first = sim_fifo_pop(&replica->queue, &world->chunks);
    if (!first)
        return false;
    *request = *first;
    replica->cluster->queued--;
    return true;
}

/* Whether a fault disposes of the request before it can queue. */
static bool meets_fault(sim_world *world, sim_replica *replica, const sim_request *request)
{
    if (sim_fault_hits(world, replica, SIM_FAULT_REFUSE, 0)) {
        reject(world, replica, request, (sim_reply){.failure = RESPITE_FAILURE_CONNECT}, 0);
        return true;
    }
    if (sim_fault_hits(world, replica, SIM_FAULT_SWALLOW, 0))
        return true;
    const sim_fault *error = sim_fault_hits(world, replica, SIM_FAULT_ERROR, request->errors);
    if (error)
        reject(world, replica, request,
               (sim_reply){.status = (int16_t)error->status, .retry_after = error->retry_after},
               sim_delay_draw(&error->latency, &world->random));
    return error != NULL;
}

static void arrive(sim_world *world, sim_replica *replica, sim_request request)
{
    request.deadline = rsp_add(world->now, request.deadline);
    if (replica->faults != 0 && meets_fault(world, replica, &request))
        return;
    if (has_free_worker(world, replica))
        start_work(world, replica, &request);
    else
        enqueue(world, replica, &request);
}

void sim_replica_send(sim_world *world, sim_replica *replica, const sim_request *request)
{
    respite_time delay = crossing(world, replica);
    if (delay == 0) {
        arrive(world, replica, *request);
        return;
    }
    sim_job *job = new_job(world, replica, request);
    if (job)
        sim_schedule(world, world->now + delay, SIM_JOB_ARRIVES, job, job->ticket);
}

void sim_replica_resume(sim_world *world, sim_replica *replica)
{
    for (sim_request request; has_free_worker(world, replica) && dequeue(world, replica, &request);)
        start_work(world, replica, &request);
}

void sim_replica_reset_queue(sim_world *world, sim_replica *replica)
{
    for (sim_request request; dequeue(world, replica, &request);)
        reject(world, replica, &request, SIM_RESET, 0);
}

void sim_job_finish(sim_world *world, sim_job *job, sim_reply reply)
{
    if (job->child) {
        sim_call_observe(job->child, false);
        sim_call_abandon(job->child);
    }
    job->child = NULL;
    job->working = false;
    sim_replica *replica = job->replica;
    replica->busy--;
    replica->cluster->busy--;
    send_back(world, job, reply, 0);
    sim_replica_resume(world, replica);
}

static void make_next_call(sim_world *world, sim_job *job)
{
    sim_cluster *cluster = job->replica->cluster;
    sim_route *route = &cluster->routes[__builtin_ctz(job->request.needs)];
    job->request.needs &= (uint8_t)(job->request.needs - 1);
    bool within_retry = job->request.is_retry && !cluster->behaviour.drops_baggage;
    job->child = sim_call_new(route, job->replica->index, within_retry ? RESPITE_WITHIN_RETRY : 0,
                              &world->random);
    if (!job->child)
        return;
    job->child->parent = job;
    if (cluster->behaviour.drop_expired)
        respite_set_deadline(&job->child->engine, job->request.deadline);
    sim_call_advance(job->child);
}

static int16_t commit(const sim_job *job)
{
    if (job->replica->cluster->behaviour.conflicts && job->version != job->replica->version)
        return PRECONDITION_FAILED;
    job->replica->version++;
    return OK;
}

void sim_job_continue(sim_world *world, sim_job *job, const sim_reply *reply)
{
    job->child = NULL;
    if (reply && job->replica->cluster->behaviour.one_layer)
        sim_job_finish(world, job, *reply);
    else if (reply)
        sim_job_finish(world, job, (sim_reply){.status = reply->status});
    else if (job->request.needs != 0)
        make_next_call(world, job);
    else
        sim_job_finish(world, job, (sim_reply){.status = commit(job)});
}

void sim_job_handle(sim_world *world, sim_job *job, sim_event_kind kind)
{
    if (kind == SIM_JOB_HAS_WORKED) {
        sim_job_continue(world, job, NULL);
    } else if (kind == SIM_JOB_TIMES_OUT) {
        sim_job_finish(world, job, (sim_reply){.status = GATEWAY_TIMEOUT});
    } else {
        sim_job message = *job;
        free_job(world, job);
        if (kind == SIM_JOB_ARRIVES)
            arrive(world, message.replica, message.request);
        else
            sim_call_receive(message.request.call, message.request.ticket, &message.reply);
    }
}
