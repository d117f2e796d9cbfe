/* Reads the top level of a scenario file, and owns the result. */
#include "sim/scenario/reader.h"

#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>

#define MAX_TRIALS 10000

/* A file's name is any bytes, and the scenario's goes into terminals, JSON and pages. */
static void name_after_file(sim_scenario *scenario)
{
    const char *file = basename(scenario->path);
    const char *dot = strrchr(file, '.');
    json_t *utf8 = json_stringn(file, dot && dot != file ? (size_t)(dot - file) : strlen(file));
    bool fit = utf8 && !rsp_has_control(file);
    snprintf(scenario->name, sizeof scenario->name, "%s",
             fit ? json_string_value(utf8) : "scenario");
    json_decref(utf8);
}

static bool read_about(sim_reader *reader, const rsp_entry *entry)
{
    const char *written = "";
    if (!sim_ok(rsp_entry_text(entry, &written, reader->error)))
        return false;
    rsp_text text = rsp_text_trim(rsp_text_of(written));
    char *about = reader->scenario->about;
    for (size_t i = 0; i < text.size && i < SIM_ABOUT_SIZE - 1; i++)
        about[i] = (char)(text.data[i] == '\n' ? ' ' : text.data[i]);
    return (text.size < SIM_ABOUT_SIZE && !rsp_has_control(about)) ||
           sim_ok(rsp_entry_fail(entry, reader->error,
                                 "it may have %d bytes, and no control character",
                                 SIM_ABOUT_SIZE - 1));
}

static bool read_watched(sim_reader *reader, const rsp_entry *entry)
{
    sim_scenario *scenario = reader->scenario;
    scenario->watched =
        scenario->fault_count > 0 ? scenario->faults[0].server : scenario->fleets[0].link.server;
    return !entry || sim_read_server_name(reader, entry, &scenario->watched);
}

static bool read_figures(sim_reader *reader, const rsp_entry *entry)
{
    static const sim_figure usual[] = {SIM_SUCCESS, SIM_AMPLIFICATION, SIM_P99, SIM_RECOVERY};
    sim_scenario *scenario = reader->scenario;
    memcpy(scenario->shown, usual, sizeof usual);
    scenario->shown_count = RSP_COUNT(usual);
    if (!entry)
        return true;
    if (!sim_expect_entries(reader, entry, RSP_NODE_LIST, 1, SIM_FIGURE_COUNT))
        return false;
    const char *names[SIM_FIGURE_COUNT + 1] = {NULL};
    for (size_t i = 0; i < SIM_FIGURE_COUNT; i++)
        names[i] = sim_figures[i].name;
    scenario->shown_count = entry->value->count;
    for (size_t i = 0; i < scenario->shown_count; i++) {
        rsp_entry item = rsp_entry_item(entry, i);
        int figure = 0;
        if (!sim_ok(rsp_entry_choice(&item, names, &figure, reader->error)))
            return false;
        scenario->shown[i] = (sim_figure)figure;
    }
    return true;
}

static bool read_top(sim_reader *reader, const rsp_entry *top)
{
    static const char *const keys[] = {"about",    "duration", "trials",  "sample",
                                       "fleets",   "servers",  "faults",  "defaults",
                                       "policies", "watch",    "figures", NULL};
    sim_scenario *scenario = reader->scenario;
    if (sim_find(top, "dependencies") && !sim_find(top, "fleets"))
        return sim_ok(rsp_fail(reader->error, RESPITE_ERROR_INVALID,
                               "%s is a configuration, not a scenario: give it with -c, as in "
                               "`respite sim -c %s`",
                               scenario->path, scenario->path));
    return sim_ok(rsp_entry_expect_keys(top, keys, reader->error)) &&
           read_about(reader, sim_find(top, "about")) &&
           sim_read_time(reader, top, "duration", RESPITE_MILLISECOND, &scenario->duration) &&
           sim_read_count(reader, top, "trials", 1, MAX_TRIALS, &scenario->trials) &&
           sim_read_share(reader, top, "sample", &scenario->sample) &&
           sim_read_servers(reader, sim_require(reader, top, "servers")) &&
           sim_read_fleets(reader, sim_require(reader, top, "fleets")) &&
           sim_read_faults(reader, sim_find(top, "faults")) &&
           sim_read_policies(reader, sim_require(reader, top, "policies"),
                             sim_find(top, "defaults")) &&
           read_watched(reader, sim_find(top, "watch")) &&
           read_figures(reader, sim_find(top, "figures"));
}

sim_scenario *sim_scenario_new(const char *path, respite_error *error)
{
    sim_scenario *scenario = calloc(1, sizeof *scenario);
    char *copy = strdup(path);
    if (!scenario || !copy) {
        free(scenario);
        free(copy);
        rsp_fail_memory(error);
        return NULL;
    }
    scenario->path = copy;
    scenario->duration = RESPITE_NEVER;
    scenario->trials = 1;
    scenario->sample = RSP_ONE;
    scenario->size_count = 1;
    name_after_file(scenario);
    return scenario;
}

/* Frees the document, which may be NULL. */
static sim_scenario *read_document(rsp_document *document, respite_error *error)
{
    if (!document)
        return NULL;
    sim_reader reader = {sim_scenario_new(rsp_document_name(document), error), error};
    rsp_entry top = rsp_document_entry(document);
    if (reader.scenario && !read_top(&reader, &top)) {
        sim_scenario_free(reader.scenario);
        reader.scenario = NULL;
    }
    rsp_document_free(document);
    return reader.scenario;
}

sim_scenario *sim_scenario_load(const char *path, respite_error *error)
{
    return read_document(rsp_document_load(path, error), error);
}

sim_scenario *sim_scenario_parse(const char *name, rsp_text text, respite_error *error)
{
    return read_document(rsp_document_parse(name, text, error), error);
}

static bool has_policy(const sim_scenario *scenario, const char *name)
{
    for (size_t i = 0; i < scenario->policy_count; i++)
        if (strcmp(scenario->policies[i].name, name) == 0)
            return true;
    return false;
}

respite_code sim_scenario_add_policy(sim_scenario *scenario, const char *name,
                                     const respite_policy *policy, respite_error *error)
{
    sim_policy *added = &scenario->policies[scenario->policy_count];
    snprintf(added->name, sizeof added->name, has_policy(scenario, name) ? "%s (yours)" : "%s",
             name);
    scenario->policy_count++;
    for (size_t i = 0; i < scenario->server_count; i++) {
        added->behaviour[i] = scenario->servers[i].behaviour;
        added->towards[i] = respite_policy_copy(policy, error);
        if (!added->towards[i])
            return RESPITE_ERROR_MEMORY;
    }
    return RESPITE_OK;
}

void sim_scenario_free(sim_scenario *scenario)
{
    if (!scenario)
        return;
    for (size_t i = 0; i < scenario->fleet_count; i++)
        respite_policy_free(scenario->fleets[i].link.policy);
    for (size_t i = 0; i < scenario->server_count; i++) {
        for (size_t link = 0; link < scenario->servers[i].link_count; link++)
            respite_policy_free(scenario->servers[i].links[link].policy);
        for (size_t policy = 0; policy < scenario->policy_count; policy++)
            respite_policy_free(scenario->policies[policy].towards[i]);
    }
    free(scenario->path);
    free(scenario);
}
