/* `keys: enforce`: the claim before the first attempt, and its record after the last. */
#include "client/header_line.h"
#include "client/job.h"

#include <stdio.h>

bool rsp_enforce_applies(const rsp_job *job)
{
    return job->policy->idempotency.keys == RSP_KEYS_ENFORCE && job->request.ledger &&
           rsp_method_takes_key(rsp_text_of(job->request.method));
}

/* ---- The request, as the ledger sees it ---- */

typedef struct description {
    rsp_buffer target, credentials, headers;
} description;

static void add_header(description *described, rsp_text name, rsp_text value)
{
    rsp_buffer_append(&described->headers, &(rsp_header){name, value}, sizeof(rsp_header));
}

static bool describe(const rsp_job *job, description *described)
{
    const rsp_url *url = &job->url;
    if (url->text) {
        rsp_url_append_part(url, CURLUPART_PATH, "", &described->target);
        rsp_url_append_part(url, CURLUPART_QUERY, "?", &described->target);
        rsp_url_append_part(url, CURLUPART_USER, "", &described->credentials);
        rsp_url_append_part(url, CURLUPART_PASSWORD, ":", &described->credentials);
    } else {
        rsp_buffer_puts(&described->target, job->request.url);
    }
    for (size_t i = 0; i < job->header_count; i++) {
        rsp_header header = rsp_header_of_line(rsp_text_of(job->headers[i].data));
        add_header(described, header.name, header.value);
    }
    if (job->curl.key[0] && !job->curl.key_in_headers)
        add_header(described, rsp_text_of(RSP_HEADER_KEY), rsp_text_of(job->curl.key));
    if (described->credentials.size > 0)
        add_header(described, rsp_text_of("Authorization"),
                   rsp_buffer_text(&described->credentials));
    return !described->target.failed && !described->credentials.failed &&
           !described->headers.failed;
}

/* The bytes that are sent must be the ones that were fingerprinted. */
static respite_code load_body(rsp_job *job, respite_error *error)
{
    respite_request *request = &job->request;
    if (!request->source || !job->curl.key[0])
        return RESPITE_OK;
    if (!rsp_buffer_reserve(&job->loaded_body, request->body_size))
        return rsp_fail_memory(error);
    if (!request->source(job->loaded_body.data, request->body_size, 0, request->context))
        return rsp_fail(error, RESPITE_ERROR_SYSTEM, "the request's body could not be read");
    request->body = job->loaded_body.data;
    request->source = NULL;
    return RESPITE_OK;
}

static bool is_cancelled(void *canceller)
{
    return respite_canceller_has_fired(canceller);
}

/* Leaves the decision at UNREACHABLE if it cannot get as far as asking. */
static void apply(rsp_job *job, rsp_admission *admission)
{
    const respite_request *request = &job->request;
    description described = {0};
    if (job->curl.key[0] && !rsp_body_fits_ledger(job->policy, request->body_size)) {
        admission->reply = rsp_reply_of(RSP_DECISION_TOO_LARGE);
    } else if (!describe(job, &described)) {
        rsp_fail_memory(&admission->error);
    } else if (load_body(job, &admission->error) == RESPITE_OK) {
        rsp_claim_request applicant = {
            .dependency = respite_dependency_name(job->dependency),
            .policy = job->policy,
            .request = {.method = rsp_text_of(request->method),
                        .target = rsp_buffer_text(&described.target),
                        .headers = (const void *)described.headers.data,
                        .header_count = described.headers.size / sizeof(rsp_header),
                        .body = request->body ? (rsp_text){request->body, request->body_size}
                                              : rsp_text_of("")},
            .deadline = rsp_call_deadline(&job->curl.call)};
        rsp_interruption interruption = {is_cancelled, request->canceller};
        rsp_store_of(request->ledger)->admit(request->ledger, &applicant, &interruption, admission);
    }
    rsp_buffer_free(&described.target);
    rsp_buffer_free(&described.credentials);
    rsp_buffer_free(&described.headers);
}

/* ---- The ledger's answers ---- */

static void start_head(rsp_head *head, int status, rsp_text phrase)
{
    char line[128];
    snprintf(line, sizeof line, "HTTP/1.1 %d %.*s", status, RSP_TEXT_ARGS(phrase));
    rsp_head_start(head, status, rsp_text_trim(rsp_text_of(line)));
}

static void add_to_head(rsp_head *head, const char *name, const char *value)
{
    rsp_head_add(head, (rsp_header){rsp_text_of(name), rsp_text_of(value)});
}

static void write_replay(const rsp_stored_answer *stored, rsp_head *head, rsp_buffer *body)
{
    rsp_text headers = stored->headers;
    start_head(head, stored->status, stored->phrase);
    for (rsp_header header; rsp_stored_header_next(&headers, &header);)
        rsp_head_add(head, header);
    add_to_head(head, RSP_HEADER_REPLAYED, "true");
    rsp_buffer_append(body, stored->body.data, stored->body.size);
}

static void write_problem(const rsp_job *job, const rsp_reply *reply, rsp_head *head,
                          rsp_buffer *body)
{
    char seconds[16];
    snprintf(seconds, sizeof seconds, "%d", reply->retry_after);
    start_head(head, reply->status, rsp_text_of(reply->title));
    add_to_head(head, "Content-Type", RSP_PROBLEM_TYPE);
    if (reply->retry_after > 0)
        add_to_head(head, "Retry-After", seconds);
    rsp_reply_write_problem(body, reply, respite_dependency_name(job->dependency));
}

static void answer(rsp_job *job, const rsp_admission *admission)
{
    const rsp_reply *reply = &admission->reply;
    respite_response *response = job->response;
    rsp_head head = {0};
    rsp_buffer body = {0};
    if (reply->replayed) {
        write_replay(&reply->stored, &head, &body);
        rsp_count_replay(job->dependency);
    } else {
        write_problem(job, reply, &head, &body);
        response->error = admission->error;
        if (!response->error.code)
            rsp_fail(&response->error, RESPITE_ERROR_LEDGER, "%s", reply->detail);
    }
    if (!body.failed && rsp_response_take_head(response, &head))
        rsp_response_take_body(response, &body);
    else
        rsp_fail_memory(&response->error);
    rsp_buffer_free(&head.text);
    rsp_buffer_free(&body);
}

void rsp_enforce_admit(rsp_job *job)
{
    /* The engine starts no attempt after the deadline, and the ledger is not to blame for that. */
    if (job->now > rsp_call_deadline(&job->curl.call))
        return;
    rsp_admission admission = {.reply = rsp_reply_of(RSP_DECISION_UNREACHABLE)};
    apply(job, &admission);
    job->now = respite_now();
    job->claim = admission.claim;
    /* A refusal speaks for this call alone. Only a record can clear an earlier one's doubt. */
    if (job->request.in_doubt && !admission.reply.replayed)
        admission.reply.outcome = RESPITE_UNKNOWN;
    if (admission.reply.decision == RSP_DECISION_UNREACHABLE &&
        is_cancelled(job->request.canceller)) {
        respite_cancel(&job->curl.call, job->now);
    } else if (!admission.claim && admission.reply.decision != RSP_DECISION_PASS) {
        answer(job, &admission);
        rsp_call_stop_at_ledger(&job->curl.call, admission.reply.outcome, job->now);
    }
    rsp_admission_free(&admission);
}

/* ---- Settling ---- */

/* False without memory: the record is then kept without its answer. */
static bool view_answer(const respite_response *response, rsp_buffer *headers,
                        rsp_whole_answer *view)
{
    for (size_t i = 0; i < response->header_count; i++) {
        rsp_header header = {rsp_text_of(response->headers[i].name),
                             rsp_text_of(response->headers[i].value)};
        rsp_buffer_append(headers, &header, sizeof header);
    }
    rsp_text phrase = rsp_text_of(response->status_line);
    rsp_text_split(&phrase, ' ');
    rsp_text_split(&phrase, ' ');
    *view = (rsp_whole_answer){.status = response->status,
                               .phrase = phrase,
                               .headers = (const void *)headers->data,
                               .header_count = response->header_count,
                               .body = {response->body, response->body_size}};
    return !headers->failed;
}

void rsp_enforce_settle(rsp_job *job)
{
    struct respite_ledger *ledger = job->request.ledger;
    respite_response *response = job->response;
    rsp_claim_ending ending = job->claim_ending;
    rsp_buffer headers = {0};
    rsp_whole_answer view;
    if (ending.whole && !job->sink_used && rsp_body_fits_ledger(job->policy, response->body_size) &&
        view_answer(response, &headers, &view))
        ending.answer = &view;

    respite_error error = {0};
    if (rsp_store_of(ledger)->settle(ledger, job->claim, &ending, &error) && !response->error.code)
        response->error = error;
    rsp_buffer_free(&headers);
}
