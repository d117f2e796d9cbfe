/* The failure map: whether the server may have acted, and whether to try again. */
#include "http/answer.h"

#include "base/units.h"
#include "engine/driver.h"

enum {
    CONFLICT = 409,
    TOO_MANY_REQUESTS = 429,
    BAD_GATEWAY = 502,
    UNAVAILABLE = 503,
    GATEWAY_TIMEOUT = 504
};

bool rsp_status_is_healthy(int status)
{
    return status < 500 && status != TOO_MANY_REQUESTS;
}

bool rsp_status_moves_request(int status)
{
    return status == 301 || status == 307 || status == 308;
}

static unsigned health_fact(int status)
{
    if (status == TOO_MANY_REQUESTS)
        return RESPITE_FACT_THROTTLED;
    return rsp_status_is_healthy(status) ? RESPITE_FACT_WELL : RESPITE_FACT_ILL;
}

/* A server that honours keys says 409 while an earlier attempt with that key is still at work. */
static bool met_own_attempt(const respite_call *call, rsp_request_class request,
                            const rsp_answer *answer, respite_time retry_after)
{
    return answer->status == CONFLICT && request.key_honoured &&
           (rsp_call_in_doubt(call) || answer->retry_invited || retry_after >= 0);
}

static unsigned status_facts(const respite_policy *policy, const rsp_answer *answer)
{
    int status = rsp_answer_status(answer);
    bool is_unapplied = status < 500 || rsp_statuses_have(&policy->retry.unapplied, status) ||
                        rsp_answer_is_trusted_failure(policy, answer);
    unsigned facts = answer->outcome_unknown || !is_unapplied ? RESPITE_FACT_PERHAPS : 0;
    if (status >= 400 && (answer->retry_invited || rsp_statuses_have(&policy->retry.on, status) ||
                          rsp_statuses_have(&policy->retry.on, answer->status)))
        facts |= RESPITE_FACT_TRANSIENT;
    if (answer->retry_forbidden)
        facts |= RESPITE_FACT_TOLD_NOT_TO;
    return facts;
}

static void note_quota(const rsp_answer *answer, respite_ending *ending)
{
    rsp_quota quota = rsp_answer_quota(answer);
    if (quota.remaining < 0 || quota.reset <= 0)
        return;
    ending->quota_left = (uint32_t)rsp_min(quota.remaining, UINT32_MAX);
    ending->quota_ms = (uint32_t)rsp_min((quota.reset - 1) / RESPITE_MILLISECOND + 1, UINT32_MAX);
}

respite_ending rsp_judge_answer(const respite_call *call, rsp_request_class request,
                                const rsp_answer *answer)
{
    respite_ending ending = {.status = answer->status,
                             .facts = health_fact(rsp_answer_status(answer))};
    if (answer->quotas.any)
        note_quota(answer, &ending);
    bool is_write = !(request.flags & RESPITE_READ_ONLY);
    if (answer->status < 400 &&
        !(is_write && (answer->outcome_unknown || rsp_status_moves_request(answer->status))))
        return ending;

    respite_time retry_after = rsp_answer_retry_after(answer);
    ending.failure = RESPITE_FAILURE_STATUS;
    ending.retry_after = rsp_max(retry_after, 0);
    ending.facts |= status_facts(rsp_call_policy(call), answer);
    if (met_own_attempt(call, request, answer, retry_after))
        ending.facts |= RESPITE_FACT_PERHAPS | RESPITE_FACT_TRANSIENT;
    return ending;
}

respite_ending rsp_judge_failure(respite_failure failure, rsp_cause cause)
{
    static const unsigned facts[] = {
        [RSP_CAUSE_BROKE] = RESPITE_FACT_TRANSIENT | RESPITE_FACT_ILL,
        [RSP_CAUSE_TIMED_OUT] = RESPITE_FACT_TRANSIENT | RESPITE_FACT_ILL | RESPITE_FACT_TIMED_OUT,
        [RSP_CAUSE_BAD_CERTIFICATE] = RESPITE_FACT_ILL,
        [RSP_CAUSE_ABANDONED] = RESPITE_FACT_ABANDONED,
        [RSP_CAUSE_OURS] = 0,
    };
    unsigned doubt = rsp_stage_has_sent(failure) ? RESPITE_FACT_PERHAPS : 0;
    return (respite_ending){.failure = failure, .facts = facts[cause] | doubt};
}

void rsp_judge_broken_answer(const rsp_answer *answer, respite_ending *ending)
{
    ending->status = answer->status;
    if (answer->status < 400) /* on a success, "do not retry" assumes that it arrived */
        return;
    ending->retry_after = rsp_max(rsp_answer_retry_after(answer), 0);
    if (answer->retry_forbidden)
        ending->facts |= RESPITE_FACT_TOLD_NOT_TO;
}

void rsp_judge_after_redirect(rsp_request_class request, respite_ending *ending)
{
    if (ending->failure != RESPITE_FAILURE_NONE && !(request.flags & RESPITE_READ_ONLY))
        ending->facts |= RESPITE_FACT_PERHAPS | RESPITE_FACT_SPENT;
}

bool rsp_forbids_retry(const respite_call *call, respite_outcome outcome)
{
    respite_reason reason = respite_call_reason(call);
    if (outcome == RESPITE_SUCCEEDED || reason == RESPITE_REASON_RETRY_AFTER)
        return false;
    return respite_call_attempts(call) > 1 || reason == RESPITE_REASON_BUDGET ||
           reason == RESPITE_REASON_BREAKER || reason == RESPITE_REASON_TOLD_NOT_TO ||
           rsp_call_repeat_is_unsafe(call);
}

int rsp_gateway_status(const respite_call *call, const respite_ending *last)
{
    if (rsp_call_met_callers_deadline(call))
        return UNAVAILABLE;
    if (last)
        return last->facts & RESPITE_FACT_TIMED_OUT ? GATEWAY_TIMEOUT : BAD_GATEWAY;
    return respite_call_reason(call) == RESPITE_REASON_DEADLINE ? GATEWAY_TIMEOUT : UNAVAILABLE;
}
