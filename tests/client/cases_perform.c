/* One call at a time through respite_perform(). */
#include "base/buffer.h"
#include "base/clock.h"
#include "client/cases.h"

#include <respite/ledger.h>

#include <pthread.h>
#include <signal.h>
#include <sys/time.h>
#include <unistd.h>

static void response_tells_everything(void **state)
{
    (void)state;
    respite_dependency *dependency = open_patient("backoff.base=7ms backoff.jitter=none");
    respite_response response;
    assert_int_equal(respite_perform(dependency, &(respite_request){.url = URL}, &response),
                     RESPITE_SUCCEEDED);
    respite_close(dependency);

    assert_int_equal(response.status, 201);
    assert_memory_equal(response.status_line, "HTTP/1.1 201", 12);
    assert_int_equal(response.body_size, 3);
    assert_memory_equal(response.body, "a\0b", 4);
    assert_string_equal(respite_response_find(&response, "x-folded"), "one two");
    assert_string_equal(respite_response_find(&response, "X-Empty"), "");
    assert_null(respite_response_find(&response, "X-Early"));
    assert_null(respite_response_find(&response, "X-Trailer"));
    assert_int_equal(response.attempt_count, 2);
    assert_int_equal(response.attempts[0].failure, RESPITE_FAILURE_STATUS);
    assert_int_equal(response.attempts[0].status, 503);
    assert_int_equal(response.attempts[0].sleep, 7 * MS);
    assert_int_equal(response.attempts[1].failure, RESPITE_FAILURE_NONE);
    respite_response_free(&response);
    respite_response_free(&response);
}

static void bad_requests_are_refused(void **state)
{
    (void)state;
    const char *split[] = {"X-Token: hunter2\r\nX-More: 1", NULL}, *nameless[] = {"hunter2", NULL};
    const char *length[] = {"Content-Length: 9", NULL}, *keyed[] = {"Idempotency-Key: a", NULL};
    const struct {
        respite_request request;
        const char *named;
    } cases[] = {
        {{.url = NULL}, "no URL"},
        {{.url = "ftp://u:hunter2@127.0.0.1/x?hunter2"}, "127.0.0.1/x"},
        {{.url = "http://127.0.0.1/a b?to=hunter2@x"}, "bad URL"},
        {{.url = "/path"}, "`url`"},
        {{.url = URL, .method = "GET / HTTP/1.1\r\nX:"}, "method"},
        {{.url = URL, .headers = split}, "X-Token"},
        {{.url = URL, .headers = nameless}, "header 1"},
        {{.url = URL, .headers = length, .body = "x", .body_size = 1}, "Content-Length"},
        {{.url = URL, .headers = keyed, .key = "b"}, "two"},
        {{.url = URL, .key = "a\nb"}, "key"},
        {{.url = URL, .body_size = 1}, "body"},
    };
    respite_dependency *dependency = open_patient("");
    for (size_t i = 0; i < RSP_COUNT(cases); i++) {
        respite_response response;
        assert_int_equal(respite_perform(dependency, &cases[i].request, &response), RESPITE_FAILED);
        assert_int_equal(response.error.code, RESPITE_ERROR_INVALID);
        assert_non_null(strstr(response.error.message, cases[i].named));
        assert_null(strstr(response.error.message, "hunter2"));
        respite_response_free(&response);
    }
    respite_close(dependency);
}

/* The origin of a thread's last URL is remembered, which must not let a bad one through. */
static void a_known_origin_is_still_checked(void **state)
{
    (void)state;
    respite_dependency *dependency = open_patient("");
    rsp_buffer url = {0};
    rsp_buffer_printf(&url, "%s/fine", URL);
    expect_success(dependency, (respite_request){.url = url.data});
    rsp_buffer_puts(&url, " HTTP/1.1\r\nX-More: 1");
    expect(dependency, (respite_request){.url = url.data}, RESPITE_FAILED,
           RESPITE_REASON_NOT_RETRYABLE);
    rsp_buffer_free(&url);
    respite_close(dependency);
}

static void memory_is_bounded(void **state)
{
    (void)state;
    respite_dependency *dependency = open_patient("");
    respite_response response;
    respite_request request = {.url = URL, .max_response = 99999};
    assert_int_equal(respite_perform(dependency, &request, &response), RESPITE_FAILED);
    assert_non_null(strstr(response.error.message, "max_response"));
    assert_int_equal(response.status, 0);
    respite_response_free(&response);
    expect_success(dependency, (respite_request){.url = URL, .max_response = 100000});
    respite_close(dependency);
}

/* ---- Sinks and sources ---- */

static bool collect(const respite_response *response, const void *data, size_t size, void *context)
{
    assert_int_equal(response->status, 200);
    rsp_buffer_append(context, data, size);
    return true;
}

static bool forget(void *context)
{
    rsp_buffer_clear(context);
    return true;
}

static bool refuse(const respite_response *response, const void *data, size_t size, void *context)
{
    (void)response, (void)data, (void)size, (void)context;
    return false;
}

static void a_fed_sink_ends_retries(void **state)
{
    (void)state;
    respite_dependency *dependency = open_patient("");
    rsp_buffer got = {0};
    expect(dependency, (respite_request){.url = URL, .sink = collect, .context = &got},
           RESPITE_FAILED, RESPITE_REASON_UNSAFE);
    assert_string_equal(got.data, "half");
    rsp_buffer_free(&got);
    respite_close(dependency);
}

static void a_rewound_sink_is_retried(void **state)
{
    (void)state;
    respite_dependency *dependency = open_patient("");
    rsp_buffer got = {0};
    expect_success(dependency, (respite_request){
                                   .url = URL, .sink = collect, .rewind = forget, .context = &got});
    assert_string_equal(got.data, "whole");
    rsp_buffer_free(&got);
    respite_close(dependency);
}

static void a_failing_sink_leaves_a_write_unknown(void **state)
{
    (void)state;
    respite_dependency *dependency = open_patient("");
    respite_request request = post();
    request.sink = refuse;
    expect(dependency, request, RESPITE_UNKNOWN, RESPITE_REASON_NOT_RETRYABLE);
    respite_close(dependency);
}

static bool count_up(void *buffer, size_t size, size_t offset, void *context)
{
    (void)context;
    for (size_t i = 0; i < size; i++)
        ((unsigned char *)buffer)[i] = (unsigned char)((offset + i) % 251);
    return true;
}

static bool add_referer(CURL *easy, void *context)
{
    (void)context;
    return !curl_easy_setopt(easy, CURLOPT_REFERER, "hook") &&
           !curl_easy_setopt(easy, CURLOPT_USERPWD, "user:hunter2") &&
           !curl_easy_setopt(easy, CURLOPT_FOLLOWLOCATION, 1L);
}

/* They share a handle, which must keep nothing from one to the next. */
static void requests_of_every_shape(void **state)
{
    (void)state;
    respite_dependency *dependency = open_patient("");
    const respite_request requests[] = {
        post(),
        {.url = URL, .method = "PUT", .source = count_up, .body_size = 251 * 1000},
        {.url = URL, .method = "HEAD"},
        {.url = URL, .configure = add_referer},
        {.url = URL, .method = "DELETE"},
        {.url = URL, .method = "POST"},
        {.url = URL},
    };
    for (size_t i = 0; i < RSP_COUNT(requests); i++)
        expect_success(dependency, requests[i]);
    respite_close(dependency);
}

static void a_hooks_password_stays_at_home(void **state)
{
    (void)state;
    respite_dependency *dependency = open_patient("");
    expect_success(dependency, (respite_request){
                                   .url = URL, .configure = add_referer, .follow_redirects = true});
    respite_close(dependency);
}

/* ---- Deadlines and doubt ---- */

static void the_callers_deadline_cuts_the_call(void **state)
{
    (void)state;
    respite_dependency *dependency = open_patient("");
    respite_time start = respite_now();
    expect(dependency, (respite_request){.url = URL, .deadline = start - 1}, RESPITE_FAILED,
           RESPITE_REASON_DEADLINE);
    expect(dependency, (respite_request){.url = URL, .deadline = start + 1000 * MS}, RESPITE_FAILED,
           RESPITE_REASON_DEADLINE);
    assert_between(respite_now() - start, 950 * MS, 10000 * MS);
    respite_close(dependency);
}

static void doubt_needs_the_old_key(void **state)
{
    (void)state;
    respite_dependency *dependency = open_patient("idempotency.keys=send");
    respite_request request = post();
    request.in_doubt = true;
    expect(dependency, request, RESPITE_UNKNOWN, RESPITE_REASON_UNSAFE);
    request.key = "old";
    expect(dependency, request, RESPITE_UNKNOWN, RESPITE_REASON_NOT_RETRYABLE);
    expect_success(dependency, request);
    respite_close(dependency);
}

/* The test moves the wall clock by an hour during the wait and during the sleep. */
static void only_monotonic_time_counts(void **state)
{
    (void)state;
    respite_dependency *dependency = open_patient("timeout.headers=1s");
    respite_response response;
    struct timeval before, after;
    gettimeofday(&before, NULL);
    assert_int_equal(respite_perform(dependency, &(respite_request){.url = URL}, &response),
                     RESPITE_SUCCEEDED);
    gettimeofday(&after, NULL);
    assert_true(after.tv_sec - before.tv_sec > 3000 || before.tv_sec - after.tv_sec > 3000);
    assert_int_equal(response.attempt_count, 3);
    assert_between(response.attempts[0].duration, 1000 * MS, 10000 * MS);
    assert_between(response.attempts[1].sleep, 300 * MS, 303 * MS);
    respite_response_free(&response);
    respite_close(dependency);
}

static bool take_a_while(CURL *easy, void *context)
{
    (void)easy, (void)context;
    return usleep(300000) == 0;
}

static respite_time read_virtual(void *now)
{
    return *(_Atomic respite_time *)now;
}

static void skip_to(respite_time until, void *now)
{
    *(_Atomic respite_time *)now = until;
}

/* A suspended machine's monotonic clock stands still, as this one does. */
static void time_asleep_counts_for_a_write(void **state)
{
    (void)state;
    _Atomic respite_time now = 1;
    respite_set_clock(&(respite_clock){read_virtual, skip_to, &now});
    respite_dependency *dependency = open_patient("timeout.total=200ms retry.attempts=1");
    respite_request request = post();
    request.configure = take_a_while;
    expect(dependency, request, RESPITE_FAILED, RESPITE_REASON_ATTEMPTS);
    respite_close(dependency);
    respite_set_clock(NULL);
}

static void virtual_time_skips_waits(void **state)
{
    (void)state;
    _Atomic respite_time now = 1;
    respite_set_clock(&(respite_clock){read_virtual, skip_to, &now});
    respite_dependency *dependency =
        open_patient("backoff.base=10m backoff.cap=1h backoff.jitter=none timeout.total=9h "
                     "limit.rate=6/h timeout.queue=1h");
    expect_success(dependency, (respite_request){.url = URL});
    expect_success(dependency, (respite_request){.url = URL});
    assert_true(now >= 30 * 60000 * MS);
    respite_close(dependency);
    respite_set_clock(NULL);
}

/* The server is silent. While a duplicate waits for a key in flight, its owner is as well. */
static void wait_as_duplicate(const respite_progress *progress, void *context)
{
    respite_request *duplicate = context;
    if (progress->action != RESPITE_ACTION_WAIT || !duplicate->context)
        return;
    assert_int_equal(expect(duplicate->context, *duplicate, RESPITE_UNKNOWN, RESPITE_REASON_LEDGER),
                     409);
    duplicate->context = NULL;
}

static void virtual_time_follows_real_waits(void **state)
{
    (void)state;
    _Atomic respite_time now = 1;
    respite_set_clock(&(respite_clock){read_virtual, skip_to, &now});
    respite_dependency *dependency =
        open_patient("timeout.headers=50ms idempotency.keys=enforce idempotency.wait=30ms");
    respite_request duplicate = post();
    duplicate.key = "k";
    duplicate.ledger = respite_ledger_open(arguments[1], NULL, NULL);
    duplicate.context = dependency;
    respite_request request = duplicate;
    request.progress = wait_as_duplicate;
    request.context = &duplicate;
    expect(dependency, request, RESPITE_UNKNOWN, RESPITE_REASON_UNSAFE);
    assert_null(duplicate.context);
    assert_int_equal(respite_ledger_close(request.ledger, NULL), RESPITE_OK);
    respite_close(dependency);
    respite_set_clock(NULL);
}

/* ---- Cancelling ---- */

static respite_canceller *canceller;

static void *fire_soon(void *unused)
{
    rsp_sleep_until(respite_now() + 300 * MS);
    respite_canceller_fire(canceller);
    return unused;
}

static void fire_on_signal(int number)
{
    (void)number;
    respite_canceller_fire(canceller); /* NOLINT(bugprone-signal-handler): it promises to be safe */
}

static void expect_cancelled(respite_request request, respite_outcome outcome)
{
    respite_dependency *dependency = open_patient("backoff.base=20s backoff.jitter=none");
    respite_time start = respite_now();
    request.canceller = canceller;
    expect(dependency, request, outcome, RESPITE_REASON_CANCELLED);
    assert_true(respite_now() - start < 8000 * MS);
    expect(dependency, request, RESPITE_FAILED, RESPITE_REASON_CANCELLED);
    respite_close(dependency);
}

/* Whichever wait the URL leads to. The second argument is the outcome of a POST. */
static void a_thread_cancels(void **state)
{
    (void)state;
    pthread_t thread;
    canceller = respite_canceller_new(NULL);
    assert_int_equal(pthread_create(&thread, NULL, fire_soon, NULL), 0);
    expect_cancelled(post(), strcmp(arguments[1], "unknown") ? RESPITE_FAILED : RESPITE_UNKNOWN);
    pthread_join(thread, NULL);
    respite_canceller_free(canceller);
}

static void a_signal_cancels(void **state)
{
    (void)state;
    canceller = respite_canceller_new(NULL);
    signal(SIGALRM, fire_on_signal);
    setitimer(ITIMER_REAL, &(struct itimerval){.it_value = {.tv_usec = 200000}}, NULL);
    expect_cancelled((respite_request){.url = URL}, RESPITE_FAILED);
    respite_canceller_free(canceller);
}

/* ---- The ledger ---- */

static void a_ledger_sends_once(void **state)
{
    (void)state;
    respite_dependency *dependency = open_patient("idempotency.keys=enforce");
    respite_request request = post();
    request.key = "k";
    expect(dependency, request, RESPITE_FAILED, RESPITE_REASON_NOT_RETRYABLE);
    request.ledger = respite_ledger_open(arguments[1], NULL, NULL);
    expect_success(dependency, request);

    respite_response response;
    assert_int_equal(respite_perform(dependency, &request, &response), RESPITE_SUCCEEDED);
    assert_true(response.replayed);
    assert_int_equal(response.attempt_count, 0);
    assert_memory_equal(response.body, "a\0b", 4);
    assert_string_equal(respite_response_find(&response, "X-Charge"), "7");
    respite_response_free(&response);

    request.body = "PAY";
    assert_int_equal(expect(dependency, request, RESPITE_UNKNOWN, RESPITE_REASON_LEDGER), 422);
    request.key = NULL;
    assert_int_equal(expect(dependency, request, RESPITE_FAILED, RESPITE_REASON_LEDGER), 400);
    assert_int_equal(respite_ledger_close(request.ledger, NULL), RESPITE_OK);
    respite_close(dependency);
}

const struct CMUnitTest perform_cases[] = {cmocka_unit_test(response_tells_everything),
                                           cmocka_unit_test(bad_requests_are_refused),
                                           cmocka_unit_test(a_known_origin_is_still_checked),
                                           cmocka_unit_test(memory_is_bounded),
                                           cmocka_unit_test(a_fed_sink_ends_retries),
                                           cmocka_unit_test(a_rewound_sink_is_retried),
                                           cmocka_unit_test(a_failing_sink_leaves_a_write_unknown),
                                           cmocka_unit_test(requests_of_every_shape),
                                           cmocka_unit_test(a_hooks_password_stays_at_home),
                                           cmocka_unit_test(the_callers_deadline_cuts_the_call),
                                           cmocka_unit_test(doubt_needs_the_old_key),
                                           cmocka_unit_test(only_monotonic_time_counts),
                                           cmocka_unit_test(virtual_time_skips_waits),
                                           cmocka_unit_test(virtual_time_follows_real_waits),
                                           cmocka_unit_test(time_asleep_counts_for_a_write),
                                           cmocka_unit_test(a_thread_cancels),
                                           cmocka_unit_test(a_signal_cancels),
                                           cmocka_unit_test(a_ledger_sends_once),
                                           {0}};
