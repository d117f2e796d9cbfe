/* Adds up what a scenario's fleets and servers will need, before anything is built. */
#include "sim/scenario/limits.h"

#include "base/error.h"

#include <math.h>

typedef enum need { INSTANCES, ENDPOINTS, OPEN_CALLS, ALL_INSTANCES, ALL_CALLS, NEEDS } need;

static const struct {
    double most;
    const char *what;
} limits[NEEDS] = {
    [INSTANCES] = {50e3, "instances"},
    [ENDPOINTS] = {500e3, "pairs of an instance and a replica that it calls"},
    [OPEN_CALLS] = {3e6, "calls that can be open at once"},
    [ALL_INSTANCES] = {20e6, "instances and such pairs, over all trials and policies"},
    [ALL_CALLS] = {SIM_MAX_CALLS, "calls over all trials and policies"}};

typedef struct tally {
    const sim_scenario *scenario;
    double needs[NEEDS];
    double fan_out[SIM_MAX_SERVERS]; /* the calls that one call to it makes, itself included */
} tally;

static void trace_fan_out(tally *total)
{
    const sim_scenario *scenario = total->scenario;
    for (size_t round = 0; round < scenario->server_count; round++) {
        for (size_t i = 0; i < scenario->server_count; i++) {
            const sim_link *links = scenario->servers[i].links;
            total->fan_out[i] = 1;
            for (const sim_link *link = links; link < links + scenario->servers[i].link_count;
                 link++)
                total->fan_out[i] +=
                    total->fan_out[link->server] * (double)link->share / (double)RSP_ONE;
        }
    }
}

static void add_callers(tally *total, const sim_link *link, double instances)
{
    const sim_scenario *scenario = total->scenario;
    double endpoints = instances * (double)scenario->servers[link->server].replicas;
    total->needs[INSTANCES] += instances;
    total->needs[ENDPOINTS] += endpoints;
    total->needs[ALL_INSTANCES] +=
        endpoints * (double)scenario->trials * (double)scenario->policy_count;
}

/* Of one instance: the calls that it begins in its first `time`. */
static double calls_in(const sim_fleet *fleet, respite_time time)
{
    double seconds = (double)rsp_min(time, fleet->stop - fleet->start) / (double)RESPITE_SECOND;
    return (double)fleet->burst + (double)fleet->rate / (double)RSP_ONE * seconds;
}

/* Of one instance: those that it begins within one timeout, and that its limit lets in. */
static double most_open(const sim_scenario *scenario, const sim_fleet *fleet)
{
    double most = 0;
    for (size_t i = 0; i < scenario->policy_count; i++) {
        const respite_policy *policy = sim_link_policy(&fleet->link, &scenario->policies[i]);
        double admitted = (double)policy->limit.concurrency + (double)policy->limit.queue;
        most = fmax(most, fmin(calls_in(fleet, policy->timeout.total), admitted));
    }
    return most;
}

static void add_fleet(tally *total, const sim_fleet *fleet, size_t size)
{
    const sim_scenario *scenario = total->scenario;
    double instances = (double)sim_sampled(scenario, fleet->instances[size]);
    add_callers(total, &fleet->link, instances);
    total->needs[OPEN_CALLS] += instances * most_open(scenario, fleet);
    total->needs[ALL_CALLS] += instances * calls_in(fleet, RESPITE_NEVER) *
                               total->fan_out[fleet->link.server] * (double)scenario->trials *
                               (double)scenario->policy_count;
}

static respite_code check(const tally *total, const char *name, unsigned line, respite_error *error)
{
    for (size_t i = 0; i < NEEDS; i++)
        if (total->needs[i] > limits[i].most)
            return rsp_fail(error, RESPITE_ERROR_INVALID,
                            "%s:%u: %s: this makes %s %s, and the limit is %s",
                            total->scenario->path, line, name,
                            sim_show(fmin(total->needs[i], 1e18), SIM_UNIT_COUNT).text,
                            limits[i].what, sim_show(limits[i].most, SIM_UNIT_COUNT).text);
    return RESPITE_OK;
}

static respite_code check_size(tally *total, size_t size, respite_error *error)
{
    const sim_scenario *scenario = total->scenario;
    respite_code code = RESPITE_OK;
    total->needs[INSTANCES] = total->needs[ENDPOINTS] = total->needs[OPEN_CALLS] = 0;
    for (size_t i = 0; code == RESPITE_OK && i < scenario->server_count; i++) {
        const sim_server *server = &scenario->servers[i];
        for (size_t link = 0; link < server->link_count; link++)
            add_callers(total, &server->links[link], (double)server->replicas);
        code = check(total, server->name, server->line, error);
    }
    for (size_t i = 0; code == RESPITE_OK && i < scenario->fleet_count; i++) {
        add_fleet(total, &scenario->fleets[i], size);
        code = check(total, scenario->fleets[i].name, scenario->fleets[i].line, error);
    }
    return code;
}

respite_code sim_check_limits(const sim_scenario *scenario, respite_error *error)
{
    tally total = {.scenario = scenario};
    trace_fan_out(&total);
    respite_code code = RESPITE_OK;
    for (size_t size = 0; code == RESPITE_OK && size < scenario->size_count; size++)
        code = check_size(&total, size, error);
    return code;
}
