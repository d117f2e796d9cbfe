#include "sim/scenario/system.h"

#include "base/error.h"

#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#define ASSUMED_RATE 100.0
#define ASSUMED_LATENCY (10 * RESPITE_MILLISECOND)

#define WARM_UP (20 * RESPITE_SECOND)
#define SHORTEST_FAULT (30 * RESPITE_SECOND)
#define LONGEST_FAULT RSP_HOUR
#define FEWEST_CALLS_IN_FAULT 50

/* The making of one group. Its arrays go by server. */
typedef struct builder {
    sim_system *system;
    sim_scenario *scenario;
    respite_error *error;
    size_t members[SIM_MAX_SERVERS]; /* their places among the dependencies */
    size_t order[SIM_MAX_SERVERS];   /* each comes after those that it calls */
    size_t ordered;
    uint32_t entered;                /* a bit for each that the walk has come to */
    double rate[SIM_MAX_SERVERS];    /* calls to it each second */
    double holding[SIM_MAX_SERVERS]; /* the seconds that a healthy request takes, with its calls */
} builder;

static const rsp_config_dependency *member_of(const builder *self, size_t server)
{
    return &self->system->config->dependencies[self->members[server]];
}

static const rsp_facts *facts_of(const builder *self, size_t server)
{
    return &member_of(self, server)->scope.facts;
}

static double number_of(rsp_fact fact)
{
    return (double)fact.value / (double)RSP_ONE;
}

static rsp_shown show_rate(double rate)
{
    return sim_show(rate, SIM_UNIT_PER_SECOND);
}

RSP_PRINTF(4)
static bool assume(builder *self, size_t server, const char *fact, const char *format, ...)
{
    sim_system *system = self->system;
    sim_assumption *list =
        reallocarray(system->assumptions, system->assumption_count + 1, sizeof *list);
    if (!list)
        return !rsp_fail_memory(self->error);
    system->assumptions = list;
    sim_assumption *added = &list[system->assumption_count++];
    *added = (sim_assumption){member_of(self, server)->name, fact};
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(added->text, sizeof added->text, format, arguments);
    va_end(arguments);
    return true;
}

static bool refuse(const builder *self, const rsp_config_dependency *dependency, int limit,
                   const char *what)
{
    return !rsp_fail(self->error, RESPITE_ERROR_INVALID,
                     "%s:%u: %s: the simulator takes at most %d %s", self->scenario->path,
                     dependency->scope.line, dependency->name, limit, what);
}

/* ---- Who calls whom ---- */

/* Keys are for writes, and a write is retried by other rules than a read. */
static sim_link link_to(const builder *self, size_t server)
{
    bool has_keys = member_of(self, server)->scope.policy->idempotency.keys != RSP_KEYS_NONE;
    return (sim_link){.server = server, .share = RSP_ONE, .method = has_keys ? "POST" : "GET"};
}

static size_t server_of(const builder *self, const rsp_callee *callee)
{
    size_t server = 0;
    while (self->members[server] != callee->index)
        server++;
    return server;
}

/* Depth first, so at most SIM_MAX_SERVERS deep. A server is done once it has its `reaches`. */
static bool link_calls(builder *self, size_t index)
{
    if (self->entered >> index & 1)
        return true;
    const rsp_config_dependency *member = member_of(self, index);
    sim_server *server = &self->scenario->servers[index];
    uint32_t reaches = UINT32_C(1) << index;
    self->entered |= reaches;
    if (member->call_count > SIM_MAX_LINKS)
        return refuse(self, member, SIM_MAX_LINKS, "`calls` for one dependency");
    for (size_t i = 0; i < member->call_count; i++) {
        size_t callee = server_of(self, &member->calls[i]);
        if (!link_calls(self, callee))
            return false;
        reaches |= self->scenario->servers[callee].reaches;
        if (self->scenario->servers[callee].reaches)
            server->links[server->link_count++] = link_to(self, callee);
        else if (!assume(self, index, "calls", "the call to %s is left out, as it closes a cycle",
                         member_of(self, callee)->name))
            return false;
    }
    server->reaches = reaches;
    self->order[self->ordered++] = index;
    return true;
}

/* ---- Load ---- */

/* Gives every call to a server this share, and returns the calls a second that they could bring. */
static double share_calls(builder *self, size_t callee, int64_t share)
{
    double offered = 0;
    for (size_t i = 0; i < self->scenario->server_count; i++) {
        sim_server *caller = &self->scenario->servers[i];
        for (sim_link *link = caller->links; link < caller->links + caller->link_count; link++) {
            if (link->server == callee) {
                link->share = share;
                offered += self->rate[i];
            }
        }
    }
    return offered;
}

/* As much as anything below is said to get; or else a rate that overloads nothing below. */
static double guess_rate(const builder *self, size_t index)
{
    double stated = 0;
    double harmless = ASSUMED_RATE;
    for (size_t i = 0; i < self->scenario->server_count; i++) {
        const rsp_facts *facts = facts_of(self, i);
        if (!(self->scenario->servers[index].reaches >> i & 1))
            continue;
        stated = fmax(stated, number_of(facts->rate));
        if (facts->capacity.value)
            harmless = fmin(harmless, number_of(facts->capacity) / 2);
    }
    return stated > 0 ? stated : harmless;
}

/* Callers from outside the file. They give up at `caller_deadline`. */
static bool add_fleet(builder *self, size_t index, double rate)
{
    sim_scenario *scenario = self->scenario;
    const rsp_config_dependency *member = member_of(self, index);
    if (scenario->fleet_count == SIM_MAX_FLEETS)
        return refuse(self, member, SIM_MAX_FLEETS,
                      "dependencies that are called from outside, among those that `calls` join");
    sim_fleet *fleet = &scenario->fleets[scenario->fleet_count++];
    *fleet = (sim_fleet){.line = member->scope.line,
                         .instances = {1},
                         .rate = rsp_max(llround(rate * (double)RSP_ONE), 1),
                         .link = link_to(self, index)};
    snprintf(fleet->name, sizeof fleet->name, "%s", member->name);
    respite_time given = facts_of(self, index)->caller_deadline.value;
    if (given == 0 || given >= member->scope.policy->timeout.total)
        return true;
    respite_policy *policy = fleet->link.policy =
        respite_policy_copy(member->scope.policy, self->error);
    if (!policy ||
        respite_policy_set(policy, "timeout.total", rsp_show_duration(given).text, self->error))
        return false;
    /* A policy must leave time for a retry, though such a caller does not. */
    policy->retry.min_time = rsp_min(policy->retry.min_time, given - 1);
    return true;
}

/* Its callers' rates are known. */
static bool set_rate(builder *self, size_t index)
{
    double offered = share_calls(self, index, RSP_ONE);
    double stated = number_of(facts_of(self, index)->rate);
    double rate = self->rate[index] = stated > 0 ? stated : offered;
    if (rate == 0) {
        rate = self->rate[index] = guess_rate(self, index);
        return add_fleet(self, index, rate) &&
               assume(self, index, "rate", "%s", show_rate(rate).text);
    }
    if (stated == 0)
        return assume(self, index, "rate", "%s, a call for each of its callers' requests",
                      show_rate(rate).text);
    if (offered == 0)
        return add_fleet(self, index, rate);
    if (rate < offered)
        share_calls(self, index, rsp_max(llround(rate / offered * (double)RSP_ONE), 1));
    return rate <= offered ||
           (add_fleet(self, index, rate - offered) &&
            assume(self, index, "rate", "the %s beyond its callers' come from outside the file",
                   show_rate(rate - offered).text));
}

/* ---- Servers ---- */

/* The seconds that a healthy request spends in its own calls. */
static double time_in_calls(const builder *self, const sim_server *server)
{
    double seconds = 0;
    for (const sim_link *link = server->links; link < server->links + server->link_count; link++)
        seconds += self->holding[link->server] * (double)link->share / (double)RSP_ONE;
    return seconds;
}

/* Workers come whole, so a latency that is only assumed is stretched to keep a stated capacity. */
static respite_time guess_latency(const builder *self, size_t index)
{
    const rsp_facts *facts = facts_of(self, index);
    respite_time longest = member_of(self, index)->scope.policy->timeout.headers / 10;
    if (facts->server_timeout.value)
        longest = rsp_min(longest, facts->server_timeout.value / 10);
    respite_time latency = rsp_min(ASSUMED_LATENCY, longest);
    double capacity = number_of(facts->capacity);
    if (capacity == 0)
        return latency;
    double calls = time_in_calls(self, &self->scenario->servers[index]);
    double workers = ceil(capacity * (calls + (double)latency / (double)RESPITE_SECOND) - 1e-6);
    return llround(
        fmin((fmax(workers, 1) / capacity - calls) * (double)RESPITE_SECOND, (double)longest));
}

static bool set_latency(builder *self, size_t index, sim_behaviour *behaviour)
{
    if (facts_of(self, index)->latency_line) {
        behaviour->latency = facts_of(self, index)->latency;
        return true;
    }
    behaviour->latency.centre = guess_latency(self, index);
    return assume(self, index, "latency", "%s", rsp_show_elapsed(behaviour->latency.centre).text);
}

/* A callee's `workers` are its caller's. */
static int64_t workers_by_callees(const builder *self, const sim_server *server)
{
    int64_t workers = SIM_UNLIMITED;
    for (size_t i = 0; i < server->link_count; i++) {
        rsp_fact stated = facts_of(self, server->links[i].server)->workers;
        workers = stated.value ? rsp_min(workers, stated.value) : workers;
    }
    return workers;
}

/* By Little's law. A worker is held through the request's own calls too. */
static bool set_workers(builder *self, size_t index, sim_behaviour *behaviour)
{
    const sim_server *server = &self->scenario->servers[index];
    double *holding = &self->holding[index];
    *holding =
        sim_delay_mean(&behaviour->latency) / (double)RESPITE_SECOND + time_in_calls(self, server);

    double capacity = number_of(facts_of(self, index)->capacity);
    if (capacity == 0 || *holding == 0) {
        behaviour->workers = workers_by_callees(self, server);
        if (behaviour->workers == SIM_UNLIMITED)
            return assume(self, index, "capacity", "unlimited%s",
                          capacity > 0 ? ", since its latency is 0s" : "");
        return assume(self, index, "capacity", "the %s `workers` that its calls can hold",
                      sim_show((double)behaviour->workers, SIM_UNIT_COUNT).text);
    }
    behaviour->workers = llround(fmax(fmin(capacity * *holding, 1e9), 1));
    double simulated = (double)behaviour->workers / *holding;
    if (simulated < 0.95 * capacity) /* rounding must not be the cause of an overload */
        simulated = (double)++behaviour->workers / *holding;
    return simulated <= 1.05 * capacity ||
           assume(self, index, "capacity", "%s, as workers come whole", show_rate(simulated).text);
}

/* Those that it calls are built. */
static bool build_server(builder *self, size_t index)
{
    const rsp_config_dependency *member = member_of(self, index);
    sim_server *server = &self->scenario->servers[index];
    sim_policy *policy = &self->scenario->policies[0];
    respite_time timeout = facts_of(self, index)->server_timeout.value;
    snprintf(server->name, sizeof server->name, "%s", member->name);
    server->line = member->scope.line;
    server->replicas = 1;
    server->behaviour =
        (sim_behaviour){.queue = SIM_UNLIMITED, .timeout = timeout ? timeout : RESPITE_NEVER};
    if (!set_latency(self, index, &server->behaviour) ||
        !set_workers(self, index, &server->behaviour))
        return false;
    policy->behaviour[index] = server->behaviour;
    policy->towards[index] = respite_policy_copy(member->scope.policy, self->error);
    return policy->towards[index] &&
           (member->route_count == 0 ||
            assume(self, index, "routes", "none is taken: every call has the dependency's policy"));
}

/* ---- Groups ---- */

/* A fault outlasts every call's patience, and meets enough calls to judge by. */
static void set_times(const builder *self, sim_group *group)
{
    sim_scenario *scenario = self->scenario;
    double seconds = (double)SHORTEST_FAULT / (double)RESPITE_SECOND;
    double rate = 0;
    for (size_t i = 0; i < scenario->server_count; i++) {
        respite_time total = member_of(self, i)->scope.policy->timeout.total;
        seconds = fmax(seconds, 2 * (double)total / (double)RESPITE_SECOND);
        seconds = fmax(seconds, FEWEST_CALLS_IN_FAULT / self->rate[i]);
        rate += self->rate[i];
    }
    seconds = fmin(ceil(seconds / 10) * 10, (double)LONGEST_FAULT / (double)RESPITE_SECOND);
    respite_time length = llround(seconds) * RESPITE_SECOND;
    group->fault_start = rsp_max(WARM_UP, length * 2 / 3 / RESPITE_SECOND * RESPITE_SECOND);
    group->fault_stop = group->fault_start + length;
    scenario->duration = 4 * length;
    group->calls = rate * 4 * seconds;
    for (size_t i = 0; i < scenario->fleet_count; i++)
        scenario->fleets[i].stop = scenario->duration;
}

static bool build_group(sim_system *system, const size_t *groups, size_t first,
                        respite_error *error)
{
    const respite_config *config = system->config;
    sim_group *group = &system->groups[system->group_count++];
    builder self = {system, sim_scenario_new(config->path, error), error};
    sim_scenario *scenario = group->scenario = self.scenario;
    if (!scenario)
        return false;
    scenario->policy_count = 1;
    snprintf(scenario->policies[0].name, SIM_NAME_SIZE, "%s", scenario->name);
    for (size_t i = first; i < config->dependency_count; i++) {
        if (groups[i] == first && scenario->server_count == SIM_MAX_SERVERS)
            return refuse(&self, &config->dependencies[i], SIM_MAX_SERVERS,
                          "dependencies that `calls` join");
        if (groups[i] == first)
            self.members[scenario->server_count++] = i;
    }
    bool built = true;
    for (size_t i = 0; i < scenario->server_count && built; i++)
        built = link_calls(&self, i);
    for (size_t i = scenario->server_count; i-- > 0 && built;)
        built = set_rate(&self, self.order[i]);
    for (size_t i = 0; i < scenario->server_count && built; i++)
        built = build_server(&self, self.order[i]);
    if (built)
        set_times(&self, group);
    return built;
}

/* Names each dependency's group by its first member. */
static void find_groups(const respite_config *config, size_t *groups)
{
    for (size_t i = 0; i < config->dependency_count; i++)
        groups[i] = i;
    for (size_t i = 0; i < config->dependency_count; i++) {
        const rsp_config_dependency *caller = &config->dependencies[i];
        for (const rsp_callee *call = caller->calls; call < caller->calls + caller->call_count;
             call++) {
            size_t kept = groups[i] < groups[call->index] ? groups[i] : groups[call->index];
            size_t merged = groups[i] + groups[call->index] - kept;
            for (size_t each = merged; kept != merged && each < config->dependency_count; each++)
                groups[each] = groups[each] == merged ? kept : groups[each];
        }
    }
}

respite_code sim_system_build(sim_system *system, const respite_config *config, const char *only,
                              respite_error *error)
{
    size_t groups[SIM_MAX_DEPENDENCIES] = {0};
    *system = (sim_system){config};
    if (config->dependency_count > SIM_MAX_DEPENDENCIES)
        return rsp_fail(error, RESPITE_ERROR_INVALID,
                        "%s: the simulator takes at most %d dependencies", config->path,
                        SIM_MAX_DEPENDENCIES);
    const rsp_config_dependency *chosen = only ? rsp_config_find(config, only, error) : NULL;
    if (only && !chosen)
        return RESPITE_ERROR_INVALID;
    system->groups = calloc(config->dependency_count, sizeof *system->groups);
    if (!system->groups)
        return rsp_fail_memory(error);
    find_groups(config, groups);
    for (size_t i = 0; i < config->dependency_count; i++) {
        bool is_wanted = chosen ? groups[chosen - config->dependencies] == i : groups[i] == i;
        if (is_wanted && !build_group(system, groups, i, error))
            return error->code;
    }
    return RESPITE_OK;
}

void sim_system_free(sim_system *system)
{
    for (size_t i = 0; i < system->group_count; i++)
        sim_scenario_free(system->groups[i].scenario);
    free(system->groups);
    free(system->assumptions);
}
