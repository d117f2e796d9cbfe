#include "ledger/service/status_client.h"

#include "base/units.h"
#include "client/status_query.h"
#include "engine/driver.h"
#include "ledger/maintenance.h"

#include <stdlib.h>

/* A mistaken hint must not stop reconciliation for days. */
#define LONGEST_HOLD RSP_HOUR

typedef struct entry {
    struct entry *next;
    char *dependency, *prefix;
    respite_dependency *client;
} entry;

struct rsp_status_client {
    respite_canceller *canceller;
    entry *entries;
};

rsp_status_client *rsp_status_client_new(respite_canceller *canceller)
{
    rsp_status_client *client = calloc(1, sizeof *client);
    if (client)
        client->canceller = canceller;
    return client;
}

static void free_entry(entry *each)
{
    respite_close(each->client);
    free(each->dependency);
    free(each->prefix);
    free(each);
}

void rsp_status_client_free(rsp_status_client *client)
{
    for (entry *each; client && (each = client->entries);) {
        client->entries = each->next;
        free_entry(each);
    }
    free(client);
}

bool rsp_status_client_wants(const respite_policy *policy)
{
    return policy->idempotency.keys == RSP_KEYS_ENFORCE || policy->reconcile.url ||
           policy->reconcile.headers.count > 0;
}

static const respite_policy *policy_of(const entry *each)
{
    return respite_dependency_policy(each->client);
}

respite_code rsp_status_client_add(rsp_status_client *client, const char *dependency,
                                   const char *prefix, const respite_policy *policy,
                                   respite_error *error)
{
    entry *added = calloc(1, sizeof *added);
    if (!added)
        return rsp_fail_memory(error);
    added->dependency = strdup(dependency);
    added->prefix = strdup(prefix ? prefix : "");
    rsp_protocol protocol = rsp_reconcile_protocol(policy, policy->reconcile.url);
    respite_error failure;
    rsp_fail_memory(&failure);
    if (!added->dependency || !added->prefix ||
        !(added->client = rsp_status_service_open(policy, protocol, &failure))) {
        free_entry(added);
        return rsp_fail(error, failure.code, "%s", failure.message);
    }
    added->next = client->entries;
    client->entries = added;
    return RESPITE_OK;
}

/* The configuration may have changed since the record was made, so this is a matter of degree. */
static int suitability(const entry *each, const respite_record *record)
{
    if (strcmp(each->dependency, record->dependency) != 0)
        return -1;
    const char *pattern = policy_of(each)->reconcile.url;
    int fit = pattern ? 1 + rsp_reconcile_fit(pattern, record->reconcile_url) : 0;
    return 1 + 2 * fit + (strcmp(each->prefix, record->route) == 0);
}

/* Entries are newest first, so of equals this takes the one that was added first. */
static const entry *best_entry(const rsp_status_client *client, const respite_record *record)
{
    const entry *best = NULL;
    int best_score = 0;
    for (const entry *each = client->entries; each; each = each->next) {
        int score = suitability(each, record);
        if (score >= best_score) {
            best = each;
            best_score = score;
        }
    }
    return best;
}

const respite_policy *rsp_status_client_policy(const rsp_status_client *client,
                                               const respite_record *record)
{
    const entry *best = best_entry(client, record);
    return best ? policy_of(best) : NULL;
}

/* The engine holds calls for a 429's hint. Nothing here is urgent, so a 503's is obeyed as well. */
static void note_hold(respite_inquiry *inquiry, const entry *used, const respite_response *response)
{
    rsp_answer answer;
    rsp_answer_init(&answer, response->status);
    for (size_t i = 0; i < response->header_count; i++)
        rsp_answer_read_header(&answer, rsp_text_of(response->headers[i].name),
                               rsp_text_of(response->headers[i].value));
    rsp_dependency_status status = rsp_dependency_status_at(used->client, respite_now());
    respite_time hold = rsp_max(status.held_for, status.breaker_open_for);
    if (!rsp_status_is_healthy(rsp_answer_status(&answer)))
        hold = rsp_max(hold, rsp_answer_retry_after(&answer));
    bool unasked = response->attempt_count == 0 && response->error.code == RESPITE_OK;
    if (unasked)
        hold = rsp_max(hold, policy_of(used)->reconcile.interval);
    rsp_inquiry_hold(inquiry, rsp_min(hold, LONGEST_HOLD), unasked);
}

static const char *why_unanswered(const respite_response *response)
{
    if (response->error.code != RESPITE_OK)
        return response->error.message;
    if (response->attempt_count > 0)
        return response->attempts[0].detail;
    return response->reason == RESPITE_REASON_BREAKER
               ? "not asked, since its status endpoint keeps failing"
               : "not asked, since its status endpoint wants fewer queries";
}

void rsp_status_client_fetch(const respite_record *record, respite_inquiry *inquiry, void *context)
{
    const rsp_status_client *client = context;
    const entry *best = best_entry(client, record);
    if (!best) {
        respite_inquiry_fail(inquiry, "its dependency is not in the configuration");
        return;
    }
    bool withheld = rsp_reconcile_withholds_headers(policy_of(best), record->reconcile_url);
    if (withheld)
        rsp_inquiry_note_withheld(inquiry);

    rsp_status_query query = {policy_of(best),
                              {.url = record->reconcile_url, .canceller = client->canceller}};
    rsp_whole_answer answer;
    if (rsp_status_query_run(&query, best->client, !withheld, &answer))
        rsp_inquiry_tell(inquiry, &answer);
    else
        respite_inquiry_fail(inquiry, why_unanswered(&query.response));
    note_hold(inquiry, best, &query.response);
    rsp_status_query_free(&query);
}
