/* Reads a scenario's `servers`, and the calls between them. */
#include "sim/scenario/reader.h"

#include <inttypes.h>
#include <math.h>

#define MAX_REPLICAS 256
#define MAX_PLACES INT64_C(1000000000)

#define BEHAVIOUR_KEYS                                                                             \
    "workers", "capacity", "queue", "latency", "network", "timeout", "drop_expired", "one_layer",  \
        "baggage", "conflicts"

static bool read_method(sim_reader *reader, const rsp_entry *entry, const char **method)
{
    static const char *const methods[] = {"GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", NULL};
    int index = 0;
    if (!sim_ok(rsp_entry_choice(entry, methods, &index, reader->error)))
        return false;
    *method = methods[index];
    return true;
}

bool sim_read_link(sim_reader *reader, const rsp_entry *entry, sim_link *link)
{
    static const char *const keys[] = {"to", "share", "method", "policy", NULL};
    *link = (sim_link){.share = RSP_ONE, .method = "GET"};
    if (entry->value->kind != RSP_NODE_MAPPING)
        return sim_read_server_name(reader, entry, &link->server);
    if (!sim_ok(rsp_entry_expect_keys(entry, keys, reader->error)) ||
        !sim_read_server_name(reader, sim_require(reader, entry, "to"), &link->server) ||
        !sim_read_share(reader, entry, "share", &link->share) ||
        !read_method(reader, sim_find(entry, "method"), &link->method))
        return false;
    const rsp_entry *own = sim_find(entry, "policy");
    if (own)
        link->policy = sim_read_settings(reader, &own, 1, NULL);
    return !own || link->policy;
}

static bool read_places(sim_reader *reader, const rsp_entry *server, const char *key, int64_t min,
                        int64_t *value)
{
    const rsp_entry *entry = sim_find(server, key);
    if (!entry || strcmp(entry->value->text, "unlimited") != 0)
        return sim_read_count(reader, server, key, min, MAX_PLACES, value);
    *value = SIM_UNLIMITED;
    return true;
}

/* Whether a whole number can stand for `exact` without bending the result. */
static bool rounds_well(double exact)
{
    return fabs(round(exact) - exact) <= 0.05 * exact;
}

/* By Little's law, workers = requests a second × the mean time that each takes. */
static bool read_capacity(sim_reader *reader, const rsp_entry *server, sim_behaviour *behaviour)
{
    const rsp_entry *entry = sim_find(server, "capacity");
    if (!entry)
        return true;
    if (sim_find(server, "workers"))
        return sim_ok(rsp_entry_fail(entry, reader->error, "give it or `workers`, not both"));
    int64_t capacity = 0;
    if (!sim_ok(rsp_entry_decimal(entry, 1, MAX_PLACES * RSP_ONE, &capacity, reader->error)))
        return false;
    double seconds = sim_delay_mean(&behaviour->latency) / (double)RESPITE_SECOND;
    double workers = (double)capacity / (double)RSP_ONE * seconds;
    if (workers < 0.5 || workers > (double)MAX_PLACES || !rounds_well(workers))
        return sim_ok(rsp_entry_fail(entry, reader->error,
                                     "at this latency that is %.3g workers; change the latency, or "
                                     "give `workers` instead",
                                     workers));
    behaviour->workers = llround(workers);
    return true;
}

static bool check_sample(sim_reader *reader, const rsp_entry *server, int64_t count,
                         const char *what)
{
    double exact = (double)count * (double)reader->scenario->sample / (double)RSP_ONE;
    return rounds_well(exact) ||
           sim_ok(rsp_entry_fail(server, reader->error,
                                 "`sample` leaves %.3g of its %" PRId64 " %s", exact, count, what));
}

/* `one_layer: false` has always meant a server that does nothing to stop retries multiplying. */
static bool read_propagation(sim_reader *reader, const rsp_entry *entry, sim_behaviour *behaviour)
{
    if (!sim_read_bool(reader, entry, "one_layer", &behaviour->one_layer))
        return false;
    bool baggage = sim_find(entry, "one_layer") ? behaviour->one_layer : !behaviour->drops_baggage;
    if (!sim_read_bool(reader, entry, "baggage", &baggage))
        return false;
    behaviour->drops_baggage = !baggage;
    return true;
}

static bool read_behaviour(sim_reader *reader, const rsp_entry *entry, sim_behaviour *behaviour)
{
    return sim_read_delay(reader, entry, "latency", &behaviour->latency) &&
           sim_read_delay(reader, entry, "network", &behaviour->network) &&
           read_places(reader, entry, "workers", 1, &behaviour->workers) &&
           read_capacity(reader, entry, behaviour) &&
           read_places(reader, entry, "queue", 0, &behaviour->queue) &&
           sim_read_time(reader, entry, "timeout", RESPITE_MILLISECOND, &behaviour->timeout) &&
           sim_read_bool(reader, entry, "drop_expired", &behaviour->drop_expired) &&
           read_propagation(reader, entry, behaviour) &&
           sim_read_bool(reader, entry, "conflicts", &behaviour->conflicts) &&
           check_sample(reader, entry, behaviour->workers, "workers") &&
           check_sample(reader, entry, behaviour->queue, "places in the queue");
}

bool sim_read_behaviour(sim_reader *reader, const rsp_entry *entry, sim_behaviour *behaviour)
{
    static const char *const keys[] = {BEHAVIOUR_KEYS, NULL};
    return sim_ok(rsp_entry_expect_keys(entry, keys, reader->error)) &&
           read_behaviour(reader, entry, behaviour);
}

static bool read_links(sim_reader *reader, const rsp_entry *calls, sim_server *server)
{
    if (!calls)
        return true;
    if (sim_item_count(calls) > SIM_MAX_LINKS)
        return sim_expect_entries(reader, calls, RSP_NODE_LIST, 0, SIM_MAX_LINKS);
    if (reader->scenario->sample != RSP_ONE)
        return sim_ok(rsp_entry_fail(calls, reader->error,
                                     "`sample` cannot shrink a server's budget and limit; leave it "
                                     "out where servers call others"));
    for (size_t i = 0; i < sim_item_count(calls); i++) {
        rsp_entry item = sim_item(calls, i);
        if (!sim_read_link(reader, &item, &server->links[server->link_count++]))
            return false;
    }
    return true;
}

static bool read_server(sim_reader *reader, const rsp_entry *entry, sim_server *server)
{
    static const char *const keys[] = {"replicas", "calls", BEHAVIOUR_KEYS, NULL};
    server->line = entry->line;
    server->replicas = 1;
    server->behaviour =
        (sim_behaviour){.workers = SIM_UNLIMITED, .queue = SIM_UNLIMITED, .timeout = RESPITE_NEVER};
    return sim_ok(rsp_entry_expect_keys(entry, keys, reader->error)) &&
           sim_read_count(reader, entry, "replicas", 1, MAX_REPLICAS, &server->replicas) &&
           read_behaviour(reader, entry, &server->behaviour) &&
           read_links(reader, sim_find(entry, "calls"), server);
}

static uint32_t reached_by_calls(const sim_scenario *scenario, const sim_server *server)
{
    uint32_t reached = 0;
    for (size_t i = 0; i < server->link_count; i++)
        reached |= scenario->servers[server->links[i].server].reaches;
    return reached;
}

/* Fills in `reaches`, and refuses a cycle. */
static bool trace_calls(sim_reader *reader, const rsp_entry *entries)
{
    sim_scenario *scenario = reader->scenario;
    for (size_t round = 0; round <= scenario->server_count; round++) {
        for (size_t i = 0; i < scenario->server_count; i++) {
            uint32_t reached = reached_by_calls(scenario, &scenario->servers[i]);
            if (reached >> i & 1)
                return sim_ok(rsp_entry_fail(sim_find(&entries[i], "calls"), reader->error,
                                             "these lead back to %s", scenario->servers[i].name));
            scenario->servers[i].reaches = reached | UINT32_C(1) << i;
        }
    }
    return true;
}

bool sim_read_servers(sim_reader *reader, const rsp_entry *servers)
{
    if (!servers || !sim_expect_entries(reader, servers, RSP_NODE_MAPPING, 1, SIM_MAX_SERVERS))
        return false;
    sim_scenario *scenario = reader->scenario;
    const rsp_entry *entries = servers->value->entries;
    scenario->server_count = servers->value->count;
    /* Names come first, since a server may call one that stands below it. */
    for (size_t i = 0; i < scenario->server_count; i++)
        if (!sim_read_name(reader, &entries[i], scenario->servers[i].name))
            return false;
    for (size_t i = 0; i < scenario->server_count; i++)
        if (!read_server(reader, &entries[i], &scenario->servers[i]))
            return false;
    return trace_calls(reader, entries);
}
