#include "idempotency/reply.h"

#include <stdio.h>

static const rsp_reply replies[] = {
    [RSP_DECISION_UNREACHABLE] = {.status = 503,
                                  .detail =
                                      "The ledger could not be reached, so nothing was sent."},
    [RSP_DECISION_PASS] = {.detail = ""},
    [RSP_DECISION_CLAIM] = {.detail = ""},
    [RSP_DECISION_NO_KEY] = {.status = 400, .detail = "This request needs an idempotency key"},
    [RSP_DECISION_BAD_KEY] = {.status = 400,
                              .detail = "Send one idempotency key of 1 to 255 printable ASCII "
                                        "characters"},
    [RSP_DECISION_NO_ID] = {.status = 400,
                            .detail =
                                "The request has no id to reconcile it by. With reconcile.id, "
                                "the body must be JSON with a string or an integer there."},
    [RSP_DECISION_TOO_LARGE] = {.status = 413, .detail = "The body is over idempotency.max_body."},
    [RSP_DECISION_MISMATCH] = {.status = 422,
                               .outcome = RESPITE_UNKNOWN,
                               .forbids_retry = true,
                               .detail = "This key was used with another method, target, body or "
                                         "credentials. That operation may have been applied."},
    [RSP_DECISION_IN_FLIGHT] = {.status = 409,
                                .outcome = RESPITE_UNKNOWN,
                                .retry_after = 1,
                                .detail = "A request with this key is still in flight."},
    [RSP_DECISION_DONE] = {.detail = ""},
    [RSP_DECISION_NOT_KEPT] = {.status = 410,
                               .outcome = RESPITE_UNKNOWN,
                               .forbids_retry = true,
                               .detail = "A request with this key was answered, but the answer "
                                         "could not be kept, as when over idempotency.max_body."},
    [RSP_DECISION_UNKNOWN] = {.status = 502,
                              .outcome = RESPITE_UNKNOWN,
                              .forbids_retry = true,
                              .detail = "A request with this key may have been applied. It is not "
                                        "sent again unless it is found not to have been."},
    [RSP_DECISION_BUSY] = {.status = 503,
                           .retry_after = 1,
                           .detail = "The ledger has more work than it can do in time, so nothing "
                                     "was sent."},
    /* The key has a record, so nothing may be said that reads as "not applied". */
    [RSP_DECISION_NO_ROOM] = {.status = 503,
                              .outcome = RESPITE_UNKNOWN,
                              .retry_after = 1,
                              .detail = "This key has a stored answer, but the proxy holds as much "
                                        "as max_buffered allows. Ask again."},
};

rsp_reply rsp_reply_of(rsp_decision decision)
{
    rsp_reply reply = replies[decision];
    reply.decision = decision;
    return reply;
}

static void add_field(rsp_rendered_reply *out, size_t *count, rsp_header field)
{
    rsp_buffer_append(&out->fields, &field, sizeof field);
    ++*count;
}

static void add_header(rsp_rendered_reply *out, const char *name, const char *value)
{
    add_field(out, &out->answer.header_count, (rsp_header){rsp_text_of(name), rsp_text_of(value)});
}

static void render_replay(const rsp_stored_answer *stored, rsp_rendered_reply *out)
{
    rsp_header field;
    for (rsp_text rest = stored->headers; rsp_stored_header_next(&rest, &field);)
        add_field(out, &out->answer.header_count, field);
    add_header(out, RSP_HEADER_REPLAYED, "true");
    for (rsp_text rest = stored->headers; rsp_stored_trailer_next(&rest, &field);)
        add_field(out, &out->answer.trailer_count, field);
    out->answer.phrase = stored->phrase;
    out->answer.body = stored->body;
}

static void render_problem(const rsp_reply *reply, const char *source, const char *dependency,
                           rsp_rendered_reply *out)
{
    add_header(out, "Content-Type", RSP_PROBLEM_TYPE);
    if (reply->retry_after > 0) {
        snprintf(out->retry_after, sizeof out->retry_after, "%d", reply->retry_after);
        add_header(out, "Retry-After", out->retry_after);
    }
    rsp_buffer place = {0};
    if (reply->decision == RSP_DECISION_NO_KEY || reply->decision == RSP_DECISION_BAD_KEY)
        rsp_buffer_printf(&place,
                          source[0] == '/'
                              ? "it goes at %s in a body of valid JSON that repeats no member."
                              : "it goes in the %s header, bare or in quotes.",
                          source);
    rsp_problem_write(&out->problem, &(rsp_problem){.status = reply->status,
                                                    .detail = reply->detail,
                                                    .note = place.failed ? NULL : place.data,
                                                    .dependency = dependency,
                                                    .outcome = reply->outcome,
                                                    .reason = RESPITE_REASON_LEDGER});
    rsp_buffer_free(&place);
    out->answer.phrase = rsp_text_of(rsp_problem_title(reply->status));
    out->answer.body = rsp_buffer_text(&out->problem);
}

bool rsp_reply_render(const rsp_reply *reply, const respite_policy *policy, const char *dependency,
                      rsp_rendered_reply *out)
{
    *out = (rsp_rendered_reply){.answer.status = reply->status};
    if (reply->replayed)
        render_replay(&reply->stored, out);
    else
        render_problem(reply, policy->idempotency.source, dependency, out);
    if (out->fields.failed || out->problem.failed)
        return false;
    out->answer.headers = (const void *)out->fields.data;
    out->answer.trailers = out->answer.headers + out->answer.header_count;
    return true;
}

void rsp_rendered_reply_free(rsp_rendered_reply *rendered)
{
    rsp_buffer_free(&rendered->fields);
    rsp_buffer_free(&rendered->problem);
}
