#include "client/enforce.h"

#include "base/units.h"
#include "client/header_line.h"
#include "client/status_query.h"

#include <stdio.h>

bool rsp_enforce_applies(const rsp_request *request)
{
    const respite_policy *policy = request->chosen.policy;
    return policy->idempotency.keys == RSP_KEYS_ENFORCE && request->given.ledger &&
           rsp_takes_key(policy, rsp_text_of(request->given.method));
}

/* ---- Asking about an unknown record ---- */

typedef struct inquiry {
    const rsp_enforcer *enforcer;
    rsp_status_query query;
    bool answered;
} inquiry;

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

static bool fetch_status(const char *url, bool with_headers, rsp_whole_answer *answer,
                         void *context)
{
    inquiry *asked = context;
    const rsp_request *request = asked->enforcer->request;
    const respite_request *given = &request->given;
    respite_time now = respite_now();
    asked->query.policy = request->chosen.policy;
    asked->query.request = (respite_request){
        .url = url,
        /* The other half is for the request itself, should it turn out never to have arrived. */
        .deadline = now + (rsp_call_deadline(&asked->enforcer->call->call) - now) / 2,
        .canceller = given->canceller,
        .context = given->context,
        /* The hook may set credentials, which are not for another host. */
        .configure = given->configure && shares_origin(request, url) ? given->configure : NULL,
        .proxy = given->proxy,
        .ip_version = given->ip_version};
    respite_dependency *service = rsp_status_service_open(
        request->dependency_policy, rsp_reconcile_protocol(request->chosen.policy, url), NULL);
    asked->answered = service && rsp_status_query_run(&asked->query, service, with_headers, answer);
    respite_close(service);
    return asked->answered;
}

/* ---- The request, as the ledger sees it ---- */

typedef struct description {
    rsp_buffer target, credentials, headers;
} description;

static void add_header(rsp_buffer *headers, rsp_text name, rsp_text value)
{
    rsp_buffer_append(headers, &(rsp_header){name, value}, sizeof(rsp_header));
}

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

static void ask_ledger(const rsp_enforcer *enforcer, inquiry *asked, rsp_admission *admission)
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
            .fetcher = {fetch_status, asked}};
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
    inquiry asked = {.enforcer = enforcer};
    ask_ledger(enforcer, &asked, admission);
    rsp_status_query_free(&asked.query);
    return asked.answered;
}

/* ---- The ledger's answers ---- */

static bool take_answer(respite_response *response, const rsp_whole_answer *answer)
{
    rsp_curl_head head = {0};
    rsp_buffer body = {0};
    char line[128];
    snprintf(line, sizeof line, "HTTP/1.1 %d %.*s", answer->status, RSP_TEXT_ARGS(answer->phrase));
    rsp_curl_head_start(&head, answer->status, rsp_text_trim(rsp_text_of(line)));
    for (size_t i = 0; i < answer->header_count; i++)
        rsp_curl_head_add(&head, answer->headers[i]);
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
        rsp_response_view(response, &headers, &view))
        ending.answer = &view;

    respite_error error = {0};
    if (rsp_store_of(ledger)->settle(ledger, enforcer->claim, &ending, &error) &&
        !response->error.code)
        response->error = error;
    enforcer->claim = NULL;
    rsp_buffer_free(&headers);
}
