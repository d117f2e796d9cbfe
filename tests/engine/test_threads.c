/* The engine under real threads and forks. */
#include "engine/rig.h"

#include <respite/http.h>

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#define THREADS 8
#define CALLS_EACH 2000
#define SLOTS 3

static atomic_int inside, overfull, succeeded;
static atomic_bool keep_going;

static respite_outcome call_that_fails_once(void)
{
    respite_call call;
    for (respite_begin(&call, dependency, 0); respite_next(&call);) {
        overfull += ++inside > SLOTS;
        sched_yield();
        inside--;
        respite_report(&call, respite_call_attempts(&call) == 1 ? RESPITE_BUSY : RESPITE_HEALTHY);
    }
    return respite_end(&call);
}

static void *make_calls(void *unused)
{
    for (int i = 0; i < CALLS_EACH || keep_going; i++)
        succeeded += call_that_fails_once() == RESPITE_SUCCEEDED;
    return unused;
}

static void start_threads(pthread_t threads[THREADS])
{
    rig_open("limit.concurrency=3 timeout.queue=1h timeout.attempt=1h backoff.base=0s "
             "budget.enabled=false");
    for (int i = 0; i < THREADS; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, make_calls, NULL), 0);
}

static void join_threads(pthread_t threads[THREADS])
{
    keep_going = false;
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
}

/* With waits of an hour, one lost wake-up would hang this test. */
static void threads_share_the_slots_and_lose_no_count(void **state)
{
    (void)state;
    pthread_t threads[THREADS];
    start_threads(threads);
    join_threads(threads);
    assert_int_equal(overfull, 0);
    assert_int_equal(succeeded, THREADS * CALLS_EACH);
    char *text = respite_metrics(&dependency, 1);
    assert_non_null(strstr(text, "outcome=\"succeeded\",reason=\"ok\"} 16000\n"));
    assert_non_null(strstr(text, "respite_in_flight{dependency=\"test\"} 0\n"));
    free(text);
}

static void assert_child_succeeds(pid_t child)
{
    int exit_status = -1;
    assert_int_equal(waitpid(child, &exit_status, 0), child);
    assert_int_equal(exit_status, 0);
}

static void a_child_gets_no_held_lock_and_no_held_slot(void **state)
{
    (void)state;
    pthread_t threads[THREADS];
    keep_going = true;
    start_threads(threads);
    for (int i = 0; i < 30; i++) {
        pid_t child = fork();
        if (child == 0)
            _exit(status().in_flight != 0 || call_that_fails_once() != RESPITE_SUCCEEDED);
        assert_child_succeeds(child);
    }
    join_threads(threads);
}

static void a_call_can_span_a_fork(void **state)
{
    (void)state;
    rig_open("");
    respite_call call;
    begin_attempt(&call, 0);
    pid_t child = fork();
    finish(&call, 0, RESPITE_HEALTHY);
    if (child == 0)
        _exit(status().in_flight != 0);
    assert_child_succeeds(child);
    assert_int_equal(status().in_flight, 0);
}

typedef struct draws {
    respite_time wake;
    char key[RESPITE_KEY_SIZE];
} draws;

static draws draw_in_a_child(void)
{
    int ends[2];
    draws drawn = {0};
    assert_int_equal(pipe(ends), 0);
    pid_t child = fork();
    if (child == 0) {
        respite_call call;
        begin_attempt(&call, 0);
        finish(&call, 0, RESPITE_BUSY);
        drawn.wake = respite_poll(&call, now).until;
        _exit(respite_new_key(drawn.key, NULL) || write(ends[1], &drawn, sizeof drawn) < 0);
    }
    assert_child_succeeds(child);
    assert_int_equal(read(ends[0], &drawn, sizeof drawn), sizeof drawn);
    close(ends[0]);
    close(ends[1]);
    return drawn;
}

static void children_draw_different_jitter_and_keys(void **state)
{
    (void)state;
    rig_open("backoff.base=10s");
    draws first = draw_in_a_child();
    draws second = draw_in_a_child();
    assert_int_not_equal(first.wake, second.wake);
    assert_string_not_equal(first.key, second.key);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(threads_share_the_slots_and_lose_no_count),
        RIG_TEST(a_child_gets_no_held_lock_and_no_held_slot),
        RIG_TEST(a_call_can_span_a_fork),
        RIG_TEST(children_draw_different_jitter_and_keys),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
