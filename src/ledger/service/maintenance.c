/* The keeper's rounds: marking lapsed leases, counting unknown records, and purging. */
#include "ledger/service/state.h"

#include "base/units.h"
#include "engine/driver.h"
#include "ledger/threads.h"

#include <inttypes.h>

/* Rounds are reconcile.interval apart, within these bounds. */
#define SHORTEST_ROUND (20 * RESPITE_MILLISECOND)
#define LONGEST_ROUND RESPITE_SECOND

#define OLDEST_SHOWN 20

static bool is_stopping(rsp_ledger_service *keeper)
{
    pthread_mutex_lock(&keeper->mutex);
    bool stopping = keeper->stopping;
    pthread_mutex_unlock(&keeper->mutex);
    return stopping;
}

static respite_code ask(const rsp_ledger_service *keeper, rsp_channel channel, rsp_query *query,
                        respite_error *error)
{
    return rsp_database_ask(keeper->ledger->database, channel, query, keeper->ledger->timeout,
                            error);
}

/* Repeats a step until it runs out of records or of time, and adds those it changed to `count`. */
static respite_code sweep(rsp_ledger_service *keeper, rsp_query step, respite_time until,
                          int64_t *count, respite_error *error)
{
    while (!is_stopping(keeper)) {
        respite_time start = respite_now();
        respite_code code = ask(keeper, RSP_CHANNEL_WRITE, &step, error);
        if (code != RESPITE_OK)
            return code;
        *count += step.changed;
        if (step.changed < RSP_MAINTENANCE_STEP || respite_now() >= until)
            break;
        rsp_rest_after_step(start);
    }
    return RESPITE_OK;
}

typedef struct tally {
    struct tally *next;
    int64_t count;
    respite_time age;
    char dependency[];
} tally;

static bool add_tally(const rsp_sql_value *columns, void *context)
{
    tally **tallies = context;
    rsp_text name = columns[0].bytes;
    tally *added = calloc(1, sizeof *added + name.size + 1);
    if (!added)
        return false;
    memcpy(added->dependency, name.data, name.size);
    added->count = columns[1].integer;
    added->age = rsp_multiply(rsp_max(columns[2].integer, 0), RESPITE_MILLISECOND);
    added->next = *tallies;
    *tallies = added;
    return true;
}

/* Swaps `oldest` for the page that it replaces. */
static void publish(rsp_ledger_service *keeper, const tally *tallies, rsp_page *oldest)
{
    pthread_mutex_lock(&keeper->mutex);
    for (size_t i = 0; keeper->roster && i < keeper->roster->ward_count; i++) {
        const rsp_reconcile_target *ward = &keeper->roster->wards[i];
        const tally *own = tallies;
        while (own && strcmp(own->dependency, ward->name) != 0)
            own = own->next;
        rsp_set_unknown_records(ward->dependency, own ? own->count : 0, own ? own->age : 0);
    }
    keeper->unknown = 0;
    for (const tally *each = tallies; each; each = each->next)
        keeper->unknown += each->count;
    rsp_page replaced = keeper->oldest_unknown;
    keeper->oldest_unknown = *oldest;
    *oldest = replaced;
    pthread_mutex_unlock(&keeper->mutex);
}

static respite_code count_unknown(rsp_ledger_service *keeper, respite_error *error)
{
    tally *tallies = NULL;
    rsp_page oldest = {0};
    rsp_query counting = rsp_query_count_unknown(add_tally, &tallies);
    rsp_query listing = rsp_query_oldest_unknown(OLDEST_SHOWN, &oldest);
    respite_code code = ask(keeper, RSP_CHANNEL_SURVEY, &counting, error);
    if (code == RESPITE_OK && tallies)
        code = ask(keeper, RSP_CHANNEL_SURVEY, &listing, error);
    if (code == RESPITE_OK)
        publish(keeper, tallies, &oldest);
    rsp_page_free(&oldest);
    for (tally *each; (each = tallies); free(each))
        tallies = each->next;
    return code;
}

static void do_round(rsp_ledger_service *keeper, respite_time until)
{
    respite_time start = respite_now();
    respite_error error;
    int64_t lapsed = 0, purged = 0;
    respite_code code =
        sweep(keeper, rsp_query_lapse(RSP_MAINTENANCE_STEP), until, &lapsed, &error);
    if (lapsed > 0)
        rsp_ledger_service_say(keeper, "ledger: %" PRId64 " %s unknown: the lease ran out", lapsed,
                               lapsed == 1 ? "record is" : "records are");
    if (code == RESPITE_OK && !is_stopping(keeper))
        code = count_unknown(keeper, &error);
    if (code == RESPITE_OK)
        code = sweep(keeper, rsp_query_purge(RSP_MAINTENANCE_STEP), until, &purged, &error);
    if (code == RESPITE_OK)
        rsp_ledger_service_note_health(keeper, start - LONGEST_ROUND);
    else
        rsp_ledger_service_note_trouble(keeper, &error);
}

void rsp_ledger_service_maintain(rsp_ledger_service *keeper)
{
    while (!keeper->stopping) {
        const rsp_reconcile_targets *roster = keeper->roster;
        respite_time pause = rsp_max(rsp_min(roster->interval, LONGEST_ROUND), SHORTEST_ROUND);
        respite_time until = respite_now() + pause;
        pthread_mutex_unlock(&keeper->mutex);
        do_round(keeper, until);
        pthread_mutex_lock(&keeper->mutex);
        /* A new configuration has new gauges, and perhaps another interval. */
        while (keeper->roster == roster &&
               rsp_condition_wait(&keeper->changed, &keeper->mutex, until))
            continue;
    }
}
