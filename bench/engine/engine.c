/* What a successful call costs the engine, with budget and breaker on and clock reads left out. */
#include <respite/respite.h>

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#define CALLS 5000000
#define ROUNDS 7
#define MOST_THREADS 2

static respite_dependency *dependency;

/* The clock is read once in a thousand calls, so that the windows still slide as they would. */
static void *make_calls(void *failures)
{
    const respite_ending healthy = respite_ending_of(RESPITE_HEALTHY);
    respite_time now = 0;
    long failed = 0;
    for (long i = 0; i < CALLS; i++) {
        if (i % 1000 == 0)
            now = respite_now();
        respite_call call;
        respite_begin_at(&call, dependency, RESPITE_REPEATABLE, now);
        while (respite_poll(&call, now).action == RESPITE_ACTION_ATTEMPT)
            respite_finish(&call, 0, &healthy, now);
        failed += respite_end(&call) != RESPITE_SUCCEEDED;
    }
    *(long *)failures = failed;
    return NULL;
}

/* Wall time for a call, as each of the threads sees it. */
static double nanoseconds_a_call(int count)
{
    pthread_t threads[MOST_THREADS];
    long failures[MOST_THREADS] = {0};
    respite_time start = respite_now();
    for (int i = 0; i < count; i++) {
        if (pthread_create(&threads[i], NULL, make_calls, &failures[i]) != 0)
            abort();
    }
    for (int i = 0; i < count; i++) {
        if (pthread_join(threads[i], NULL) != 0 || failures[i] > 0)
            abort();
    }
    return (double)(respite_now() - start) / CALLS;
}

static int ascending(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static bool meets(int threads, double target)
{
    double rounds[ROUNDS];
    for (int i = 0; i < ROUNDS; i++)
        rounds[i] = nanoseconds_a_call(threads);
    qsort(rounds, ROUNDS, sizeof rounds[0], ascending);
    double median = rounds[ROUNDS / 2];
    printf("%d thread(s): %5.1f ns a call (%.1f to %.1f); target under %.0f: %s\n", threads, median,
           rounds[0], rounds[ROUNDS - 1], target, median < target ? "met" : "MISSED");
    return median < target;
}

int main(void)
{
    dependency = respite_open("bench", NULL, NULL);
    if (!dependency)
        return 2;
    bool alone = meets(1, 100);
    bool shared = meets(MOST_THREADS, 250);
    respite_close(dependency);
    return !(alone && shared);
}
