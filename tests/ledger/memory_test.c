/* Fails each allocation of the ledger's in turn. Takes a ledger's location. */
#include "ledger/harness.h"

#include "support/failing_alloc.h"

#include <stdio.h>

/* Ends a round's failures, and says whether the chosen allocation was reached. */
static bool was_reached(void)
{
    bool reached = allocation_has_failed();
    fail_allocation(NO_ALLOCATION);
    return reached;
}

static void assert_ok_or_memory(respite_code code)
{
    assert_true(code == RESPITE_OK || (code == RESPITE_ERROR_MEMORY && allocation_has_failed()));
}

static void opening(void **state)
{
    (void)state;
    bool more = true;
    for (long n = 0; more; n++) {
        respite_error error = {0};
        fail_allocation(n);
        respite_ledger *ledger = respite_ledger_open(location, NULL, &error);
        assert_ok_or_memory(error.code);
        assert_int_equal(ledger != NULL, error.code == RESPITE_OK);
        more = was_reached();
        assert_int_equal(respite_ledger_close(ledger, NULL), RESPITE_OK);
    }
}

/* Whatever fails, a request that was sent is never free again, and one that was not always is. */
static void claiming_answering_and_replaying(void **state)
{
    const fixture *at = *state;
    set(at, "idempotency.wait", "30s");
    set(at, "idempotency.scope", "Idempotency-Key");
    set(at, "reconcile.url", "http://h/{id}");
    set(at, "reconcile.id", "/id");
    set(at, "reconcile.absent", "404");
    const char *body = "{\"id\": 7}";
    bool more = true;
    for (long n = 0; more; n++) {
        char key[24];
        snprintf(key, sizeof key, "k%ld", n);
        fixture fresh = {respite_ledger_open(location, NULL, NULL), at->policy};
        fail_allocation(n);
        rsp_admission first = admit(&fresh, key, body), second = {0};
        assert_ok_or_memory(first.error.code);
        if (first.claim) {
            assert_ok_or_memory(answer(&fresh, first.claim, 201, rsp_text_of("made")));
            second = admit(&fresh, key, body);
            assert_null(second.claim);
        }
        more = was_reached();
        rsp_admission_free(&second);
        assert_int_equal(respite_ledger_close(fresh.ledger, NULL), RESPITE_OK);

        rsp_admission last = admit(at, key, body);
        assert_int_equal(last.claim == NULL, first.claim != NULL);
        if (last.claim)
            assert_int_equal(end_claim(at, last.claim, (rsp_claim_ending){0}), RESPITE_OK);
        else
            assert_true(last.reply.status == 201 || (more && last.reply.status == 410));
        rsp_admission_free(&last);
    }
}

static void find_it(const respite_record *record, respite_inquiry *inquiry, void *context)
{
    (void)record, (void)context;
    respite_inquiry_header(inquiry, "Connection", "close");
    respite_inquiry_answer(inquiry, 202, "found", 5);
}

static void resolving_reconciling_and_purging(void **state)
{
    const fixture *at = *state;
    set(at, "reconcile.url", "http://h/{id}");
    set(at, "reconcile.replay", "true");
    respite_reconciler reconciler = {.fetch = find_it};
    respite_record_filter asked = {.key = "asked"};
    bool more = true;
    for (long n = 0; more; n++) {
        run_sql(at, "DELETE FROM respite_records");
        lose(at, "asked");
        lose(at, "told");
        respite_ledger *ledger = respite_ledger_open(location, NULL, NULL);
        fail_allocation(n);
        respite_code told =
            respite_ledger_resolve(ledger, "pay", "", "told", RESPITE_SUCCEEDED, NULL);
        respite_code reconciled = respite_ledger_reconcile(ledger, &asked, &reconciler, NULL, NULL);
        assert_ok_or_memory(told);
        assert_ok_or_memory(reconciled);
        assert_ok_or_memory(respite_ledger_purge(ledger, NULL, NULL));
        more = was_reached();
        assert_int_equal(respite_ledger_close(ledger, NULL), RESPITE_OK);
        assert_int_equal(status_for(at, "told"), told == RESPITE_OK ? 200 : 502);
        assert_int_equal(status_for(at, "asked"), reconciled == RESPITE_OK ? 202 : 502);
    }
}

int main(int count, char **arguments)
{
    location = arguments[count - 1];
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(opening),
        LEDGER_TEST(claiming_answering_and_replaying),
        LEDGER_TEST(resolving_reconciling_and_purging),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
