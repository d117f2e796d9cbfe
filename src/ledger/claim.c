#include "ledger/claim.h"

#include "base/units.h"

#include <stdlib.h>

/* A large answer may need longer than its caller waits. This allows it 2 MB a second. */
#define TIME_PER_BYTE 500

static rsp_claim *allocate(const rsp_claim_request *request, const char **route)
{
    const char *prefix = request->route ? request->route : "";
    size_t name_size = strlen(request->dependency) + 1, prefix_size = strlen(prefix) + 1;
    rsp_claim *claim = calloc(1, sizeof *claim + name_size + prefix_size);
    if (claim) {
        memcpy(claim->names, request->dependency, name_size);
        *route = memcpy(claim->names + name_size, prefix, prefix_size);
    }
    return claim;
}

static void set_times(rsp_claim *claim, const rsp_claim_request *request)
{
    respite_time now = respite_now();
    respite_time deadline = request->deadline > 0 ? request->deadline : RESPITE_NEVER;
    claim->timeout = request->policy->timeout.ledger;
    claim->wait_until = rsp_min(rsp_add(now, request->policy->idempotency.wait), deadline);
    claim->give_up_at = rsp_min(rsp_add(claim->wait_until, claim->timeout), deadline);
    rsp_claim_begin_step(claim, now);
}

rsp_claim *rsp_claim_new(const rsp_claim_request *request, rsp_admission *admission)
{
    *admission = (rsp_admission){.reply = rsp_reply_of(RSP_DECISION_UNREACHABLE)};
    const char *route = NULL;
    rsp_claim *claim = allocate(request, &route);
    if (!claim) {
        rsp_fail_memory(&admission->error);
        return NULL;
    }
    rsp_decision decision = rsp_claim_row_init(&claim->row, claim->names, route, request->policy,
                                               &request->request, &admission->error);
    memcpy(admission->key, claim->row.identity.key, sizeof admission->key);
    if (decision != RSP_DECISION_CLAIM) {
        admission->reply = rsp_reply_of(decision);
        free(claim);
        return NULL;
    }
    claim->policy = request->policy;
    claim->budget = request->budget;
    set_times(claim, request);
    return claim;
}

void rsp_claim_free(rsp_claim *claim)
{
    if (!claim)
        return;
    rsp_claim_row_free(&claim->row);
    rsp_buffer_free(&claim->answer);
    rsp_answer_hold_drop(claim->found.memory);
    rsp_answer_hold_drop(claim->reservation);
    free(claim);
}

/* The step ends a little early, so that the request hears the cause of a failure in time. */
void rsp_claim_begin_step(rsp_claim *claim, respite_time now)
{
    claim->task = RSP_TASK_FIND;
    claim->step_ends = rsp_add(now, claim->timeout - claim->timeout / 20);
}

void rsp_claim_end(rsp_claim *claim, const rsp_claim_ending *ending)
{
    rsp_next_state next = rsp_next_state_of(claim->policy, ending);
    claim->task = RSP_TASK_SETTLE;
    claim->settlement =
        (rsp_settlement){.next = next, .first_query = claim->policy->reconcile.interval};
    claim->give_up_at = rsp_add(respite_now(), claim->timeout);

    const rsp_whole_answer *answer = ending->whole ? ending->answer : NULL;
    if (answer && rsp_next_state_keeps_answer(next, ending->status) &&
        rsp_body_fits_ledger(claim->policy, answer->body.size)) {
        rsp_stored_answer_encode(&claim->answer, answer);
        if (!claim->answer.failed)
            claim->settlement.answer = rsp_buffer_text(&claim->answer);
    }
    claim->policy = NULL;
}

size_t rsp_claim_weight(const rsp_claim *claim)
{
    return claim->reservation ? (size_t)claim->found.answer_size : claim->answer.size;
}

static rsp_query find(rsp_claim *claim)
{
    int64_t longest = claim->reservation   ? claim->found.answer_size
                      : claim->budget.used ? RSP_SHORT_ANSWER
                                           : INT64_MAX;
    claim->found.exists = claim->found.answer_omitted = false;
    return rsp_query_find(&claim->row, longest, &claim->found);
}

size_t rsp_claim_queries(rsp_claim *claim, rsp_query queries[RSP_QUERIES_PER_TASK])
{
    const rsp_claim_row *row = &claim->row;
    size_t count = 0;
    if (claim->task == RSP_TASK_FIND)
        queries[count++] = find(claim);
    /* A DELETE alone would miss a claim that is still being committed; an INSERT waits. */
    if (claim->task == RSP_TASK_CLAIM || claim->task == RSP_TASK_WITHDRAW)
        queries[count++] = rsp_query_claim(row);
    if (rsp_claim_is_owed(claim))
        queries[count++] =
            rsp_query_settle(rsp_claim_row_locator(row), row->token, &claim->settlement);
    return count;
}

respite_time rsp_claim_deadline(const rsp_claim *claim, respite_time now)
{
    if (!rsp_claim_is_owed(claim))
        return claim->step_ends;
    respite_time for_size = rsp_multiply((int64_t)claim->answer.size, TIME_PER_BYTE);
    /* Each try gets longer, or a timeout too short to connect in would fail them all. */
    respite_time timeout = rsp_max(claim->timeout, 2 * claim->pause);
    return rsp_add(rsp_add(now, timeout - timeout / 20), for_size);
}
