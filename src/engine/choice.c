/* Where a call's attempts go: which endpoint, which side of `backup`, and on what connection. */
#include "engine/call.h"

enum { REQUEST_TIMEOUT = 408, FIRST_SERVER_ERROR = 500 };

static void leave_endpoint(rsp_call *call, rsp_attempt *attempt)
{
    if (rsp_call_is_from_before_fork(call) || !rsp_endpoint_leave(attempt->endpoint))
        rsp_endpoint_drop(call->dependency, attempt->endpoint);
    attempt->endpoint = NULL;
}

void rsp_attempt_leave_endpoint(rsp_call *call, rsp_attempt *attempt, rsp_health health,
                                respite_time now)
{
    if (!attempt->endpoint)
        return;
    rsp_endpoint_count(attempt->endpoint, health);
    if (health == RSP_HEALTH_ILL) {
        rsp_dependency_lock(call->dependency);
        rsp_endpoints_blame(&call->dependency->endpoints, attempt->endpoint, now);
        rsp_dependency_unlock(call->dependency);
    }
    leave_endpoint(call, attempt);
}

void rsp_blame_endpoint(respite_call *call, unsigned lane, respite_time now)
{
    rsp_call *self = rsp_call_of(call);
    rsp_attempt_leave_endpoint(self, &self->lanes[lane], RSP_HEALTH_ILL, now);
}

size_t rsp_choose_endpoint(respite_call *call, unsigned lane, rsp_endpoint *const *candidates,
                           size_t count, respite_time now)
{
    rsp_call *self = rsp_call_of(call);
    rsp_attempt *attempt = &self->lanes[lane];
    size_t chosen = 0;
    if (count > 1) {
        rsp_random mixer = {self->dependency->choices++};
        rsp_random random = {rsp_random_next(&mixer)};
        chosen = rsp_endpoints_pick(candidates, count, self->tried, now, &random);
    }
    rsp_endpoint *endpoint = candidates[chosen];
    self->tried = (rsp_tried){.ever = self->tried.ever | endpoint->bit, .last = endpoint->bit};
    rsp_endpoint_enter(endpoint);
    if (attempt->endpoint)
        leave_endpoint(self, attempt);
    attempt->endpoint = endpoint;
    return chosen;
}

/*
 * Only the side that may have applied a write can tell a repeat of it from a new one. A hedge joins
 * an attempt that is still open, which may be applying it now.
 */
static bool must_keep_side(const rsp_call *call, unsigned lane)
{
    if (call->flags & RESPITE_READ_ONLY)
        return false;
    return (call->flags & RSP_KEYED) || (call->facts & RESPITE_FACT_PERHAPS) ||
           call->lanes[!lane].is_open;
}

size_t rsp_choose_endpoint_or_backup(respite_call *call, unsigned lane,
                                     rsp_endpoint *const *candidates, size_t count, size_t backups,
                                     respite_time now)
{
    rsp_call *self = rsp_call_of(call);
    size_t mains = count - backups;
    bool may_change_side = backups > 0 && !must_keep_side(self, lane);
    if (may_change_side)
        self->is_at_backup =
            rsp_endpoints_prefer_backup(candidates, count, backups, self->tried, now);
    self->lanes[lane].has_backup = may_change_side && !self->is_at_backup;
    if (backups > 0 && self->is_at_backup)
        return mains + rsp_choose_endpoint(call, lane, candidates + mains, backups, now);
    return rsp_choose_endpoint(call, lane, candidates, mains, now);
}

/*
 * An open breaker would shut out the backup too. So it does not hear of attempts that were in
 * flight when their endpoint was taken out, nor of a probe whose retry can still try the backup.
 */
bool rsp_attempt_is_backed_up(const rsp_call *call, const rsp_attempt *attempt,
                              const respite_ending *ending, respite_time now)
{
    if (!attempt->has_backup || !attempt->endpoint)
        return false;
    if (attempt->permit.probe == 0)
        return attempt->endpoint->out_until > now;
    return (ending->facts & RESPITE_FACT_TRANSIENT) &&
           call->attempts < call->policy->retry.attempts &&
           ((call->flags & RESPITE_READ_ONLY) || !(ending->facts & RESPITE_FACT_PERHAPS));
}

/* A driver that chooses no endpoints has only the one. */
static uint64_t bit_of(const rsp_attempt *attempt)
{
    return attempt->endpoint ? attempt->endpoint->bit : UINT64_MAX;
}

/*
 * Where one pooled connection has gone stale, so have its neighbours. And behind a balancer of
 * connections, a new one is the only way to reach another server.
 */
void rsp_attempt_judge_connection(rsp_call *call, const rsp_attempt *attempt,
                                  const respite_ending *ending)
{
    bool had_no_answer = ending->status == 0 && ending->failure != RESPITE_FAILURE_STATUS;
    if ((ending->facts & RSP_FACT_REUSED) && (had_no_answer || ending->status == REQUEST_TIMEOUT))
        call->distrusts_pool = true;
    if (ending->status >= FIRST_SERVER_ERROR)
        call->erred_at |= bit_of(attempt);
}

bool rsp_lane_wants_new_connection(const respite_call *call, unsigned lane, bool multiplexed)
{
    const rsp_call *self = rsp_call_read(call);
    return self->distrusts_pool || (!multiplexed && (self->erred_at & bit_of(&self->lanes[lane])));
}
