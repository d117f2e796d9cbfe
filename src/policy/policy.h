/* A policy's values. They are read directly, and changed only through policy/settings.h. */
#ifndef RSP_POLICY_POLICY_H
#define RSP_POLICY_POLICY_H

#include "base/text.h"

#include <respite/respite.h>

#define RSP_MAX_PROBES 32
#define RSP_STATUS_LIMIT 600
/* Room for the rows of the settings table. Raising it only costs memory. */
#define RSP_MAX_SETTINGS 96

typedef enum rsp_preset {
    RSP_PRESET_SERVICE,
    RSP_PRESET_INTERNET,
    RSP_PRESET_STREAM,
    RSP_PRESET_JOB
} rsp_preset;

typedef enum rsp_jitter {
    RSP_JITTER_FULL,
    RSP_JITTER_EQUAL,
    RSP_JITTER_DECORRELATED,
    RSP_JITTER_NONE
} rsp_jitter;

typedef enum rsp_keys { RSP_KEYS_NONE, RSP_KEYS_SEND, RSP_KEYS_ENFORCE } rsp_keys;

typedef enum rsp_match { RSP_MATCH_CONTENT, RSP_MATCH_BYTES, RSP_MATCH_KEY } rsp_match;

typedef enum rsp_priority { RSP_PRIORITY_LOW, RSP_PRIORITY_NORMAL, RSP_PRIORITY_HIGH } rsp_priority;

typedef enum rsp_protocol {
    RSP_PROTOCOL_AUTO,
    RSP_PROTOCOL_HTTP1,
    RSP_PROTOCOL_HTTP2
} rsp_protocol;

typedef enum rsp_loss { RSP_LOSE_NONE, RSP_LOSE_REQUEST, RSP_LOSE_ANSWER } rsp_loss;

/* A set of HTTP statuses, or of gRPC codes. */
typedef struct rsp_statuses {
    uint64_t bits[RSP_STATUS_LIMIT / 64 + 1];
} rsp_statuses;

typedef struct rsp_list {
    char **items;
    size_t count;
} rsp_list;

/* At most one member is set; with neither, hedging is off. */
typedef struct rsp_hedge {
    respite_time delay;
    int64_t percentile; /* in millionths */
} rsp_hedge;

/* `count` attempts in each `period`; or learnt from the answers; or, with neither, no limit. */
typedef struct rsp_rate {
    int64_t count;
    respite_time period;
    bool is_auto;
} rsp_rate;

typedef struct rsp_backoff_policy {
    respite_time base, cap;
    int64_t multiplier; /* in millionths */
    rsp_jitter jitter;
} rsp_backoff_policy;

typedef struct rsp_budget_policy {
    bool enabled;
    int64_t ratio; /* in millionths */
    respite_time window;
    int64_t min;
} rsp_budget_policy;

typedef struct rsp_breaker_policy {
    bool enabled;
    int64_t failure_ratio; /* in millionths; 0 is `auto` */
    int64_t min_attempts;
    respite_time window, open;
    int64_t probes;
} rsp_breaker_policy;

typedef struct rsp_limit_policy {
    int64_t concurrency, queue, idle_connections;
    bool adaptive;
    rsp_priority priority;
    rsp_rate rate;
} rsp_limit_policy;

/* Which requests a route takes, and the policy that they get. */
typedef struct rsp_route_rule {
    char *prefix; /* normalised */
    size_t prefix_size;
    rsp_list methods; /* in upper case; with none, any method matches */
    char *name;       /* for messages and logs, such as "GET,HEAD /reports/" */
    respite_policy *policy;
} rsp_route_rule;

/* Every member holds the value in force, derived defaults included. An unset string is NULL. */
struct respite_policy {
    rsp_preset preset;
    struct {
        respite_time queue, dns, connect, tls, headers, stall, attempt, total, idle, ledger, margin;
    } timeout;
    struct {
        int64_t attempts;
        respite_time min_time;
        int64_t buffer;
        rsp_statuses on, unapplied;
        rsp_list methods;
        bool nested, trust_failed;
    } retry;
    struct {
        rsp_statuses retry_on, unapplied;
    } grpc;
    rsp_backoff_policy backoff;
    rsp_budget_policy budget;
    rsp_breaker_policy breaker;
    rsp_limit_policy limit;
    struct {
        rsp_hedge after;
    } hedge;
    struct {
        char *ca, *cert, *key;
        bool verify;
    } tls;
    struct {
        char *cert, *key, *client_ca;
    } listen_tls;
    struct {
        char *path;
        respite_time interval;
    } health;
    struct {
        rsp_keys keys;
        char *source; /* a header's name, or a JSON pointer if it starts with a slash; never NULL */
        rsp_list methods;
        rsp_match match;
        bool required;
        respite_time ttl, wait;
        rsp_list scope, bind;
        int64_t max_body;
    } idempotency;
    struct {
        char *url, *id;
        rsp_list headers; /* each is "Name: value" */
        bool replay;
        rsp_statuses absent;
        respite_time settle, interval;
    } reconcile;
    struct {
        int64_t share; /* in millionths */
        respite_time delay;
        int64_t status; /* 0 for none */
        rsp_loss lose;
    } fault;
    rsp_list url, backup; /* each is http://, https:// or unix:PATH, and holds no credentials */
    rsp_protocol protocol;
    bool preserve_host;

    /* What retry.min_time comes to for the engine: see rsp_policy_time_needed(). */
    bool min_time_given;
    respite_time shortest_attempt;

    /* A dependency's routes, in the file's order. The policy owns them. */
    rsp_route_rule *routes;
    size_t route_count;

    /* In a route's own policy: which it is, and what it does not share with its dependency. */
    struct {
        size_t number; /* its index in the dependency's `routes`, plus 1; else 0 */
        bool own_breaker, own_limits;
    } route;

    bool given[RSP_MAX_SETTINGS]; /* the rows of the settings table that someone has set */
};

static inline bool rsp_statuses_have(const rsp_statuses *statuses, int status)
{
    return status >= 0 && status < RSP_STATUS_LIMIT &&
           (statuses->bits[status / 64] >> (status % 64) & 1) != 0;
}

static inline void rsp_statuses_add(rsp_statuses *statuses, int status)
{
    statuses->bits[status / 64] |= UINT64_C(1) << (status % 64);
}

bool rsp_list_has(const rsp_list *list, rsp_text item);
bool rsp_list_equal(const rsp_list *a, const rsp_list *b);
bool rsp_list_duplicate(rsp_list *list); /* Gives it items of its own, or else empties it. */
void rsp_list_free(rsp_list *list);

/* The least time that must be left for an attempt to start, in a call that had `time_given`. */
respite_time rsp_policy_time_needed(const respite_policy *policy, bool is_first,
                                    respite_time time_given);

/* Of the time that a caller gives, what is left after the margin. */
respite_time rsp_policy_less_margin(const respite_policy *policy, respite_time given);

/* How long an attempt really waits for headers, since its other timeouts cut that one. */
respite_time rsp_policy_headers_wait(const respite_policy *policy);

/* The longest that the attempts and sleeps can take: attempts × attempt + Σ backoff ceilings. */
respite_time rsp_policy_plan(const respite_policy *policy);

/* How long a connection past limit.idle_connections is kept unused. */
#define RSP_SURPLUS_IDLE RESPITE_SECOND

static inline bool rsp_policy_hedges(const respite_policy *policy)
{
    return policy->hedge.after.delay > 0 || policy->hedge.after.percentile > 0;
}

#endif
