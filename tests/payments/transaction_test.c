/* The in-transaction API, on the database that the first argument names: its rules, and misuse. */
#include "application.h"

#include <respite/ledger.h>

#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static void an_answer_is_replayed_exactly_but_for_cookies(void **state)
{
    (void)state;
    static const char key[] = "\"it's \\\"k\\\"; --\"";
    static const char body[] = "a\0b\xff\\'";
    application app = app_open(NULL);
    respite_field headers[] = {{"X-Note", "one"}, {"Set-Cookie", "s=1"}, {"X-Empty", ""}};
    assert_true(app_begin(&app) && app_claim(&app, key, "x"));
    assert_int_equal(
        respite_store(app.keys, &(respite_answer){402, headers, 3, body, sizeof body}, NULL), 0);
    assert_true(app_try(&app, "COMMIT"));

    application other = app_open(NULL);
    assert_int_equal(app_serve(&other, key, "x"), 402);
    assert_int_equal(other.error.code, RESPITE_OK);
    assert_int_equal(other.answer.body_size, sizeof body);
    assert_memory_equal(other.answer.body, body, sizeof body);
    assert_string_equal(app_header(&other, "X-Note"), "one");
    assert_string_equal(app_header(&other, "X-Empty"), "");
    assert_string_equal(app_header(&other, "Set-Cookie"), "(absent)");
    assert_string_equal(app_header(&other, "Idempotent-Replayed"), "true");
    app_close(&other);
    app_close(&app);
}

static void an_empty_answer_is_an_answer(void **state)
{
    (void)state;
    application app = app_open(NULL);
    assert_true(app_begin(&app) && app_claim(&app, "k", ""));
    assert_int_equal(respite_store(app.keys, &(respite_answer){.status = 204}, NULL), RESPITE_OK);
    assert_true(app_try(&app, "COMMIT"));
    assert_int_equal(app_serve(&app, "k", ""), 204);
    assert_int_equal(app.answer.body_size, 0);
    app_close(&app);
}

static void bad_requests_are_refused(void **state)
{
    (void)state;
    application app = app_open("idempotency.max_body=4B");
    assert_int_equal(app_serve(&app, NULL, "x"), 400);
    assert_int_equal(app_serve(&app, "", "x"), 400);
    assert_int_equal(app_serve(&app, "k", "12345"), 413);
    assert_int_equal(app_serve(&app, "k", "x"), 201);
    assert_int_equal(app_serve(&app, "\"k\"", "x"), 410); /* its answer was too long to keep */
    assert_int_equal(app_serve(&app, "k", "y"), 422);
    assert_string_equal(app_header(&app, "Content-Type"), "application/problem+json");
    assert_string_equal(app_header(&app, "Respite-Outcome"), "unknown");
    assert_int_equal(app_effects(&app), 1);
    app_close(&app);
}

static int serve_as(application *app, const char *tenant, const char *token)
{
    respite_field headers[] = {
        {"idempotency-key", "k"}, {"X-Tenant", tenant}, {"Authorization", token}};
    assert_true(app_begin(app));
    if (respite_claim(app->keys, &(respite_incoming){"POST", "/", headers, 3}, &app->answer, NULL))
        assert_true(app_store(app));
    assert_true(app_try(app, "COMMIT"));
    return app->answer.status;
}

static void keys_belong_to_a_service_a_tenant_and_a_credential(void **state)
{
    (void)state;
    application app = app_open("idempotency.scope=X-Tenant");
    assert_int_equal(serve_as(&app, "a", "token"), 0);
    assert_int_equal(serve_as(&app, "b", "token"), 0);
    assert_int_equal(serve_as(&app, "a", "token"), 201);
    assert_int_equal(serve_as(&app, "a", "other"), 422);
    application other = app_connect();
    assert_true(app_make_keys(&other, "warehouse", "idempotency.scope=X-Tenant"));
    assert_int_equal(serve_as(&other, "a", "token"), 0);
    app_close(&other);
    app_close(&app);
}

static void a_request_that_needs_no_key_passes_unrecorded(void **state)
{
    (void)state;
    application app = app_open("idempotency.required=false");
    assert_int_equal(app_serve(&app, NULL, "x"), 201);
    assert_int_equal(app_serve(&app, NULL, "x"), 201);
    assert_int_equal(app_effects(&app), 2);
    assert_true(app_begin(&app));
    assert_true(respite_claim(app.keys, &(respite_incoming){"GET", "/"}, &app.answer, NULL));
    app_close(&app);
}

static void a_rollback_frees_the_key(void **state)
{
    (void)state;
    application app = app_open(NULL);
    assert_true(app_begin(&app) && app_claim(&app, "k", "x") && app_work(&app) && app_store(&app));
    assert_true(app_try(&app, "ROLLBACK"));
    assert_int_equal(app_serve(&app, "k", "another body"), 201);
    assert_int_equal(app_effects(&app), 1);
    app_close(&app);
}

static void only_expired_keys_are_purged_or_taken_again(void **state)
{
    (void)state;
    application brief = app_open("idempotency.ttl=1s");
    application lasting = app_open(NULL);
    assert_int_equal(app_serve(&lasting, "kept", "x"), 201);
    for (char key[] = "a"; key[0] <= 'd'; key[0]++)
        assert_int_equal(app_serve(&brief, key, "x"), 201);
    usleep(1100000);
    assert_int_equal(app_serve(&lasting, "a", "y"), 201);
    for (int64_t expected = 2, count = -1; expected >= 0; expected--) {
        assert_int_equal(respite_keys_purge(brief.keys, 2, &count, NULL), RESPITE_OK);
        assert_int_equal(count, expected);
    }
    assert_int_equal(respite_keys_purge(brief.keys, -1, NULL, NULL), RESPITE_ERROR_INVALID);
    assert_int_equal(app_serve(&brief, "kept", "y"), 422);
    app_close(&lasting);
    app_close(&brief);
}

static void a_claim_outside_a_transaction_is_refused(void **state)
{
    (void)state;
    application app = app_open(NULL);
    assert_false(app_claim(&app, "k", "x"));
    assert_int_equal(app.answer.status, 503);
    assert_int_equal(app.error.code, RESPITE_ERROR_INVALID);
    assert_non_null(strstr(app.error.message, "BEGIN"));
    assert_int_equal(app_serve(&app, "k", "x"), 201);
    app_close(&app);
}

static void a_commit_without_an_answer_is_unknown_until_resolved(void **state)
{
    (void)state;
    application app = app_open(NULL);
    assert_true(app_begin(&app) && app_claim(&app, "k", "x") && app_work(&app));
    assert_true(app_try(&app, "COMMIT"));
    assert_false(app_store(&app));
    usleep(2000); /* the database's clock counts milliseconds */
    assert_int_equal(app_serve(&app, "k", "x"), 502);
    assert_string_equal(app_header(&app, "Respite-Outcome"), "unknown");

    respite_ledger *ledger = respite_ledger_open(location, NULL, NULL);
    assert_int_equal(respite_ledger_resolve(ledger, "shop", NULL, "k", RESPITE_SUCCEEDED, NULL), 0);
    respite_ledger_close(ledger, NULL);
    assert_int_equal(app_serve(&app, "k", "x"), 200);
    assert_int_equal(app_effects(&app), 1);
    app_close(&app);
}

static void an_answer_needs_its_own_live_claim(void **state)
{
    (void)state;
    application app = app_open(NULL);
    assert_true(app_begin(&app));
    assert_false(app_store(&app));
    assert_true(app_claim(&app, "k", "x") && app_try(&app, "ROLLBACK") && app_begin(&app));
    assert_false(app_store(&app));
    assert_non_null(strstr(app.error.message, "rolled back"));
    assert_true(app_claim(&app, "k", "x") && app_store(&app));
    assert_false(app_store(&app));
    assert_true(app_claim(&app, "j", "x"));
    assert_false(app_claim(&app, "j", "x"));
    assert_false(app_store(&app));
    app_close(&app);
}

static void an_answer_that_could_not_be_replayed_is_refused(void **state)
{
    (void)state;
    const respite_answer bad[] = {{.status = 0},
                                  {.status = 500},
                                  {.status = 200, .body_size = 1},
                                  {.status = 200, .header_count = 1},
                                  {200, &(respite_field){"X", NULL}, 1},
                                  {200, &(respite_field){"X Y", "z"}, 1},
                                  {200, &(respite_field){"X", "a\r\nY: b"}, 1}};
    application app = app_open(NULL);
    assert_true(app_begin(&app) && app_claim(&app, "k", "x"));
    for (size_t i = 0; i < sizeof bad / sizeof bad[0]; i++)
        assert_int_equal(respite_store(app.keys, &bad[i], NULL), RESPITE_ERROR_INVALID);
    assert_true(app_store(&app));
    assert_false(respite_claim(app.keys, &(respite_incoming){0}, &app.answer, &app.error));
    assert_int_equal(app.error.code, RESPITE_ERROR_INVALID);
    app_close(&app);
}

static void keys_need_a_name_and_an_idle_connection(void **state)
{
    (void)state;
    assert_null(respite_keys_sqlite(NULL, "shop", NULL, NULL));
    assert_null(respite_keys_postgres(NULL, "shop", NULL, NULL));
    application app = app_connect();
    assert_false(app_make_keys(&app, "", NULL));
    assert_true(app_begin(&app) && app_work(&app));
    assert_false(app_make_keys(&app, "shop", NULL));
    assert_true(app_try(&app, "COMMIT"));
    assert_int_equal(app_effects(&app), 1);
    app_close(&app);
}

/* On SQLite the duplicate cannot even begin, as there is one writer at a time. */
static void a_duplicate_in_flight_gets_409_at_once_or_at_its_deadline(void **state)
{
    (void)state;
    application first = app_open(NULL);
    application second = app_open(NULL);
    application patient = app_open("idempotency.wait=10m");
    assert_true(app_begin(&first) && app_claim(&first, "k", "x"));
    assert_int_equal(app_serve(&second, "k", "x"), 409);
    assert_string_equal(app_header(&second, "Retry-After"), "1");
    assert_int_equal(app_serve(&second, "j", "x"), 201);

    respite_incoming request = {"POST", "/charges", &(respite_field){"Idempotency-Key", "k"}, 1,
                                "x",    1,          respite_now() + 50 * RESPITE_MILLISECOND};
    assert_true(app_begin(&patient));
    assert_false(respite_claim(patient.keys, &request, &patient.answer, NULL));
    assert_int_equal(patient.answer.status, 409);
    app_close(&patient);
    app_close(&second);
    app_close(&first);
}

static void a_stale_snapshot_cannot_claim_a_key_again(void **state)
{
    (void)state;
    application first = app_open(NULL);
    application stale = app_open(NULL);
    assert_true(app_try(&stale, stale.sqlite ? "BEGIN" : "BEGIN ISOLATION LEVEL REPEATABLE READ"));
    assert_int_equal(app_effects(&stale), 0);
    assert_int_equal(app_serve(&first, "k", "x"), 201);
    assert_false(app_claim(&stale, "k", "x"));
    assert_int_equal(stale.answer.status, 503);
    assert_int_equal(stale.error.code, RESPITE_ERROR_LEDGER);
    app_close(&stale);
    app_close(&first);
}

enum { RACERS = 6, RACES = 40 };

static void *race(void *wrong)
{
    application app = app_open("idempotency.wait=1m");
    for (int i = 0; i < RACES; i++) {
        char key[16];
        snprintf(key, sizeof key, "key-%d", i);
        *(int *)wrong += app_serve(&app, key, "x") != 201;
    }
    app_close(&app);
    return NULL;
}

static void duplicates_that_race_from_a_bare_database_all_get_the_one_answer(void **state)
{
    (void)state;
    pthread_t threads[RACERS];
    int wrong[RACERS] = {0};
    for (int i = 0; i < RACERS; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, race, &wrong[i]), 0);
    for (int i = 0; i < RACERS; i++) {
        pthread_join(threads[i], NULL);
        assert_int_equal(wrong[i], 0);
    }
    application app = app_connect();
    assert_int_equal(app_effects(&app), RACES);
    app_close(&app);
}

#define TEST(name) cmocka_unit_test_setup(name, wipe)

static respite_task_state claim_task(application *app, const char *key, const char *payload)
{
    respite_task task = {key, payload, strlen(payload)};
    return respite_claim_task(app->keys, &task, &app->answer.body, &app->answer.body_size,
                              &app->error);
}

static void a_task_needs_no_request_whatever_the_policy(void **state)
{
    (void)state;
    static const char key[] = " \"a\\, b\" ";
    application app = app_open("idempotency.methods=PUT idempotency.source=/id "
                               "idempotency.required=false idempotency.max_body=4B");
    assert_int_equal(claim_task(&app, key, "payload"), RESPITE_TASK_FAILED);
    assert_true(app_begin(&app));
    assert_int_equal(claim_task(&app, "", "payload"), RESPITE_TASK_FAILED);
    assert_int_equal(claim_task(&app, NULL, "payload"), RESPITE_TASK_FAILED);
    assert_int_equal(app.error.code, RESPITE_ERROR_INVALID);
    assert_int_equal(claim_task(&app, key, "payload"), RESPITE_TASK_CLAIMED);
    assert_int_equal(respite_store_task(app.keys, "a\0b", 3, NULL), RESPITE_OK);
    assert_int_equal(claim_task(&app, "long", ""), RESPITE_TASK_CLAIMED);
    assert_int_equal(respite_store_task(app.keys, "12345", 5, NULL), RESPITE_OK);
    assert_int_equal(claim_task(&app, "unstored", ""), RESPITE_TASK_CLAIMED);
    assert_true(app_try(&app, "COMMIT") && app_begin(&app));

    assert_int_equal(claim_task(&app, key, "payload"), RESPITE_TASK_DONE);
    assert_int_equal(app.answer.body_size, 3);
    assert_memory_equal(app.answer.body, "a\0b", 3);
    assert_int_equal(claim_task(&app, key, "another"), RESPITE_TASK_MISMATCH);
    assert_int_equal(claim_task(&app, "long", ""), RESPITE_TASK_DONE);
    assert_null(app.answer.body);
    assert_int_equal(claim_task(&app, "unstored", ""), RESPITE_TASK_UNKNOWN);
    assert_int_equal(respite_store_task(app.keys, NULL, 0, NULL), RESPITE_ERROR_INVALID);
    assert_false(respite_keys_must_retry(app.keys));
    app_close(&app);
}

static void a_serialization_failure_asks_for_a_retry(void **state)
{
    (void)state;
    application app = app_open(NULL), rival = app_open(NULL);
    assert_true(app_try(&app, on_postgres() ? "BEGIN ISOLATION LEVEL SERIALIZABLE" : "BEGIN"));
    assert_int_equal(app_effects(&app), 0);
    assert_true(app_begin(&rival) && claim_task(&rival, "k", "") == RESPITE_TASK_CLAIMED);
    if (on_postgres())
        assert_int_equal(claim_task(&app, "k", ""), RESPITE_TASK_BUSY);
    assert_true(!respite_store_task(rival.keys, NULL, 0, NULL) && app_try(&rival, "COMMIT"));

    assert_int_equal(claim_task(&app, "k", ""), RESPITE_TASK_RETRY);
    assert_true(respite_keys_must_retry(app.keys) && app_try(&app, "ROLLBACK") && app_begin(&app));
    assert_int_equal(claim_task(&app, "k", ""), RESPITE_TASK_DONE);
    assert_false(respite_keys_must_retry(app.keys));
    app_close(&rival);
    app_close(&app);
}

int main(int argc, char **argv)
{
    if (argc != 2)
        return 2;
    location = argv[1];
    const struct CMUnitTest rules[] = {
        TEST(an_answer_is_replayed_exactly_but_for_cookies),
        TEST(an_empty_answer_is_an_answer),
        TEST(bad_requests_are_refused),
        TEST(keys_belong_to_a_service_a_tenant_and_a_credential),
        TEST(a_request_that_needs_no_key_passes_unrecorded),
        TEST(a_rollback_frees_the_key),
        TEST(only_expired_keys_are_purged_or_taken_again),
        TEST(a_claim_outside_a_transaction_is_refused),
        TEST(a_commit_without_an_answer_is_unknown_until_resolved),
        TEST(an_answer_needs_its_own_live_claim),
        TEST(an_answer_that_could_not_be_replayed_is_refused),
        TEST(keys_need_a_name_and_an_idle_connection),
        TEST(a_stale_snapshot_cannot_claim_a_key_again),
        TEST(a_task_needs_no_request_whatever_the_policy),
        TEST(a_serialization_failure_asks_for_a_retry),
        TEST(duplicates_that_race_from_a_bare_database_all_get_the_one_answer),
    };
    const struct CMUnitTest overlaps[] = {
        TEST(a_duplicate_in_flight_gets_409_at_once_or_at_its_deadline),
    };
    int failed = run_fault_tests() + cmocka_run_group_tests(rules, NULL, NULL);
    return failed + (on_postgres() ? cmocka_run_group_tests(overlaps, NULL, NULL) : 0) > 0;
}
