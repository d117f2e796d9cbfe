/* A scenario as read from its file: who calls whom, what goes wrong, and what to compare. */
#ifndef SIM_SCENARIO_SCENARIO_H
#define SIM_SCENARIO_SCENARIO_H

#include "base/units.h"
#include "policy/policy.h"
#include "sim/scenario/delay.h"
#include "sim/scenario/figures.h"

#define SIM_MAX_NAME 64
#define SIM_NAME_SIZE 272 /* a file's name, or a dependency's, fits too */
#define SIM_ABOUT_SIZE 1024
#define SIM_MAX_FLEETS 16
#define SIM_MAX_SERVERS 32
#define SIM_MAX_LINKS 8 /* of one server */
#define SIM_MAX_FAULTS 64
#define SIM_MAX_AGAIN 8
#define SIM_MAX_POLICIES 12
#define SIM_MAX_SIZES 8
#define SIM_MAX_DURATION RSP_DAY

#define SIM_UNLIMITED INT64_MAX

/* The way from a fleet or a server to a server that it calls. */
typedef struct sim_link {
    size_t server;
    int64_t share; /* of the requests that need this call, in millionths */
    const char *method;
    respite_policy *policy; /* its own, outside the comparison; or NULL */
} sim_link;

typedef struct sim_fleet {
    char name[SIM_NAME_SIZE];
    unsigned line;
    int64_t instances[SIM_MAX_SIZES];
    int64_t rate;  /* calls a second from each instance, in millionths */
    int64_t burst; /* calls that each instance starts at once, at `start` */
    respite_time start, stop;
    sim_link link;
} sim_fleet;

/* How a server treats requests. A policy under comparison may bring its own. */
typedef struct sim_behaviour {
    int64_t workers, queue; /* for each replica; or SIM_UNLIMITED */
    rsp_delay latency, network;
    respite_time timeout; /* or RESPITE_NEVER */
    bool drop_expired, one_layer, drops_baggage, conflicts;
} sim_behaviour;

typedef struct sim_server {
    char name[SIM_NAME_SIZE];
    unsigned line;
    int64_t replicas;
    sim_behaviour behaviour;
    sim_link links[SIM_MAX_LINKS];
    size_t link_count;
    uint32_t reaches; /* a bit for itself, and for each server that its calls can lead to */
} sim_server;

typedef enum sim_fault_kind {
    SIM_FAULT_RESET,
    SIM_FAULT_PAUSE,
    SIM_FAULT_SLOW,
    SIM_FAULT_ERROR,
    SIM_FAULT_REFUSE,
    SIM_FAULT_SWALLOW
} sim_fault_kind;

/* As a file spells them. Ends in NULL. */
extern const char *const sim_fault_names[];

typedef struct sim_fault {
    sim_fault_kind kind;
    size_t server;
    int64_t replica;              /* from 1; 0 is all of them */
    respite_time start, stop;     /* `stop` is RESPITE_NEVER if it lasts */
    int64_t share;                /* of requests, in millionths */
    int64_t again[SIM_MAX_AGAIN]; /* instead, of those whose call has had 1, 2, ... errors */
    size_t again_count;
    rsp_delay latency;
    int64_t status;
    respite_time retry_after;
} sim_fault;

/* One side of the comparison. Both arrays go by server. */
typedef struct sim_policy {
    char name[SIM_NAME_SIZE];
    respite_policy *towards[SIM_MAX_SERVERS];
    sim_behaviour behaviour[SIM_MAX_SERVERS];
} sim_policy;

/* Told of each call that ends, at any layer, with the server that it was made to. */
typedef void (*sim_observer)(size_t server, bool succeeded, respite_time began, respite_time now,
                             void *context);

typedef struct sim_scenario {
    char *path; /* for messages */
    char name[SIM_NAME_SIZE];
    char about[SIM_ABOUT_SIZE];
    respite_time duration; /* RESPITE_NEVER: until the last call ends */
    int64_t trials;
    int64_t sample; /* the share of instances that is simulated, in millionths */
    size_t watched; /* the server whose load is measured */
    size_t size_count;
    sim_fleet fleets[SIM_MAX_FLEETS];
    size_t fleet_count;
    sim_server servers[SIM_MAX_SERVERS];
    size_t server_count;
    sim_fault faults[SIM_MAX_FAULTS];
    size_t fault_count;
    sim_policy policies[SIM_MAX_POLICIES + 1]; /* and the user's own */
    size_t policy_count;
    sim_figure shown[SIM_FIGURE_COUNT]; /* the columns of its table */
    size_t shown_count;
    sim_observer observer; /* or NULL */
    void *observer_context;
} sim_scenario;

/* One with nothing in it yet, or NULL. `path` is for messages. */
sim_scenario *sim_scenario_new(const char *path, respite_error *error);

/* Both return NULL on failure, with an error that gives the line. `name` stands for the file. */
sim_scenario *sim_scenario_load(const char *path, respite_error *error);
sim_scenario *sim_scenario_parse(const char *name, rsp_text text, respite_error *error);

/* Adds a copy of the user's policy to the comparison, once. */
respite_code sim_scenario_add_policy(sim_scenario *scenario, const char *name,
                                     const respite_policy *policy, respite_error *error);

/* Accepts NULL. */
void sim_scenario_free(sim_scenario *scenario);

/* How many of `count` instances, workers or places in a queue are simulated. */
static inline int64_t sim_sampled(const sim_scenario *scenario, int64_t count)
{
    return count == SIM_UNLIMITED ? count : (count * scenario->sample + RSP_ONE / 2) / RSP_ONE;
}

static inline const respite_policy *sim_link_policy(const sim_link *link, const sim_policy *policy)
{
    return link->policy ? link->policy : policy->towards[link->server];
}

#endif
