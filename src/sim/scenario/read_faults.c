/* Reads a scenario's `faults`. */
#include "sim/scenario/reader.h"

#define COMMON_KEYS "kind", "server", "replica", "at"

static const char *const *const keys_of[] = {
    [SIM_FAULT_RESET] = (const char *const[]){COMMON_KEYS, NULL},
    [SIM_FAULT_PAUSE] = (const char *const[]){COMMON_KEYS, "for", NULL},
    [SIM_FAULT_SLOW] = (const char *const[]){COMMON_KEYS, "for", "share", "latency", NULL},
    [SIM_FAULT_ERROR] = (const char *const[]){COMMON_KEYS, "for", "share", "again", "latency",
                                              "status", "retry_after", NULL},
    [SIM_FAULT_REFUSE] = (const char *const[]){COMMON_KEYS, "for", "share", NULL},
    [SIM_FAULT_SWALLOW] = (const char *const[]){COMMON_KEYS, "for", "share", NULL}};

static bool read_kind(sim_reader *reader, const rsp_entry *entry, sim_fault_kind *kind)
{
    if (!sim_ok(rsp_entry_expect(entry, RSP_NODE_MAPPING, reader->error)))
        return false;
    const rsp_entry *named = sim_require(reader, entry, "kind");
    int index = 0;
    if (!named || !sim_ok(rsp_entry_choice(named, sim_fault_names, &index, reader->error)))
        return false;
    *kind = (sim_fault_kind)index;
    return sim_ok(rsp_entry_expect_keys(entry, keys_of[index], reader->error));
}

static bool read_again(sim_reader *reader, const rsp_entry *list, sim_fault *fault)
{
    if (list && rsp_entry_length(list) > SIM_MAX_AGAIN)
        return sim_ok(rsp_entry_fail(list, reader->error, "there is a limit of %d", SIM_MAX_AGAIN));
    for (; list && fault->again_count < rsp_entry_length(list); fault->again_count++) {
        rsp_entry item = rsp_entry_item(list, fault->again_count);
        if (!sim_ok(rsp_entry_ratio(&item, 0, RSP_ONE, &fault->again[fault->again_count],
                                    reader->error)))
            return false;
    }
    return true;
}

static bool read_fault(sim_reader *reader, const rsp_entry *entry, sim_fault *fault)
{
    *fault = (sim_fault){.share = RSP_ONE, .status = 503};
    if (!read_kind(reader, entry, &fault->kind) ||
        !sim_read_server_name(reader, sim_require(reader, entry, "server"), &fault->server) ||
        !sim_read_period(reader, entry, &fault->start, &fault->stop))
        return false;
    if (fault->kind == SIM_FAULT_RESET)
        fault->stop = fault->start;
    int64_t replicas = reader->scenario->servers[fault->server].replicas;
    return (fault->kind != SIM_FAULT_SLOW || sim_require(reader, entry, "latency")) &&
           sim_read_count(reader, entry, "replica", 1, replicas, &fault->replica) &&
           sim_read_share(reader, entry, "share", &fault->share) &&
           read_again(reader, sim_find(entry, "again"), fault) &&
           sim_read_delay(reader, entry, "latency", &fault->latency) &&
           sim_read_count(reader, entry, "status", 400, RSP_STATUS_LIMIT - 1, &fault->status) &&
           sim_read_time(reader, entry, "retry_after", 0, &fault->retry_after);
}

bool sim_read_faults(sim_reader *reader, const rsp_entry *faults)
{
    if (!faults)
        return true;
    if (!sim_expect_entries(reader, faults, RSP_NODE_LIST, 0, SIM_MAX_FAULTS))
        return false;
    sim_scenario *scenario = reader->scenario;
    for (size_t i = 0; i < faults->value->count; i++) {
        rsp_entry item = rsp_entry_item(faults, i);
        if (!read_fault(reader, &item, &scenario->faults[scenario->fault_count++]))
            return false;
    }
    return true;
}
