/* Many calls on one dependency: its connections, threads and forks. */
#include "base/clock.h"
#include "base/units.h"
#include "client/cases.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#define THREADS 200

typedef struct caller {
    pthread_t thread;
    respite_dependency *dependency;
    respite_request request;
    int calls, successes;
    respite_reason reason;
    respite_time took;
} caller;

static void *make_calls(void *context)
{
    caller *self = context;
    respite_time start = respite_now();
    for (int i = 0; i < self->calls; i++) {
        respite_response response;
        self->successes +=
            respite_perform(self->dependency, &self->request, &response) == RESPITE_SUCCEEDED;
        self->reason = response.reason;
        respite_response_free(&response);
    }
    self->took = respite_now() - start;
    return NULL;
}

static const caller *together(respite_dependency *dependency, size_t count, int calls)
{
    static caller callers[THREADS];
    for (size_t i = 0; i < count; i++) {
        callers[i] = (caller){.dependency = dependency, .request = {.url = URL}, .calls = calls};
        assert_int_equal(pthread_create(&callers[i].thread, NULL, make_calls, &callers[i]), 0);
    }
    for (size_t i = 0; i < count; i++)
        pthread_join(callers[i].thread, NULL);
    return callers;
}

/*
 * URL SETTINGS STEP...: a step is a pause such as 1s; a number of threads that make a GET each; or
 * a method. Every call must succeed.
 */
static void follows_steps(void **state)
{
    (void)state;
    respite_dependency *dependency = open_patient(arguments[1]);
    for (char **step = arguments + 2; *step; step++) {
        int64_t number = 0;
        if (rsp_parse_count(rsp_text_of(*step), &number)) {
            const caller *callers = together(dependency, (size_t)number, 1);
            while (number-- > 0)
                assert_int_equal(callers[number].successes, 1);
        } else if (rsp_parse_duration(rsp_text_of(*step), &number)) {
            rsp_sleep_until(respite_now() + number);
        } else {
            expect_success(dependency, (respite_request){.url = URL, .method = *step});
        }
    }
    char *metrics = respite_metrics(&dependency, 1);
    fputs(metrics, stdout);
    free(metrics);
    respite_close(dependency);
}

static void a_post_on_a_dying_connection_is_unknown(void **state)
{
    (void)state;
    respite_dependency *dependency = open_patient("tls.verify=false");
    expect_success(dependency, post());
    expect(dependency, post(), RESPITE_UNKNOWN, RESPITE_REASON_UNSAFE);
    respite_close(dependency);
}

static void stalled_threads_return_on_time(void **state)
{
    (void)state;
    respite_dependency *dependency = open_patient("timeout.headers=1s retry.attempts=1 "
                                                  "breaker.enabled=false");
    const caller *callers = together(dependency, THREADS, 1);
    for (size_t i = 0; i < THREADS; i++) {
        assert_int_equal(callers[i].reason, RESPITE_REASON_ATTEMPTS);
        assert_between(callers[i].took, 1000 * MS, 10000 * MS);
    }
    respite_close(dependency);
}

static void queued_threads_take_turns(void **state)
{
    (void)state;
    respite_dependency *dependency = open_patient("limit.concurrency=2 limit.queue=16 "
                                                  "timeout.queue=15s");
    const caller *callers = together(dependency, 16, 20);
    for (size_t i = 0; i < 16; i++) {
        assert_int_equal(callers[i].successes, 20);
        assert_true(callers[i].took < 15000 * MS);
    }
    respite_close(dependency);
}

static void fire_when_queued(const respite_progress *progress, void *canceller)
{
    assert_int_equal(progress->action, RESPITE_ACTION_QUEUE);
    respite_canceller_fire(canceller);
}

static void a_queue_wait_ends(void **state)
{
    (void)state;
    respite_dependency *dependency = open_patient("limit.concurrency=1 timeout.queue=200ms");
    respite_canceller *canceller = respite_canceller_new(NULL);
    respite_call holder;
    respite_begin(&holder, dependency, 0);
    assert_true(respite_next(&holder));
    expect(dependency, post(), RESPITE_FAILED, RESPITE_REASON_OVERLOAD);
    expect(
        dependency,
        (respite_request){
            .url = URL, .canceller = canceller, .progress = fire_when_queued, .context = canceller},
        RESPITE_FAILED, RESPITE_REASON_CANCELLED);
    respite_end(&holder);
    expect_success(dependency, post());
    respite_canceller_free(canceller);
    respite_close(dependency);
}

/* Prints its key and its sleep. */
static void be_child(respite_dependency *dependency)
{
    respite_request request = post();
    respite_response response;
    bool done = respite_perform(dependency, &request, &response) == RESPITE_SUCCEEDED;
    dprintf(STDOUT_FILENO, "child %s %lld\n", response.key, (long long)response.attempts[0].sleep);
    respite_response_free(&response);
    respite_close(dependency);
    _exit(done ? 0 : 1);
}

static void children_share_nothing(void **state)
{
    (void)state;
    respite_dependency *dependency = open_patient("idempotency.keys=send tls.verify=false");
    respite_seed(dependency, 1);
    expect_success(dependency, (respite_request){.url = URL});
    for (int i = 0; i < 3; i++) {
        int status = -1;
        pid_t child = fork();
        if (child == 0)
            be_child(dependency);
        assert_int_equal(waitpid(child, &status, 0), child);
        assert_int_equal(status, 0);
    }
    expect_success(dependency, (respite_request){.url = URL});
    respite_close(dependency);
}

static void no_descriptors_is_our_fault(void **state)
{
    (void)state;
    respite_dependency *dependency = open_patient("");
    struct rlimit before;
    getrlimit(RLIMIT_NOFILE, &before);
    expect(dependency, (respite_request){0}, RESPITE_FAILED, RESPITE_REASON_NOT_RETRYABLE);
    respite_request request = post();
    respite_response response;
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){0, before.rlim_max});
    respite_outcome outcome = respite_perform(dependency, &request, &response);
    setrlimit(RLIMIT_NOFILE, &before);
    assert_int_equal(outcome, RESPITE_FAILED);
    assert_int_not_equal(response.error.code, RESPITE_OK);
    respite_response_free(&response);
    expect_success(dependency, request);
    respite_close(dependency);
}

const struct CMUnitTest pool_cases[] = {cmocka_unit_test(follows_steps),
                                        cmocka_unit_test(a_post_on_a_dying_connection_is_unknown),
                                        cmocka_unit_test(stalled_threads_return_on_time),
                                        cmocka_unit_test(queued_threads_take_turns),
                                        cmocka_unit_test(a_queue_wait_ends),
                                        cmocka_unit_test(children_share_nothing),
                                        cmocka_unit_test(no_descriptors_is_our_fault),
                                        {0}};
