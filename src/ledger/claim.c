#include "ledger/claim.h"

#include "base/units.h"

#include <stdlib.h>

/* A large answer may need longer than its caller waits. This allows it 2 MB a second. */
#define TIME_PER_BYTE 500

static rsp_claim *allocate(const rsp_claim_request *applicant, const char **route)
{
    const char *prefix = applicant->route ? applicant->route : "";
    size_t name_size = strlen(applicant->dependency) + 1, prefix_size = strlen(prefix) + 1;
    rsp_claim *claim = calloc(1, sizeof *claim + name_size + prefix_size);
    if (claim) {
        memcpy(claim->names, applicant->dependency, name_size);
        *route = memcpy(claim->names + name_size, prefix, prefix_size);
    }
    return claim;
}

static void set_times(rsp_claim *claim, const rsp_claim_request *applicant)
{
    respite_time now = respite_now();
    respite_time deadline = applicant->deadline > 0 ? applicant->deadline : RESPITE_NEVER;
    claim->timeout = applicant->policy->timeout.ledger;
    claim->wait_until = rsp_min(rsp_add(now, applicant->policy->idempotency.wait), deadline);
    claim->give_up_at = rsp_min(rsp_add(claim->wait_until, claim->timeout), deadline);
    rsp_claim_begin_step(claim, now);
}

rsp_claim *rsp_claim_new(const rsp_claim_request *applicant, rsp_admission *admission)
{
    *admission = (rsp_admission){.reply = rsp_reply_of(RSP_DECISION_UNREACHABLE)};
    const char *route = NULL;
    rsp_claim *claim = allocate(applicant, &route);
    if (!claim) {
        rsp_fail_memory(&admission->error);
        return NULL;
    }
    rsp_decision decision =
        rsp_claim_row_draw(&claim->terms, claim->names, route, applicant->policy,
                           &applicant->request, &admission->error);
    memcpy(admission->key, claim->terms.identity.key, sizeof admission->key);
    if (decision != RSP_DECISION_CLAIM) {
        admission->reply = rsp_reply_of(decision);
        free(claim);
        return NULL;
    }
    claim->policy = applicant->policy;
    set_times(claim, applicant);
    return claim;
}

void rsp_claim_free(rsp_claim *claim)
{
    if (!claim)
        return;
    rsp_claim_row_free(&claim->terms);
    rsp_buffer_free(&claim->answer);
    rsp_answer_hold_drop(claim->found.memory);
    free(claim);
}

/* The step ends a little early, so that the applicant hears the cause of a failure in time. */
void rsp_claim_begin_step(rsp_claim *claim, respite_time now)
{
    claim->task = RSP_TASK_FIND;
    claim->step_ends = rsp_add(now, claim->timeout - claim->timeout / 20);
}

void rsp_claim_end(rsp_claim *claim, const rsp_claim_ending *ending)
{
    rsp_next_state fate = rsp_next_state_of(claim->policy, ending);
    claim->task = RSP_TASK_SETTLE;
    claim->settlement =
        (rsp_settlement){.fate = fate, .first_query = claim->policy->reconcile.interval};
    claim->give_up_at = rsp_add(respite_now(), claim->timeout);

    const rsp_whole_answer *answer = ending->whole ? ending->answer : NULL;
    if (answer && rsp_next_state_keeps_answer(fate, ending->status) &&
        rsp_body_fits_ledger(claim->policy, answer->body.size)) {
        rsp_stored_answer_encode(&claim->answer, answer);
        if (!claim->answer.failed)
            claim->settlement.answer = rsp_buffer_text(&claim->answer);
    }
    claim->policy = NULL;
}

size_t rsp_claim_queries(rsp_claim *claim, rsp_query queries[RSP_QUERIES_PER_TASK])
{
    const rsp_claim_row *terms = &claim->terms;
    size_t count = 0;
    if (claim->task == RSP_TASK_FIND)
        queries[count++] = rsp_query_find(terms, &claim->found);
    /* A DELETE alone would miss a claim that is still being committed; an INSERT waits. */
    if (claim->task == RSP_TASK_CLAIM || claim->task == RSP_TASK_WITHDRAW)
        queries[count++] = rsp_query_claim(terms);
    if (rsp_claim_is_owed(claim))
        queries[count++] =
            rsp_query_settle(rsp_claim_row_locator(terms), terms->token, &claim->settlement);
    return count;
}

respite_time rsp_claim_deadline(const rsp_claim *claim, respite_time now)
{
    if (!rsp_claim_is_owed(claim))
        return claim->step_ends;
    respite_time for_size = rsp_multiply((int64_t)claim->answer.size, TIME_PER_BYTE);
    return rsp_add(rsp_add(now, claim->timeout - claim->timeout / 20), for_size);
}
