/* The rules for keys: what a request gets, and what becomes of its record. */
#include "idempotency/record.h"

#include "base/units.h"

/* What the lease allows, beyond timeout.total, for the owner to commit its answer. */
#define LEASE_GRACE (2 * RESPITE_SECOND)

static const rsp_reply replies[] = {
    [RSP_DECISION_UNREACHABLE] = {.status = 503,
                                  .title = "Service Unavailable",
                                  .detail =
                                      "The ledger could not be reached, so nothing was sent."},
    [RSP_DECISION_PASS] = {.title = "", .detail = ""},
    [RSP_DECISION_CLAIM] = {.title = "", .detail = ""},
    [RSP_DECISION_NO_KEY] = {.status = 400,
                             .title = "Bad Request",
                             .detail = "This request needs an Idempotency-Key header."},
    [RSP_DECISION_BAD_KEY] = {.status = 400,
                              .title = "Bad Request",
                              .detail = "Send one Idempotency-Key of 1 to 255 printable ASCII "
                                        "characters, bare or as a quoted string."},
    [RSP_DECISION_NO_ID] = {.status = 400,
                            .title = "Bad Request",
                            .detail =
                                "The request has no id to reconcile it by. With reconcile.id, "
                                "the body must be JSON with a string or an integer there."},
    [RSP_DECISION_TOO_LARGE] = {.status = 413,
                                .title = "Content Too Large",
                                .detail = "The body is over idempotency.max_body."},
    [RSP_DECISION_MISMATCH] = {.status = 422,
                               .outcome = RESPITE_UNKNOWN,
                               .forbids_retry = true,
                               .title = "Unprocessable Content",
                               .detail = "This key was used with another method, target, body or "
                                         "credentials. That operation may have been applied."},
    [RSP_DECISION_IN_FLIGHT] = {.status = 409,
                                .outcome = RESPITE_UNKNOWN,
                                .retry_after = 1,
                                .title = "Conflict",
                                .detail = "A request with this key is still in flight."},
    [RSP_DECISION_DONE] = {.title = "", .detail = ""},
    [RSP_DECISION_NOT_KEPT] = {.status = 410,
                               .outcome = RESPITE_UNKNOWN,
                               .forbids_retry = true,
                               .title = "Gone",
                               .detail = "A request with this key was answered, but the answer "
                                         "could not be kept, as when over idempotency.max_body."},
    [RSP_DECISION_UNKNOWN] = {.status = 502,
                              .outcome = RESPITE_UNKNOWN,
                              .forbids_retry = true,
                              .title = "Bad Gateway",
                              .detail = "A request with this key may have been applied. It is not "
                                        "sent again unless it is found not to have been."},
};

rsp_reply rsp_reply_of(rsp_decision decision)
{
    rsp_reply reply = replies[decision];
    reply.decision = decision;
    return reply;
}

static void write_json_characters(rsp_buffer *out, const char *string)
{
    for (; *string; string++) {
        if ((unsigned char)*string < ' ' || *string == '"' || *string == '\\')
            rsp_buffer_printf(out, "\\u%04x", (unsigned)*string);
        else
            rsp_buffer_append(out, string, 1);
    }
}

void rsp_reply_write_problem(rsp_buffer *out, const rsp_reply *reply, const char *dependency)
{
    rsp_buffer_printf(out,
                      "{\"title\": \"%s\", \"status\": %d, \"detail\": \"%s\", "
                      "\"outcome\": \"%s\", \"reason\": \"%s\", \"failure\": null, "
                      "\"attempts\": 0, \"dependency\": \"",
                      reply->title, reply->status, reply->detail,
                      respite_outcome_name(reply->outcome),
                      respite_reason_name(RESPITE_REASON_LEDGER));
    write_json_characters(out, dependency);
    rsp_buffer_puts(out, "\"}\n");
}

rsp_decision rsp_rule_on_key(const respite_policy *policy, const rsp_keyed_request *request,
                             char key[RESPITE_KEY_SIZE])
{
    if (!rsp_method_takes_key(request->method))
        return RSP_DECISION_PASS;

    const rsp_text *value = NULL;
    for (size_t i = 0; i < request->header_count; i++) {
        if (!rsp_text_is_nocase(request->headers[i].name, RSP_HEADER_KEY))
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

rsp_reply rsp_rule_on_record(rsp_state state, bool same_request, rsp_text answer)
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
        reply.outcome = stored.status < 400 ? RESPITE_SUCCEEDED : RESPITE_FAILED;
    return reply;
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
    if (ending->status == 0 ? !ending->sent : status_frees_key(policy, ending->status))
        return RSP_NEXT_RELEASED;
    return answered && ending->status < 500 ? RSP_NEXT_DONE : RSP_NEXT_UNKNOWN;
}

bool rsp_next_state_keeps_answer(rsp_next_state fate, int status)
{
    return fate == RSP_NEXT_DONE || (fate == RSP_NEXT_UNKNOWN && status >= 500);
}

respite_time rsp_lease(const respite_policy *policy)
{
    return rsp_add(policy->timeout.total, LEASE_GRACE);
}
