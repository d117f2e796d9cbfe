/* A user's own easy handle, between respite_curl_prepare() and respite_curl_finish(). */
#include "base/clock.h"
#include "client/cases.h"
#include "engine/driver.h"

#include <stdio.h>
#include <stdlib.h>

static size_t discard(char *data, size_t one, size_t size, void *context)
{
    (void)data, (void)one, (void)context;
    return size;
}

/* BIG stands for a POST of 30,000 bytes. */
static CURL *new_handle(const char *method)
{
    static const char big[30000];
    CURL *easy = curl_easy_init();
    curl_easy_setopt(easy, CURLOPT_URL, URL);
    curl_easy_setopt(easy, CURLOPT_WRITEFUNCTION, discard);
    curl_easy_setopt(easy, CURLOPT_FOLLOWLOCATION, 1L);
    curl_easy_setopt(easy, CURLOPT_SSL_VERIFYPEER, 0L);
    if (strcmp(method, "BIG") == 0) {
        curl_easy_setopt(easy, CURLOPT_POSTFIELDS, big);
        curl_easy_setopt(easy, CURLOPT_POSTFIELDSIZE, (long)sizeof big);
    } else if (strcmp(method, "GET") != 0) {
        curl_easy_setopt(easy, CURLOPT_POSTFIELDS, "pay");
        curl_easy_setopt(easy, CURLOPT_CUSTOMREQUEST, strcmp(method, "POST") ? method : NULL);
    }
    return easy;
}

/* From 8.20, only a loop that asks for the deadline can tell TCP's handshake from TLS's. */
static CURLcode perform_in_multi(respite_curl_call *call, CURL *easy)
{
    CURLM *multi = curl_multi_init();
    curl_multi_add_handle(multi, easy);
    int running = 0;
    while (curl_multi_perform(multi, &running) == CURLM_OK && running)
        curl_multi_poll(multi, NULL, 0, rsp_ms_until(respite_curl_deadline(call, 0), respite_now()),
                        NULL);
    CURLcode result = curl_multi_info_read(multi, &running)->data.result;
    curl_multi_remove_handle(multi, easy);
    curl_multi_cleanup(multi);
    return result;
}

static void print_failure(const respite_event *event, void *context)
{
    (void)context;
    if (event->kind == RESPITE_EVENT_ATTEMPT && event->ending->failure)
        printf("said %s%s\n", respite_failure_name(event->ending->failure),
               event->ending->facts & RESPITE_FACT_TIMED_OUT ? " late" : "");
}

static void call_with(respite_dependency *dependency, CURL *easy, const char *method)
{
    struct curl_slist *headers = curl_slist_append(NULL, "X-Mine: 1");
    respite_curl_call call;
    assert_int_equal(respite_curl_begin(
                         &call, dependency,
                         &(respite_curl_options){.method = strcmp(method, "BIG") ? method : "POST",
                                                 .headers = headers},
                         NULL),
                     RESPITE_OK);
    while (respite_next(&call.call)) {
        respite_curl_prepare(&call, 0, easy);
        respite_curl_finish(
            &call, 0, getenv("MULTI") ? perform_in_multi(&call, easy) : curl_easy_perform(easy));
    }
    respite_outcome outcome = respite_end(&call.call);
    printf("said %s %s\n", respite_outcome_name(outcome),
           respite_reason_name(respite_call_reason(&call.call)));
    curl_slist_free_all(headers);
}

/* URL SETTINGS METHOD...: a call for each, on one handle, in a multi if $MULTI is set. */
static void own_handle(void **state)
{
    (void)state;
    respite_dependency *dependency = open_patient(arguments[1]);
    CURL *easy = new_handle(arguments[2]);
    respite_on_event(dependency, print_failure, NULL);
    for (char **method = arguments + 2; *method; method++) {
        if (strcmp(*method, "PAUSE") == 0)
            rsp_sleep_until(respite_now() + 1100 * MS);
        else
            call_with(dependency, easy, *method);
    }
    curl_easy_cleanup(easy);
    respite_close(dependency);
}

static void a_finished_handle_is_plain_again(void **state)
{
    (void)state;
    respite_dependency *dependency = open_patient("");
    CURL *easy = new_handle("GET");
    call_with(dependency, easy, "GET");
    respite_close(dependency);
    assert_int_equal(curl_easy_perform(easy), CURLE_OK);
    curl_easy_cleanup(easy);
}

static void enforce_needs_perform(void **state)
{
    (void)state;
    respite_dependency *dependency = open_patient("idempotency.keys=enforce");
    respite_curl_call call;
    respite_curl_options options = {.method = "POST", .key = "k", .flags = ~0U};
    assert_int_equal(respite_curl_begin(&call, dependency, &options, NULL), RESPITE_ERROR_INVALID);
    respite_close(dependency);
}

static void a_url_chooses_the_route(void **state)
{
    (void)state;
    respite_dependency *dependency = open_patient(arguments[0]);
    respite_policy *longer = respite_policy_new("timeout.attempt=10s", NULL);
    respite_curl_call call;
    respite_curl_options options = {.method = "POST", .policy = longer, .url = "/charges"};
    assert_int_equal(respite_curl_begin(&call, dependency, &options, NULL), RESPITE_ERROR_INVALID);
    options.url = "/notes";
    assert_int_equal(respite_curl_begin(&call, dependency, &options, NULL), RESPITE_OK);
    respite_end(&call.call);
    respite_policy_free(longer);
    respite_close(dependency);
}

static void a_calls_own_policy_keeps_its_route(void **state)
{
    (void)state;
    respite_dependency *dependency = open_patient(arguments[0]);
    respite_curl_options options = {
        .method = "GET", .policy = respite_dependency_policy(dependency), .url = "/reports"};
    respite_curl_call first, second;
    assert_int_equal(respite_curl_begin(&first, dependency, &options, NULL), RESPITE_OK);
    assert_int_equal(respite_curl_begin(&second, dependency, &options, NULL), RESPITE_OK);
    assert_int_equal(rsp_call_policy(&first.call)->retry.attempts, 7);
    assert_true(respite_next(&first.call));
    assert_false(respite_next(&second.call));
    assert_int_equal(respite_call_reason(&second.call), RESPITE_REASON_OVERLOAD);
    respite_end(&first.call);
    respite_end(&second.call);
    respite_close(dependency);
}

static void names_its_libcurl(void **state)
{
    (void)state;
    printf("said %u\n", curl_version_info(CURLVERSION_NOW)->version_num);
}

const struct CMUnitTest handle_cases[] = {cmocka_unit_test(own_handle),
                                          cmocka_unit_test(a_finished_handle_is_plain_again),
                                          cmocka_unit_test(enforce_needs_perform),
                                          cmocka_unit_test(a_url_chooses_the_route),
                                          cmocka_unit_test(a_calls_own_policy_keeps_its_route),
                                          cmocka_unit_test(names_its_libcurl),
                                          {0}};
