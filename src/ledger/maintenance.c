/* Listing and purging records. */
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

respite_code rsp_commit_settlement(respite_ledger *ledger, rsp_query *queries, size_t count,
                                   bool *settled, respite_error *error)
{
    rsp_batch batch = {queries, count, respite_now() + ledger->timeout};
    respite_code code = rsp_database_run(ledger->database, RSP_CHANNEL_WRITE, &batch, error);
    /* After a commit in doubt, finding nothing left to change means that it took effect. */
    *settled = code == RESPITE_OK && (queries[count - 1].changed > 0 || batch.doubtful);
    return code;
}

respite_code respite_ledger_purge(respite_ledger *ledger, int64_t *count, respite_error *error)
{
    int64_t purged = 0, most = rsp_maintenance_step(ledger);
    respite_code code;
    for (;;) {
        respite_time start = respite_now();
        rsp_query step[] = {rsp_query_purge(most), rsp_query_purge_history()};
        rsp_batch batch = {step, rsp_database_is_outdated(ledger->database) ? 1 : 2,
                           start + ledger->timeout};
        code = rsp_database_run(ledger->database, RSP_CHANNEL_WRITE, &batch, error);
        purged += code == RESPITE_OK ? step[0].changed : 0;
        if (code != RESPITE_OK || step[0].changed < most)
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
