/* The exchange's rules, one by one, to the millisecond. */
#include "rig.h"

#include "support/failing_alloc.h"

#include <stdio.h>

#define TEST(name) static void name(void **state __attribute__((unused)))
#define ENFORCE "idempotency: {keys: enforce}"
#define READS "retry: {methods: [POST]}"
#define KEY "idempotency-key: k1\n"

static received *const got = &rig.caller.answer;
static scripted_stream *const first = &rig.streams[0], *const second = &rig.streams[1];

static void ask(const char *method, const char *fields, size_t size)
{
    assert_true(request(method, fields, size, true));
    run();
}

static void ask_under_claim(const char *fields)
{
    ask("POST", fields, MESSAGE);
    ledger_agrees();
    run();
}

/* Answers whole, and lets any backoff pass. */
static void reply(scripted_stream *stream, int status, const char *fields)
{
    answer(stream, status, fields, 0, true);
    pass(200 * MS);
}

static void assert_verdict(int status, const char *outcome, const char *reason, int attempts)
{
    char lines[200];
    snprintf(lines, sizeof lines, "respite-outcome: %s\nrespite-reason: %s\nrespite-attempts: %d",
             outcome, reason, attempts);
    if (!got->is_whole || got->status != status || !says(got, lines))
        fail_msg("got %d%s%s", got->status, got->head, got->trailers);
}

static void assert_ends_after(respite_time wait)
{
    pass(wait - 1);
    assert_non_null(rig.caller.exchange);
    pass(1);
    assert_null(rig.caller.exchange);
}

/* ---- Plain requests ---- */

TEST(a_plain_request_allocates_nothing_and_takes_no_lock)
{
    rig_open("");
    for (int round = 0; round < 3; round++) {
        fail_allocation(round > 0 ? 0 : NO_ALLOCATION);
#ifdef RSP_CHECKS_ADDRESSES /* The pool then keeps no block. */
        fail_allocation(NO_ALLOCATION);
#endif
        rig.locks = 0;
        ask("POST", "accept: */*\n", MESSAGE);
        answer(first, 200, "content-type: text/html\n", 16 * MESSAGE, true);
        run();
        assert_true(got->is_whole && got->size == 16 * MESSAGE && !says(got, "respite-outcome:"));
        assert_false(allocation_has_failed());
        assert_true(round == 0 || rig.locks == 0);
    }
    fail_allocation(NO_ALLOCATION);
    rig_close();
}

TEST(bodies_stream_both_ways_within_their_windows)
{
    rig_open("retry: {buffer: 1KiB}");
    rig.writes_at_once = rig.reads_at_once = false;
    request("PUT", "", 40000, false);
    run();
    answer(first, 200, "", 0, false);
    for (int round = 0; !got->is_whole; round++) {
        assert_true(round < 200);
        if (rig.caller.sent < MAX_BODY && rig.caller.unconsumed < PROXY_WINDOW)
            request_more(40000, rig.caller.sent + 40000 == MAX_BODY);
        if (first->sent < MAX_BODY && first->unconsumed < PROXY_WINDOW)
            answer_more(first, 40000, NULL);
        run();
        assert_true(rig.meter.used + rig.loop.memory.unreported < (int64_t)(3 * PROXY_WINDOW));
        if (round % 4 == 3) {
            stream_writes(first);
            caller_reads(got->unconsumed);
        }
        if (first->sent == MAX_BODY && first->stage == PROXY_SENT)
            answer_more(first, 0, "cost: 1\nrespite-outcome: failed\n");
    }
    assert_true(got->size == MAX_BODY && first->request.size == MAX_BODY);
    assert_string_equal(got->trailers, "\ncost: 1\n");
    rig_close();
}

TEST(connect_is_refused_unsent)
{
    rig_open("");
    ask("CONNECT", "", 0);
    assert_verdict(501, "failed", "not_retryable", 0);
    assert_int_equal(rig.stream_count, 0);
    rig_close();
}

/* ---- Deadlines ---- */

TEST(each_timeout_fires_at_its_time)
{
    rig_open("timeout: {attempt: 1s, headers: 300ms, stall: 200ms}, retry: {attempts: 1}");
    ask("POST", "", 1);
    assert_ends_after(300 * MS);
    assert_verdict(504, "unknown", "unsafe", 1);
    ask("GET", "", 0);
    answer(first, 200, "", 1, false);
    assert_ends_after(200 * MS);
    assert_true(got->was_reset);
    ask("GET", "", 0);
    answer(first, 200, "", 1, false);
    for (int i = 0; i < 9; i++) {
        pass(100 * MS);
        answer_more(first, 1, NULL);
    }
    assert_ends_after(100 * MS);
    rig.connects_at_once = false;
    ask("POST", "", 1);
    assert_ends_after(1000 * MS);
    assert_verdict(504, "failed", "attempts", 1);
    rig_close();
}

TEST(the_caller_hears_503_a_margin_before_its_deadline)
{
    rig_open("timeout: {attempt: 20s, margin: 50ms}");
    ask("POST", "respite-timeout-ms: 2000\n", 1);
    assert_true(says(&first->request, "respite-timeout-ms: 1950"));
    assert_ends_after(1950 * MS);
    assert_verdict(503, "unknown", "deadline", 1);
    rig_close();
}

TEST(the_cutoff_is_the_attempts_deadline_and_a_sleeping_machine_does_not_extend_it)
{
    rig_open("timeout: {attempt: 1s}");
    rig.loop.suspended = 7 * RESPITE_SECOND;
    ask("PUT", "", 1);
    assert_int_equal(first->attempt->send_by, rig.loop.now + 8 * RESPITE_SECOND);
    rig.loop.suspended += 60 * RESPITE_SECOND;
    reply(first, 503, "");
    assert_true(second->attempt->send_by <= rig.loop.now + 8 * RESPITE_SECOND);
    caller_leaves();
    rig_close();
}

/* ---- Retries ---- */

TEST(a_refused_stream_goes_elsewhere_once_for_free_and_is_never_unknown)
{
    rig_open("retry: {attempts: 1}, breaker: {min_attempts: 1, failure_ratio: 10%}");
    ask("POST", "", MESSAGE);
    stream_breaks(first, PROXY_TROUBLE_UNPROCESSED);
    run();
    stream_breaks(second, PROXY_TROUBLE_UNPROCESSED);
    run();
    assert_verdict(502, "failed", "attempts", 1);
    ask("POST", "", MESSAGE);
    stream_breaks(first, PROXY_TROUBLE_UNPROCESSED);
    run();
    reply(second, 201, "");
    assert_true(got->status == 201 && second->request.size == MESSAGE && rig.call.attempts == 1);
    rig_close();
}

TEST(a_refusal_after_an_answer_proves_nothing)
{
    rig_open("");
    ask("POST", "", 1);
    answer(first, 200, "", 0, false);
    stream_breaks(first, PROXY_TROUBLE_UNPROCESSED);
    run();
    assert_verdict(502, "unknown", "unsafe", 1);
    rig_close();
}

TEST(a_retry_is_marked_in_one_baggage_header_and_names_its_own_span)
{
    rig_open("");
    ask("GET", "baggage: a=1\ntraceparent: theirs\nBaggage: b=2\n", 0);
    reply(first, 503, "");
    assert_true(says(&first->request, "baggage: a=1") && !strstr(first->request.head, "retry=1"));
    assert_true(says(&second->request, "baggage: a=1,b=2,respite.retry=1"));
    assert_true(says(&second->request, "traceparent: span-2"));
    assert_false(says(&second->request, "baggage: a=1") || strstr(second->request.head, "theirs"));
    reply(second, 200, "");
    rig_close();
}

TEST(within_a_retry_only_what_never_left_is_repeated)
{
    rig_open("");
    rig.connects_at_once = false;
    ask("GET", "baggage: respite.retry=1\n", 0);
    rig.connects_at_once = true;
    stream_breaks(first, PROXY_TROUBLE_BROKE);
    pass(200 * MS);
    assert_true(says(&second->request, "baggage: respite.retry=1"));
    reply(second, 503, "");
    assert_verdict(503, "failed", "told_not_to", 2);
    rig_close();

    rig_open("retry: {nested: true}");
    ask("GET", "", 0);
    reply(first, 503, "");
    assert_false(says(&second->request, "baggage:"));
    reply(second, 200, "");
    ask("GET", "baggage: respite.retry=1\n", 0);
    reply(first, 503, "");
    reply(second, 200, "");
    assert_verdict(200, "succeeded", "ok", 2);
    rig_close();
}

TEST(a_held_call_is_told_what_is_left_of_the_hint)
{
    rig_open("limit: {rate: auto}");
    ask("GET", "", 0);
    reply(first, 429, "retry-after: 30\n");
    pass(10 * RESPITE_SECOND);
    ask("GET", "", 0);
    assert_verdict(503, "failed", "retry_after", 0);
    assert_true(says(got, "retry-after: 20"));
    ask("POST", GRPC, MESSAGE);
    assert_true(says(got, "grpc-status: 14") && says(got, "grpc-retry-pushback-ms:"));
    assert_false(says(got, "grpc-retry-pushback-ms: -1"));
    rig_close();
}

TEST(the_log_names_once_what_would_have_allowed_a_retry)
{
    rig_open("");
    ask("POST", "", 1);
    reply(first, 404, "");
    assert_int_equal(rig.lines_logged, 0);
    for (int i = 0; i < 2; i++) {
        ask("POST", "", 1);
        reply(first, 503, "");
    }
    assert_int_equal(rig.lines_logged, 1);
    assert_non_null(strstr(rig.logged, "add POST to retry.methods"));
    rig_close();
}

TEST(a_location_that_leads_to_the_endpoint_is_turned_back)
{
    static const char *const cases[][2] = {
        {"http://shop.test/v2/a?b#c", "/a?b#c"},
        {"HTTP://Shop.Test:80/v2", "/"},
        {"//shop.test/v2?page=2", "/?page=2"},
        {"/v2/a", "/a"},
        {"/v2//elsewhere.test", "/.//elsewhere.test"},
        {"http://shop.test/v2/\\elsewhere.test", "/./\\elsewhere.test"},
        {"https://shop.test/v2/a"},
        {"http://shop.test:81/v2/a"},
        {"http://shop.test.elsewhere.test/v2/a"},
        {"http://shop.test@elsewhere.test/v2/a"},
        {"http://shop.test/v22"},
        {"v2/a"},
    };
    rig_open("");
    for (size_t i = 0; i < RSP_COUNT(cases); i++) {
        char given[100], wanted[100];
        snprintf(given, sizeof given, "location: %s", cases[i][0]);
        snprintf(wanted, sizeof wanted, "location: %s", cases[i][cases[i][1] != NULL]);
        ask(i % 2 ? "GET" : "POST", "", 0);
        assert_string_equal(first->target, "shop.test:80/v2/orders");
        reply(first, 307, given);
        if (!says(got, wanted))
            fail_msg("%s became%s", given, got->head);
    }
    rig_close();
}

/* ---- gRPC ---- */

TEST(trailers_only_stays_one_part_with_the_verdict)
{
    rig_open("");
    ask("POST", GRPC, MESSAGE);
    reply(first, 200, "grpc-status: 14\ngrpc-retry-pushback-ms: 5\n");
    assert_verdict(200, "unknown", "unsafe", 1);
    assert_true(!got->has_body && says(got, "grpc-retry-pushback-ms: -1"));
    assert_false(says(got, "grpc-retry-pushback-ms: 5") || says(got, "x-should-retry:"));
    rig_close();
}

TEST(a_grpc_retry_waits_for_the_pushback_and_says_which_it_is)
{
    rig_open(READS ", timeout: {attempt: 2s}");
    ask("POST", GRPC, MESSAGE);
    assert_true(says(&first->request, "grpc-timeout: 2000m"));
    reply(first, 200, "grpc-status: 14\ngrpc-retry-pushback-ms: 201\n");
    assert_int_equal(rig.stream_count, 1);
    pass(200 * MS);
    assert_true(says(&second->request, "grpc-previous-rpc-attempts: 1"));
    answer(second, 200, GRPC, MESSAGE, false);
    answer_more(second, 0, "grpc-status: 0\n");
    assert_verdict(200, "succeeded", "ok", 2);
    assert_null(strstr(got->head, "respite"));
    rig_close();
}

TEST(headers_commit_a_grpc_call_and_its_trailers_still_reach_the_breaker)
{
    rig_open(READS ", breaker: {min_attempts: 2}");
    for (int i = 0; i < 2; i++) {
        ask("POST", GRPC, MESSAGE);
        answer(first, 200, GRPC, 0, false);
        run();
        assert_true(got->has_head);
        answer_more(first, 0, "grpc-status: 14\n");
        pass(200 * MS);
        assert_verdict(200, "unknown", "unsafe", 1);
    }
    ask("POST", GRPC, MESSAGE);
    assert_verdict(200, "failed", "breaker", 0);
    assert_true(!got->has_body && says(got, "grpc-status: 14"));
    rig_close();
}

TEST(a_grpc_deadline_covers_the_whole_stream)
{
    rig_open("preset: stream, timeout: {margin: 50ms}");
    ask("POST", GRPC "grpc-timeout: 30M\n", MESSAGE);
    assert_true(says(&first->request, "grpc-timeout: 1799950m"));
    assert_true(says(&first->request, "respite-timeout-ms: 1799950"));
    caller_leaves();
    run();
    ask("POST", GRPC "grpc-timeout: 2S\n", MESSAGE);
    answer(first, 200, GRPC, MESSAGE, false);
    assert_ends_after(1950 * MS);
    assert_verdict(200, "unknown", "deadline", 1);
    assert_non_null(strstr(got->trailers, "grpc-status: 4\n"));
    rig_close();
}

TEST(a_broken_grpc_stream_gets_a_status_between_messages_and_a_reset_inside_one)
{
    static const struct {
        const char *settings, *status;
        size_t size;
    } cases[] = {
        {"", "grpc-status: 2", MESSAGE}, {READS, "grpc-status: 14", MESSAGE}, {"", NULL, 7}};
    for (size_t i = 0; i < RSP_COUNT(cases); i++) {
        rig_open(cases[i].settings);
        ask("POST", GRPC, MESSAGE);
        answer(first, 200, GRPC, cases[i].size, false);
        stream_breaks(first, PROXY_TROUBLE_BROKE);
        run();
        assert_true(cases[i].status ? says(got, cases[i].status) : got->was_reset);
        rig_close();
    }
}

TEST(a_gateways_error_becomes_a_status_that_invites_no_unsafe_retry)
{
    for (int is_read = 0; is_read < 2; is_read++) {
        rig_open(is_read ? "retry: {methods: [POST], attempts: 1}" : "");
        ask("POST", GRPC, MESSAGE);
        answer(first, 503, "content-type: text/html\n", 7, false);
        run();
        assert_verdict(200, "unknown", is_read ? "attempts" : "unsafe", 1);
        assert_true(!got->has_body && says(got, is_read ? "grpc-status: 14" : "grpc-status: 2"));
        rig_close();
    }
}

TEST(a_refusal_after_a_second_message_was_perhaps_applied)
{
    rig_open("");
    for (size_t messages = 1; messages <= 2; messages++) {
        ask("POST", GRPC, messages * MESSAGE);
        reply(first, 200, "grpc-status: 3\n");
        assert_verdict(200, messages == 1 ? "failed" : "unknown", "not_retryable", 1);
    }
    rig_close();
}

TEST(a_grpc_call_is_hedged_though_its_message_came_after_its_head)
{
    rig_open(READS ", hedge: {after: 20ms}");
    request("POST", GRPC, 0, false);
    run();
    request_more(MESSAGE, true);
    pass(20 * MS);
    assert_true(second->request.is_whole && second->request.size == MESSAGE);
    answer(second, 200, GRPC, MESSAGE, false);
    answer_more(second, 0, "grpc-status: 0\n");
    run();
    assert_true(first->request.was_reset && rig.attempts[0].cancelled && rig.attempts[1].is_hedge);
    rig_close();
}

TEST(a_status_in_a_head_that_does_not_end_the_stream_leaves_the_verdict_to_the_end)
{
    rig_open(READS);
    ask("POST", GRPC, MESSAGE);
    reply(first, 200, "grpc-status: 14\n");
    answer(second, 200, GRPC "grpc-status: 14\n", 0, false);
    run();
    assert_true(got->has_head && !says(got, "respite-outcome:"));
    answer_more(second, 0, "");
    run();
    assert_verdict(200, "unknown", "unsafe", 2);
    rig_close();
}

/* ---- Keys ---- */

TEST(a_caller_must_not_repeat_a_doubtful_write_whose_key_we_made)
{
    rig_open("idempotency: {keys: send}, retry: {attempts: 1}");
    for (int is_ours = 0; is_ours < 2; is_ours++) {
        ask("POST", is_ours ? "" : KEY, 1);
        reply(first, 503, "");
        assert_int_equal(says(got, "x-should-retry: false"), is_ours);
        ask("POST", is_ours ? GRPC : GRPC KEY, MESSAGE);
        stream_breaks(first, PROXY_TROUBLE_BROKE);
        run();
        assert_true(says(got, is_ours ? "grpc-status: 2" : "grpc-status: 14"));
    }
    ask("POST", "", 1);
    reply(first, 429, "");
    assert_true(says(got, "respite-outcome: failed") && !says(got, "x-should-retry:"));
    rig_close();
}

TEST(a_second_message_under_enforce_is_refused_unsent)
{
    rig_open(ENFORCE);
    request("POST", GRPC KEY, MESSAGE + 1, false);
    run();
    assert_verdict(200, "failed", "not_retryable", 0);
    assert_true(says(got, "grpc-status: 12") && rig.stream_count == 0 && !rig.ticket);
    rig_close();
}

TEST(a_keyed_grpc_answer_settles_by_its_status)
{
    static const struct {
        const char *trailers;
        rsp_next_state next;
    } cases[] = {{"grpc-status: 0", RSP_NEXT_DONE},      {"grpc-status: 5", RSP_NEXT_DONE},
                 {"grpc-status: 16", RSP_NEXT_RELEASED}, {"grpc-status: 14", RSP_NEXT_UNKNOWN},
                 {"grpc-status: 8", RSP_NEXT_UNKNOWN},   {"cost: 1", RSP_NEXT_UNKNOWN}};
    rig_open(ENFORCE);
    for (size_t i = 0; i < RSP_COUNT(cases); i++) {
        ask_under_claim(GRPC KEY);
        answer(first, 200, GRPC, 0, false);
        run();
        answer_more(first, 0, cases[i].trailers);
        run();
        assert_false(got->has_head);
        assert_int_equal(rig.next, cases[i].next);
        ledger_agrees();
        run();
        assert_true(says(got, cases[i].trailers));
    }
    rig_close();
}

TEST(events_flow_as_they_are_recorded_and_their_end_waits_for_the_ledger)
{
    rig_open(ENFORCE);
    ask_under_claim(KEY);
    answer(first, 200, "content-type: text/event-stream; charset=utf-8\n", 7, false);
    run();
    assert_int_equal(got->size, 7);
    answer_more(first, 7, "");
    run();
    assert_true(rig.next == RSP_NEXT_DONE && rig.kept_answer && !got->is_whole);
    ledger_agrees();
    run();
    assert_true(got->is_whole && got->size == 14);

    ask_under_claim(KEY);
    answer(first, 200, "content-type: text/event-stream\n", 7, false);
    run();
    caller_leaves();
    run();
    answer_more(first, 7, "");
    run();
    assert_true(rig.is_settled && rig.next == RSP_NEXT_DONE && rig.kept_answer);
    ledger_agrees();
    rig_close();
}

TEST(a_timed_out_claim_listens_on_only_if_its_request_has_arrived)
{
    rig_open(ENFORCE ", timeout: {headers: 300ms}");
    ask_under_claim(KEY);
    respite_time asked = rig.loop.now;
    pass(1000 * MS);
    assert_verdict(504, "unknown", "unsafe", 1);
    assert_false(says(got, "x-should-retry:"));
    reply(first, 201, "");
    ledger_agrees();
    run();
    assert_true(rig.next == RSP_NEXT_DONE && rig.call.answered == asked + 300 * MS);

    ask_under_claim(KEY);
    pass(300 * MS);
    stream_breaks(first, PROXY_TROUBLE_UNPROCESSED);
    run();
    assert_true(rig.stream_count == 1 && rig.next == RSP_NEXT_RELEASED);
    ledger_agrees();
    run();

    ask_under_claim(KEY);
    first->is_undelivered = true;
    pass(300 * MS);
    assert_true(first->request.was_reset && rig.next == RSP_NEXT_UNKNOWN);
    ledger_agrees();
    rig_close();
}

TEST(an_answer_that_comes_just_before_a_drain_runs_out_is_stored_and_given)
{
    rig_open(ENFORCE);
    ask_under_claim(KEY);
    answer(first, 201, "", MESSAGE, true);
    proxy_exchanges_abort(&rig.exchanges);
    assert_true(rig.next == RSP_NEXT_DONE && rig.kept_answer);
    assert_true(got->status == 201 && got->is_whole && got->size == MESSAGE && rig.refused == 0);
    rig_close();
}

TEST(a_replay_is_sent_a_window_at_a_time_and_never_copied)
{
    static char stored[MAX_BODY];
    rig_open(ENFORCE);
    rig.reads_at_once = false;
    ask("POST", KEY, 1);
    rsp_reply replay = rsp_reply_of(RSP_DECISION_DONE);
    replay.replayed = true;
    replay.status = 201;
    replay.outcome = RESPITE_SUCCEEDED;
    replay.stored = (rsp_stored_answer){
        201, rsp_text_of(""), rsp_text_of("Content-Type: text/plain\r\n"), {stored, sizeof stored}};
    ledger_decides(replay);
    for (run(); !got->is_whole; run()) {
        assert_int_equal(got->unconsumed, PROXY_WINDOW);
        assert_true(rig.meter.used + rig.loop.memory.unreported < 16384);
        caller_reads(got->unconsumed);
    }
    assert_verdict(201, "succeeded", "ledger", 0);
    assert_true(got->size == MAX_BODY && says(got, "idempotent-replayed: true"));
    rig_close();
}

TEST(a_deadline_that_ends_the_wait_for_the_ledger_is_the_reason)
{
    rig_open(ENFORCE ", timeout: {ledger: 1s, margin: 10ms}");
    ask("POST", KEY "respite-timeout-ms: 300\n", 1);
    assert_ends_after(290 * MS);
    assert_verdict(503, "failed", "deadline", 0);
    ask("POST", KEY, 1);
    pass(10 * RESPITE_SECOND);
    assert_verdict(503, "failed", "ledger", 0);
    rig_close();
}

/* ---- Faults ---- */

TEST(a_delay_adds_to_the_real_answers_time)
{
    rig_open("fault: {share: 100%, delay: 300ms}");
    ask("GET", "", 0);
    pass(100 * MS);
    answer(first, 200, "", MESSAGE, true);
    assert_ends_after(300 * MS);
    assert_true(got->status == 200 && got->size == MESSAGE);
    assert_string_equal(rig.attempts[0].fault, "delay");
    rig_close();
}

TEST(a_made_up_status_or_a_lost_request_sends_nothing)
{
    rig_open("fault: {share: 100%, status: 429}");
    ask("POST", "", MESSAGE);
    pass(1000 * MS);
    assert_verdict(429, "failed", "attempts", 3);
    assert_true(rig.stream_count == 3 && !first->request.has_head && !second->request.has_head);
    assert_string_equal(rig.attempts[2].fault, "status");
    rig_close();

    rig_open("fault: {share: 100%, lose: request}");
    ask("POST", "", MESSAGE);
    assert_verdict(502, "unknown", "unsafe", 1);
    assert_false(first->request.has_head);
    assert_string_equal(rig.attempts[0].fault, "request");
    request("POST", GRPC, MESSAGE, false);
    run();
    assert_true(says(got, "grpc-status: 2"));
    rig_close();
}

TEST(a_lost_answer_was_really_given_and_leaves_its_key_unknown)
{
    rig_open(ENFORCE ", fault: {share: 100%, lose: answer}");
    ask_under_claim(KEY);
    assert_true(first->request.is_whole);
    reply(first, 201, "");
    ledger_agrees();
    run();
    assert_verdict(502, "unknown", "unsafe", 1);
    assert_int_equal(rig.next, RSP_NEXT_UNKNOWN);
    assert_string_equal(rig.attempts[0].fault, "answer");
    rig_close();
}

TEST(a_real_failure_is_not_marked_as_injected)
{
    rig_open("fault: {share: 100%, status: 500}, retry: {attempts: 1}");
    rig.connects_at_once = false;
    ask("POST", "", 1);
    stream_breaks(first, PROXY_TROUBLE_BROKE);
    run();
    assert_verdict(502, "failed", "attempts", 1);
    assert_null(rig.attempts[0].fault);
    rig_close();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_plain_request_allocates_nothing_and_takes_no_lock),
        cmocka_unit_test(bodies_stream_both_ways_within_their_windows),
        cmocka_unit_test(connect_is_refused_unsent),
        cmocka_unit_test(each_timeout_fires_at_its_time),
        cmocka_unit_test(the_caller_hears_503_a_margin_before_its_deadline),
        cmocka_unit_test(
            the_cutoff_is_the_attempts_deadline_and_a_sleeping_machine_does_not_extend_it),
        cmocka_unit_test(a_refused_stream_goes_elsewhere_once_for_free_and_is_never_unknown),
        cmocka_unit_test(a_refusal_after_an_answer_proves_nothing),
        cmocka_unit_test(a_retry_is_marked_in_one_baggage_header_and_names_its_own_span),
        cmocka_unit_test(within_a_retry_only_what_never_left_is_repeated),
        cmocka_unit_test(a_held_call_is_told_what_is_left_of_the_hint),
        cmocka_unit_test(the_log_names_once_what_would_have_allowed_a_retry),
        cmocka_unit_test(a_location_that_leads_to_the_endpoint_is_turned_back),
        cmocka_unit_test(trailers_only_stays_one_part_with_the_verdict),
        cmocka_unit_test(a_grpc_retry_waits_for_the_pushback_and_says_which_it_is),
        cmocka_unit_test(headers_commit_a_grpc_call_and_its_trailers_still_reach_the_breaker),
        cmocka_unit_test(a_grpc_deadline_covers_the_whole_stream),
        cmocka_unit_test(
            a_broken_grpc_stream_gets_a_status_between_messages_and_a_reset_inside_one),
        cmocka_unit_test(a_gateways_error_becomes_a_status_that_invites_no_unsafe_retry),
        cmocka_unit_test(a_refusal_after_a_second_message_was_perhaps_applied),
        cmocka_unit_test(a_grpc_call_is_hedged_though_its_message_came_after_its_head),
        cmocka_unit_test(
            a_status_in_a_head_that_does_not_end_the_stream_leaves_the_verdict_to_the_end),
        cmocka_unit_test(a_caller_must_not_repeat_a_doubtful_write_whose_key_we_made),
        cmocka_unit_test(a_second_message_under_enforce_is_refused_unsent),
        cmocka_unit_test(a_keyed_grpc_answer_settles_by_its_status),
        cmocka_unit_test(events_flow_as_they_are_recorded_and_their_end_waits_for_the_ledger),
        cmocka_unit_test(a_timed_out_claim_listens_on_only_if_its_request_has_arrived),
        cmocka_unit_test(an_answer_that_comes_just_before_a_drain_runs_out_is_stored_and_given),
        cmocka_unit_test(a_replay_is_sent_a_window_at_a_time_and_never_copied),
        cmocka_unit_test(a_deadline_that_ends_the_wait_for_the_ledger_is_the_reason),
        cmocka_unit_test(a_delay_adds_to_the_real_answers_time),
        cmocka_unit_test(a_made_up_status_or_a_lost_request_sends_nothing),
        cmocka_unit_test(a_lost_answer_was_really_given_and_leaves_its_key_unknown),
        cmocka_unit_test(a_real_failure_is_not_marked_as_injected),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
