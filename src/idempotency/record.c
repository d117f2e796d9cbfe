/* The rules for keys: what a request gets, and what becomes of its record. */
#include "idempotency/record.h"

#include "base/units.h"
#include "engine/driver.h"

/* What the lease allows, beyond timeout.total, for the owner to commit its answer. */
#define LEASE_GRACE (2 * RESPITE_SECOND)

rsp_decision rsp_rule_on_key(const respite_policy *policy, const rsp_keyed_request *request,
                             char key[RESPITE_KEY_SIZE])
{
    key[0] = '\0';
    if (!rsp_takes_key(policy, request->method))
        return RSP_DECISION_PASS;
    if (rsp_key_is_in_body(policy))
        return RSP_DECISION_CLAIM;

    const rsp_text *value = NULL;
    for (size_t i = 0; i < request->header_count; i++) {
        if (!rsp_text_is_nocase(request->headers[i].name, policy->idempotency.source))
            continue;
        if (value)
            return RSP_DECISION_BAD_KEY;
        value = &request->headers[i].value;
    }
    if (!value)
        return policy->idempotency.required ? RSP_DECISION_NO_KEY : RSP_DECISION_PASS;
    if (respite_read_key(value->data, value->size, key, NULL) != RESPITE_OK)
        return RSP_DECISION_BAD_KEY;
    return RSP_DECISION_CLAIM;
}

rsp_reply rsp_decide_on_record(rsp_state state, bool same_request, rsp_text answer)
{
    if (!same_request)
        return rsp_reply_of(RSP_DECISION_MISMATCH);
    if (state == RSP_STATE_IN_FLIGHT)
        return rsp_reply_of(RSP_DECISION_IN_FLIGHT);

    bool done = state == RSP_STATE_DONE;
    rsp_stored_answer stored;
    if (!rsp_stored_answer_decode(answer, &stored))
        return rsp_reply_of(done ? RSP_DECISION_NOT_KEPT : RSP_DECISION_UNKNOWN);

    rsp_reply reply = rsp_reply_of(done ? RSP_DECISION_DONE : RSP_DECISION_UNKNOWN);
    reply.replayed = true;
    reply.stored = stored;
    reply.status = stored.status;
    if (done)
        reply.outcome = rsp_stored_answer_succeeded(&stored) ? RESPITE_SUCCEEDED : RESPITE_FAILED;
    return reply;
}

bool rsp_deadline_ended_claim(respite_call *call, rsp_decision decision, respite_time now)
{
    return decision == RSP_DECISION_UNREACHABLE && now >= rsp_call_deadline(call) &&
           rsp_call_deadline(call) < rsp_call_total_deadline(call) &&
           respite_poll(call, now).action == RESPITE_ACTION_STOP;
}

static bool invites_retry(const respite_policy *policy, const rsp_answer *head)
{
    return rsp_statuses_have(&policy->retry.on, head->status) ||
           rsp_statuses_have(&policy->retry.on, rsp_answer_status(head)) ||
           (!head->retry_forbidden && (head->retry_invited || rsp_answer_retry_after(head) >= 0));
}

/* To store a passing refusal would be to give it to every retry, for the whole of the ttl. */
void rsp_claim_ending_read_head(rsp_claim_ending *ending, const respite_policy *policy,
                                const rsp_answer *head)
{
    ending->status = head->status;
    ending->outcome_unknown = head->outcome_unknown;
    ending->frees_key = head->status >= 500 ? rsp_answer_is_trusted_failure(policy, head)
                                            : head->status >= 400 && invites_retry(policy, head);
}

void rsp_claim_ending_read_grpc(rsp_claim_ending *ending, int status, const respite_ending *judged)
{
    bool failed = judged->failure != RESPITE_FAILURE_NONE;
    ending->status = status;
    ending->outcome_unknown = failed && judged->facts & RESPITE_FACT_PERHAPS;
    ending->frees_key = failed && (judged->facts & RESPITE_FACT_TRANSIENT ||
                                   judged->retry_after > 0 || !rsp_status_is_healthy(status));
}

/* 401 and 403 are here because their caller comes back with other credentials, and the same key. */
static bool status_frees_key(const respite_policy *policy, int status)
{
    return rsp_statuses_have(&policy->retry.unapplied, status) ||
           rsp_status_moves_request(status) || status == 401 || status == 403;
}

rsp_next_state rsp_next_state_of(const respite_policy *policy, const rsp_claim_ending *ending)
{
    bool answered = ending->whole && ending->status >= 200;
    if (ending->outcome_unknown)
        return RSP_NEXT_UNKNOWN;
    /* The write may have been done before the redirect, so a later refusal says nothing of it. */
    if (ending->redirected) {
        bool succeeded = ending->status < 400 && !rsp_status_moves_request(ending->status);
        return answered && succeeded ? RSP_NEXT_DONE : RSP_NEXT_UNKNOWN;
    }
    if (ending->frees_key ||
        (ending->status == 0 ? !ending->sent : status_frees_key(policy, ending->status)))
        return RSP_NEXT_RELEASED;
    return answered && ending->status < 500 ? RSP_NEXT_DONE : RSP_NEXT_UNKNOWN;
}

bool rsp_next_state_keeps_answer(rsp_next_state next, int status)
{
    return next == RSP_NEXT_DONE || (next == RSP_NEXT_UNKNOWN && status >= 500);
}

respite_time rsp_lease(const respite_policy *policy)
{
    return rsp_add(policy->timeout.total, LEASE_GRACE);
}
