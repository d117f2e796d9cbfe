/* The keeper's life, and what it says of the ledger. */
#include "ledger/service/state.h"

#include "ledger/threads.h"

#include <jansson.h>
#include <stdarg.h>
#include <stdio.h>

/* For each step in the background, and for the flush at exit. Opening is allowed longer. */
#define STEP_TIMEOUT (2 * RESPITE_SECOND)
#define QUIET_AFTER_LOGGING (5 * RESPITE_SECOND)

void rsp_ledger_service_say(rsp_ledger_service *keeper, const char *format, ...)
{
    char line[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    keeper->log(keeper->log_context, line);
}

void rsp_ledger_service_note_trouble(rsp_ledger_service *keeper, const respite_error *error)
{
    respite_time now = respite_now();
    pthread_mutex_lock(&keeper->mutex);
    keeper->trouble = *error;
    keeper->trouble_at = now;
    bool news = !keeper->trouble_logged || now - keeper->trouble_logged_at >= QUIET_AFTER_LOGGING;
    if (news) {
        keeper->trouble_logged = true;
        keeper->trouble_logged_at = now;
    }
    pthread_mutex_unlock(&keeper->mutex);
    if (news)
        rsp_ledger_service_say(keeper, "%s", error->message);
}

void rsp_ledger_service_note_health(rsp_ledger_service *keeper, respite_time since)
{
    pthread_mutex_lock(&keeper->mutex);
    bool recovered = keeper->trouble_logged && keeper->trouble_at < since;
    if (recovered) {
        keeper->trouble = (respite_error){0};
        keeper->trouble_logged = false;
    }
    pthread_mutex_unlock(&keeper->mutex);
    if (recovered)
        rsp_ledger_service_say(keeper, "ledger %s: working again",
                               respite_ledger_name(keeper->ledger));
}

static void *run_as_thread(rsp_ledger_service *keeper, void (*body)(rsp_ledger_service *keeper))
{
    pthread_mutex_lock(&keeper->mutex);
    body(keeper);
    keeper->running--;
    pthread_cond_broadcast(&keeper->changed);
    pthread_mutex_unlock(&keeper->mutex);
    return NULL;
}

static void *run_chores(void *keeper)
{
    return run_as_thread(keeper, rsp_ledger_service_maintain);
}

static void *run_reconciler(void *keeper)
{
    return run_as_thread(keeper, rsp_ledger_service_reconcile);
}

static bool start_threads(rsp_ledger_service *keeper, respite_error *error)
{
    pthread_mutex_lock(&keeper->mutex);
    for (size_t i = 0; i == keeper->started && i < RSP_COUNT(keeper->threads); i++) {
        if (rsp_thread_start(&keeper->threads[i], i == 0 ? "ledger-chores" : "reconciler",
                             i == 0 ? run_chores : run_reconciler, keeper, error) == RESPITE_OK)
            keeper->running = ++keeper->started;
    }
    pthread_mutex_unlock(&keeper->mutex);
    return keeper->started == RSP_COUNT(keeper->threads);
}

static bool equip(rsp_ledger_service *keeper, const char *location, respite_error *error)
{
    if (!(keeper->ledger = respite_ledger_open(location, NULL, error)))
        return false;
    keeper->ledger->timeout = STEP_TIMEOUT;
    keeper->canceller = respite_canceller_new(error);
    keeper->roster =
        keeper->canceller ? rsp_reconcile_targets_new(NULL, 0, keeper->canceller, error) : NULL;
    return keeper->roster && start_threads(keeper, error);
}

rsp_ledger_service *rsp_ledger_service_open(const char *location, rsp_ledger_service_log log,
                                            void *context, respite_error *error)
{
    rsp_ledger_service *keeper = calloc(1, sizeof *keeper);
    if (!keeper) {
        rsp_fail_memory(error);
        return NULL;
    }
    keeper->log = log;
    keeper->log_context = context;
    pthread_mutex_init(&keeper->mutex, NULL);
    rsp_condition_init(&keeper->changed);
    if (equip(keeper, location, error))
        return keeper;
    rsp_ledger_service_close(keeper);
    return NULL;
}

respite_code rsp_ledger_service_configure(rsp_ledger_service *keeper,
                                          const rsp_ledger_service_route *routes, size_t count,
                                          respite_error *error)
{
    respite_error failure;
    rsp_reconcile_targets *roster =
        rsp_reconcile_targets_new(routes, count, keeper->canceller, &failure);
    if (!roster)
        return rsp_fail(error, failure.code, "%s", failure.message);
    pthread_mutex_lock(&keeper->mutex);
    rsp_reconcile_targets_drop(keeper->roster);
    keeper->roster = roster;
    pthread_cond_broadcast(&keeper->changed);
    pthread_mutex_unlock(&keeper->mutex);
    return RESPITE_OK;
}

static json_t *describe_records(const rsp_page *page)
{
    json_t *list = json_array();
    for (size_t i = 0; i < page->count; i++) {
        const respite_record *record = &page->records[i].shown;
        json_array_append_new(list, json_pack("{s:s, s:s, s:s, s:I, s:I}", "dependency",
                                              record->dependency, "scope", record->scope, "key",
                                              record->key, "age_ms",
                                              (json_int_t)(record->read_ms - record->ended_ms),
                                              "queries", (json_int_t)record->queries));
    }
    return list;
}

bool rsp_ledger_service_is_up(rsp_ledger_service *keeper)
{
    pthread_mutex_lock(&keeper->mutex);
    bool up = keeper->trouble.code == RESPITE_OK;
    pthread_mutex_unlock(&keeper->mutex);
    return up;
}

rsp_batcher *rsp_ledger_service_batcher(rsp_ledger_service *keeper)
{
    return keeper->ledger->batcher;
}

void rsp_ledger_service_observe(rsp_ledger_service *keeper, const rsp_admission *admission)
{
    if (admission->error.code != RESPITE_OK)
        rsp_ledger_service_note_trouble(keeper, &admission->error);
}

respite_code rsp_ledger_service_check(const char *location, respite_error *error)
{
    rsp_database *database = rsp_database_new(location, false, error);
    rsp_database_free(database);
    return database ? RESPITE_OK : RESPITE_ERROR_INVALID;
}

json_t *rsp_ledger_service_status(rsp_ledger_service *keeper)
{
    json_int_t unwritten = (json_int_t)rsp_batcher_owed(keeper->ledger->batcher);
    pthread_mutex_lock(&keeper->mutex);
    bool reachable = keeper->trouble.code == RESPITE_OK;
    /* A path or a server's message may not be UTF-8, and is then null. */
    json_t *status = json_pack(
        "{s:o?, s:b, s:o?, s:I, s:I, s:o}", "name",
        json_string(respite_ledger_name(keeper->ledger)), "reachable", reachable, "error",
        reachable ? NULL : json_string(keeper->trouble.message), "unwritten", unwritten, "unknown",
        (json_int_t)keeper->unknown, "oldest_unknown", describe_records(&keeper->oldest_unknown));
    pthread_mutex_unlock(&keeper->mutex);
    return status;
}

/* False if one is stuck past its deadline, as in a disk that has hung. */
static bool stop_threads(rsp_ledger_service *keeper)
{
    if (keeper->canceller)
        respite_canceller_fire(keeper->canceller);
    respite_time until = respite_now() + 2 * STEP_TIMEOUT;
    pthread_mutex_lock(&keeper->mutex);
    keeper->stopping = true;
    rsp_reconcile_targets_drop(keeper->roster);
    keeper->roster = NULL;
    pthread_cond_broadcast(&keeper->changed);
    while (keeper->running > 0 && rsp_condition_wait(&keeper->changed, &keeper->mutex, until))
        continue;
    bool stopped = keeper->running == 0;
    pthread_mutex_unlock(&keeper->mutex);
    for (size_t i = 0; i < keeper->started; i++) {
        if (stopped)
            pthread_join(keeper->threads[i], NULL);
        else
            rsp_thread_leave_behind(keeper->threads[i]);
    }
    return stopped;
}

void rsp_ledger_service_close(rsp_ledger_service *keeper)
{
    if (!keeper)
        return;
    if (!stop_threads(keeper)) {
        rsp_ledger_service_say(keeper, "ledger %s: not answering; %zu records are left unwritten",
                               respite_ledger_name(keeper->ledger),
                               rsp_batcher_owed(keeper->ledger->batcher));
        return;
    }
    respite_error error;
    if (respite_ledger_close(keeper->ledger, &error) != RESPITE_OK)
        rsp_ledger_service_say(keeper, "%s", error.message);
    rsp_page_free(&keeper->oldest_unknown);
    respite_canceller_free(keeper->canceller);
    pthread_cond_destroy(&keeper->changed);
    pthread_mutex_destroy(&keeper->mutex);
    free(keeper);
}
