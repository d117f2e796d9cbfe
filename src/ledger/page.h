/* Reading records a page at a time, for people and for the reconciler. */
#ifndef RSP_LEDGER_PAGE_H
#define RSP_LEDGER_PAGE_H

#include "ledger/sql/rows.h"

#include <respite/ledger.h>

#define RSP_PAGE_RECORDS 256

/* A record without its answer. */
typedef struct rsp_record {
    respite_record shown; /* first, so that a pointer to it leads back here */
    bool expired;
    int64_t token;
    respite_time read_at;    /* respite_now(), no earlier than `shown.read_ms` */
    respite_time next_query; /* how long after that, if it is unknown */
    bool replay;
    rsp_statuses absent;
    respite_time settle;
    char *strings;
} rsp_record;

static inline rsp_locator rsp_record_locator(const rsp_record *record)
{
    return (rsp_locator){record->shown.key, record->shown.dependency, record->shown.scope};
}

/* Start from {0}. */
typedef struct rsp_page {
    rsp_record *records;
    size_t count;
} rsp_page;

/* Leaves {0}. */
void rsp_page_free(rsp_page *page);

/*
 * Each query fills an empty page. This one reads on from `after` in order of key: those with
 * the filter's key, or else those that are not done, if the filter wants no others.
 */
rsp_query rsp_query_page(const respite_record_filter *filter, rsp_locator after, rsp_page *page);

/* The unknown records of a dependency that have a URL, in order of their next query. */
rsp_query rsp_query_to_reconcile(const char *dependency, int64_t limit, rsp_page *page);

/* Gives a row for each dependency that has such records: its name, and the ms until one is due. */
rsp_query rsp_query_next_due(bool (*on_row)(const rsp_sql_value *columns, void *context),
                             void *context);

/* The records that have been unknown for longest. */
rsp_query rsp_query_oldest_unknown(int64_t limit, rsp_page *page);

/* Gives a row for each dependency with unknown records: its name, how many, and the age in ms. */
rsp_query rsp_query_count_unknown(bool (*on_row)(const rsp_sql_value *columns, void *context),
                                  void *context);

#endif
