/* The in-transaction API when something fails at each step in turn: always exactly one effect. */
#include "application.h"
#include "support/failing_alloc.h"

#include <libpq-events.h>
#include <signal.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

/* A step is the start or end of a SQLite statement, or the arrival of a result from PostgreSQL. */
static long steps_left;
static void (*fault)(void);
static PGconn *faulty_connection;

static void step(void)
{
    if (steps_left-- == 0)
        fault();
}

static int on_sqlite_step(unsigned kind, void *context, void *statement, void *detail)
{
    (void)kind, (void)context, (void)statement, (void)detail;
    step();
    return 0;
}

static int on_postgres_step(PGEventId event, void *info, void *context)
{
    (void)info, (void)context;
    if (event == PGEVT_RESULTCREATE)
        step();
    return 1;
}

/* From a bare database to an answer, with `what` happening at step `n`. */
static int serve_with_fault(long n, void (*what)(void))
{
    application app = app_connect();
    steps_left = n;
    fault = what;
    faulty_connection = app.postgres;
    if (app.sqlite)
        sqlite3_trace_v2(app.sqlite, SQLITE_TRACE_STMT | SQLITE_TRACE_PROFILE, on_sqlite_step,
                         NULL);
    else
        PQregisterEventProc(app.postgres, on_postgres_step, "steps", NULL);
    int status = app_make_keys(&app, "shop", NULL) ? app_serve(&app, "k", "x") : 503;
    app_close(&app);
    return status;
}

/* Sends the request again, as its caller would. Returns whether that was a replay. */
static bool retry_has_one_effect(void)
{
    application app = app_open("idempotency.wait=1m");
    assert_int_equal(app_serve(&app, "k", "x"), 201);
    bool replayed = app.answer.status != 0;
    assert_int_equal(app_effects(&app), 1);
    app_close(&app);
    return replayed;
}

static void crash(void)
{
    raise(SIGKILL);
}

static void a_crash_at_any_step(void **state)
{
    int before_commit = 0;
    int after_commit = 0;
    for (long n = 0;; n++) {
        wipe(state);
        pid_t child = fork();
        if (child == 0)
            _exit(serve_with_fault(n, crash) != 201);
        int status = 0;
        assert_int_equal(waitpid(child, &status, 0), child);
        if (status == 0)
            break;
        assert_true(WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL);
        ++*(retry_has_one_effect() ? &after_commit : &before_commit);
    }
    assert_true(before_commit >= 8 && after_commit >= 1);
}

static void cut_connection(void)
{
    shutdown(PQsocket(faulty_connection), SHUT_RDWR);
}

static void a_connection_lost_at_any_step(void **state)
{
    int failures = 0;
    for (long n = 0; n == 0 || steps_left < 0; n++) {
        wipe(state);
        int status = serve_with_fault(n, cut_connection);
        assert_int_equal(retry_has_one_effect(), status == 201);
        failures += status == 503;
    }
    assert_true(failures >= 8);
}

static void a_commit_whose_answer_is_lost(void **state)
{
    (void)state;
    application app = app_open(NULL);
    assert_true(app_begin(&app) && app_claim(&app, "k", "x") && app_work(&app) && app_store(&app));
    assert_true(PQsendQuery(app.postgres, "COMMIT"));
    app_close(&app);
    assert_true(retry_has_one_effect());
}

static void a_transaction_that_has_failed_takes_no_claim_or_answer(void **state)
{
    (void)state;
    application app = app_open(NULL);
    assert_true(app_begin(&app) && app_claim(&app, "k", "x") && app_work(&app));
    assert_false(app_try(&app, "SELECT 1 / 0"));
    assert_false(app_store(&app));
    assert_false(app_claim(&app, "j", "x"));
    assert_int_equal(app.error.code, RESPITE_ERROR_LEDGER);
    app_close(&app);
    assert_false(retry_has_one_effect());
}

static void a_file_that_fills_up_at_any_page(void **state)
{
    int refusals = 0;
    for (int status = 0; status != 201; refusals += status != 201) {
        wipe(state);
        application app = app_connect();
        char *limit = sqlite3_mprintf("PRAGMA max_page_count = %d", refusals + 1);
        assert_true(app_try(&app, limit));
        sqlite3_free(limit);
        status = app_make_keys(&app, "shop", NULL) ? app_serve(&app, "k", "x") : 503;
        assert_true(status == 201 || (status == 503 && strstr(app.error.message, "full")));
        app_close(&app);
        assert_int_equal(retry_has_one_effect(), status == 201);
    }
    assert_true(refusals >= 5);
}

static void a_file_that_is_locked(void **state)
{
    (void)state;
    application holder = app_open(NULL);
    application app = app_open(NULL);
    assert_true(app_begin(&holder) && app_try(&app, "PRAGMA busy_timeout = 1; BEGIN"));
    assert_false(app_claim(&app, "k", "x"));
    assert_int_equal(app.answer.status, 503);
    assert_non_null(strstr(app.error.message, "locked"));
    app_close(&app);
    app_close(&holder);
    assert_false(retry_has_one_effect());
}

static void expect_status_or_no_memory(application *app, const char *body, int expected)
{
    bool failed_before = allocation_has_failed();
    int status = app_serve(app, "k", body);
    if (status == 503) {
        assert_true(allocation_has_failed());
        assert_int_equal(app->error.code, RESPITE_ERROR_MEMORY);
    } else if (!failed_before) {
        assert_int_equal(status, expected);
    }
}

static void each_allocation_fails_in_turn(void **state)
{
    long n = 0;
    for (bool reached = true; reached; n++) {
        wipe(state);
        application app = app_connect();
        fail_allocation(n);
        if (app_make_keys(&app, "shop", NULL)) {
            expect_status_or_no_memory(&app, "x", 201);
            expect_status_or_no_memory(&app, "x", 201);
            expect_status_or_no_memory(&app, "y", 422);
        } else {
            assert_int_equal(app.error.code, RESPITE_ERROR_MEMORY);
        }
        reached = allocation_has_failed();
        fail_allocation(NO_ALLOCATION);
        app_close(&app);
        retry_has_one_effect();
    }
    assert_true(n > 15);
}

#define TEST(name) cmocka_unit_test_setup(name, wipe)

int run_fault_tests(void)
{
    const struct CMUnitTest both[] = {TEST(a_crash_at_any_step),
                                      TEST(each_allocation_fails_in_turn)};
    const struct CMUnitTest sqlite[] = {TEST(a_file_that_fills_up_at_any_page),
                                        TEST(a_file_that_is_locked)};
    const struct CMUnitTest postgres[] = {
        TEST(a_connection_lost_at_any_step), TEST(a_commit_whose_answer_is_lost),
        TEST(a_transaction_that_has_failed_takes_no_claim_or_answer)};
    return cmocka_run_group_tests(both, NULL, NULL) +
           (on_postgres() ? cmocka_run_group_tests(postgres, NULL, NULL)
                          : cmocka_run_group_tests(sqlite, NULL, NULL));
}
