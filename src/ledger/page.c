#include "ledger/page.h"

#include "base/units.h"

#include <stdlib.h>

enum { KEY, DEPENDENCY, SCOPE, ROUTE, URL, STRINGS };
enum {
    STATE = STRINGS,
    TOKEN,
    DUE,
    CLAIMED,
    ENDED,
    NOW,
    REPLAY,
    ABSENT,
    SETTLE,
    QUERIES,
    STATUS,
    SIZE
};

#define SELECT_RECORDS                                                                             \
    "SELECT key, dependency, scope, route, reconcile_url, state, token, due_at, claimed_at,"       \
    " ended_at, {now}, reconcile_replay, reconcile_absent, reconcile_settle_ms, queries, status,"  \
    " length(answer) FROM respite_records WHERE "

#define HAS_URL "state = 'unknown' AND due_at IS NOT NULL"

#define AFTER_LOCATOR                                                                              \
    "(key, dependency, scope) > ($1, $2, $3) ORDER BY key, dependency, scope LIMIT $4"

static bool copy_strings(const rsp_sql_value *columns, rsp_record *record)
{
    size_t size = 0;
    for (size_t i = 0; i < STRINGS; i++)
        size += columns[i].bytes.size + 1;
    char *next = record->strings = calloc(1, size);
    if (!next)
        return false;

    respite_record *shown = &record->shown;
    const char **members[STRINGS] = {&shown->key, &shown->dependency, &shown->scope, &shown->route,
                                     &shown->reconcile_url};
    for (size_t i = 0; i < STRINGS; i++) {
        rsp_text text = columns[i].bytes;
        *members[i] = text.size > 0 ? memcpy(next, text.data, text.size) : next;
        next += text.size + 1;
    }
    if (!*shown->reconcile_url)
        shown->reconcile_url = NULL;
    return true;
}

static rsp_statuses read_statuses(rsp_text list)
{
    rsp_statuses statuses = {0};
    for (int64_t status = 0; list.size > 0;) {
        if (rsp_parse_count(rsp_text_split(&list, ','), &status) && status < RSP_STATUS_LIMIT)
            rsp_statuses_add(&statuses, (int)status);
    }
    return statuses;
}

static void read_state(const rsp_sql_value *columns, rsp_record *record)
{
    static const respite_record_state states[] = {[RSP_STATE_IN_FLIGHT] = RESPITE_RECORD_IN_FLIGHT,
                                                  [RSP_STATE_DONE] = RESPITE_RECORD_DONE,
                                                  [RSP_STATE_UNKNOWN] = RESPITE_RECORD_UNKNOWN};
    int64_t due = columns[DUE].integer, now = columns[NOW].integer;
    rsp_state state;
    record->expired = !rsp_row_state(columns[STATE].bytes, due, now, &state);
    record->shown.state = states[state];
    if (state != RSP_STATE_UNKNOWN)
        record->shown.expires_ms = due;
    else if (columns[ENDED].type == RSP_SQL_NONE)
        record->shown.ended_ms = due; /* its lease ran out, and nobody has marked it yet */
    else if (due > now)
        record->next_query = rsp_multiply(due - now, RESPITE_MILLISECOND);
}

static bool add_record(const rsp_sql_value *columns, void *context)
{
    rsp_page *page = context;
    if (!page->records && !(page->records = malloc(RSP_PAGE_RECORDS * sizeof(rsp_record))))
        return false;
    rsp_record *record = &page->records[page->count];
    *record = (rsp_record){
        .shown = {.status = (int)columns[STATUS].integer,
                  .answer_size = columns[SIZE].integer,
                  .read_ms = columns[NOW].integer,
                  .claimed_ms = columns[CLAIMED].integer,
                  .ended_ms = columns[ENDED].integer,
                  .queries = columns[QUERIES].integer},
        .token = columns[TOKEN].integer,
        .read_at = respite_now(),
        .replay = columns[REPLAY].integer != 0,
        .absent = read_statuses(columns[ABSENT].bytes),
        .settle = rsp_multiply(columns[SETTLE].integer, RESPITE_MILLISECOND),
    };
    read_state(columns, record);
    if (!copy_strings(columns, record))
        return false;
    page->count++;
    return true;
}

void rsp_page_free(rsp_page *page)
{
    for (size_t i = 0; i < page->count; i++)
        free(page->records[i].strings);
    free(page->records);
    *page = (rsp_page){0};
}

static rsp_sql_value page_limit(int64_t limit)
{
    return rsp_sql_integer(rsp_min(limit, RSP_PAGE_RECORDS));
}

rsp_query rsp_query_page(const respite_record_filter *filter, rsp_locator after, rsp_page *page)
{
    rsp_query query = {
        .sql = SELECT_RECORDS AFTER_LOCATOR,
        .parameters = {rsp_sql_text(after.key), rsp_sql_text(after.dependency),
                       rsp_sql_text(after.scope), page_limit(RSP_PAGE_RECORDS)},
        .on_row = add_record,
        .context = page,
    };
    if (filter->key) {
        query.sql = SELECT_RECORDS "key = $5 AND " AFTER_LOCATOR;
        query.parameters[4] = rsp_sql_text(filter->key);
    } else if (filter->states != 0 && !(filter->states & RESPITE_RECORD_DONE)) {
        query.sql = SELECT_RECORDS "state <> 'done' AND " AFTER_LOCATOR;
    }
    return query;
}

rsp_query rsp_query_to_reconcile(const char *dependency, int64_t limit, rsp_page *page)
{
    return (rsp_query){
        .sql = SELECT_RECORDS HAS_URL " AND dependency = $1 ORDER BY due_at LIMIT $2",
        .parameters = {rsp_sql_text(dependency), page_limit(limit)},
        .on_row = add_record,
        .context = page,
    };
}

/* It hops along the index from one name to the next, so the number of records does not matter. */
#define NAME_AFTER(name)                                                                           \
    "(SELECT dependency FROM respite_records WHERE " HAS_URL " AND dependency > " name             \
    " ORDER BY dependency, due_at LIMIT 1)"
#define FIRST_NAME NAME_AFTER("''")
#define NEXT_NAME NAME_AFTER("name")

rsp_query rsp_query_next_due(bool (*on_row)(const rsp_sql_value *columns, void *context),
                             void *context)
{
    return (rsp_query){.sql = "WITH RECURSIVE names (name) AS (SELECT " FIRST_NAME
                              " UNION ALL SELECT " NEXT_NAME " FROM names WHERE name IS NOT NULL)"
                              " SELECT name, (SELECT due_at FROM respite_records WHERE " HAS_URL
                              " AND dependency = name ORDER BY due_at LIMIT 1) - {now}"
                              " FROM names WHERE name IS NOT NULL",
                       .on_row = on_row,
                       .context = context};
}

rsp_query rsp_query_oldest_unknown(int64_t limit, rsp_page *page)
{
    return (rsp_query){.sql = SELECT_RECORDS "state = 'unknown' ORDER BY ended_at LIMIT $1",
                       .parameters = {page_limit(limit)},
                       .on_row = add_record,
                       .context = page};
}

rsp_query rsp_query_count_unknown(bool (*on_row)(const rsp_sql_value *columns, void *context),
                                  void *context)
{
    return (rsp_query){.sql = "SELECT dependency, count(*), {now} - min(ended_at)"
                              " FROM respite_records WHERE state = 'unknown' GROUP BY dependency",
                       .on_row = on_row,
                       .context = context};
}
