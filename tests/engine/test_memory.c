/* Each allocation fails in turn. The sanitizer builds show that nothing leaks when it does. */
#include "support/failing_alloc.h"

#include <respite/respite.h>

#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>

#include <cmocka.h>

static bool use_everything(respite_dependency *dependency, respite_error *error)
{
    char shown[64];
    respite_policy *copy = respite_policy_copy(respite_dependency_policy(dependency), error);
    char *text = respite_metrics(&dependency, 1);
    bool worked = copy && text &&
                  respite_policy_set(copy, "idempotency.scope", "A,B", error) == RESPITE_OK &&
                  respite_policy_get(copy, "idempotency.scope", shown, sizeof shown) == 3 &&
                  respite_reconfigure(dependency, copy, error) == RESPITE_OK;
    free(text);
    respite_policy_free(copy);
    return worked;
}

static void every_failure_is_reported(void **state)
{
    (void)state;
    long n = 0;
    for (; n == 0 || allocation_has_failed(); n++) {
        fail_allocation(n);
        respite_error error = {RESPITE_ERROR_MEMORY};
        respite_dependency *dependency =
            respite_open("db", "url=http://a,http://b tls.ca=ca.pem", &error);
        bool worked = dependency && use_everything(dependency, &error);
        respite_close(dependency);
        assert_int_equal(worked, !allocation_has_failed());
        assert_int_equal(error.code, RESPITE_ERROR_MEMORY);
    }
    fail_allocation(NO_ALLOCATION);
    assert_true(n > 50);
}

static void a_call_allocates_nothing(void **state)
{
    (void)state;
    respite_dependency *dependency = respite_open("db", "backoff.base=0s", NULL);
    fail_allocation(0);
    for (int i = 0; i < 100; i++) {
        respite_call call;
        for (respite_begin(&call, dependency, RESPITE_REPEATABLE); respite_next(&call);)
            respite_report(&call, i < 10 ? RESPITE_HEALTHY : RESPITE_LOST);
        respite_end(&call);
    }
    assert_false(allocation_has_failed());
    fail_allocation(NO_ALLOCATION);
    respite_close(dependency);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_failure_is_reported),
        cmocka_unit_test(a_call_allocates_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
