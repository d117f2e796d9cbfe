/* Each allocation fails in turn. A call then succeeds or says why not, and nothing leaks. */
#include "client/cases.h"
#include "engine/driver.h"
#include "support/failing_alloc.h"

#include <respite/ledger.h>

#include <stdio.h>

/* Prints the round's key and outcome, for the test to hold against what the server saw. */
static void call_short_of_memory(respite_dependency *dependency, respite_request request, long n)
{
    char key[32];
    const char *headers[] = {"X-Mine: 1", NULL};
    snprintf(key, sizeof key, "round-%ld", n);
    request.key = key;
    request.headers = headers;
    request.follow_redirects = true;

    respite_response response;
    fail_allocation(n);
    respite_outcome outcome = respite_perform(dependency, &request, &response);
    if (outcome == RESPITE_SUCCEEDED) {
        assert_string_equal(response.body, "done");
    } else {
        assert_true(allocation_has_failed());
        assert_int_not_equal(response.error.code, RESPITE_OK);
    }
    assert_int_equal(rsp_dependency_status_at(dependency, respite_now()).in_flight, 0);
    printf("said %s %s\n", key, respite_outcome_name(outcome));
    respite_response_free(&response);
}

/* URL SETTINGS [LEDGER] */
static void each_allocation_fails(void **state)
{
    (void)state;
    bool failed = true;
    for (long n = 0; failed; n++) {
        respite_dependency *dependency = open_patient(arguments[1]);
        respite_request request = post();
        request.ledger = arguments[2] ? respite_ledger_open(arguments[2], NULL, NULL) : NULL;
        call_short_of_memory(dependency, request, n);
        failed = allocation_has_failed();
        fail_allocation(NO_ALLOCATION);
        respite_ledger_close(request.ledger, NULL);
        respite_close(dependency);
    }
    respite_error error;
    fail_allocation(0);
    assert_null(respite_canceller_new(&error));
    assert_int_equal(error.code, RESPITE_ERROR_MEMORY);
}

const struct CMUnitTest memory_cases[] = {cmocka_unit_test(each_allocation_fails), {0}};
