/*
 * Respite's engine: timeouts, retries, a retry budget, a breaker and a concurrency limit around
 * any operation. Link with `pkg-config --libs respite`.
 *
 *   respite_call call;
 *   for (respite_begin(&call, db, RESPITE_REPEATABLE); respite_next(&call);)
 *       respite_report(&call, query(respite_ms_left(&call)) == 0 ? RESPITE_HEALTHY : RESPITE_LOST);
 *   respite_outcome outcome = respite_end(&call);
 *
 * Threads. A dependency may be used by any number of threads, and by both sides of a fork. A call
 * belongs to one thread at a time. A policy may be read by many threads while none changes it.
 *
 * Memory. Strings passed in are copied unless a comment says otherwise. A call allocates nothing.
 *
 * Growth. Later releases may add enumerators and give `reserved` members a meaning, so start the
 * structs that you fill in from zero.
 */
#ifndef RESPITE_RESPITE_H
#define RESPITE_RESPITE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define RESPITE_VERSION "0.2.0"

#define RESPITE_API __attribute__((visibility("default")))
#define RESPITE_MUST_USE __attribute__((warn_unused_result))

/* The version of the library in use, where RESPITE_VERSION is that of this header. */
RESPITE_API const char *respite_version(void);

/* ---- Errors -------------------------------------------------------------------------------- */

typedef enum respite_code {
    RESPITE_OK,
    RESPITE_ERROR_INVALID, /* a bad setting, file or argument */
    RESPITE_ERROR_MEMORY,
    RESPITE_ERROR_SYSTEM, /* the operating system or a library refused */
    RESPITE_ERROR_LEDGER  /* the ledger could not be read or written */
} respite_code;

/* Filled in by a function that fails. Every `respite_error *` argument may be NULL. */
typedef struct respite_error {
    respite_code code;
    char message[508]; /* names the cause, and never holds a secret */
} respite_error;

/* ---- Time ---------------------------------------------------------------------------------- */

/* Nanoseconds: a duration, or a moment on a monotonic clock. */
typedef int64_t respite_time;

#define RESPITE_MILLISECOND INT64_C(1000000)
#define RESPITE_SECOND INT64_C(1000000000)
#define RESPITE_NEVER INT64_MAX

/* Reads CLOCK_MONOTONIC, unless respite_set_clock() has replaced it. */
RESPITE_API respite_time respite_now(void);

/* A test's own time. Both functions are needed, and run on whichever thread asks. */
typedef struct respite_clock {
    respite_time (*now)(void *context); /* above 0, and never less than before */
    /* Lets time pass. It may return early, and is then asked again. */
    void (*sleep_until)(respite_time until, void *context);
    void *context;
    void *reserved[3];
} respite_clock;

/*
 * For tests: gives the whole process a copy of `clock` for respite_now(), respite_sleep_until()
 * and the waits of respite_next(). A wait for a socket or the ledger takes real time, and sleeps on
 * `clock` only if it runs out. NULL restores the real one. Not thread-safe: do it while no
 * dependency or ledger is open.
 */
RESPITE_API void respite_set_clock(const respite_clock *clock);

/* ---- Cancelling ---------------------------------------------------------------------------- */

/* Ends the calls that were given it. Any number may share one; after a fork, make a new one. */
typedef struct respite_canceller respite_canceller;

/* NULL on failure. */
RESPITE_API RESPITE_MUST_USE respite_canceller *respite_canceller_new(respite_error *error);

/*
 * Ends their sleeps and queue waits, and the HTTP client's lookups and transfers, and stays fired.
 * Safe from any thread, and from a signal handler.
 */
RESPITE_API void respite_canceller_fire(respite_canceller *canceller);

/* Accepts NULL, which never fires. */
RESPITE_API bool respite_canceller_has_fired(const respite_canceller *canceller);

/*
 * A descriptor that is readable once it has fired, to poll() beside an attempt's own; or -1 for
 * NULL. Do not read or close it.
 */
RESPITE_API int respite_canceller_fd(const respite_canceller *canceller);

/* Its calls must have returned. Accepts NULL. */
RESPITE_API void respite_canceller_free(respite_canceller *canceller);

/* Sleeps until that moment of respite_now(). False if `canceller`, which may be NULL, has fired. */
RESPITE_API bool respite_sleep_until(respite_time until, respite_canceller *canceller);

/* ---- Policies ------------------------------------------------------------------------------ */

/* A value for every setting. `respite help settings` lists them. */
typedef struct respite_policy respite_policy;

/*
 * The defaults, changed by `settings`: "timeout.attempt=200ms retry.on=502,503". A value may stand
 * in double quotes. `settings` may be NULL. Returns NULL on failure.
 */
RESPITE_API RESPITE_MUST_USE respite_policy *respite_policy_new(const char *settings,
                                                                respite_error *error);
RESPITE_API RESPITE_MUST_USE respite_policy *respite_policy_copy(const respite_policy *policy,
                                                                 respite_error *error);

/* Sets one setting; lists are joined by commas. A failure leaves the policy as it was. */
RESPITE_API RESPITE_MUST_USE respite_code respite_policy_set(respite_policy *policy,
                                                             const char *name, const char *value,
                                                             respite_error *error);

/*
 * Writes the value in force as snprintf() would, and returns its length, or -1 if there is no such
 * setting or no memory. Secrets are masked.
 */
RESPITE_API int respite_policy_get(const respite_policy *policy, const char *name, char *value,
                                   size_t size);

/* Accepts NULL. */
RESPITE_API void respite_policy_free(respite_policy *policy);

/* ---- Dependencies -------------------------------------------------------------------------- */

/* What the calls to one service share: policy, budget, breaker, limit and counters. */
typedef struct respite_dependency respite_dependency;

/* `name` labels metrics and events; `settings` is as for respite_policy_new(). NULL on failure. */
RESPITE_API RESPITE_MUST_USE respite_dependency *
respite_open(const char *name, const char *settings, respite_error *error);

/* The same, with a copy of `policy`. */
RESPITE_API RESPITE_MUST_USE respite_dependency *
respite_open_policy(const char *name, const respite_policy *policy, respite_error *error);

/* Frees the dependency and its pooled connections. Its calls must have ended. Accepts NULL. */
RESPITE_API void respite_close(respite_dependency *dependency);

/*
 * Gives the dependency a copy of `policy`, while calls run. Those that have begun keep their
 * timeouts and retries. Budget, breaker, limits, pool and counters keep their state under the new
 * settings. A failure changes nothing. Each different policy is kept until respite_close().
 */
RESPITE_API RESPITE_MUST_USE respite_code respite_reconfigure(respite_dependency *dependency,
                                                              const respite_policy *policy,
                                                              respite_error *error);

/* Its name, and the policy now in force. Both results live as long as the dependency. */
RESPITE_API const char *respite_dependency_name(const respite_dependency *dependency);
RESPITE_API const respite_policy *respite_dependency_policy(const respite_dependency *dependency);

/* Makes jitter repeatable, for tests and simulations. Keys stay random, and a fork seeds anew. */
RESPITE_API void respite_seed(respite_dependency *dependency, uint64_t seed);

/*
 * The counters of `count` dependencies in Prometheus's text format. The caller free()s the result,
 * which is NULL if memory ran out.
 */
RESPITE_API RESPITE_MUST_USE char *respite_metrics(respite_dependency *const *dependencies,
                                                   size_t count);

/* ---- How attempts and calls end ------------------------------------------------------------ */

/* Zero is not success, so that a result nobody set is never taken for one. */
typedef enum respite_outcome {
    RESPITE_FAILED, /* this call applied nothing */
    RESPITE_SUCCEEDED,
    RESPITE_UNKNOWN /* it may have been applied: find out before you send it again */
} respite_outcome;

/* Why a call stopped. Where several hold, the first is given. */
typedef enum respite_reason {
    RESPITE_REASON_OK,
    RESPITE_REASON_CANCELLED,
    RESPITE_REASON_NOT_RETRYABLE, /* another attempt would end alike */
    RESPITE_REASON_UNSAFE,        /* another attempt could apply it twice */
    RESPITE_REASON_TOLD_NOT_TO,   /* the server forbade a retry */
    RESPITE_REASON_ATTEMPTS,      /* retry.attempts were made */
    RESPITE_REASON_RETRY_AFTER,   /* the server asked for a wait that does not fit */
    RESPITE_REASON_DEADLINE,
    RESPITE_REASON_BREAKER,
    RESPITE_REASON_BUDGET,
    RESPITE_REASON_OVERLOAD, /* a limit on concurrency or rate refused it */
    RESPITE_REASON_LEDGER    /* the ledger answered, or could not be reached */
} respite_reason;

/* Where an attempt failed. */
typedef enum respite_failure {
    RESPITE_FAILURE_NONE,
    RESPITE_FAILURE_DNS,
    RESPITE_FAILURE_CONNECT,
    RESPITE_FAILURE_TLS,
    RESPITE_FAILURE_STATUS,  /* an answer came, and it was not success */
    RESPITE_FAILURE_SEND,    /* while the request was leaving */
    RESPITE_FAILURE_HEADERS, /* while waiting for the answer */
    RESPITE_FAILURE_BODY     /* the answer broke off */
} respite_failure;

typedef enum respite_breaker_state {
    RESPITE_BREAKER_CLOSED,
    RESPITE_BREAKER_OPEN,
    RESPITE_BREAKER_HALF_OPEN
} respite_breaker_state;

/* What turns attempts away. */
typedef enum respite_refusal {
    RESPITE_REFUSAL_NONE,
    RESPITE_REFUSAL_BREAKER,
    RESPITE_REFUSAL_CONCURRENCY, /* limit.concurrency */
    RESPITE_REFUSAL_ADAPTIVE,    /* limit.adaptive: the dependency is overloaded */
    RESPITE_REFUSAL_RATE,        /* limit.rate */
    RESPITE_REFUSAL_RETRY_AFTER /* the dependency's hint, which under limit.rate holds every call */
} respite_refusal;

/* The names used in metrics, headers and JSON, such as "not_retryable". Static strings. */
RESPITE_API const char *respite_outcome_name(respite_outcome outcome);
RESPITE_API const char *respite_reason_name(respite_reason reason);
RESPITE_API const char *respite_failure_name(respite_failure failure);
RESPITE_API const char *respite_breaker_state_name(respite_breaker_state state);
RESPITE_API const char *respite_refusal_name(respite_refusal refusal);

/* ---- A dependency's state ------------------------------------------------------------------ */

typedef enum respite_breaker_mode {
    RESPITE_BREAKER_AUTOMATIC,
    RESPITE_BREAKER_FORCED_OPEN,
    RESPITE_BREAKER_FORCED_CLOSED
} respite_breaker_mode;

typedef struct respite_state {
    respite_breaker_state breaker;
    respite_breaker_mode breaker_mode;
    respite_time breaker_open_for; /* until it admits probes; 0 unless it opened by itself */
    respite_refusal refusing;      /* the breaker, or a limit that refused in the last 5 s */
    bool overloaded;               /* limit.adaptive is holding attempts back */
    int64_t concurrency_limit;     /* the adaptive limit, rounded up, or else limit.concurrency */
    double rate_limit;             /* attempts a second, as set or learnt; 0 for no limit */
    respite_time held_for;         /* what is left of a hint that holds every call */
    int64_t budget_left;           /* retries that would be granted now; -1 with no budget */
    int64_t in_flight, queued;
    uint64_t succeeded, failed, unknown; /* calls that have ended */
    uint64_t attempts, retries;          /* attempts that have ended, and those not the first */
    uint64_t reserved[8];
} respite_state;

/* How things stand at respite_now(). A route's own breaker and limits are not in it. */
RESPITE_API respite_state respite_dependency_state(respite_dependency *dependency);

/*
 * Holds the breaker, and those of its routes, open or closed whatever the policy and the attempts
 * say. Given RESPITE_BREAKER_AUTOMATIC again, it starts closed, with no history.
 */
RESPITE_API void respite_force_breaker(respite_dependency *dependency, respite_breaker_mode mode);

/* ---- Calls --------------------------------------------------------------------------------- */

/* One operation and its attempts. Keep it anywhere, but do not move it between begin and end. */
typedef struct respite_call {
    uint64_t opaque[48];
} respite_call;

/* Flags for respite_begin(). With none, the operation is a write that must not happen twice. */
enum {
    RESPITE_REPEATABLE = 1 << 0, /* doing it twice is as good as doing it once */
    RESPITE_READ_ONLY = 1 << 1,  /* it changes nothing, so it is never unknown */
    /* It resumes an unknown operation. Unless it is repeatable too, no attempt starts. */
    RESPITE_IN_DOUBT = 1 << 2,
    RESPITE_HEDGEABLE = 1 << 3, /* the driver of respite_poll() can run two attempts at once */
    RESPITE_DEADLINE_ENDS_AT_ANSWER = 1 << 4, /* respite_hand_on() lifts the caller's deadline */
    /* It serves a retry by our caller. Unless retry.nested, only what was never sent is retried. */
    RESPITE_WITHIN_RETRY = 1 << 5
};

/* The usual ways for an attempt to end. respite_finish() takes a finer account. */
typedef enum respite_result {
    RESPITE_LOST,     /* no answer, or a late one: perhaps applied, retried if repeatable */
    RESPITE_HEALTHY,  /* it worked */
    RESPITE_UNSENT,   /* it never reached the dependency: retried */
    RESPITE_BUSY,     /* turned away unapplied: retried, and not held against the dependency */
    RESPITE_REJECTED, /* a sound dependency said no: unapplied, and not retried */
    RESPITE_BROKEN,   /* it failed in a way that will recur: perhaps applied, and not retried */
    RESPITE_CONFLICT  /* it lost a race and was rolled back: retried, outside the budget */
} respite_result;

/* Begins a call, and starts its timeout.total. Every call that begins must reach respite_end(). */
RESPITE_API void respite_begin(respite_call *call, respite_dependency *dependency, unsigned flags);

/*
 * Before the first attempt: the moment at which our own caller stops waiting. The call finishes
 * timeout.margin sooner. RESPITE_NEVER means that there is none.
 */
RESPITE_API void respite_set_deadline(respite_call *call, respite_time deadline);

/*
 * Before the first attempt: follows `policy` instead of the dependency's, but for budget, breaker
 * and limits other than limit.priority. It is borrowed until respite_end().
 */
RESPITE_API void respite_set_policy(respite_call *call, const respite_policy *policy);

/*
 * Once `canceller` has fired, respite_next() stops waiting and returns false, with the reason
 * `cancelled`. It does not interrupt your attempt. It is borrowed until respite_end(), or NULL.
 */
RESPITE_API void respite_set_canceller(respite_call *call, respite_canceller *canceller);

/* Sleeps as needed, then says whether to make an attempt. One left unreported counts as lost. */
RESPITE_API RESPITE_MUST_USE bool respite_next(respite_call *call);

/*
 * How long the attempt may still take. Respite cannot interrupt your code: pass this on as its
 * timeout. It is at least 1, since 0 means "for ever" to many libraries.
 */
RESPITE_API int respite_ms_left(const respite_call *call);

/* Says how the attempt that respite_next() allowed has ended. */
RESPITE_API void respite_report(respite_call *call, respite_result result);

/* Ends the call, cancelling it if it had not stopped. Calling it again is harmless. */
RESPITE_API respite_outcome respite_end(respite_call *call);

/* Why the call stopped, once it has; and how many attempts have started. Valid after the end. */
RESPITE_API respite_reason respite_call_reason(const respite_call *call);
RESPITE_API unsigned respite_call_attempts(const respite_call *call);

/* What refused the call's next attempt, if that is why it stopped. Valid after the end. */
RESPITE_API respite_refusal respite_call_refusal(const respite_call *call);

/* ---- Calls in an event loop ---------------------------------------------------------------- */

/*
 * These functions never block and never read a clock: `now` is respite_now(), or a virtual time
 * that all the dependency's calls share. Poll after beginning, after starting an attempt, after
 * telling the call anything, when woken, and at `until`. Polling early is harmless.
 *
 * An attempt runs in lane 0 or 1. Without RESPITE_HEDGEABLE the lane is always 0.
 */

typedef enum respite_action {
    RESPITE_ACTION_ATTEMPT, /* start an attempt in `lane`, and end it by `until` */
    RESPITE_ACTION_WAIT,    /* attempts are open; a hedge is due at `until`, or RESPITE_NEVER */
    RESPITE_ACTION_SLEEP,   /* back off until `until` */
    RESPITE_ACTION_QUEUE,   /* wait for a slot or a turn until woken, or until `until` */
    RESPITE_ACTION_STOP     /* respite_end() has the outcome */
} respite_action;

typedef struct respite_step {
    respite_action action;
    unsigned lane;
    respite_time until;
} respite_step;

/* What is known of an attempt's end. */
enum {
    RESPITE_FACT_PERHAPS = 1 << 0,     /* the dependency may have acted */
    RESPITE_FACT_TRANSIENT = 1 << 1,   /* another attempt may do better */
    RESPITE_FACT_SPENT = 1 << 2,       /* the request cannot be sent again, whatever the flags */
    RESPITE_FACT_TOLD_NOT_TO = 1 << 3, /* the dependency forbade a retry */
    RESPITE_FACT_TIMED_OUT = 1 << 4,   /* one of our timeouts ended it */
    RESPITE_FACT_ABANDONED = 1 << 5,   /* our caller left, which also cancels the call */
    RESPITE_FACT_WELL = 1 << 6,        /* it speaks for the dependency's health */
    RESPITE_FACT_ILL = 1 << 7,         /* it speaks against it; with neither, it says nothing */
    RESPITE_FACT_THROTTLED = 1 << 8,   /* we sent too fast, as a 429 says: limit.rate heeds it */
    RESPITE_FACT_CONFLICT = 1 << 9 /* it lost a race, so its retry is not charged to the budget */
};

typedef struct respite_ending {
    respite_failure failure; /* RESPITE_FAILURE_NONE is success */
    unsigned facts;
    respite_time retry_after; /* the least wait that the dependency asked for, or 0 */
    int status;               /* an HTTP status or the like, for events; or 0 */
    /* For limit.rate: the dependency will take this many more attempts in so many ms; or 0 ms. */
    uint32_t quota_left, quota_ms;
    uint32_t reserved[3];
} respite_ending;

/*
 * Told that a queued call should be polled. It runs on whichever thread freed the slot, with the
 * dependency locked: it may only arrange for a poll, as by writing to an eventfd.
 */
typedef void (*respite_waker)(void *context);

RESPITE_API void respite_begin_at(respite_call *call, respite_dependency *dependency,
                                  unsigned flags, respite_time now);

/*
 * Before the first poll. `context` also appears in the call's events, and `waker` may be NULL: a
 * queued call then finds its slot at the next poll.
 */
RESPITE_API void respite_set_context(respite_call *call, respite_waker waker, void *context);

RESPITE_API RESPITE_MUST_USE respite_step respite_poll(respite_call *call, respite_time now);

/* When the attempt in `lane` must end. */
RESPITE_API respite_time respite_attempt_deadline(const respite_call *call, unsigned lane);

/*
 * Optional: a healthy answer has begun to arrive in `lane`. This passes a breaker's probe, and
 * wins a hedge: the engine closes the other lane, and the driver drops that attempt unreported. A
 * healthy ending given to respite_finish() does the same.
 */
RESPITE_API void respite_answered(respite_call *call, unsigned lane, respite_time now);

/* Our caller is being given part of the answer, so no further attempt can start. */
RESPITE_API void respite_hand_on(respite_call *call);

/* The ending that a result stands for, to be refined or passed to respite_finish(). */
RESPITE_API respite_ending respite_ending_of(respite_result result);

/* Says how the attempt in `lane` ended. A lane that is not open is ignored. */
RESPITE_API void respite_finish(respite_call *call, unsigned lane, const respite_ending *ending,
                                respite_time now);

/* Stops the call, if it has not stopped. Attempts still open count as perhaps applied. */
RESPITE_API void respite_cancel(respite_call *call, respite_time now);

/* ---- Events -------------------------------------------------------------------------------- */

typedef enum respite_event_kind {
    RESPITE_EVENT_ATTEMPT, /* an attempt ended, after `duration` */
    RESPITE_EVENT_SLEEP,   /* a retry will follow that attempt, in `duration` */
    RESPITE_EVENT_BREAKER, /* the breaker changed to `breaker` */
    /* Only respite_on_events() gives the rest. */
    RESPITE_EVENT_START, /* an attempt starts, `duration` after its call began */
    RESPITE_EVENT_END,   /* the call stopped, after `duration` and `attempt` attempts */
    /* A limit began to refuse attempts, for `refusal`; or, with none, has stopped doing so. */
    RESPITE_EVENT_LIMIT
} respite_event_kind;

/* Valid during the callback. Later releases may append members. */
typedef struct respite_event {
    respite_event_kind kind;
    const char *dependency;
    void *call_context;           /* from respite_set_context() */
    unsigned attempt;             /* from 1; 0 for the breaker and limits */
    const respite_ending *ending; /* of an attempt that ended, and for a sleep; else NULL */
    respite_time duration;
    respite_breaker_state breaker;
    const char *route;       /* whose own breaker or limit changed; NULL for the dependency's */
    unsigned lane;           /* of an attempt that starts or ends */
    respite_outcome outcome; /* of a call that stopped */
    respite_reason reason;
    respite_refusal refusal;
} respite_event;

/* Runs on the call's thread with no lock held. It must not use the call that it speaks of. */
typedef void (*respite_listener)(const respite_event *event, void *context);

/* Sets the dependency's one listener, or none. Not thread-safe: do it before the first call. */
RESPITE_API void respite_on_event(respite_dependency *dependency, respite_listener listener,
                                  void *context);

/* The same, for the kinds that have a bit in `kinds`: 1U << RESPITE_EVENT_END, and so on. */
RESPITE_API void respite_on_events(respite_dependency *dependency, unsigned kinds,
                                   respite_listener listener, void *context);

#ifdef __cplusplus
}
#endif

#endif
