/* Seeded random orders of events, with each allocation failing in turn, against the promises. */
#include "rig.h"

#include "support/failing_alloc.h"

#include <stdio.h>
#include <stdlib.h>

#define TOTAL (3 * RESPITE_SECOND)

static rsp_random dice;

static struct {
    const char *method;
    bool is_grpc, is_claimed, is_repeatable, has_faults;
    size_t request_size;
    bool did_nothing[MAX_STREAMS]; /* the dependency said so, truly */
    bool succeeded[MAX_STREAMS];
} scenario;

static size_t roll(size_t sides)
{
    return (size_t)rsp_random_between(&dice, 0, (int64_t)sides - 1);
}

#define ANY(...) (((const char *[]){__VA_ARGS__})[roll(RSP_COUNT(((const char *[]){__VA_ARGS__})))])

static size_t any_size(size_t most)
{
    static const size_t sizes[] = {0, 7, MESSAGE, MESSAGE, 2 * MESSAGE, 30000, PROXY_WINDOW};
    size_t size = sizes[roll(RSP_COUNT(sizes))];
    return size < most ? size : most;
}

static void set_up(void)
{
    memset(&scenario, 0, sizeof scenario);
    scenario.is_claimed = roll(3) == 0;
    scenario.is_grpc = roll(3) == 0;
    scenario.method = scenario.is_claimed || scenario.is_grpc ? "POST" : ANY("GET", "PUT", "POST");
    scenario.is_repeatable = !scenario.is_claimed && (scenario.method[1] != 'O' || roll(3) == 0);
    scenario.has_faults = roll(5) == 0;
    scenario.request_size = (size_t[]){0, MESSAGE, MESSAGE, 40000, 200000}[roll(5)];
    char settings[400];
    snprintf(settings, sizeof settings,
             "timeout: {attempt: 1s, stall: 400ms, total: 3s}, backoff: {base: 10ms}, "
             "retry: {buffer: %s, unapplied: [429, 503], methods: [GET, PUT%s]}, "
             "idempotency: {keys: %s, max_body: 50KiB}, hedge: {after: %s}, fault: {%s}",
             ANY("1MiB", "20KiB"), scenario.is_repeatable ? ", POST" : "",
             scenario.is_claimed ? "enforce" : "none", ANY("off", "20ms"),
             scenario.has_faults
                 ? ANY("share: 50%, delay: 100ms", "share: 50%, status: 503",
                       "share: 50%, lose: request, delay: 30ms", "share: 50%, lose: answer")
                 : "share: 0%");
    rig_open(settings);
    rig.exchanges.random.state = rsp_random_next(&dice) | 1;
    rig.connects_at_once = roll(3) > 0;
    rig.writes_at_once = roll(3) > 0;
    rig.reads_at_once = roll(2) > 0;
    if (roll(10) == 0)
        rig.meter.limit = 100000;
}

static bool begin(void)
{
    char fields[200];
    snprintf(fields, sizeof fields, "%s%s%s", scenario.is_grpc ? GRPC : "",
             scenario.is_claimed ? "idempotency-key: k1\n" : "",
             ANY("", "", "", "grpc-timeout: 500m\n", "expect: 100-continue\n"));
    size_t size = roll(2) == 0 && scenario.request_size <= PROXY_WINDOW
                      ? scenario.request_size
                      : any_size(scenario.request_size);
    return request(scenario.method, fields, size, size == scenario.request_size);
}

static void move_caller(void)
{
    scripted_caller *caller = &rig.caller;
    if (!caller->exchange)
        return;
    if (roll(40) == 0) {
        caller_leaves();
    } else if (caller->answer.unconsumed > 0 && roll(2) == 0) {
        caller_reads(1 + roll(caller->answer.unconsumed));
    } else if (!caller->sent_last && roll(40) == 0) {
        caller_errs(400);
    } else if (!caller->sent_last && caller->unconsumed < PROXY_WINDOW) {
        size_t size = any_size(scenario.request_size - caller->sent);
        request_more(size, caller->sent + size == scenario.request_size);
    }
}

static void begin_answer(size_t index)
{
    scripted_stream *stream = &rig.streams[index];
    int status = (int[]){200, 200, 200, 404, 429, 500, 503, 307}[roll(8)];
    if (scenario.is_grpc && status == 200) {
        answer(stream, 200, GRPC, any_size(MAX_BODY), false);
    } else if (scenario.is_grpc && status != 503) {
        scenario.did_nothing[index] = status == 404 && stream->request.size <= MESSAGE;
        answer(stream, 200, status == 404 ? "grpc-status: 5\n" : "grpc-status: 14\n", 0, true);
    } else {
        scenario.did_nothing[index] = !scenario.is_grpc && status != 200 && status != 500;
        scenario.succeeded[index] = status == 200 || (status == 307 && scenario.method[0] == 'G');
        answer(stream, status, ANY("", "location: /v2\n", "content-type: text/event-stream\n"),
               any_size(MAX_BODY), roll(2) == 0);
    }
}

static void go_on_with_answer(size_t index)
{
    scripted_stream *stream = &rig.streams[index];
    const char *trailers = roll(4) > 0 ? NULL : "cost: 1\n";
    if (trailers && scenario.is_grpc && stream->status == 200) {
        scenario.succeeded[index] = roll(2) == 0;
        trailers = scenario.succeeded[index] ? "grpc-status: 0\n" : "grpc-status: 14\n";
    }
    answer_more(stream, any_size(MAX_BODY - stream->sent), trailers);
}

static void move_stream(size_t index)
{
    scripted_stream *stream = &rig.streams[index];
    bool has_unwritten = stream->request.has_head && stream->stage != PROXY_SENT;
    if (!stream->attempt)
        return;
    if (has_unwritten && rig.loop.now >= stream->attempt->send_by) {
        stream_breaks(stream, PROXY_TROUBLE_TIMED_OUT);
    } else if (roll(12) == 0) {
        bool is_refusal = stream->status == 0 && roll(3) == 0;
        scenario.did_nothing[index] |= is_refusal;
        stream_breaks(stream, is_refusal ? PROXY_TROUBLE_UNPROCESSED : PROXY_TROUBLE_BROKE);
    } else if (stream->stage < PROXY_READY) {
        stream_connects(stream);
    } else if (has_unwritten && (stream->stage == PROXY_READY || roll(8) > 0)) {
        stream->is_undelivered = roll(4) == 0;
        stream_writes(stream);
    } else if (stream->stage >= PROXY_SENDING && stream->status == 0) {
        begin_answer(index);
    } else if (stream->status != 0 && stream->unconsumed < PROXY_WINDOW) {
        go_on_with_answer(index);
    }
}

static void move_ledger(void)
{
    if (rig.ticket && roll(8) > 0)
        ledger_agrees();
    else if (rig.ticket)
        ledger_decides(rsp_reply_of(rig.is_settled || roll(2) == 0 ? RSP_DECISION_UNREACHABLE
                                                                   : RSP_DECISION_IN_FLIGHT));
}

/* After an attempt's deadline, a request that has not all arrived must have been taken back. */
static void check_cutoffs(void)
{
    for (size_t i = 0; i < rig.stream_count; i++) {
        const scripted_stream *stream = &rig.streams[i];
        if (stream->attempt && stream->status == 0 &&
            (stream->stage < PROXY_SENT || stream->is_undelivered))
            assert_true(rig.loop.now < stream->attempt->send_by);
    }
}

static void move(void)
{
    size_t die = roll(20);
    if (die < 4) {
        move_caller();
    } else if (die < 12 && rig.stream_count > 0) {
        move_stream(rig.stream_count - 1 - roll(rig.stream_count > 1 ? 2 : 1));
    } else if (die < 14) {
        move_ledger();
    } else if (die < 17) {
        run();
    } else if (roll(25) > 0) {
        pass((respite_time[]){1, 5, 25, 25, 450}[roll(5)] * MS);
        check_cutoffs();
    } else {
        proxy_exchanges_abort(&rig.exchanges);
    }
    /* The dependency's answer ends only once the ledger has answered for it. */
    const received *got = &rig.caller.answer;
    if (got->is_whole && !says(got, "proxy-status:") && !says(got, "grpc-message:") &&
        rig.is_granted)
        assert_true(rig.is_settled && !rig.ticket);
}

static void check_promises(void)
{
    size_t applied = 0, succeeded = 0;
    for (size_t i = 0; i < rig.stream_count; i++) {
        applied += rig.streams[i].stage >= PROXY_SENDING && !scenario.did_nothing[i];
        succeeded += scenario.succeeded[i];
    }
    const received *got = &rig.caller.answer;
    bool is_write = scenario.method[0] != 'G';
    assert_int_equal(rig.calls_ended, 1);
    assert_true(scenario.is_repeatable || applied <= 1);
    if (is_write && (says(got, "respite-outcome: failed") || rig.call.outcome == RESPITE_FAILED))
        assert_int_equal(applied, 0);
    if (rig.call.outcome == RESPITE_SUCCEEDED || says(got, "respite-outcome: succeeded") ||
        (got->is_whole && !says(got, "respite-outcome:")))
        assert_true(succeeded > 0);
    assert_false(says(got, "respite-outcome: succeeded") && says(got, "proxy-status:"));
    if (rig.is_settled && rig.next == RSP_NEXT_DONE && !allocation_has_failed() &&
        rig.streams[rig.stream_count - 1].sent <= 16 * MESSAGE)
        assert_true(rig.kept_answer);
    if (rig.is_settled && rig.next == RSP_NEXT_RELEASED)
        assert_int_equal(applied, 0);
    if (got->is_whole && scenario.is_grpc && rig.refused == 0) /* Else its head may be unread. */
        assert_true(says(got, "grpc-status:"));
}

/* Whatever the sides have done, and though they do no more, it ends in time. */
static void play(uint64_t seed, long failing)
{
    dice.state = seed;
    set_up();
    if (failing !=
        NO_ALLOCATION) /* A pool that seems full keeps no block, so each take allocates. */
        rig.loop.memory.spare_bytes = SIZE_MAX / 2;
    fail_allocation(failing);
    if (begin()) {
        for (size_t moves = 20 + roll(200); moves > 0 && rig.holds > 0; moves--)
            move();
        pass(TOTAL + 2 * RESPITE_SECOND);
        check_promises();
    }
    rig_close();
}

static uint64_t current_seed;

static int name_the_seed(void **state)
{
    if (*state == NULL)
        print_error("at seed %lu\n", (unsigned long)current_seed);
    return 0;
}

/* RESPITE_TEST_ROUNDS=50 plays fifty times as many seeds. */
static uint64_t rounds(uint64_t usual)
{
    const char *factor = getenv("RESPITE_TEST_ROUNDS");
    return factor ? usual * strtoull(factor, NULL, 10) : usual;
}

static void any_order_of_events_keeps_the_promises(void **state)
{
    size_t outcomes[3] = {0};
    for (current_seed = 1; current_seed <= rounds(2000); current_seed++) {
        play(current_seed, NO_ALLOCATION);
        outcomes[rig.call.outcome]++;
    }
    for (size_t i = 0; i < RSP_COUNT(outcomes); i++)
        assert_true(outcomes[i] > 100);
    *state = &dice;
}

static void so_does_each_allocation_failing(void **state)
{
    long failures = 0;
    for (current_seed = 1; current_seed <= rounds(100); current_seed++) {
        for (long n = 0; n == 0 || allocation_has_failed(); n++, failures++) {
            fail_allocation(NO_ALLOCATION);
            play(current_seed, n);
        }
    }
    fail_allocation(NO_ALLOCATION);
    assert_true(failures > 600);
    *state = &dice;
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_teardown(any_order_of_events_keeps_the_promises, name_the_seed),
        cmocka_unit_test_teardown(so_does_each_allocation_failing, name_the_seed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
