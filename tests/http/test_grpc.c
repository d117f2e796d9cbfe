/* What gRPC's codes, timeouts and pushback mean. */
#include "engine/rig.h"

#include "http/grpc.h"

#define BY_METHOD "retry.methods=POST"

static rsp_grpc_answer answer_of(int http_status, const char *fields)
{
    rsp_grpc_answer answer;
    rsp_grpc_answer_init(&answer, http_status);
    for (rsp_text rest = rsp_text_of(fields); rest.size > 0;) {
        rsp_text value = rsp_text_split(&rest, '\n');
        rsp_text name = rsp_text_split(&value, ':');
        rsp_grpc_answer_read_field(&answer, name, rsp_text_trim(value));
    }
    return answer;
}

static rsp_grpc_attempt keyed_attempt(const char *settings)
{
    rig_open(settings);
    rsp_request_traits traits = {rsp_text_of("POST"), .has_key = true};
    return (rsp_grpc_attempt){rsp_grpc_classify(respite_dependency_policy(dependency), &traits),
                              .time_left = SECOND};
}

static respite_ending judge_first(const rsp_grpc_attempt *attempt, const rsp_grpc_answer *answer)
{
    respite_call call;
    begin_attempt(&call, attempt->request.flags);
    respite_ending ending = rsp_grpc_judge(&call, attempt, answer);
    respite_end(&call);
    return ending;
}

static void content_types(void **state)
{
    (void)state;
    const char *const grpc[] = {"application/grpc", "application/grpc+proto", "Application/GRPC",
                                "application/grpc; charset=utf-8"};
    const char *const others[] = {"", "application/grp", "application/grpc-web",
                                  "application/grpc-web+proto", "application/json"};
    for (size_t i = 0; i < RSP_COUNT(grpc); i++)
        assert_true(rsp_is_grpc(rsp_text_of(grpc[i])));
    for (size_t i = 0; i < RSP_COUNT(others); i++)
        assert_false(rsp_is_grpc(rsp_text_of(others[i])));
}

static void only_a_call_that_is_repeatable_by_method_is_hedged(void **state)
{
    (void)state;
    assert_int_equal(keyed_attempt("").request.flags, RSP_KEYED);
    assert_int_equal(keyed_attempt("idempotency.keys=send").request.flags,
                     RSP_KEYED | RESPITE_REPEATABLE);
    assert_int_equal(keyed_attempt(BY_METHOD).request.flags,
                     RSP_KEYED | RESPITE_REPEATABLE | RESPITE_HEDGEABLE);
}

static void a_timeout_reads_back_as_no_more_than_it_was(void **state)
{
    (void)state;
    assert_string_equal(rsp_grpc_show_timeout(30 * RSP_MINUTE).text, "1800000m");
    assert_string_equal(rsp_grpc_show_timeout(2 * RSP_DAY).text, "172800S");
    assert_string_equal(rsp_grpc_show_timeout(-SECOND).text, "1m");
    for (respite_time wait = RESPITE_NEVER; wait >= SECOND; wait = wait / 10 * 7) {
        respite_time read = rsp_header_timeout(rsp_text_of("grpc-timeout"),
                                               rsp_text_of(rsp_grpc_show_timeout(wait).text));
        assert_in_range(read, wait - wait / 1000, wait);
        assert_true(read != RESPITE_NEVER);
    }
}

static void messages_are_counted_however_they_are_cut(void **state)
{
    (void)state;
    char body[5 + 5 + 300 + 5 + 1] = {0, 0, 0, 0, 0, 1, 0, 0, 1, 44, [314] = 1};
    for (size_t step = 1; step <= sizeof body; step++) {
        rsp_grpc_messages messages = {0};
        for (size_t at = 0; at < sizeof body; at += step) {
            size_t end = at + step < sizeof body ? at + step : sizeof body;
            rsp_grpc_count_messages(&messages, (rsp_text){body + at, end - at});
            assert_int_equal(messages.begun, 1 + (end > 5) + (end > 310));
        }
        assert_int_equal(messages.left, 0);
    }
}

static void each_code_has_its_facts(void **state)
{
    (void)state;
    const unsigned refused = RESPITE_FACT_WELL;
    const unsigned failed = RESPITE_FACT_PERHAPS | RESPITE_FACT_ILL;
    const unsigned facts[] = {
        [RSP_GRPC_OK] = RESPITE_FACT_WELL,
        [RSP_GRPC_CANCELLED] = RESPITE_FACT_PERHAPS,
        [RSP_GRPC_UNKNOWN] = failed,
        [RSP_GRPC_INVALID_ARGUMENT] = refused,
        [RSP_GRPC_DEADLINE_EXCEEDED] = failed | RSP_FACT_DEADLINE_PASSED_ON,
        [RSP_GRPC_NOT_FOUND] = refused,
        [RSP_GRPC_ALREADY_EXISTS] = refused,
        [RSP_GRPC_PERMISSION_DENIED] = refused,
        [RSP_GRPC_RESOURCE_EXHAUSTED] = RESPITE_FACT_PERHAPS | RESPITE_FACT_THROTTLED,
        [RSP_GRPC_FAILED_PRECONDITION] = refused,
        [RSP_GRPC_ABORTED] = refused,
        [RSP_GRPC_OUT_OF_RANGE] = refused,
        [RSP_GRPC_UNIMPLEMENTED] = refused,
        [RSP_GRPC_INTERNAL] = failed,
        [RSP_GRPC_UNAVAILABLE] = failed | RESPITE_FACT_TRANSIENT,
        [RSP_GRPC_DATA_LOSS] = failed,
        [RSP_GRPC_UNAUTHENTICATED] = refused,
    };
    for (rsp_grpc_code code = 0; code < (rsp_grpc_code)RSP_COUNT(facts); code++) {
        rsp_grpc_attempt attempt = keyed_attempt("");
        rsp_grpc_answer answer = answer_of(200, "");
        answer.code = code;
        respite_ending ending = judge_first(&attempt, &answer);
        assert_int_equal(ending.facts, facts[code]);
        assert_int_equal(ending.failure == RESPITE_FAILURE_NONE, code == RSP_GRPC_OK);
        attempt.streamed = true;
        assert_int_equal((judge_first(&attempt, &answer).facts & RESPITE_FACT_PERHAPS) != 0,
                         code != RSP_GRPC_OK);
    }
}

typedef struct exchange {
    const char *settings;
    const char *fields;
    int http_status;
    unsigned attempts;
    respite_outcome outcome;
    respite_reason reason;
} exchange;

/* Every attempt gets the same answer. */
static void play_exchange(const exchange *each)
{
    rsp_grpc_attempt attempt = keyed_attempt(each->settings);
    rsp_grpc_answer answer = answer_of(each->http_status, each->fields);
    respite_call call;
    begin_attempt(&call, attempt.request.flags);
    for (unsigned number = 1; number <= each->attempts; number++) {
        respite_ending ending = rsp_grpc_judge(&call, &attempt, &answer);
        respite_finish(&call, 0, &ending, now);
        if (number < each->attempts)
            sleep_and_retry(&call);
    }
    assert_stopped(&call, each->outcome, each->reason);
}

static void answers(void **state)
{
    (void)state;
    const char *const send = "idempotency.keys=send";
    const char *const unapplied = "grpc.unapplied=UNAVAILABLE";
    const respite_outcome unknown = RESPITE_UNKNOWN;
    const respite_reason final = RESPITE_REASON_NOT_RETRYABLE;
    const respite_reason spent = RESPITE_REASON_ATTEMPTS;
    const respite_reason told = RESPITE_REASON_TOLD_NOT_TO;
    const exchange cases[] = {
        {"", "grpc-status: 0\ngrpc-retry-pushback-ms: -1", 200, 1, RESPITE_SUCCEEDED,
         RESPITE_REASON_OK},
        {"", "grpc-status: 5", 200, 1, RESPITE_FAILED, final},
        {"", "grpc-status: 14", 200, 1, unknown, RESPITE_REASON_UNSAFE},
        {"", "", 200, 1, unknown, final},
        {"", "", 404, 1, unknown, final},
        {"", "grpc-status: OK", 200, 1, unknown, final},
        {"", "grpc-status: 99", 200, 1, unknown, final},
        {"", "grpc-status: 5\ngrpc-status: 0\ngrpc-status: 0", 200, 1, unknown, final},
        {"", "grpc-status: 5\nrespite-outcome: unknown", 200, 1, unknown, final},
        {"", "grpc-status: 0\nrespite-outcome: unknown", 200, 1, unknown, final},
        {"grpc.retry_on=ABORTED", "grpc-status: 10", 200, 3, RESPITE_FAILED, spent},
        {unapplied, "grpc-status: 14", 200, 3, RESPITE_FAILED, spent},
        {unapplied, "", 503, 1, unknown, RESPITE_REASON_UNSAFE},
        {"retry.trust_failed=true", "grpc-status: 14\nrespite-outcome: failed", 200, 3,
         RESPITE_FAILED, spent},
        {BY_METHOD, "", 503, 3, unknown, spent},
        {BY_METHOD " retry.on=500", "grpc-status: 13", 200, 1, unknown, final},
        {BY_METHOD, "grpc-status: 14\ngrpc-retry-pushback-ms: -1", 200, 1, unknown, told},
        {BY_METHOD, "grpc-status: 14\ngrpc-retry-pushback-ms: soon", 200, 1, unknown, told},
        {BY_METHOD, "grpc-status: 14\ngrpc-retry-pushback-ms: 60000", 200, 1, unknown,
         RESPITE_REASON_RETRY_AFTER},
        {send, "grpc-status: 10", 200, 1, RESPITE_FAILED, final},
        {send, "grpc-status: 10\ngrpc-retry-pushback-ms: 0", 200, 3, unknown, spent},
    };
    for (size_t i = 0; i < RSP_COUNT(cases); i++)
        play_exchange(&cases[i]);
}

static void the_dependencys_timer_counts_as_ours_when_both_are_due(void **state)
{
    (void)state;
    const unsigned ours = RESPITE_FACT_TIMED_OUT | RESPITE_FACT_TRANSIENT;
    rsp_grpc_attempt attempt = keyed_attempt(BY_METHOD);
    rsp_grpc_answer answer = answer_of(200, "grpc-status: 4");
    assert_int_equal(judge_first(&attempt, &answer).facts & ours, 0);
    attempt.time_left = MS;
    assert_int_equal(judge_first(&attempt, &answer).facts & ours, ours);
}

static void a_key_in_doubt_is_never_called_unavailable(void **state)
{
    (void)state;
    assert_int_equal(rsp_grpc_code_of_refusal(502), RSP_GRPC_UNKNOWN);
    assert_int_equal(rsp_grpc_code_of_refusal(410), RSP_GRPC_UNKNOWN);
}

static void a_message_is_percent_encoded_and_bounded(void **state)
{
    (void)state;
    assert_string_equal(rsp_grpc_show_message(rsp_text_of("100% caf\xc3\xa9\r\n ")).text,
                        "100%25 caf%C3%A9%0D%0A");
    char line_ends[1000];
    memset(line_ends, '\n', sizeof line_ends);
    assert_int_equal(strlen(rsp_grpc_show_message((rsp_text){line_ends, sizeof line_ends}).text),
                     510);
}

static void only_serving_is_healthy(void **state)
{
    (void)state;
    assert_true(rsp_grpc_is_serving((rsp_text){"\0\0\0\0\2\x08\1", 7}));
    assert_false(rsp_grpc_is_serving((rsp_text){"\0\0\0\0\2\x08\2", 7}));
    assert_false(rsp_grpc_is_serving(RSP_GRPC_HEALTH_REQUEST));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(content_types),
        RIG_TEST(only_a_call_that_is_repeatable_by_method_is_hedged),
        RIG_TEST(a_timeout_reads_back_as_no_more_than_it_was),
        RIG_TEST(messages_are_counted_however_they_are_cut),
        RIG_TEST(each_code_has_its_facts),
        RIG_TEST(answers),
        RIG_TEST(the_dependencys_timer_counts_as_ours_when_both_are_due),
        RIG_TEST(a_key_in_doubt_is_never_called_unavailable),
        RIG_TEST(a_message_is_percent_encoded_and_bounded),
        RIG_TEST(only_serving_is_healthy),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
