#include "ledger/service/survey.h"

#include "base/units.h"
#include "engine/driver.h"

#include <jansson.h>
#include <stdlib.h>

#define OLDEST_SHOWN 20
#define COUNT_TIMEOUT RSP_MINUTE

/* Counting a record takes about a tenth of a microsecond, so this keeps it under 1% of a core. */
#define REST_PER_RECORD (25 * RSP_MICROSECOND)

#define REST_AFTER_FAILED_INDEXING RSP_MINUTE

typedef struct rsp_tally {
    struct rsp_tally *next;
    int64_t count;
    respite_time age, counted_at; /* of the oldest */
    char dependency[];
} tally;

static bool add_tally(const rsp_sql_value *columns, void *context)
{
    tally **tallies = context;
    rsp_text name = columns[0].bytes;
    tally *added = calloc(1, sizeof *added + name.size + 1);
    if (!added)
        return false;
    *added =
        (tally){*tallies, columns[1].integer,
                rsp_multiply(rsp_max(columns[2].integer, 0), RESPITE_MILLISECOND), respite_now()};
    memcpy(added->dependency, name.data, name.size);
    *tallies = added;
    return true;
}

static void free_tallies(tally *tallies)
{
    for (tally *each; (each = tallies); free(each))
        tallies = each->next;
}

static int64_t total_of(const tally *tallies)
{
    int64_t total = 0;
    for (; tallies; tallies = tallies->next)
        total += tallies->count;
    return total;
}

/* With the survey locked. */
static void set_gauges(const rsp_survey *survey)
{
    respite_dependency *const *dependencies = (void *)survey->dependencies.data;
    respite_time now = respite_now();
    for (size_t i = 0; i < survey->dependencies.size / sizeof(respite_dependency *); i++) {
        const char *name = respite_dependency_name(dependencies[i]);
        const tally *own = survey->tallies;
        while (own && strcmp(own->dependency, name) != 0)
            own = own->next;
        rsp_set_unknown_records(dependencies[i], own ? own->count : 0,
                                own ? rsp_add(own->age, now - own->counted_at) : 0);
    }
}

/* After a failure the last count stands, since a zero would silence the alerts. */
static void count(rsp_survey *survey)
{
    rsp_background *job = &survey->job;
    tally *tallies = NULL;
    rsp_page oldest = {0};
    rsp_query queries[] = {rsp_query_count_unknown(add_tally, &tallies),
                           rsp_query_oldest_unknown(OLDEST_SHOWN, &oldest)};
    respite_error error;
    /* A stop cannot cut connecting short, so that is given less time. */
    if (rsp_background_query(job, RSP_CHANNEL_SURVEY, NULL, 0, RSP_STEP_TIMEOUT, &error) ||
        rsp_background_query(job, RSP_CHANNEL_SURVEY, queries, 2, COUNT_TIMEOUT, &error)) {
        if (!job->stopping && rsp_monitor_trouble(job->monitor).code == RESPITE_OK)
            rsp_monitor_warn(job->monitor, &error);
        free_tallies(tallies);
        rsp_page_free(&oldest);
        return;
    }
    pthread_mutex_lock(&job->mutex);
    free_tallies(survey->tallies);
    rsp_page_free(&survey->oldest);
    survey->tallies = tallies;
    survey->oldest = oldest;
    set_gauges(survey);
    pthread_mutex_unlock(&job->mutex);
}

/* Returns when to try again. */
static respite_time add_indexes(rsp_background *job)
{
    respite_error error;
    if (rsp_monitor_trouble(job->monitor).code != RESPITE_OK)
        return 0;
    if (rsp_database_add_indexes(job->ledger->database, &job->stopping, &error) == RESPITE_OK)
        return RESPITE_NEVER;
    if (!job->stopping)
        rsp_monitor_log(job->monitor,
                        "%s; unknown records are slow to count until it has its "
                        "indexes",
                        error.message);
    return respite_now() + REST_AFTER_FAILED_INDEXING;
}

static void run_survey(rsp_background *job)
{
    rsp_survey *survey = (rsp_survey *)job;
    respite_time next_indexing = 0;
    while (!job->stopping) {
        pthread_mutex_unlock(&job->mutex);
        count(survey);
        if (!job->stopping && respite_now() >= next_indexing)
            next_indexing = add_indexes(job);
        pthread_mutex_lock(&job->mutex);
        respite_time ended = respite_now(), rest = total_of(survey->tallies) * REST_PER_RECORD;
        while (!job->stopping && rsp_condition_wait(&job->changed, &job->mutex,
                                                    ended + rsp_max(survey->interval, rest)))
            continue;
    }
}

respite_code rsp_survey_start(rsp_survey *survey, respite_error *error)
{
    survey->interval = RESPITE_SECOND;
    return rsp_background_start(&survey->job, "ledger-survey", 1, run_survey, error);
}

void rsp_survey_configure(rsp_survey *survey, rsp_buffer *dependencies, respite_time interval)
{
    pthread_mutex_lock(&survey->job.mutex);
    rsp_buffer_free(&survey->dependencies);
    survey->dependencies = *dependencies;
    *dependencies = (rsp_buffer){0};
    survey->interval = interval;
    set_gauges(survey);
    pthread_cond_broadcast(&survey->job.changed);
    pthread_mutex_unlock(&survey->job.mutex);
}

json_t *rsp_survey_describe(rsp_survey *survey, int64_t *unknown)
{
    json_t *list = json_array();
    pthread_mutex_lock(&survey->job.mutex);
    *unknown = total_of(survey->tallies);
    for (size_t i = 0; i < survey->oldest.count; i++) {
        const respite_record *record = &survey->oldest.records[i].shown;
        json_array_append_new(list, json_pack("{s:s, s:s, s:s, s:I, s:I}", "dependency",
                                              record->dependency, "scope", record->scope, "key",
                                              record->key, "age_ms",
                                              (json_int_t)(record->read_ms - record->ended_ms),
                                              "queries", (json_int_t)record->queries));
    }
    pthread_mutex_unlock(&survey->job.mutex);
    return list;
}

void rsp_survey_destroy(rsp_survey *survey)
{
    rsp_buffer_free(&survey->dependencies);
    free_tallies(survey->tallies);
    rsp_page_free(&survey->oldest);
    rsp_background_destroy(&survey->job);
}
