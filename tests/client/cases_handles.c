/* A user's own easy handle, between respite_curl_prepare() and respite_curl_finish(). */
#include "client/cases.h"

#include <stdio.h>

static size_t discard(char *data, size_t one, size_t size, void *context)
{
    (void)data, (void)one, (void)context;
    return size;
}

static CURL *new_handle(const char *method)
{
    CURL *easy = curl_easy_init();
    curl_easy_setopt(easy, CURLOPT_URL, URL);
    curl_easy_setopt(easy, CURLOPT_WRITEFUNCTION, discard);
    curl_easy_setopt(easy, CURLOPT_FOLLOWLOCATION, 1L);
    if (strcmp(method, "GET") != 0)
        curl_easy_setopt(easy, CURLOPT_POSTFIELDS, "pay");
    if (strcmp(method, "PUT") == 0)
        curl_easy_setopt(easy, CURLOPT_CUSTOMREQUEST, method);
    return easy;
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
    assert_int_equal(
        respite_curl_begin(&call, dependency,
                           &(respite_curl_options){.method = method, .headers = headers}, NULL),
        RESPITE_OK);
    while (respite_next(&call.call)) {
        respite_curl_prepare(&call, 0, easy);
        respite_curl_finish(&call, 0, curl_easy_perform(easy));
    }
    respite_outcome outcome = respite_end(&call.call);
    printf("said %s %s\n", respite_outcome_name(outcome),
           respite_reason_name(respite_call_reason(&call.call)));
    curl_slist_free_all(headers);
}

/* URL SETTINGS METHOD...: a call for each, on one handle. Prints how they go. */
static void own_handle(void **state)
{
    (void)state;
    respite_dependency *dependency = open_patient(arguments[1]);
    CURL *easy = new_handle(arguments[2]);
    respite_on_event(dependency, print_failure, NULL);
    for (char **method = arguments + 2; *method; method++)
        call_with(dependency, easy, *method);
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

const struct CMUnitTest handle_cases[] = {cmocka_unit_test(own_handle),
                                          cmocka_unit_test(a_finished_handle_is_plain_again),
                                          cmocka_unit_test(enforce_needs_perform),
                                          {0}};
