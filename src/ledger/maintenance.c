/* Listing, resolving and purging records. */
#include "ledger/maintenance.h"

#include "base/clock.h"
#include "base/units.h"

#define LONGEST_REST (20 * RESPITE_MILLISECOND)

const char *respite_record_state_name(respite_record_state state)
{
    if (state == RESPITE_RECORD_IN_FLIGHT)
        return "in_flight";
    return state == RESPITE_RECORD_DONE ? "done" : "unknown";
}

static bool matches(const rsp_record *record, const respite_record_filter *filter)
{
    const respite_record *shown = &record->shown;
    return !record->expired && (filter->states == 0 || filter->states & shown->state) &&
           (!filter->dependency || strcmp(filter->dependency, shown->dependency) == 0) &&
           (!filter->scope || strcmp(filter->scope, shown->scope) == 0);
}

static bool visit_page(const rsp_page *page, const respite_record_filter *filter,
                       respite_record_visitor visit, void *context)
{
    for (size_t i = 0; i < page->count; i++) {
        if (matches(&page->records[i], filter) && !visit(&page->records[i].shown, context))
            return false;
    }
    return true;
}

respite_code respite_ledger_list(respite_ledger *ledger, const respite_record_filter *filter,
                                 respite_record_visitor visit, void *context, respite_error *error)
{
    respite_record_filter wanted = filter ? *filter : (respite_record_filter){0};
    rsp_locator after = {"", "", ""}; /* no key is empty */
    rsp_page page = {0};
    respite_code code;
    for (;;) {
        rsp_page next = {0};
        rsp_query query = rsp_query_page(&wanted, after, &next);
        code =
            rsp_database_ask(ledger->database, RSP_CHANNEL_SURVEY, &query, ledger->timeout, error);
        rsp_page_free(&page);
        page = next;
        if (code != RESPITE_OK || !visit_page(&page, &wanted, visit, context) ||
            page.count < RSP_PAGE_RECORDS)
            break;
        after = rsp_record_locator(&page.records[page.count - 1]);
    }
    rsp_page_free(&page);
    return code;
}

respite_code rsp_settle_record(respite_ledger *ledger, const rsp_record *record,
                               const rsp_settlement *settlement, bool *settled,
                               respite_error *error)
{
    rsp_query query = rsp_query_settle(rsp_record_locator(record), record->token, settlement);
    rsp_batch batch = {.queries = &query, .count = 1, .deadline = respite_now() + ledger->timeout};
    respite_code code = rsp_database_run(ledger->database, RSP_CHANNEL_WRITE, &batch, error);
    /* After a commit in doubt, finding nothing left to change means that it took effect. */
    *settled = code == RESPITE_OK && (query.changed > 0 || batch.doubtful);
    return code;
}

typedef struct resolution {
    respite_ledger *ledger;
    rsp_settlement settlement;
    respite_code code;
    respite_error error;
} resolution;

static bool resolve_record(const respite_record *record, void *context)
{
    resolution *work = context;
    if (record->state != RESPITE_RECORD_UNKNOWN) {
        work->code = rsp_fail(&work->error, RESPITE_ERROR_INVALID,
                              "the record is %s; only an unknown one can be resolved",
                              respite_record_state_name(record->state));
        return false;
    }
    bool settled = false;
    work->code = rsp_settle_record(work->ledger, (const rsp_record *)record, &work->settlement,
                                   &settled, &work->error);
    if (work->code == RESPITE_OK && !settled)
        work->code = rsp_fail(&work->error, RESPITE_ERROR_INVALID,
                              "the record was settled by someone else meanwhile");
    return false;
}

respite_code respite_ledger_resolve(respite_ledger *ledger, const char *dependency,
                                    const char *scope, const char *key, respite_outcome outcome,
                                    respite_error *error)
{
    if (!dependency || !key || (outcome != RESPITE_SUCCEEDED && outcome != RESPITE_FAILED))
        return rsp_fail(error, RESPITE_ERROR_INVALID,
                        "resolving needs a dependency, a key, and succeeded or failed");
    rsp_buffer answer = {0};
    rsp_reconcile_encode_applied(&answer);
    rsp_next_state next = outcome == RESPITE_SUCCEEDED ? RSP_NEXT_DONE : RSP_NEXT_RELEASED;
    resolution work = {ledger, {.next = next, .answer = rsp_buffer_text(&answer)}};
    work.code = rsp_fail(&work.error, RESPITE_ERROR_INVALID, "no record has that key");

    respite_record_filter filter = {key, dependency, scope ? scope : ""};
    respite_code code = answer.failed
                            ? rsp_fail_memory(error)
                            : respite_ledger_list(ledger, &filter, resolve_record, &work, error);
    rsp_buffer_free(&answer);
    if (code != RESPITE_OK || work.code == RESPITE_OK)
        return code;
    return rsp_fail(error, work.code, "%s", work.error.message);
}

respite_code respite_ledger_purge(respite_ledger *ledger, int64_t *count, respite_error *error)
{
    int64_t purged = 0;
    respite_code code;
    for (;;) {
        respite_time start = respite_now();
        rsp_query query = rsp_query_purge(RSP_MAINTENANCE_STEP);
        code =
            rsp_database_ask(ledger->database, RSP_CHANNEL_WRITE, &query, ledger->timeout, error);
        purged += code == RESPITE_OK ? query.changed : 0;
        if (code != RESPITE_OK || query.changed < RSP_MAINTENANCE_STEP)
            break;
        rsp_rest_after_step(start);
    }
    if (count)
        *count = purged;
    return code;
}

void rsp_rest_after_step(respite_time start)
{
    respite_time now = respite_now();
    rsp_sleep_until(now + rsp_min(now - start, LONGEST_REST));
}
