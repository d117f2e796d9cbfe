/* What the client, the proxy and the simulator need of the engine beyond its public API. */
#ifndef RSP_ENGINE_DRIVER_H
#define RSP_ENGINE_DRIVER_H

#include "base/buffer.h"
#include "policy/policy.h"

#define RSP_LANES 2

/* ---- Calls ---- */

/* A flag for a call: it is a write with an idempotency key, which a backup may not know. */
#define RSP_KEYED (1U << 30)

/* Facts for an ending. Our own caller held the attempt up, so the dependency is not to blame: */
#define RSP_FACT_EXCUSED (1U << 30)
/* The dependency says that the deadline which we sent it has passed: */
#define RSP_FACT_DEADLINE_PASSED_ON (1U << 29)
/* The attempt's connection had been used before: */
#define RSP_FACT_REUSED (1U << 28)

/* Whether any of the request may have left by the time an attempt is at this stage. */
static inline bool rsp_stage_has_sent(respite_failure stage)
{
    switch (stage) {
    case RESPITE_FAILURE_DNS:
    case RESPITE_FAILURE_CONNECT:
    case RESPITE_FAILURE_TLS:
        return false;
    case RESPITE_FAILURE_NONE:
    case RESPITE_FAILURE_STATUS:
    case RESPITE_FAILURE_SEND:
    case RESPITE_FAILURE_HEADERS:
    case RESPITE_FAILURE_BODY:
        break;
    }
    return true;
}

/* The waits inside an attempt that have a ceiling of their own. */
typedef enum rsp_phase {
    RSP_PHASE_DNS,
    RSP_PHASE_CONNECT,
    RSP_PHASE_TLS,
    RSP_PHASE_HEADERS,
    RSP_PHASE_STALL
} rsp_phase;

/* When a wait that began at `since` must end: its own ceiling, cut by the attempt's deadline. */
respite_time rsp_phase_deadline(const respite_call *call, unsigned lane, rsp_phase phase,
                                respite_time since);

/* When to give up on one address of a name that has others to try, all by `connect_by`. */
respite_time rsp_address_deadline(const respite_call *call, respite_time connect_by,
                                  respite_time now);

const respite_policy *rsp_call_policy(const respite_call *call);

/* As respite_set_policy(), but the call keeps the breaker and limits of the route that it has. */
void rsp_call_replace_policy(respite_call *call, const respite_policy *policy);

/* The earlier of timeout.total's end and the caller's deadline less the margin. */
respite_time rsp_call_deadline(const respite_call *call);

/* timeout.total's end alone. */
respite_time rsp_call_total_deadline(const respite_call *call);

/* Whether the call stopped because the caller's deadline had come, or was too near. */
bool rsp_call_met_callers_deadline(const respite_call *call);

/* Whether an attempt so far may have been applied. */
bool rsp_call_in_doubt(const respite_call *call);

/* Whether sending the request once more could apply it twice. */
bool rsp_call_repeat_is_unsafe(const respite_call *call);

bool rsp_lane_is_open(const respite_call *call, unsigned lane);

/* The number, from 1, of the latest attempt in `lane`. */
unsigned rsp_lane_attempt(const respite_call *call, unsigned lane);

/*
 * The attempt in `lane` is the one whose answer our caller gets, though it is too early to say that
 * it is healthy. As respite_answered() does, this closes the other lane, and no hedge follows.
 */
void rsp_lane_commit(respite_call *call, unsigned lane, respite_time now);

/* Whether the attempt in `lane` must tell the dependency that it is a retry, or serves one. */
bool rsp_lane_marks_retry(const respite_call *call, unsigned lane);

/*
 * Whether the attempt in `lane` must not take a pooled connection. Ask once its endpoint is chosen.
 * `multiplexed` is for HTTP/2, where a 5xx says nothing of the connection.
 */
bool rsp_lane_wants_new_connection(const respite_call *call, unsigned lane, bool multiplexed);

/* For a call that a breaker or a hint refused: how much longer that will last. Otherwise 0. */
respite_time rsp_call_retry_after(const respite_call *call, respite_time now);

/* A refusal in words, for messages and logs: "the dependency is overloaded (limit.adaptive)". */
const char *rsp_refusal_text(respite_refusal refusal);

/* Before the first poll: takes back RESPITE_IN_DOUBT, since the earlier call was not applied. */
void rsp_call_clear_doubt(respite_call *call);

/* Blocks a queued call until it is woken, its canceller fires, or `until` comes. */
void rsp_call_await_turn(respite_call *call, respite_time until);

/* Stops a call that has made no attempt, with reason `ledger` and the outcome given. */
void rsp_call_stop_at_ledger(respite_call *call, respite_outcome outcome, respite_time now);

/*
 * For a simulator with more calls than fit in the cache: fetch what a call needs to end an attempt,
 * and what a dependency needs to begin one. The second of a pair reads what the first has fetched.
 */
void rsp_call_prefetch(const respite_call *call);
void rsp_call_prefetch_shared(const respite_call *call);
void rsp_dependency_prefetch(const respite_dependency *dependency);
void rsp_dependency_prefetch_counters(const respite_dependency *dependency);

/* ---- Endpoints ---- */

/* The health and load of one place that attempts can go to, shared by all threads. */
typedef struct rsp_endpoint rsp_endpoint;

/*
 * Finds or makes the dependency's endpoint with this label, which metrics show. It lives until its
 * last holder and its last attempt are done with it. NULL if memory ran out.
 */
rsp_endpoint *rsp_endpoint_hold(respite_dependency *dependency, const char *label);
void rsp_endpoint_drop(respite_dependency *dependency, rsp_endpoint *endpoint);

/*
 * Gives the attempt in `lane` one of `count` > 0 candidates, and returns its index: the less busy
 * of two, avoiding those that sit out or that the call has tried. The attempt's ending is charged
 * to it. Choosing again replaces it without a verdict, as when a name has become addresses. It
 * takes no lock.
 */
size_t rsp_choose_endpoint(respite_call *call, unsigned lane, rsp_endpoint *const *candidates,
                           size_t count, respite_time now);

/*
 * The same, for an attempt's first choice, where the last `backups` < `count` candidates stand for
 * `backup` and the others for `url`. The engine knows which calls may go to which.
 */
size_t rsp_choose_endpoint_or_backup(respite_call *call, unsigned lane,
                                     rsp_endpoint *const *candidates, size_t count, size_t backups,
                                     respite_time now);

/*
 * Gives the result of a health check. True if that took the endpoint out or brought it back. A
 * policy with no health.path brings them all back.
 */
bool rsp_endpoint_checked(respite_dependency *dependency, rsp_endpoint *endpoint, bool passed);

/* Charges a failure to the attempt's endpoint now, because the attempt moves to another address. */
void rsp_blame_endpoint(respite_call *call, unsigned lane, respite_time now);

typedef struct rsp_endpoint_status {
    const char *label;
    int64_t in_flight, attempts, failures;
    respite_time out_for; /* how much longer it sits out after failed attempts, or 0 */
    bool is_down;         /* health checks have taken it out */
} rsp_endpoint_status;

/* Calls `visit` for each endpoint, with the dependency locked. */
void rsp_endpoints_visit(respite_dependency *dependency, respite_time now,
                         void (*visit)(const rsp_endpoint_status *status, void *context),
                         void *context);

/* ---- Dependencies. All thread-safe. ---- */

typedef struct rsp_dependency_status {
    respite_breaker_state breaker;
    respite_time breaker_open_for; /* until it admits probes, or 0 */
    int64_t budget_left;           /* retries that would be granted now; -1 with no budget */
    int64_t in_flight, queued;
    respite_breaker_mode breaker_mode;
    respite_refusal refusing; /* these five are as in respite_state */
    bool overloaded;
    int64_t concurrency_limit;
    double rate_limit;
    respite_time held_for;
    int64_t unknown_records;
    respite_time oldest_unknown_age;
} rsp_dependency_status;

rsp_dependency_status rsp_dependency_status_at(respite_dependency *dependency, respite_time now);

/* The same, with the breaker and limits that calls under a route's own policy meet. */
rsp_dependency_status rsp_route_status_at(respite_dependency *dependency,
                                          const respite_policy *route, respite_time now);

/*
 * Takes budget, breakers and limits from `policy` and its routes, and keeps their state. Calls get
 * the rest of a new policy through respite_set_policy(), where a route's policy also selects its
 * own breaker and limits. False, with nothing changed, if memory ran out.
 */
bool rsp_dependency_reconfigure(respite_dependency *dependency, const respite_policy *policy);

/*
 * Keeps a slot under limit.concurrency for a connection that stays busy after its attempt is
 * reported. Hold it just before respite_finish(), and free it when the connection is done.
 */
void rsp_slot_hold(respite_dependency *dependency);
void rsp_slot_free(respite_dependency *dependency);

/* Appends name="value", escaped as Prometheus's text format asks. */
void rsp_metrics_label(rsp_buffer *out, const char *name, const char *value);

/* For the metrics: an answer came from the ledger; and the unknown records that it now holds. */
void rsp_count_replay(respite_dependency *dependency);
void rsp_set_unknown_records(respite_dependency *dependency, int64_t count,
                             respite_time oldest_age);

/*
 * State that another library keeps in a dependency, such as the client's pool. Embed it, and
 * respite_close() calls `destroy`. `after_fork`, if set, runs in a forked child before fork()
 * returns: it must forget the parent's locks and sockets, without writing to those.
 */
typedef struct rsp_attachment {
    void (*destroy)(struct rsp_attachment *attachment);
    void (*after_fork)(struct rsp_attachment *attachment);
} rsp_attachment;

/* NULL until something is attached. */
rsp_attachment *rsp_attached(respite_dependency *dependency);

/* Attaches it unless another thread was first, and returns the one that is attached. */
rsp_attachment *rsp_attach(respite_dependency *dependency, rsp_attachment *attachment);

#endif
