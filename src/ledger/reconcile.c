/* Asks the dependency what became of unknown records, through a function that it is handed. */
#include "ledger/maintenance.h"

#include "base/units.h"

#include <stdio.h>

struct respite_inquiry {
    bool replay, withheld;
    int status;
    rsp_buffer fields; /* each header's name and value, each with its NUL */
    size_t header_count;
    rsp_buffer answer; /* encoded, if it is to be replayed */
    rsp_finding *finding;
};

void respite_inquiry_header(respite_inquiry *inquiry, const char *name, const char *value)
{
    rsp_buffer_append(&inquiry->fields, name, strlen(name) + 1);
    rsp_buffer_append(&inquiry->fields, value, strlen(value) + 1);
    inquiry->header_count++;
}

static rsp_text take_field(const char **next)
{
    rsp_text field = rsp_text_of(*next);
    *next += field.size + 1;
    return field;
}

void rsp_inquiry_tell(respite_inquiry *inquiry, const rsp_whole_answer *answer)
{
    /* A 404 that is given for want of credentials proves nothing. */
    if (inquiry->withheld && answer->status >= 300) {
        respite_inquiry_fail(inquiry, "reconcile.url now names another server than the record "
                                      "does, so reconcile.headers were not sent");
        return;
    }
    inquiry->status = answer->status;
    rsp_buffer_clear(&inquiry->answer);
    rsp_whole_answer kept = *answer;
    kept.phrase = rsp_text_of(answer->status == 200 ? "OK" : "");
    if (inquiry->replay && answer->body.data)
        rsp_stored_answer_encode(&inquiry->answer, &kept);
}

void respite_inquiry_answer(respite_inquiry *inquiry, int status, const void *body, size_t size)
{
    rsp_header *headers = calloc(inquiry->header_count + 1, sizeof *headers);
    size_t count = headers && !inquiry->fields.failed ? inquiry->header_count : 0;
    const char *next = inquiry->fields.data;
    for (size_t i = 0; i < count; i++) {
        headers[i].name = take_field(&next);
        headers[i].value = take_field(&next);
    }
    rsp_inquiry_tell(inquiry, &(rsp_whole_answer){status, {0}, headers, count, {body, size}});
    inquiry->answer.failed |= inquiry->replay && count < inquiry->header_count;
    free(headers);
}

void rsp_inquiry_note_withheld(respite_inquiry *inquiry)
{
    inquiry->withheld = true;
}

void rsp_inquiry_hold(respite_inquiry *inquiry, respite_time hold, bool unasked)
{
    inquiry->finding->hold = hold;
    inquiry->finding->unasked = unasked;
}

void respite_inquiry_fail(respite_inquiry *inquiry, const char *why)
{
    inquiry->status = 0;
    snprintf(inquiry->finding->why, sizeof inquiry->finding->why, "no answer: %s", why);
}

/* How long ago the record's attempt ended, at the least. */
static respite_time time_since_end(const rsp_record *record)
{
    int64_t ms = rsp_max(record->shown.read_ms - record->shown.ended_ms - 1, 0);
    return rsp_add(rsp_multiply(ms, RESPITE_MILLISECOND), respite_now() - record->read_at);
}

static void explain(rsp_finding *finding, const rsp_record *record, int status, rsp_next_state next,
                    respite_time waited)
{
    if (next != RSP_NEXT_UNKNOWN) {
        snprintf(finding->why, sizeof finding->why, "status %d", status);
    } else if (rsp_statuses_have(&record->absent, status)) {
        finding->settles_in = record->settle - waited;
        snprintf(finding->why, sizeof finding->why,
                 "status %d, but the work may still be running; ask again in %s", status,
                 rsp_show_elapsed(finding->settles_in).text);
    } else if (status != 0) {
        snprintf(finding->why, sizeof finding->why,
                 "status %d, which is neither 2xx nor in reconcile.absent", status);
    }
}

static respite_code conclude(respite_ledger *ledger, const rsp_record *record, rsp_next_state next,
                             respite_inquiry *inquiry, respite_error *error)
{
    if (inquiry->answer.size == 0)
        rsp_reconcile_encode_applied(&inquiry->answer);
    if (inquiry->answer.failed)
        return rsp_fail_memory(error);

    rsp_finding *finding = inquiry->finding;
    rsp_settlement settlement = {.next = next, .answer = rsp_buffer_text(&inquiry->answer)};
    bool settled = false;
    rsp_query query = rsp_query_settle(rsp_record_locator(record), record->token, &settlement);
    respite_code code = rsp_commit_settlement(ledger, &query, 1, &settled, error);
    if (settled)
        finding->outcome = next == RSP_NEXT_DONE ? RESPITE_SUCCEEDED : RESPITE_FAILED;
    finding->overtaken = code == RESPITE_OK && !settled;
    return code;
}

respite_code rsp_reconcile_record(respite_ledger *ledger, const rsp_record *record,
                                  const respite_reconciler *reconciler, rsp_finding *finding,
                                  respite_error *error)
{
    if (!record->shown.reconcile_url) {
        *finding = (rsp_finding){RESPITE_UNKNOWN, .why = "it was made with no reconcile.url"};
        return RESPITE_OK;
    }
    *finding = (rsp_finding){RESPITE_UNKNOWN, .why = "no answer"};
    respite_inquiry inquiry = {.replay = record->replay, .finding = finding};
    respite_time waited = time_since_end(record);
    reconciler->fetch(&record->shown, &inquiry, reconciler->context);

    rsp_next_state next =
        rsp_reconcile_verdict(inquiry.status, &record->absent, record->settle, waited);
    explain(finding, record, inquiry.status, next, waited);
    respite_code code =
        next == RSP_NEXT_UNKNOWN ? RESPITE_OK : conclude(ledger, record, next, &inquiry, error);
    rsp_buffer_free(&inquiry.fields);
    rsp_buffer_free(&inquiry.answer);
    return code;
}

typedef struct round_of_queries {
    respite_ledger *ledger;
    const respite_reconciler *reconciler;
    int64_t unsettled;
    respite_code code;
    respite_error *error;
} round_of_queries;

static bool reconcile_next(const respite_record *record, void *context)
{
    round_of_queries *round = context;
    const respite_reconciler *reconciler = round->reconciler;
    rsp_finding finding;
    round->code = rsp_reconcile_record(round->ledger, (const rsp_record *)record, reconciler,
                                       &finding, round->error);
    if (round->code != RESPITE_OK || finding.overtaken)
        return round->code == RESPITE_OK;
    round->unsettled += finding.outcome == RESPITE_UNKNOWN;
    if (reconciler->report)
        reconciler->report(record, finding.outcome, finding.why, reconciler->context);
    return true;
}

respite_code respite_ledger_reconcile(respite_ledger *ledger, const respite_record_filter *filter,
                                      const respite_reconciler *reconciler, int64_t *unsettled,
                                      respite_error *error)
{
    if (!reconciler || !reconciler->fetch)
        return rsp_fail(error, RESPITE_ERROR_INVALID, "reconciling needs a function that fetches");
    respite_record_filter unknown = filter ? *filter : (respite_record_filter){0};
    unknown.states = RESPITE_RECORD_UNKNOWN;
    round_of_queries round = {.ledger = ledger, .reconciler = reconciler, .error = error};
    respite_code code = respite_ledger_list(ledger, &unknown, reconcile_next, &round, error);
    if (unsettled)
        *unsettled = round.unsettled;
    return code == RESPITE_OK ? round.code : code;
}
