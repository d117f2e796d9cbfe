/*
 * Calls that a test describes in its arguments: SETTINGS, or @FILE for its dependency `api`, and
 * then words of the form NAME=VALUE. The word `call` makes a call with what has been set so far,
 * and prints a line of JSON.
 */
#include "base/buffer.h"
#include "base/clock.h"
#include "base/units.h"
#include "client/cases.h"

#include <respite/ledger.h>

#include <jansson.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

typedef struct script {
    respite_dependency *dependency;
    respite_request request;
    respite_response response;
    const char *headers[8];
    size_t header_count;
    respite_policy *policy;
    respite_time deadline, stall;
    const char *verdict; /* what the judge says of an answer that holds "bad" */
    const char *dies_in; /* the callback that ends the calling thread */
    struct curl_slist *resolve;
    rsp_buffer body, sunk;
    int inspections;
} script;

/* ---- Callbacks ---- */

/* It unwinds the stack as a C++ exception does. */
static void perhaps_die(const script *self, const char *callback)
{
    if (self->dies_in && strcmp(self->dies_in, callback) == 0)
        pthread_exit(NULL);
}

static bool collect(const respite_response *response, const void *data, size_t size, void *context)
{
    (void)response;
    perhaps_die(context, "sink");
    rsp_buffer_append(&((script *)context)->sunk, data, size);
    return true;
}

static bool forget(void *context)
{
    rsp_buffer_clear(&((script *)context)->sunk);
    return true;
}

static void judge(const respite_response *response, respite_verdict *verdict, void *context)
{
    const script *self = context;
    perhaps_die(self, "judge");
    if (!strstr(response->body, "bad"))
        return;
    verdict->failed = strstr(self->verdict, "failed") != NULL;
    verdict->transient = strstr(self->verdict, "transient") != NULL;
    verdict->throttled = strstr(self->verdict, "throttled") != NULL;
    verdict->not_applied = strstr(self->verdict, "not_applied") != NULL;
    verdict->retry_after = strstr(self->verdict, "wait") ? 200 * MS : 0;
}

static bool configure(CURL *easy, void *context)
{
    const script *self = context;
    rsp_sleep_until(respite_now() + self->stall);
    return curl_easy_setopt(easy, CURLOPT_RESOLVE, self->resolve) == CURLE_OK;
}

static void inspect(CURL *easy, void *context)
{
    (void)easy;
    ((script *)context)->inspections++;
}

/* ---- Words ---- */

static respite_time duration_of(const char *value)
{
    respite_time duration = 0;
    assert_true(rsp_parse_duration(rsp_text_of(value), &duration));
    return duration;
}

static bool set_text(script *self, rsp_text name, const char *value)
{
    const struct {
        const char *name;
        const char **place;
    } texts[] = {{"url", &self->request.url}, {"method", &self->request.method},
                 {"key", &self->request.key}, {"proxy", &self->request.proxy},
                 {"verdict", &self->verdict}, {"dies_in", &self->dies_in}};
    for (size_t i = 0; i < RSP_COUNT(texts); i++) {
        if (rsp_text_is(name, texts[i].name)) {
            *texts[i].place = value;
            return true;
        }
    }
    return false;
}

static bool set_option(script *self, rsp_text name, const char *value)
{
    respite_request *request = &self->request;
    long number = strtol(value, NULL, 10);
    if (rsp_text_is(name, "in_doubt"))
        request->in_doubt = number;
    else if (rsp_text_is(name, "follow"))
        request->follow_redirects = number;
    else if (rsp_text_is(name, "max_redirects"))
        request->max_redirects = (int)number;
    else if (rsp_text_is(name, "ip_version"))
        request->ip_version = (unsigned char)number;
    else if (rsp_text_is(name, "resume"))
        request->resume = number;
    else if (rsp_text_is(name, "sink"))
        request->sink = collect;
    else if (rsp_text_is(name, "rewind"))
        request->rewind = number ? forget : NULL;
    else if (rsp_text_is(name, "deadline"))
        self->deadline = duration_of(value);
    else if (rsp_text_is(name, "stall"))
        self->stall = duration_of(value);
    else
        return false;
    return true;
}

static void reconfigure(const script *self, const char *settings)
{
    respite_dependency *model = open_patient(settings);
    assert_int_equal(respite_reconfigure(self->dependency, respite_dependency_policy(model), NULL),
                     RESPITE_OK);
    respite_close(model);
}

static void obey(script *self, rsp_text name, const char *value)
{
    respite_request *request = &self->request;
    if (rsp_text_is(name, "header")) {
        self->headers[self->header_count++] = value;
    } else if (rsp_text_is(name, "body")) {
        rsp_buffer_clear(&self->body);
        rsp_buffer_puts(&self->body, value);
    } else if (rsp_text_is(name, "size")) {
        rsp_buffer_printf(&self->body, "%*s", (int)strtol(value, NULL, 10), "");
    } else if (rsp_text_is(name, "part")) {
        rsp_buffer_puts(&self->sunk, value);
        request->resume_from = self->sunk.size;
    } else if (rsp_text_is(name, "ledger")) {
        request->ledger = respite_ledger_open(value, NULL, NULL);
    } else if (rsp_text_is(name, "policy")) {
        request->policy = self->policy = respite_policy_new(value, NULL);
    } else if (rsp_text_is(name, "resolve")) {
        self->resolve = curl_slist_append(self->resolve, value);
    } else if (rsp_text_is(name, "reconfigure")) {
        reconfigure(self, value);
    } else if (rsp_text_is(name, "pause")) {
        rsp_sleep_until(respite_now() + duration_of(value));
    } else if (!set_text(self, name, value) && !set_option(self, name, value)) {
        fail_msg("no word is named %.*s", RSP_TEXT_ARGS(name));
    }
}

/* ---- Calls ---- */

static void print_result(const script *self, respite_time took)
{
    const respite_response *response = &self->response;
    size_t count = response->attempt_count;
    json_t *result = json_pack(
        "{ss ss si sI sb ss ss ss ss ss ss sI ss ss? si sI sf}", "outcome",
        respite_outcome_name(response->outcome), "reason", respite_reason_name(response->reason),
        "status", response->status, "attempts", (json_int_t)count, "replayed", response->replayed,
        "body", response->body, "sunk", rsp_buffer_text(&self->sunk).data, "key", response->key,
        "error", response->error.code ? response->error.message : "", "failure",
        count ? respite_failure_name(response->attempts[count - 1].failure) : "", "detail",
        count ? response->attempts[count - 1].detail : "", "redirects",
        (json_int_t)response->redirect_count, "heads", response->redirect_heads, "url",
        response->redirect_url, "inspections", self->inspections, "in_flight",
        (json_int_t)respite_dependency_state(self->dependency).in_flight, "seconds",
        (double)took / RESPITE_SECOND);
    char *line = json_dumps(result, JSON_COMPACT);
    printf("said %s\n", line);
    fflush(stdout);
    free(line);
    json_decref(result);
}

static void *perform(void *context)
{
    script *self = context;
    respite_outcome outcome = respite_perform(self->dependency, &self->request, &self->response);
    return outcome == self->response.outcome ? NULL : self;
}

static void call(script *self)
{
    respite_request *request = &self->request;
    respite_time start = respite_now();
    request->body = self->body.data;
    request->body_size = self->body.size;
    request->deadline = self->deadline ? start + self->deadline : 0;
    request->judge = self->verdict ? judge : NULL;
    request->configure = self->stall || self->resolve ? configure : NULL;
    pthread_t thread;
    void *mismatch = NULL;
    assert_int_equal(pthread_create(&thread, NULL, perform, self), 0);
    pthread_join(thread, &mismatch);
    assert_null(mismatch);
    print_result(self, respite_now() - start);
    respite_response_free(&self->response);
}

static void follows_script(void **state)
{
    (void)state;
    script self = {.dependency = open_patient(arguments[0])};
    self.request = (respite_request){.headers = self.headers, .context = &self, .inspect = inspect};
    for (char **word = arguments + 1; *word; word++) {
        size_t size = strcspn(*word, "=");
        if (strcmp(*word, "call") == 0)
            call(&self);
        else
            obey(&self, (rsp_text){*word, size}, *word + size + 1);
    }
    assert_int_equal(respite_ledger_close(self.request.ledger, NULL), RESPITE_OK);
    respite_close(self.dependency);
    respite_policy_free(self.policy);
    curl_slist_free_all(self.resolve);
    rsp_buffer_free(&self.body);
    rsp_buffer_free(&self.sunk);
}

const struct CMUnitTest script_cases[] = {cmocka_unit_test(follows_script), {0}};
