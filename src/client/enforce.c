#include "client/enforce.h"

#include "base/units.h"
#include "client/header_line.h"
#include "policy/settings.h"

#include <stdio.h>

bool rsp_enforce_applies(const rsp_request *request)
{
    const respite_policy *policy = request->chosen.policy;
    return policy->idempotency.keys == RSP_KEYS_ENFORCE && request->given.ledger &&
           rsp_takes_key(policy, rsp_text_of(request->given.method));
}

static void add_header(rsp_buffer *headers, rsp_text name, rsp_text value)
{
    rsp_buffer_append(headers, &(rsp_header){name, value}, sizeof(rsp_header));
}

/* The view keeps its list in `headers`. False without memory. */
static bool view_answer(const respite_response *response, rsp_buffer *headers,
                        rsp_whole_answer *view)
{
    for (size_t i = 0; i < response->header_count; i++)
        add_header(headers, rsp_text_of(response->headers[i].name),
                   rsp_text_of(response->headers[i].value));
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

/* ---- Asking about an unknown record ---- */

typedef struct status_query {
    const rsp_enforcer *enforcer;
    bool answered, too_large;
    respite_response response;
    rsp_buffer headers, body;
} status_query;

static bool keep_status_body(const respite_response *response, const void *data, size_t size,
                             void *context)
{
    (void)response;
    status_query *query = context;
    query->too_large =
        query->too_large ||
        !rsp_body_fits_ledger(query->enforcer->request->chosen.policy, query->body.size + size);
    if (!query->too_large)
        rsp_buffer_append(&query->body, data, size);
    return !query->body.failed;
}

static bool configure_status_query(CURL *easy, void *context)
{
    const respite_request *given = &((status_query *)context)->enforcer->request->given;
    return given->configure(easy, given->context);
}

static bool has_origin(const char *url, const rsp_origin *origin)
{
    rsp_url parsed;
    return !rsp_url_parse(&parsed, url, NULL) && rsp_origin_is_same(&parsed.origin, origin);
}

/* A request that is only a path may go to any of the endpoints. */
static bool shares_origin(const rsp_request *request, const char *url)
{
    if (request->url.text)
        return has_origin(url, &request->url.origin);
    rsp_url status;
    if (rsp_url_parse(&status, url, NULL))
        return false;
    const rsp_list *endpoints = &request->chosen.policy->url;
    for (size_t i = 0; i < endpoints->count; i++) {
        if (has_origin(endpoints->items[i], &status.origin))
            return true;
    }
    return false;
}

/* A dependency of its own, so that a status service which is down opens no breaker of ours. */
static respite_dependency *open_status_service(const rsp_enforcer *enforcer, const char *url)
{
    respite_policy *policy = rsp_policy_copy_values(enforcer->request->dependency_policy, NULL);
    respite_dependency *service = NULL;
    if (policy && !respite_policy_set(policy, "retry.attempts", "1", NULL) &&
        !respite_policy_set(policy, "hedge.after", "off", NULL)) {
        policy->protocol = rsp_reconcile_protocol(enforcer->request->chosen.policy, url);
        service = respite_open_policy(respite_dependency_name(enforcer->dependency), policy, NULL);
    }
    respite_policy_free(policy);
    return service;
}

static bool fetch_status(const char *url, bool with_headers, rsp_whole_answer *answer,
                         void *context)
{
    status_query *query = context;
    const rsp_request *request = query->enforcer->request;
    const rsp_list *lines = &request->chosen.policy->reconcile.headers;
    const char **headers = (const char **)calloc(lines->count + 1, sizeof *headers);
    for (size_t i = 0; headers && with_headers && i < lines->count; i++)
        headers[i] = lines->items[i];
    respite_time now = respite_now();
    respite_request get = {
        .url = url,
        .headers = headers,
        /* The other half is for the request itself, should it turn out never to have arrived. */
        .deadline = now + (rsp_call_deadline(&query->enforcer->call->call) - now) / 2,
        .canceller = request->given.canceller,
        .context = query,
        .sink = keep_status_body,
        /* The hook may set credentials, which are not for another host. */
        .configure =
            request->given.configure && shares_origin(request, url) ? configure_status_query : NULL,
        .proxy = request->given.proxy,
        .ip_version = request->given.ip_version};
    respite_dependency *service = headers ? open_status_service(query->enforcer, url) : NULL;
    query->answered = service &&
                      respite_perform(service, &get, &query->response) != RESPITE_UNKNOWN &&
                      query->response.status != 0 && !query->response.error.code &&
                      view_answer(&query->response, &query->headers, answer);
    answer->body = query->too_large ? (rsp_text){NULL, 0} : rsp_buffer_text(&query->body);
    respite_close(service);
    free((void *)headers);
    return query->answered;
}

/* ---- The request, as the ledger sees it ---- */

typedef struct description {
    rsp_buffer target, credentials, headers;
} description;

static bool describe(const rsp_enforcer *enforcer, description *described)
{
    const rsp_request *request = enforcer->request;
    const rsp_curl_call *call = enforcer->call;
    const rsp_url *url = &request->url;
    if (url->text) {
        rsp_url_append_part(url, CURLUPART_PATH, "", &described->target);
        rsp_url_append_part(url, CURLUPART_QUERY, "?", &described->target);
        rsp_url_append_part(url, CURLUPART_USER, "", &described->credentials);
        rsp_url_append_part(url, CURLUPART_PASSWORD, ":", &described->credentials);
    } else {
        rsp_buffer_puts(&described->target, request->given.url);
    }
    for (size_t i = 0; i < request->header_count; i++) {
        rsp_header header = rsp_header_of_line(rsp_text_of(request->headers[i].data));
        add_header(&described->headers, header.name, header.value);
    }
    if (call->key[0] && !call->key_in_headers)
        add_header(&described->headers, rsp_text_of(call->key_name), rsp_text_of(call->key));
    if (described->credentials.size > 0)
        add_header(&described->headers, rsp_text_of("Authorization"),
                   rsp_buffer_text(&described->credentials));
    return !described->target.failed && !described->credentials.failed &&
           !described->headers.failed;
}

static bool is_cancelled(void *canceller)
{
    return respite_canceller_has_fired(canceller);
}

static void ask_ledger(const rsp_enforcer *enforcer, status_query *query, rsp_admission *admission)
{
    const rsp_request *request = enforcer->request;
    const respite_request *given = &request->given;
    description described = {0};
    if (describe(enforcer, &described)) {
        rsp_claim_request claim = {
            .dependency = respite_dependency_name(enforcer->dependency),
            .route = request->chosen.route ? request->chosen.route->prefix : NULL,
            .policy = request->chosen.policy,
            .request = {.method = rsp_text_of(given->method),
                        .target = rsp_buffer_text(&described.target),
                        .headers = (const void *)described.headers.data,
                        .header_count = described.headers.size / sizeof(rsp_header),
                        .body = {given->body ? given->body : "",
                                 given->body ? given->body_size : 0}},
            .deadline = rsp_call_deadline(&enforcer->call->call),
            .fetcher = {fetch_status, query}};
        rsp_interruption interruption = {is_cancelled, given->canceller};
        rsp_store_of(given->ledger)->admit(given->ledger, &claim, &interruption, admission);
    } else {
        rsp_fail_memory(&admission->error);
    }
    rsp_buffer_free(&described.target);
    rsp_buffer_free(&described.credentials);
    rsp_buffer_free(&described.headers);
}

/* Returns whether a status query was answered. It leaves the decision alone if it cannot ask. */
static bool request_claim(const rsp_enforcer *enforcer, rsp_admission *admission)
{
    rsp_request *request = enforcer->request;
    const respite_policy *policy = request->chosen.policy;
    bool has_key = enforcer->call->key[0] || rsp_key_is_in_body(policy);
    if (has_key && !rsp_body_fits_ledger(policy, request->given.body_size)) {
        admission->reply = rsp_reply_of(RSP_DECISION_TOO_LARGE);
        return false;
    }
    /* The bytes that are sent must be the ones that were fingerprinted. */
    if (has_key && rsp_request_load_body(request, &admission->error))
        return false;
    status_query query = {.enforcer = enforcer};
    ask_ledger(enforcer, &query, admission);
    respite_response_free(&query.response);
    rsp_buffer_free(&query.headers);
    rsp_buffer_free(&query.body);
    return query.answered;
}

/* ---- The ledger's answers ---- */

static bool take_answer(respite_response *response, const rsp_whole_answer *answer)
{
    rsp_head head = {0};
    rsp_buffer body = {0};
    char line[128];
    snprintf(line, sizeof line, "HTTP/1.1 %d %.*s", answer->status, RSP_TEXT_ARGS(answer->phrase));
    rsp_head_start(&head, answer->status, rsp_text_trim(rsp_text_of(line)));
    for (size_t i = 0; i < answer->header_count; i++)
        rsp_head_add(&head, answer->headers[i]);
    rsp_buffer_append(&body, answer->body.data, answer->body.size);
    bool taken = !body.failed && rsp_response_take_head(response, &head);
    if (taken)
        rsp_response_take_body(response, &body);
    rsp_buffer_free(&head.text);
    rsp_buffer_free(&body);
    return taken;
}

static void answer_from_ledger(const rsp_enforcer *enforcer, const rsp_admission *admission)
{
    const rsp_reply *reply = &admission->reply;
    respite_response *response = enforcer->response;
    if (reply->replayed)
        rsp_count_replay(enforcer->dependency);
    else if (admission->error.code)
        response->error = admission->error;
    else
        rsp_fail(&response->error, RESPITE_ERROR_LEDGER, "%s", reply->detail);
    rsp_rendered_reply rendered;
    if (!rsp_reply_render(reply, enforcer->request->chosen.policy,
                          respite_dependency_name(enforcer->dependency), &rendered) ||
        !take_answer(response, &rendered.answer))
        rsp_fail_memory(&response->error);
    rsp_rendered_reply_free(&rendered);
}

static void refuse(const rsp_enforcer *enforcer, rsp_admission *admission)
{
    const respite_request *given = &enforcer->request->given;
    rsp_reply *reply = &admission->reply;
    respite_call *call = &enforcer->call->call;
    respite_time now = respite_now();
    /* A refusal speaks for this call alone. Only a record can clear an earlier one's doubt. */
    if (given->in_doubt && !reply->replayed)
        reply->outcome = RESPITE_UNKNOWN;
    if (reply->decision == RSP_DECISION_UNREACHABLE && is_cancelled(given->canceller)) {
        respite_cancel(call, now);
    } else if (!rsp_deadline_ended_claim(call, reply->decision, now)) {
        answer_from_ledger(enforcer, admission);
        rsp_call_stop_at_ledger(call, reply->outcome, now);
    }
}

/* No record is no proof: it may have expired, or the earlier call may have had another ledger. */
static void weigh_doubt(const rsp_enforcer *enforcer, bool found_absent)
{
    if (found_absent)
        rsp_call_clear_doubt(&enforcer->call->call);
    else
        rsp_fail(&enforcer->response->error, RESPITE_ERROR_LEDGER,
                 "the call is in doubt and the ledger has no record of its key, so nothing was "
                 "sent. If the earlier call used this ledger within idempotency.ttl, it applied "
                 "nothing: make this one without saying that it is in doubt");
}

bool rsp_enforce_admit(rsp_enforcer *enforcer)
{
    /* The engine starts no attempt after the deadline, and the ledger is not to blame for that. */
    if (respite_now() > rsp_call_deadline(&enforcer->call->call))
        return false;
    rsp_admission admission = {.reply = rsp_reply_of(RSP_DECISION_UNREACHABLE)};
    bool has_asked = request_claim(enforcer, &admission);
    enforcer->claim = admission.claim;
    if (!enforcer->response->key[0])
        memcpy(enforcer->response->key, admission.key, sizeof admission.key);
    if (admission.claim && enforcer->request->given.in_doubt)
        weigh_doubt(enforcer, has_asked);
    else if (!admission.claim && admission.reply.decision != RSP_DECISION_PASS)
        refuse(enforcer, &admission);
    rsp_admission_free(&admission);
    return enforcer->claim != NULL;
}

void rsp_enforce_settle(rsp_enforcer *enforcer, bool has_body)
{
    if (!enforcer->claim)
        return;
    struct respite_ledger *ledger = enforcer->request->given.ledger;
    respite_response *response = enforcer->response;
    rsp_claim_ending ending = enforcer->ending;
    rsp_buffer headers = {0};
    rsp_whole_answer view;
    if (ending.whole && has_body &&
        rsp_body_fits_ledger(enforcer->request->chosen.policy, response->body_size) &&
        view_answer(response, &headers, &view))
        ending.answer = &view;

    respite_error error = {0};
    if (rsp_store_of(ledger)->settle(ledger, enforcer->claim, &ending, &error) &&
        !response->error.code)
        response->error = error;
    enforcer->claim = NULL;
    rsp_buffer_free(&headers);
}
