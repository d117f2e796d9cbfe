/* The kinds of value that a scenario file holds. */
#include "sim/scenario/reader.h"

#include "config/tree.h"

const rsp_entry *sim_require(sim_reader *reader, const rsp_entry *mapping, const char *key)
{
    const rsp_entry *entry = sim_find(mapping, key);
    if (!entry)
        rsp_entry_fail(mapping, reader->error, "`%s` is missing", key);
    return entry;
}

bool sim_expect_entries(sim_reader *reader, const rsp_entry *entry, rsp_node_kind kind, size_t min,
                        size_t max)
{
    if (!sim_ok(rsp_entry_expect(entry, kind, reader->error)))
        return false;
    size_t count = entry->value->count;
    if (count < min)
        return sim_ok(rsp_entry_fail(entry, reader->error, "it is empty"));
    return count <= max ||
           sim_ok(rsp_entry_fail(entry, reader->error, "%zu entries are over the limit of %zu",
                                 count, max));
}

size_t sim_item_count(const rsp_entry *entry)
{
    return entry->value->kind == RSP_NODE_LIST ? entry->value->count : 1;
}

rsp_entry sim_item(const rsp_entry *entry, size_t index)
{
    return entry->value->kind == RSP_NODE_LIST ? rsp_entry_item(entry, index) : *entry;
}

bool sim_read_name(sim_reader *reader, const rsp_entry *entry, char name[SIM_NAME_SIZE])
{
    size_t size = strlen(entry->key);
    if (size == 0 || size > SIM_MAX_NAME || rsp_has_control(entry->key))
        return sim_ok(rsp_document_fail(entry->value->document, entry->line, reader->error,
                                        "a name has 1 to %d bytes, and no control character",
                                        SIM_MAX_NAME));
    memcpy(name, entry->key, size + 1);
    return true;
}

bool sim_read_count(sim_reader *reader, const rsp_entry *mapping, const char *key, int64_t min,
                    int64_t max, int64_t *value)
{
    return sim_ok(rsp_entry_count(sim_find(mapping, key), min, max, value, reader->error));
}

bool sim_read_bool(sim_reader *reader, const rsp_entry *mapping, const char *key, bool *value)
{
    return sim_ok(rsp_entry_bool(sim_find(mapping, key), value, reader->error));
}

bool sim_read_share(sim_reader *reader, const rsp_entry *mapping, const char *key, int64_t *value)
{
    return sim_ok(rsp_entry_ratio(sim_find(mapping, key), 1, RSP_ONE, value, reader->error));
}

bool sim_read_time(sim_reader *reader, const rsp_entry *mapping, const char *key, respite_time min,
                   respite_time *value)
{
    return sim_ok(
        rsp_entry_duration(sim_find(mapping, key), min, SIM_MAX_DURATION, value, reader->error));
}

bool sim_read_period(sim_reader *reader, const rsp_entry *mapping, respite_time *start,
                     respite_time *stop)
{
    respite_time length = RESPITE_NEVER;
    if (!sim_read_time(reader, mapping, "at", 0, start) ||
        !sim_read_time(reader, mapping, "for", RESPITE_MILLISECOND, &length))
        return false;
    *stop = rsp_add(*start, length);
    return *start < reader->scenario->duration ||
           sim_ok(rsp_entry_fail(sim_find(mapping, "at"), reader->error,
                                 "the run has ended by then, at %s",
                                 rsp_show_duration(reader->scenario->duration).text));
}

bool sim_read_delay(sim_reader *reader, const rsp_entry *mapping, const char *key, rsp_delay *value)
{
    return sim_ok(rsp_entry_delay(sim_find(mapping, key), value, reader->error));
}

/* ---- Servers by name ---- */

bool sim_find_server(sim_reader *reader, const rsp_entry *entry, const char *name, size_t *server)
{
    rsp_nearest nearest = {.typed = name};
    for (*server = 0; *server < reader->scenario->server_count; ++*server) {
        if (strcmp(reader->scenario->servers[*server].name, name) == 0)
            return true;
        rsp_nearest_offer(&nearest, reader->scenario->servers[*server].name);
    }
    const char *close = rsp_nearest_if_close(&nearest);
    return sim_ok(rsp_entry_fail(entry, reader->error, "there is no such server%s%s",
                                 close ? "; the nearest is " : "", close ? close : ""));
}

bool sim_read_server_name(sim_reader *reader, const rsp_entry *entry, size_t *server)
{
    const char *name = "";
    return entry && sim_ok(rsp_entry_text(entry, &name, reader->error)) &&
           sim_find_server(reader, entry, name, server);
}
