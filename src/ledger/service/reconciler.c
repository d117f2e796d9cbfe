#include "ledger/service/reconciler.h"

#include "base/units.h"

/* After so many records a dependency gives its thread to the next. */
#define RECORDS_PER_TURN 16

/* For each dependency. A record that is settled is always logged. */
#define LINES_PER_PERIOD 10
#define LOG_PERIOD RSP_MINUTE

/* One thread's work under one configuration, with the reconciler unlocked. */
typedef struct turn {
    rsp_reconciler *reconciler;
    rsp_reconcile_targets *targets;
    rsp_reconcile_target *target; /* NULL for a scan */
    rsp_random *random;
    respite_time next_look, held_until;
} turn;

static bool is_current(const turn *work)
{
    rsp_background *job = &work->reconciler->job;
    pthread_mutex_lock(&job->mutex);
    bool current = work->reconciler->targets == work->targets && !job->stopping;
    pthread_mutex_unlock(&job->mutex);
    return current;
}

/* An outage is logged once, by those whom it stops. */
static void report_failure(const turn *work, const respite_error *error)
{
    rsp_background *job = &work->reconciler->job;
    if (!job->stopping && rsp_monitor_trouble(job->monitor).code == RESPITE_OK)
        rsp_monitor_warn(job->monitor, error);
}

/* ---- Asking about one dependency's records ---- */

static void log_finding(const turn *work, const respite_record *record, const rsp_finding *finding)
{
    static const char *const verdicts[] = {[RESPITE_SUCCEEDED] = "was applied",
                                           [RESPITE_FAILED] = "was not applied, and is free again",
                                           [RESPITE_UNKNOWN] = "is still unknown"};
    rsp_reconcile_target *target = work->target;
    bool is_last = false;
    if (finding->outcome == RESPITE_UNKNOWN) {
        if (respite_now() - target->lines_since >= LOG_PERIOD) {
            target->lines_since = respite_now();
            target->lines = 0;
        }
        if (record->queries > 0 || target->lines == LINES_PER_PERIOD)
            return;
        is_last = ++target->lines == LINES_PER_PERIOD;
    }
    rsp_monitor_log(work->reconciler->job.monitor, "%s: key %s %s (%s)%s", target->name,
                    record->key, verdicts[finding->outcome], finding->why,
                    is_last ? "; no more of these are logged for a minute" : "");
}

static respite_code postpone(const turn *work, const rsp_record *record, const rsp_finding *finding,
                             respite_error *error)
{
    const respite_policy *policy = rsp_status_client_policy(work->targets->client, &record->shown);
    respite_time interval = policy->reconcile.interval;
    respite_time pause = rsp_reconcile_pause(interval, record->shown.queries, work->random);
    if (finding->settles_in > 0)
        pause = rsp_min(pause, rsp_max(finding->settles_in, interval));
    rsp_query query = rsp_query_postpone(rsp_record_locator(record), record->token,
                                         rsp_max(pause, finding->hold));
    return rsp_background_query(&work->reconciler->job, RSP_CHANNEL_WRITE, &query, 1,
                                RSP_STEP_TIMEOUT, error);
}

static respite_code ask_about(turn *work, const rsp_record *record, respite_error *error)
{
    respite_reconciler asker = {.fetch = rsp_status_client_fetch, .context = work->targets->client};
    rsp_finding finding;
    respite_code code =
        rsp_reconcile_record(work->reconciler->job.ledger, record, &asker, &finding, error);
    if (finding.hold > 0)
        work->held_until = rsp_add(respite_now(), finding.hold);
    bool settled = finding.outcome != RESPITE_UNKNOWN;
    if (code != RESPITE_OK || finding.overtaken || finding.unasked ||
        (!settled && !is_current(work)))
        return code;
    log_finding(work, &record->shown, &finding);
    return settled ? RESPITE_OK : postpone(work, record, &finding, error);
}

static void ask_about_the_due(turn *work)
{
    respite_error error;
    rsp_page page = {0};
    rsp_query query = rsp_query_to_reconcile(work->target->name, RECORDS_PER_TURN, &page);
    respite_code code = rsp_background_query(&work->reconciler->job, RSP_CHANNEL_SURVEY, &query, 1,
                                             RSP_STEP_TIMEOUT, &error);
    size_t asked = 0;
    while (code == RESPITE_OK && asked < page.count && page.records[asked].next_query == 0 &&
           work->held_until == 0 && is_current(work))
        code = ask_about(work, &page.records[asked++], &error);

    if (code != RESPITE_OK) {
        report_failure(work, &error);
        work->held_until = rsp_max(work->held_until, respite_now() + work->target->interval);
    } else if (page.count > 0) {
        work->next_look = asked > 0 ? 0 : rsp_add(respite_now(), page.records[0].next_query);
    }
    rsp_page_free(&page);
}

/* ---- Finding the dependencies that have records due, in one query for all ---- */

static bool note_due(const rsp_sql_value *columns, void *context)
{
    const turn *work = context;
    rsp_background *job = &work->reconciler->job;
    respite_time wait = rsp_multiply(rsp_max(columns[1].integer, 0), RESPITE_MILLISECOND);
    pthread_mutex_lock(&job->mutex);
    rsp_reconcile_target *target = rsp_reconcile_targets_find(work->targets, columns[0].bytes);
    if (target)
        target->next_look = rsp_min(target->next_look, rsp_add(respite_now(), wait));
    pthread_mutex_unlock(&job->mutex);
    return true;
}

static void scan(turn *work)
{
    respite_error error;
    rsp_query query = rsp_query_next_due(note_due, work);
    if (rsp_background_query(&work->reconciler->job, RSP_CHANNEL_SURVEY, &query, 1,
                             RSP_STEP_TIMEOUT, &error) != RESPITE_OK)
        report_failure(work, &error);
}

/* ---- The threads. The reconciler is locked. ---- */

/* Returns when the next turn is due, and whose it is: with NULL, a scan's. */
static respite_time next_turn(rsp_reconciler *reconciler, rsp_reconcile_target **whose)
{
    rsp_reconcile_targets *targets = reconciler->targets;
    respite_time first = targets && targets->count > 0 ? reconciler->next_scan : RESPITE_NEVER;
    *whose = NULL;
    for (size_t i = 0; targets && i < targets->count; i++) {
        rsp_reconcile_target *target = &targets->items[i];
        respite_time due = rsp_max(target->next_look, target->held_until);
        if (!target->busy && due < first) {
            first = due;
            *whose = target;
        }
    }
    return first;
}

static void take_turn(rsp_reconciler *reconciler, rsp_reconcile_target *target, rsp_random *random)
{
    rsp_background *job = &reconciler->job;
    turn work = {reconciler, reconciler->targets, target, random, .next_look = RESPITE_NEVER};
    work.targets->holders++;
    if (target)
        target->busy = true;
    else
        reconciler->next_scan = RESPITE_NEVER;
    pthread_mutex_unlock(&job->mutex);
    (target ? ask_about_the_due : scan)(&work);
    pthread_mutex_lock(&job->mutex);
    if (target) {
        target->busy = false;
        target->next_look = rsp_max(work.next_look, respite_now()); /* behind the others */
        target->held_until = work.held_until;
    } else if (work.targets == reconciler->targets) {
        reconciler->next_scan = respite_now() + reconciler->scan_interval;
    }
    rsp_reconcile_targets_drop(work.targets);
    /* This thread may be busy with another dependency when the next turn is due. */
    pthread_cond_broadcast(&job->changed);
}

static void reconcile(rsp_background *job)
{
    rsp_reconciler *reconciler = (rsp_reconciler *)job;
    rsp_random random = {(uint64_t)respite_now()};
    while (!job->stopping) {
        rsp_reconcile_target *target = NULL;
        if (!rsp_condition_wait(&job->changed, &job->mutex, next_turn(reconciler, &target)))
            take_turn(reconciler, target, &random);
    }
}

/* So many dependencies can have a slow status endpoint before another's queries must wait. */
respite_code rsp_reconciler_start(rsp_reconciler *reconciler, respite_error *error)
{
    return rsp_background_start(&reconciler->job, "reconciler", RSP_MOST_BACKGROUND_THREADS,
                                reconcile, error);
}

void rsp_reconciler_configure(rsp_reconciler *reconciler, rsp_reconcile_targets *targets,
                              respite_time interval)
{
    pthread_mutex_lock(&reconciler->job.mutex);
    /* A reload is no reason to ask a dependency sooner than it wished. */
    for (size_t i = 0; reconciler->targets && i < targets->count; i++) {
        const rsp_reconcile_target *old =
            rsp_reconcile_targets_find(reconciler->targets, rsp_text_of(targets->items[i].name));
        targets->items[i].held_until = old ? old->held_until : 0;
    }
    rsp_reconcile_targets_drop(reconciler->targets);
    reconciler->targets = targets;
    reconciler->scan_interval = interval;
    reconciler->next_scan = 0;
    pthread_cond_broadcast(&reconciler->job.changed);
    pthread_mutex_unlock(&reconciler->job.mutex);
}

void rsp_reconciler_destroy(rsp_reconciler *reconciler)
{
    rsp_reconcile_targets_drop(reconciler->targets);
    rsp_background_destroy(&reconciler->job);
}
