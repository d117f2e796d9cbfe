/* Each allocation fails in turn: a report is whole, or known to have failed. */
#include "check/show.h"
#include "config/fixture.h"
#include "support/failing_alloc.h"

#include <jansson.h>

/* Returns NULL if memory ran out. */
static char *everything_shown(const respite_config *config)
{
    const check_palette plain = {"", "", "", "", ""};
    rsp_buffer out = {0};
    check_report report;
    out.failed = check_run(config, &report, NULL) != RESPITE_OK;
    if (!out.failed) {
        check_show_timelines(&report, &plain, &out);
        check_show_tree(&report, &plain, &out);
        check_show_findings(&report, &plain, &out);
        check_show_json(&report, &out);
    }
    check_report_free(&report);
    return rsp_buffer_take(&out);
}

static void no_finding_is_lost_silently(void **state)
{
    (void)state;
    respite_config *config =
        config_of("dependencies:\n"
                  "  a: {calls: [b], backoff.jitter: none}\n"
                  "  b: {calls: [a], routes: [{prefix: /r, timeout.total: 1s}]}\n");
    char *expected = everything_shown(config);
    assert_holds(expected, "[plan-exceeds-total]");
    json_set_alloc_funcs(malloc, free);
    for (long n = 0; n == 0 || allocation_has_failed(); n++) {
        fail_allocation(n);
        char *shown = everything_shown(config);
        if (shown || !allocation_has_failed())
            assert_string_equal(shown, expected);
        free(shown);
    }
    fail_allocation(NO_ALLOCATION);
    free(expected);
    respite_config_free(config);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(no_finding_is_lost_silently)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
