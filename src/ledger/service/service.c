#include "ledger/service/service.h"

#include "base/units.h"
#include "ledger/service/maintenance.h"
#include "ledger/service/reconciler.h"
#include "ledger/service/survey.h"

#include <jansson.h>
#include <stdlib.h>

/* Background work follows reconcile.interval, down to this. */
#define SHORTEST_ROUND (20 * RESPITE_MILLISECOND)

#define FILE_OPENING_TIMEOUT (5 * RESPITE_SECOND)

#define JOBS(service)                                                                              \
    {                                                                                              \
        &(service)->maintenance.job, &(service)->survey.job, &(service)->reconciler.job            \
    }

struct rsp_ledger_service {
    respite_ledger *ledger;
    respite_canceller *canceller; /* of status queries */
    rsp_monitor monitor;
    rsp_maintenance maintenance;
    rsp_survey survey;
    rsp_reconciler reconciler;
};

respite_code rsp_ledger_service_check(const char *location, respite_error *error)
{
    rsp_database *database = rsp_database_new(location, false, error);
    rsp_database_free(database);
    return database ? RESPITE_OK : RESPITE_ERROR_INVALID;
}

static respite_code connect_first(rsp_ledger_service *service, respite_error *error)
{
    rsp_database *database = service->ledger->database;
    bool is_server = rsp_database_is_server(database);
    rsp_batch nothing = {.deadline =
                             respite_now() + (is_server ? RSP_STEP_TIMEOUT : FILE_OPENING_TIMEOUT)};
    respite_error failure;
    if (rsp_database_run(database, RSP_CHANNEL_WRITE, &nothing, &failure) == RESPITE_OK) {
        /* On a file that stops all writers, so it is better done before ours begin. */
        if (!is_server)
            rsp_database_add_indexes(database, NULL, NULL);
    } else if (is_server && nothing.outage) {
        rsp_monitor_note_down(&service->monitor, &failure);
    } else {
        return rsp_fail(error, failure.code, "%s", failure.message);
    }
    return RESPITE_OK;
}

rsp_ledger_service *rsp_ledger_service_open(const char *location, rsp_ledger_service_log log,
                                            void *context, respite_error *error)
{
    respite_ledger_options options = {RESPITE_LEDGER_LAZY, RSP_STEP_TIMEOUT};
    respite_ledger *ledger = respite_ledger_open(location, &options, error);
    if (!ledger)
        return NULL;
    rsp_ledger_service *service = calloc(1, sizeof *service);
    if (!service) {
        respite_ledger_close(ledger, NULL);
        rsp_fail_memory(error);
        return NULL;
    }
    service->ledger = ledger;
    rsp_monitor_init(&service->monitor, log, context);
    rsp_background *jobs[] = JOBS(service);
    for (size_t i = 0; i < RSP_COUNT(jobs); i++)
        rsp_background_init(jobs[i], ledger, &service->monitor);
    if ((service->canceller = respite_canceller_new(error)) && !connect_first(service, error) &&
        !rsp_maintenance_start(&service->maintenance, error) &&
        !rsp_survey_start(&service->survey, error) &&
        !rsp_reconciler_start(&service->reconciler, error))
        return service;
    rsp_ledger_service_close(service);
    return NULL;
}

respite_code rsp_ledger_service_configure(rsp_ledger_service *service,
                                          const rsp_ledger_service_route *routes, size_t count,
                                          respite_error *error)
{
    rsp_buffer dependencies = {0};
    for (size_t i = 0; i < count; i++) {
        if (i == 0 || routes[i].dependency != routes[i - 1].dependency)
            rsp_buffer_append(&dependencies, &routes[i].dependency, sizeof(respite_dependency *));
    }
    respite_error failure;
    rsp_fail_memory(&failure);
    rsp_reconcile_targets *targets =
        dependencies.failed
            ? NULL
            : rsp_reconcile_targets_new(routes, count, service->canceller, &failure);
    if (!targets) {
        rsp_buffer_free(&dependencies);
        return rsp_fail(error, failure.code, "%s", failure.message);
    }
    respite_time interval = rsp_max(rsp_min(targets->interval, RSP_LONGEST_ROUND), SHORTEST_ROUND);
    rsp_maintenance_set_interval(&service->maintenance, interval);
    rsp_survey_configure(&service->survey, &dependencies, interval);
    rsp_reconciler_configure(&service->reconciler, targets, interval);
    return RESPITE_OK;
}

bool rsp_ledger_service_is_up(rsp_ledger_service *service)
{
    return rsp_monitor_trouble(&service->monitor).code == RESPITE_OK;
}

json_t *rsp_ledger_service_status(rsp_ledger_service *service)
{
    respite_error trouble = rsp_monitor_trouble(&service->monitor);
    int64_t unknown = 0;
    json_t *oldest = rsp_survey_describe(&service->survey, &unknown);
    /* A path or a server's message may not be UTF-8, and is then null. */
    return json_pack("{s:o?, s:b, s:o?, s:I, s:I, s:o}", "name",
                     json_string(respite_ledger_name(service->ledger)), "reachable", !trouble.code,
                     "error", trouble.code ? json_string(trouble.message) : NULL, "unwritten",
                     (json_int_t)rsp_batcher_owed(service->ledger->batcher), "unknown",
                     (json_int_t)unknown, "oldest_unknown", oldest);
}

rsp_batcher *rsp_ledger_service_batcher(rsp_ledger_service *service)
{
    return service->ledger->batcher;
}

void rsp_ledger_service_observe(rsp_ledger_service *service, const rsp_admission *admission)
{
    if (admission->ledger_failed)
        rsp_monitor_note_down(&service->monitor, &admission->error);
    else if (admission->error.code != RESPITE_OK)
        rsp_monitor_warn(&service->monitor, &admission->error);
}

static bool stop_jobs(rsp_ledger_service *service)
{
    rsp_background *jobs[] = JOBS(service);
    for (size_t i = 0; i < RSP_COUNT(jobs); i++)
        rsp_background_stop(jobs[i]);
    if (service->canceller)
        respite_canceller_fire(service->canceller);
    rsp_survey_configure(&service->survey, &(rsp_buffer){0}, RSP_LONGEST_ROUND);
    respite_time until = respite_now() + 2 * RSP_STEP_TIMEOUT;
    bool ended = true;
    for (size_t i = 0; i < RSP_COUNT(jobs); i++)
        ended &= rsp_background_join(jobs[i], until);
    return ended;
}

void rsp_ledger_service_close(rsp_ledger_service *service)
{
    if (!service)
        return;
    if (!stop_jobs(service)) {
        rsp_monitor_log(
            &service->monitor, "ledger %s: not answering; %zu records are left unwritten",
            respite_ledger_name(service->ledger), rsp_batcher_owed(service->ledger->batcher));
        return;
    }
    respite_error error;
    if (respite_ledger_close(service->ledger, &error) != RESPITE_OK)
        rsp_monitor_log(&service->monitor, "%s", error.message);
    rsp_background_destroy(&service->maintenance.job);
    rsp_survey_destroy(&service->survey);
    rsp_reconciler_destroy(&service->reconciler);
    respite_canceller_free(service->canceller);
    rsp_monitor_destroy(&service->monitor);
    free(service);
}
