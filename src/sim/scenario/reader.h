/* What the parts of the scenario reader share. Each function is false once it has set the error. */
#ifndef SIM_SCENARIO_READER_H
#define SIM_SCENARIO_READER_H

#include "config/document.h"
#include "sim/scenario/scenario.h"

typedef struct sim_reader {
    sim_scenario *scenario;
    respite_error *error;
} sim_reader;

/* For `return sim_ok(rsp_entry_fail(...))`, and for chains of reads. */
static inline bool sim_ok(respite_code code)
{
    return code == RESPITE_OK;
}

/* ---- reader.c: values. A key that is absent leaves `*value` alone. ---- */

static inline const rsp_entry *sim_find(const rsp_entry *mapping, const char *key)
{
    return rsp_node_find(mapping->value, key);
}

/* NULL, with the error set, if the key is absent. */
const rsp_entry *sim_require(sim_reader *reader, const rsp_entry *mapping, const char *key);

/* Refuses all but a mapping or list, as `kind` says, of `min` to `max` entries. */
bool sim_expect_entries(sim_reader *reader, const rsp_entry *entry, rsp_node_kind kind, size_t min,
                        size_t max);

/* Where a list of one may be written as its item alone: how many there are, and each. */
size_t sim_item_count(const rsp_entry *entry);
rsp_entry sim_item(const rsp_entry *entry, size_t index);

/* Copies the entry's key. */
bool sim_read_name(sim_reader *reader, const rsp_entry *entry, char name[SIM_NAME_SIZE]);

bool sim_read_count(sim_reader *reader, const rsp_entry *mapping, const char *key, int64_t min,
                    int64_t max, int64_t *value);
bool sim_read_bool(sim_reader *reader, const rsp_entry *mapping, const char *key, bool *value);
bool sim_read_share(sim_reader *reader, const rsp_entry *mapping, const char *key, int64_t *value);

/* From `min` to SIM_MAX_DURATION. */
bool sim_read_time(sim_reader *reader, const rsp_entry *mapping, const char *key, respite_time min,
                   respite_time *value);

/* `at` and `for`. With no `for`, `*stop` is RESPITE_NEVER. */
bool sim_read_period(sim_reader *reader, const rsp_entry *mapping, respite_time *start,
                     respite_time *stop);

bool sim_read_delay(sim_reader *reader, const rsp_entry *mapping, const char *key,
                    rsp_delay *value);

/* The index of the server called `name`, which `entry` mentions. */
bool sim_find_server(sim_reader *reader, const rsp_entry *entry, const char *name, size_t *server);

/* The same for the entry's value. */
bool sim_read_server_name(sim_reader *reader, const rsp_entry *entry, size_t *server);

/* ---- The file's sections ---- */

bool sim_read_servers(sim_reader *reader, const rsp_entry *servers);
bool sim_read_fleets(sim_reader *reader, const rsp_entry *fleets);
bool sim_read_faults(sim_reader *reader, const rsp_entry *faults);
bool sim_read_policies(sim_reader *reader, const rsp_entry *policies, const rsp_entry *defaults);

bool sim_read_link(sim_reader *reader, const rsp_entry *entry, sim_link *link);

/* Changes `behaviour` as a policy's entry for a server says. */
bool sim_read_behaviour(sim_reader *reader, const rsp_entry *entry, sim_behaviour *behaviour);

/* Makes a checked policy of the settings in `layers`, some of which may be NULL; or NULL. */
respite_policy *sim_read_settings(sim_reader *reader, const rsp_entry *const *layers, size_t count,
                                  const rsp_entry *compared);

#endif
