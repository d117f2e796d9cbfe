/* Reads a scenario's `fleets`. */
#include "sim/scenario/reader.h"

#include <inttypes.h>

#define MAX_COUNT INT64_C(10000000) /* what the whole may come to is for limits.c to say */

static bool read_size(sim_reader *reader, const rsp_entry *entry, int64_t *instances)
{
    if (!sim_ok(rsp_entry_count(entry, 1, MAX_COUNT, instances, reader->error)))
        return false;
    return *instances * reader->scenario->sample % RSP_ONE == 0 ||
           sim_ok(rsp_entry_fail(entry, reader->error,
                                 "a `sample` of %s of %" PRId64 " is not whole",
                                 rsp_show_ratio(reader->scenario->sample).text, *instances));
}

static bool read_instances(sim_reader *reader, const rsp_entry *entry, sim_fleet *fleet)
{
    const rsp_entry *sizes = sim_find(entry, "instances");
    if (!sizes && reader->scenario->sample != RSP_ONE)
        return sim_require(reader, entry, "instances") != NULL;
    size_t count = sizes ? sim_item_count(sizes) : 0;
    if (sizes && count != 1) {
        if (!sim_expect_entries(reader, sizes, RSP_NODE_LIST, 1, SIM_MAX_SIZES))
            return false;
        if (reader->scenario->size_count > 1)
            return sim_ok(rsp_entry_fail(sizes, reader->error, "only one fleet may list sizes"));
        reader->scenario->size_count = count;
    }
    for (size_t i = 0; i < SIM_MAX_SIZES; i++) {
        fleet->instances[i] = i > 0 ? fleet->instances[i - 1] : 1;
        if (i >= count)
            continue;
        rsp_entry size = sim_item(sizes, i);
        if (!read_size(reader, &size, &fleet->instances[i]))
            return false;
    }
    return true;
}

static bool read_load(sim_reader *reader, const rsp_entry *entry, sim_fleet *fleet)
{
    if (!sim_ok(rsp_entry_decimal(sim_find(entry, "rate"), 1, MAX_COUNT * RSP_ONE, &fleet->rate,
                                  reader->error)) ||
        !sim_read_count(reader, entry, "burst", 1, MAX_COUNT, &fleet->burst) ||
        !sim_read_period(reader, entry, &fleet->start, &fleet->stop))
        return false;
    fleet->stop = rsp_min(fleet->stop, reader->scenario->duration);
    const char *problem = NULL;
    if (fleet->rate == 0 && fleet->burst == 0)
        problem = "it makes no calls: give it a `rate` or a `burst`";
    else if (fleet->rate == 0 && sim_find(entry, "for"))
        problem = "`for` says how long a `rate` lasts, and it has none";
    else if (fleet->rate > 0 && fleet->stop == RESPITE_NEVER)
        problem = "its calls never stop: give it `for`, or give the scenario a `duration`";
    return !problem || sim_ok(rsp_entry_fail(entry, reader->error, "%s", problem));
}

static bool read_fleet(sim_reader *reader, const rsp_entry *entry, sim_fleet *fleet)
{
    static const char *const keys[] = {"instances", "rate", "burst", "at", "for", "calls", NULL};
    fleet->line = entry->line;
    if (!sim_read_name(reader, entry, fleet->name) ||
        !sim_ok(rsp_entry_expect_keys(entry, keys, reader->error)) ||
        !read_instances(reader, entry, fleet) || !read_load(reader, entry, fleet))
        return false;
    const rsp_entry *calls = sim_require(reader, entry, "calls");
    if (!calls)
        return false;
    rsp_entry link = sim_item_count(calls) == 1 ? sim_item(calls, 0) : *calls;
    if (sim_item_count(calls) != 1 || sim_find(&link, "share"))
        return sim_ok(rsp_entry_fail(calls, reader->error,
                                     "all of a fleet's calls go to one server; add a fleet for "
                                     "another"));
    return sim_read_link(reader, &link, &fleet->link);
}

bool sim_read_fleets(sim_reader *reader, const rsp_entry *fleets)
{
    if (!fleets || !sim_expect_entries(reader, fleets, RSP_NODE_MAPPING, 1, SIM_MAX_FLEETS))
        return false;
    sim_scenario *scenario = reader->scenario;
    for (size_t i = 0; i < fleets->value->count; i++)
        if (!read_fleet(reader, &fleets->value->entries[i],
                        &scenario->fleets[scenario->fleet_count++]))
            return false;
    return true;
}
