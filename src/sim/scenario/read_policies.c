/* Reads the policies that a scenario compares. Their settings are those of any configuration. */
#include "sim/scenario/reader.h"

static bool apply_layers(sim_reader *reader, const rsp_entry *const *layers, size_t count,
                         const rsp_entry *compared, respite_policy *policy)
{
    static const char *const own_keys[] = {"dependencies", "servers", NULL};
    const rsp_entry *last = NULL;
    for (size_t i = 0; i < count; i++) {
        rsp_apply_options options = {.other_keys = layers[i] == compared ? own_keys : NULL};
        if (!sim_ok(rsp_entry_apply(layers[i], &options, policy, reader->error)))
            return false;
        last = layers[i] ? layers[i] : last;
    }
    respite_error conflict;
    return sim_ok(rsp_policy_check(policy, &conflict)) ||
           sim_ok(rsp_entry_fail(last, reader->error, "%s", conflict.message));
}

respite_policy *sim_read_settings(sim_reader *reader, const rsp_entry *const *layers, size_t count,
                                  const rsp_entry *compared)
{
    respite_policy *policy = respite_policy_new(NULL, reader->error);
    if (policy && !apply_layers(reader, layers, count, compared, policy)) {
        respite_policy_free(policy);
        return NULL;
    }
    return policy;
}

/* Refuses all but a mapping whose keys are servers. */
static bool expect_servers(sim_reader *reader, const rsp_entry *entry)
{
    if (!entry)
        return true;
    if (!sim_ok(rsp_entry_expect(entry, RSP_NODE_MAPPING, reader->error)))
        return false;
    for (size_t i = 0, server = 0; i < entry->value->count; i++) {
        const rsp_entry *named = &entry->value->entries[i];
        if (!sim_find_server(reader, named, named->key, &server))
            return false;
    }
    return true;
}

static bool read_policy(sim_reader *reader, const rsp_entry *entry, const rsp_entry *defaults,
                        sim_policy *policy)
{
    const rsp_entry *dependencies = sim_find(entry, "dependencies");
    const rsp_entry *servers = sim_find(entry, "servers");
    if (!sim_read_name(reader, entry, policy->name) || !expect_servers(reader, dependencies) ||
        !expect_servers(reader, servers))
        return false;
    for (size_t i = 0; i < reader->scenario->server_count; i++) {
        const sim_server *server = &reader->scenario->servers[i];
        const rsp_entry *layers[] = {defaults, entry,
                                     dependencies ? sim_find(dependencies, server->name) : NULL};
        policy->towards[i] = sim_read_settings(reader, layers, RSP_COUNT(layers), entry);
        policy->behaviour[i] = server->behaviour;
        const rsp_entry *changes = servers ? sim_find(servers, server->name) : NULL;
        if (!policy->towards[i] ||
            (changes && !sim_read_behaviour(reader, changes, &policy->behaviour[i])))
            return false;
    }
    return true;
}

bool sim_read_policies(sim_reader *reader, const rsp_entry *policies, const rsp_entry *defaults)
{
    if (!policies || !sim_expect_entries(reader, policies, RSP_NODE_MAPPING, 1, SIM_MAX_POLICIES))
        return false;
    sim_scenario *scenario = reader->scenario;
    for (size_t i = 0; i < policies->value->count; i++)
        if (!read_policy(reader, &policies->value->entries[i], defaults,
                         &scenario->policies[scenario->policy_count++]))
            return false;
    return true;
}
