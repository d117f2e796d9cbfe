/*
 * Reconciliation in the background. When each record is next asked about is kept in the ledger, so
 * proxies that share one share the work, and a restart forgets nothing.
 */
#include "ledger/service/state.h"

#include "base/units.h"
#include "ledger/threads.h"

/* After so many records a dependency gives its thread to the next. */
#define RECORDS_PER_TURN 16

typedef struct turn {
    rsp_ledger_service *keeper;
    rsp_reconcile_targets *roster;
    const rsp_reconcile_target *ward;
    rsp_random *random;
} turn;

static bool is_current(const turn *work)
{
    pthread_mutex_lock(&work->keeper->mutex);
    bool current = work->keeper->roster == work->roster;
    pthread_mutex_unlock(&work->keeper->mutex);
    return current;
}

static respite_code postpone(const turn *work, const rsp_record *record, const rsp_finding *finding,
                             respite_error *error)
{
    const respite_policy *policy = rsp_status_client_policy(work->roster->client, &record->shown);
    respite_time interval = policy->reconcile.interval;
    respite_time pause = rsp_reconcile_pause(interval, record->shown.queries, work->random);
    if (finding->settles_in > 0)
        pause = rsp_min(pause, rsp_max(finding->settles_in, interval));
    rsp_query query = rsp_query_postpone(rsp_record_locator(record), record->token, pause);
    respite_ledger *ledger = work->keeper->ledger;
    return rsp_database_ask(ledger->database, RSP_CHANNEL_WRITE, &query, ledger->timeout, error);
}

static respite_code ask_about(const turn *work, const rsp_record *record, respite_error *error)
{
    static const char *const verdicts[] = {[RESPITE_SUCCEEDED] = "was applied",
                                           [RESPITE_FAILED] = "was not applied, and is free again",
                                           [RESPITE_UNKNOWN] = "is still unknown"};
    respite_reconciler reconciler = {.fetch = rsp_status_client_fetch,
                                     .context = work->roster->client};
    rsp_finding finding;
    respite_code code =
        rsp_reconcile_record(work->keeper->ledger, record, &reconciler, &finding, error);
    bool settled = finding.outcome != RESPITE_UNKNOWN;
    if (code != RESPITE_OK || finding.overtaken || (!settled && !is_current(work)))
        return code;
    if (settled || record->shown.queries == 0)
        rsp_ledger_service_say(work->keeper, "%s: key %s %s (%s)", work->ward->name,
                               record->shown.key, verdicts[finding.outcome], finding.why);
    return settled ? RESPITE_OK : postpone(work, record, &finding, error);
}

/* Asks about the records that are due, and returns when to look again. */
static respite_time take_turn(const turn *work)
{
    respite_ledger *ledger = work->keeper->ledger;
    respite_error error;
    rsp_page page = {0};
    rsp_query query = rsp_query_to_reconcile(work->ward->name, RECORDS_PER_TURN, &page);
    respite_code code =
        rsp_database_ask(ledger->database, RSP_CHANNEL_SURVEY, &query, ledger->timeout, &error);

    size_t asked = 0;
    while (code == RESPITE_OK && asked < page.count && page.records[asked].next_query == 0 &&
           is_current(work))
        code = ask_about(work, &page.records[asked++], &error);

    respite_time pause = work->ward->interval;
    if (code != RESPITE_OK)
        rsp_ledger_service_note_trouble(work->keeper, &error);
    else if (asked > 0)
        pause = 0;
    else if (page.count > 0)
        pause = rsp_min(pause, page.records[0].next_query);
    rsp_page_free(&page);
    return rsp_add(respite_now(), pause);
}

static rsp_reconcile_target *most_overdue(rsp_reconcile_targets *roster)
{
    rsp_reconcile_target *first = NULL;
    for (size_t i = 0; i < roster->ward_count; i++) {
        if (!first || roster->wards[i].next_look < first->next_look)
            first = &roster->wards[i];
    }
    return first;
}

void rsp_ledger_service_reconcile(rsp_ledger_service *keeper)
{
    rsp_random random = {(uint64_t)respite_now()};
    while (!keeper->stopping) {
        rsp_reconcile_target *ward = most_overdue(keeper->roster);
        if (!ward || ward->next_look > respite_now()) {
            rsp_condition_wait(&keeper->changed, &keeper->mutex,
                               ward ? ward->next_look : RESPITE_NEVER);
            continue;
        }
        turn work = {keeper, keeper->roster, ward, &random};
        work.roster->holders++;
        ward->next_look = RESPITE_NEVER;
        pthread_mutex_unlock(&keeper->mutex);
        respite_time next_look = take_turn(&work);
        pthread_mutex_lock(&keeper->mutex);
        ward->next_look = next_look;
        rsp_reconcile_targets_drop(work.roster);
        /* This thread may be busy with another dependency when that time comes. */
        pthread_cond_broadcast(&keeper->changed);
    }
}
