#include "cli/ledger/actions.h"

#include "cli/command.h"
#include "cli/ledger/show.h"
#include "cli/terminal.h"
#include "ledger/service/status_client.h"
#include "ledger/tools.h"
#include "policy/settings.h"

#include <inttypes.h>
#include <jansson.h>
#include <stdlib.h>

/* Anything shorter is taken for a tenant's name, so that "a" does not match a sixteenth of them. */
#define SHORTEST_SCOPE_PREFIX 8

/* ---- Choosing records ---- */

typedef struct selection {
    const cli_ledger_job *job;
    char tenant_scope[RSP_SCOPE_SIZE];
    respite_record_visitor visit;
    void *context;
} selection;

static bool is_in_scope(const selection *chosen, const char *scope)
{
    const char *wanted = chosen->job->scope;
    if (!wanted)
        return true;
    if (!*wanted || strcmp(wanted, CLI_NO_SCOPE) == 0)
        return !*scope;
    return (strlen(wanted) >= SHORTEST_SCOPE_PREFIX &&
            strncmp(scope, wanted, strlen(wanted)) == 0) ||
           strcmp(scope, chosen->tenant_scope) == 0;
}

static bool visit_if_in_scope(const respite_record *record, void *context)
{
    selection *chosen = context;
    return !is_in_scope(chosen, record->scope) || chosen->visit(record, chosen->context);
}

static bool find_tenant_scope(selection *chosen)
{
    const char *wanted = chosen->job->scope;
    return !wanted ||
           rsp_scope_of_value(rsp_text_of(wanted), &rsp_ledger_tools, chosen->tenant_scope);
}

/* Visits the job's records in `states`, or in those that it asks for itself if that is 0. */
static int each_record(const cli_ledger_job *job, unsigned states, respite_record_visitor visit,
                       void *context)
{
    selection chosen = {.job = job, .visit = visit, .context = context};
    if (!find_tenant_scope(&chosen))
        return cli_fail(CLI_EXIT_FAILED, "out of memory");
    respite_record_filter filter = job->filter;
    filter.states = states ? states : filter.states;
    respite_error error;
    if (respite_ledger_list(job->ledger, &filter, visit_if_in_scope, &chosen, &error) != RESPITE_OK)
        return cli_fail(CLI_EXIT_FAILED, "%s", error.message);
    return CLI_EXIT_OK;
}

static int fail_for_no_record(const cli_ledger_job *job)
{
    return cli_fail(CLI_EXIT_FAILED, "ledger %s has no record with the key %s%s",
                    respite_ledger_name(job->ledger), job->filter.key,
                    job->filter.dependency || job->scope ? " for that dependency and scope" : "");
}

/* ---- list, show ---- */

static bool print_record(const respite_record *record, void *context)
{
    cli_record_printer *printer = context;
    cli_print_record(printer, record);
    return !printer->failed && !ferror(printer->stream);
}

/* After a failure the output is left unfinished, so that it cannot pass for a whole list. */
static int print_records(const cli_ledger_job *job, unsigned states, cli_record_printer *printer)
{
    int status = each_record(job, states, print_record, printer);
    if (status == CLI_EXIT_OK)
        cli_finish_records(printer);
    rsp_buffer_free(&printer->cells);
    return printer->failed ? cli_fail(CLI_EXIT_FAILED, "out of memory") : status;
}

int cli_ledger_list(const cli_ledger_job *job)
{
    cli_record_printer printer = {stdout, job->json ? CLI_RECORD_JSON : CLI_RECORD_TABLE};
    int status = print_records(job, 0, &printer);
    if (status == CLI_EXIT_OK && printer.count == 0 && !job->json)
        cli_say(CLI_PLAIN, "no records");
    return status;
}

static bool note_resolution(const respite_resolution *entry, void *context)
{
    const selection *chosen = context;
    cli_record_printer *printer = chosen->context;
    const char *dependency = chosen->job->filter.dependency;
    if (is_in_scope(chosen, entry->scope) &&
        (!dependency || strcmp(dependency, entry->dependency) == 0))
        printer->failed |= !cli_add_history(printer->history, entry);
    return !printer->failed;
}

static int show_with_history(const cli_ledger_job *job, cli_record_printer *printer)
{
    selection chosen = {.job = job, .context = printer};
    if (!printer->history || !find_tenant_scope(&chosen))
        return cli_fail(CLI_EXIT_FAILED, "out of memory");
    respite_error error;
    if (respite_ledger_history(job->ledger, job->filter.key, note_resolution, &chosen, &error))
        return cli_fail(CLI_EXIT_FAILED, "%s", error.message);
    return print_records(job, 0, printer);
}

int cli_ledger_show(const cli_ledger_job *job)
{
    cli_record_printer printer = {stdout, job->json ? CLI_RECORD_JSON : CLI_RECORD_FULL,
                                  json_array()};
    int status = show_with_history(job, &printer);
    json_decref(printer.history);
    return status == CLI_EXIT_OK && printer.count == 0 ? fail_for_no_record(job) : status;
}

/* ---- resolve ---- */

static const char *const verdicts[] = {[RESPITE_SUCCEEDED] = "applied",
                                       [RESPITE_FAILED] = "not applied, so its key is free again",
                                       [RESPITE_UNKNOWN] = "still unknown"};

typedef struct candidates {
    size_t unknown;
    char *dependency, *scope;        /* of the first that is unknown */
    respite_record_state settled_as; /* of any other, or 0 */
} candidates;

static bool note_candidate(const respite_record *record, void *context)
{
    candidates *found = context;
    if (record->state != RESPITE_RECORD_UNKNOWN) {
        found->settled_as = record->state;
    } else if (found->unknown++ == 0) {
        found->dependency = strdup(record->dependency);
        found->scope = strdup(record->scope);
    }
    return true;
}

static int resolve_among(const cli_ledger_job *job, const candidates *found)
{
    const char *key = job->filter.key;
    if (found->unknown == 0 && !found->settled_as)
        return fail_for_no_record(job);
    if (found->unknown == 0)
        return cli_fail(CLI_EXIT_FAILED, "the key %s is %s; only an unknown record can be resolved",
                        key, respite_record_state_name(found->settled_as));
    if (found->unknown > 1) {
        print_records(job, RESPITE_RECORD_UNKNOWN, &(cli_record_printer){.stream = stderr});
        return cli_fail(CLI_EXIT_USAGE,
                        "%zu records match: choose one with --dependency or --scope",
                        found->unknown);
    }
    if (!found->dependency || !found->scope)
        return cli_fail(CLI_EXIT_FAILED, "out of memory");

    respite_error error;
    respite_outcome outcome = job->applied ? RESPITE_SUCCEEDED : RESPITE_FAILED;
    respite_resolution resolution = {key, found->dependency, found->scope, outcome,
                                     .why = job->why};
    if (respite_ledger_resolve_with(job->ledger, &resolution, &error))
        return cli_fail(CLI_EXIT_FAILED, "%s", error.message);
    cli_name_record(stdout, &(respite_record){key, found->dependency, found->scope});
    printf(": %s\n", verdicts[outcome]);
    return CLI_EXIT_OK;
}

int cli_ledger_resolve(const cli_ledger_job *job)
{
    candidates found = {0};
    int status = each_record(job, 0, note_candidate, &found);
    if (status == CLI_EXIT_OK)
        status = resolve_among(job, &found);
    free(found.dependency);
    free(found.scope);
    return status;
}

/* ---- reconcile ---- */

static respite_code add_if_wanted(rsp_status_client *client, const char *name, const char *prefix,
                                  const respite_policy *policy, respite_error *error)
{
    return rsp_status_client_wants(policy)
               ? rsp_status_client_add(client, name, prefix, policy, error)
               : RESPITE_OK;
}

static respite_code add_configured(rsp_status_client *client, const respite_config *config,
                                   respite_error *error)
{
    respite_code code = RESPITE_OK;
    for (size_t i = 0; code == RESPITE_OK && i < config->dependency_count; i++) {
        const rsp_config_dependency *each = &config->dependencies[i];
        code = rsp_status_client_add(client, each->name, NULL, each->scope.policy, error);
        for (size_t r = 0; code == RESPITE_OK && r < each->route_count; r++)
            code = add_if_wanted(client, each->name, each->routes[r].prefix,
                                 each->routes[r].scope.policy, error);
    }
    return code;
}

/* A record that no file speaks for was most likely made by `respite call`, whose preset this is. */
static respite_code add_fallback(rsp_status_client *client, const char *dependency,
                                 const respite_policy *settings, respite_error *error)
{
    respite_policy *policy = respite_policy_new("preset=internet", error);
    respite_code code = policy ? rsp_policy_overlay(policy, settings, error) : error->code;
    if (code == RESPITE_OK)
        code = rsp_status_client_add(client, dependency, NULL, policy, error);
    respite_policy_free(policy);
    return code;
}

typedef struct reconciliation {
    const cli_ledger_job *job;
    rsp_status_client *client;
    int64_t records, unsettled;
    respite_error error;
} reconciliation;

static void report(const respite_record *record, respite_outcome outcome, const char *why,
                   void *context)
{
    (void)context;
    cli_progress_clear();
    cli_name_record(stdout, record);
    printf(": %s (%s)\n", verdicts[outcome], why);
    fflush(stdout);
}

/* Each record is read again just before its query, in case an earlier one took a long time. */
static bool reconcile_record(const respite_record *record, void *context)
{
    reconciliation *work = context;
    if (!rsp_status_client_policy(work->client, record) &&
        add_fallback(work->client, record->dependency, work->job->settings, &work->error))
        return false;
    cli_progress("asking about record %" PRId64, ++work->records);
    respite_record_filter this_one = {record->key, record->dependency, record->scope};
    respite_reconciler reconciler = {rsp_status_client_fetch, report, work->client};
    int64_t unsettled = 0;
    respite_code code = respite_ledger_reconcile(work->job->ledger, &this_one, &reconciler,
                                                 &unsettled, &work->error);
    work->unsettled += unsettled;
    return code == RESPITE_OK;
}

static bool note_any(const respite_record *record, void *found)
{
    (void)record;
    *(bool *)found = true;
    return false;
}

/* A mistyped key must not pass for one that is settled. */
static int report_none_unknown(const cli_ledger_job *job)
{
    bool found = !job->filter.key;
    int status = found ? CLI_EXIT_OK : each_record(job, 0, note_any, &found);
    if (status != CLI_EXIT_OK)
        return status;
    if (!found)
        return fail_for_no_record(job);
    cli_say(CLI_PLAIN, "no unknown records");
    return CLI_EXIT_OK;
}

static int reconcile_all(const cli_ledger_job *job, reconciliation *work)
{
    /* No dependency has this name: it is there to try the flags. */
    if (add_fallback(work->client, "", job->settings, &work->error) != RESPITE_OK ||
        (job->config && add_configured(work->client, job->config, &work->error) != RESPITE_OK))
        return cli_fail(CLI_EXIT_USAGE, "%s", work->error.message);
    int status = each_record(job, RESPITE_RECORD_UNKNOWN, reconcile_record, work);
    if (status != CLI_EXIT_OK)
        return status;
    if (work->error.code != RESPITE_OK)
        return cli_fail(CLI_EXIT_FAILED, "%s", work->error.message);
    if (work->records == 0)
        return report_none_unknown(job);
    if (work->unsettled == 0)
        return CLI_EXIT_OK;
    return cli_fail(CLI_EXIT_UNKNOWN,
                    "%" PRId64 " still unknown: ask again later, or find out and use "
                    "`respite ledger resolve`",
                    work->unsettled);
}

int cli_ledger_reconcile(const cli_ledger_job *job)
{
    reconciliation work = {.job = job, .client = rsp_status_client_new(NULL)};
    if (!work.client)
        return cli_fail(CLI_EXIT_FAILED, "out of memory");
    int status = reconcile_all(job, &work);
    cli_progress_clear();
    rsp_status_client_free(work.client);
    return status;
}

/* ---- purge ---- */

int cli_ledger_purge(const cli_ledger_job *job)
{
    respite_error error;
    int64_t count = 0;
    cli_progress("purging");
    respite_code code = respite_ledger_purge(job->ledger, &count, &error);
    cli_progress_clear();
    if (code == RESPITE_OK || count > 0)
        printf("purged %" PRId64 " expired record%s\n", count, count == 1 ? "" : "s");
    return code == RESPITE_OK ? CLI_EXIT_OK : cli_fail(CLI_EXIT_FAILED, "%s", error.message);
}
