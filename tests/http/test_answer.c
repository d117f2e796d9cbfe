/* The failure map and the server's hints. */
#include "engine/rig.h"

#include "http/answer.h"
#include "http/names.h"

#define LATER "Date: Tue, 01 Jan 2030 00:00:00 GMT\n"
#define SENT "Date: Sun, 06 Nov 1994 08:49:37 GMT\n"

static rsp_answer answer_of(int code, const char *headers)
{
    rsp_answer answer;
    rsp_answer_init(&answer, code);
    for (rsp_text rest = rsp_text_of(headers); rest.size > 0;) {
        rsp_text value = rsp_text_split(&rest, '\n');
        rsp_text name = rsp_text_split(&value, ':');
        rsp_answer_read_header(&answer, name, rsp_text_trim(value));
    }
    return answer;
}

static void hints(void **state)
{
    (void)state;
    const struct {
        const char *headers;
        respite_time wait;
    } cases[] = {
        {"Retry-After: 2", 2 * SECOND},
        {"retry-after: 0.503", 503 * MS},
        {"Retry-After-Ms: 400", 400 * MS},
        {"Retry-After: 1\nRetry-After: 3\nRetry-After-Ms: 5", 3 * SECOND},
        {"Retry-After: 1, 3", 3 * SECOND},
        {"Retry-After: 999999999999999999999999", RESPITE_NEVER},
        {SENT "Retry-After: Sun, 06 Nov 1994 08:49:39 GMT", 2 * SECOND},
        {SENT "Retry-After: Sunday, 06-Nov-94 08:49:39 GMT", 2 * SECOND},
        {"Retry-After: Sun Nov  6 08:49:39 1994\n" SENT, 2 * SECOND},
        {SENT "Retry-After: 1, Sun, 06 Nov 1994 08:49:39 GMT, 0", 2 * SECOND},
        {SENT "Retry-After: Fri, 31 Dec 9999 23:59:59 GMT", RESPITE_NEVER},
        {SENT "Retry-After: Sun, 06 Nov 1994 08:49:30 GMT", -1},
        {"Retry-After: Sun, 06 Nov 1994 08:49:39 GMT", -1},
        {SENT "Retry-After: Sun, 06 Nov 1994 08:49:39 JST", -1},
        {"Retry-After: -1\nRetry-After: 1m0s\nRetry-After: NaN\nRetry-After: 1e3\nRetry-After:",
         -1},
    };
    for (size_t i = 0; i < RSP_COUNT(cases); i++) {
        rsp_answer answer = answer_of(503, cases[i].headers);
        if (rsp_answer_retry_after(&answer) != cases[i].wait)
            fail_msg("%s", cases[i].headers);
    }
    assert_int_equal(answer_of(200, "Keep-Alive: max=9, timeout=5").server_idle, 5 * SECOND);
}

static void rate_limit_headers_are_hints_once_none_remain(void **state)
{
    (void)state;
    const struct {
        int status, judged_as;
        const char *headers;
        respite_time wait;
    } cases[] = {
        {429, 429, "RateLimit: \"day\";r=9;t=900, \"burst\";r=0;t=3", 3 * SECOND},
        {429, 429, "RateLimit: \"a\";r=0;t=9\nRateLimit: \"b\";r=0;t=3", 9 * SECOND},
        {429, 429, "RateLimit: limit=10, remaining=0, reset=5", 5 * SECOND},
        {429, 429, "RateLimit-Reset: 7", 7 * SECOND},
        {429, 429, "RateLimit-Reset: 7\nRetry-After: 1", SECOND},
        {429, 429, "X-RateLimit-Reset: 1.5", 1500 * MS},
        {429, 429, "x-ratelimit-reset-requests: 6m0s\nx-ratelimit-remaining-requests: 0",
         360 * SECOND},
        {429, 429, "x-ratelimit-reset-requests: 6m0s\nx-ratelimit-remaining-requests: 5", -1},
        {429, 429, "RateLimit: r\nRateLimit-Reset: soon\nX-RateLimit-Reset: -1", -1},
        {403, 429, LATER "X-RateLimit-Remaining: 0\nX-RateLimit-Reset: 1893456002", 2 * SECOND},
        {403, 429, LATER "X-RateLimit-Remaining: 0\nX-RateLimit-Reset: 1893456000250", 250 * MS},
        {403, 429, LATER "X-RateLimit-Remaining: 0\nX-RateLimit-Reset: 1893455000", 0},
        {403, 403, LATER "X-RateLimit-Remaining: 7\nX-RateLimit-Reset: 1893456002", -1},
        {403, 403, "RateLimit-Reset: 7", -1},
        {403, 429, "Retry-After: 1", SECOND},
        {503, 503, "RateLimit: \"a\";r=0;t=9", -1},
    };
    for (size_t i = 0; i < RSP_COUNT(cases); i++) {
        rsp_answer answer = answer_of(cases[i].status, cases[i].headers);
        if (rsp_answer_retry_after(&answer) != cases[i].wait ||
            rsp_answer_status(&answer) != cases[i].judged_as)
            fail_msg("%d %s", cases[i].status, cases[i].headers);
    }
}

static void baggage_marks_a_retry(void **state)
{
    (void)state;
    const rsp_text name = rsp_text_of("Baggage");
    assert_true(rsp_header_marks_retry(name, rsp_text_of(RSP_BAGGAGE_RETRY)));
    assert_true(rsp_header_marks_retry(name, rsp_text_of("a=b;c , respite.retry = 1 ;x=y")));
    assert_false(rsp_header_marks_retry(name, rsp_text_of("a=b;respite.retry=1")));
    assert_false(rsp_header_marks_retry(name, rsp_text_of("no.respite.retry=1,respite.retry=10")));
    assert_false(rsp_header_marks_retry(rsp_text_of("Cookie"), rsp_text_of(RSP_BAGGAGE_RETRY)));
}

typedef struct exchange {
    const char *settings, *method;
    int status;
    const char *headers;
    unsigned attempts;
    respite_outcome outcome;
    respite_reason reason;
    bool forbids_retry;
} exchange;

/* Every request has a key, and every attempt gets the same answer. */
static void play_exchange(const exchange *each)
{
    rig_open(each->settings);
    rsp_request_traits traits = {rsp_text_of(each->method), .has_key = true};
    rsp_request_class request =
        rsp_classify_request(respite_dependency_policy(dependency), &traits);
    rsp_answer answer = answer_of(each->status, each->headers);
    respite_call call;
    begin_attempt(&call, request.flags);
    for (unsigned attempt = 1; attempt <= each->attempts; attempt++) {
        respite_ending ending = rsp_judge_answer(&call, request, &answer);
        respite_finish(&call, 0, &ending, now);
        if (attempt < each->attempts)
            sleep_and_retry(&call);
    }
    assert_stopped(&call, each->outcome, each->reason);
    assert_int_equal(rsp_forbids_retry(&call, each->outcome), each->forbids_retry);
}

static void statuses(void **state)
{
    (void)state;
    const char *const send = "idempotency.keys=send";
    const char *const trust = "retry.trust_failed=true";
    const respite_reason final = RESPITE_REASON_NOT_RETRYABLE;
    const respite_reason spent = RESPITE_REASON_ATTEMPTS;
    const exchange cases[] = {
        {"", "GET", 301, "", 1, RESPITE_SUCCEEDED, RESPITE_REASON_OK, false},
        {"", "GET", 500, "", 1, RESPITE_FAILED, final, false},
        {"", "GET", 500, "X-Should-Retry: true", 3, RESPITE_FAILED, spent, true},
        {"", "GET", 503, "Stripe-Should-Retry: false", 1, RESPITE_FAILED,
         RESPITE_REASON_TOLD_NOT_TO, true},
        {"", "GET", 503, "Retry-After: 60", 1, RESPITE_FAILED, RESPITE_REASON_RETRY_AFTER, false},
        {"", "PUT", 503, "", 3, RESPITE_UNKNOWN, spent, true},
        {"", "POST", 303, "", 1, RESPITE_SUCCEEDED, RESPITE_REASON_OK, false},
        {"", "POST", 307, "X-Should-Retry: true", 1, RESPITE_FAILED, final, false},
        {"", "POST", 400, "", 1, RESPITE_FAILED, final, false},
        {"", "POST", 429, "", 3, RESPITE_FAILED, spent, true},
        {"", "POST", 500, "", 1, RESPITE_UNKNOWN, final, true},
        {"", "POST", 503, "X-Should-Retry: true", 1, RESPITE_UNKNOWN, RESPITE_REASON_UNSAFE, true},
        {"", "POST", 429, "Respite-Outcome: unknown", 1, RESPITE_UNKNOWN, RESPITE_REASON_UNSAFE,
         true},
        {"", "POST", 200, "Respite-Outcome: unknown", 1, RESPITE_UNKNOWN, final, true},
        {"", "POST", 409, "Retry-After: 0", 1, RESPITE_FAILED, final, false},
        {"retry.unapplied=503", "POST", 503, "", 3, RESPITE_FAILED, spent, true},
        {"", "POST", 403, "Retry-After: 0", 3, RESPITE_FAILED, spent, true},
        {"retry.on=403", "POST", 403, "Retry-After: 0", 3, RESPITE_FAILED, spent, true},
        {"", "POST", 502, "Respite-Outcome: failed", 1, RESPITE_UNKNOWN, RESPITE_REASON_UNSAFE,
         true},
        {trust, "POST", 502, "Respite-Outcome: failed", 3, RESPITE_FAILED, spent, true},
        {trust, "POST", 502, "Respite-Outcome: failed, unknown", 1, RESPITE_UNKNOWN,
         RESPITE_REASON_UNSAFE, true},
        {trust, "POST", 502, "", 1, RESPITE_UNKNOWN, RESPITE_REASON_UNSAFE, true},
        {send, "POST", 503, "", 3, RESPITE_UNKNOWN, spent, true},
        {send, "POST", 409, "", 1, RESPITE_FAILED, final, false},
        {send, "POST", 409, "Retry-After: 0", 3, RESPITE_UNKNOWN, spent, true},
    };
    for (size_t i = 0; i < RSP_COUNT(cases); i++)
        play_exchange(&cases[i]);
}

static void only_a_failure_before_the_first_byte_is_free_of_doubt(void **state)
{
    (void)state;
    for (respite_failure failure = RESPITE_FAILURE_DNS; failure <= RESPITE_FAILURE_BODY;
         failure++) {
        for (rsp_cause cause = RSP_CAUSE_BROKE; cause <= RSP_CAUSE_OURS; cause++) {
            bool perhaps = rsp_judge_failure(failure, cause).facts & RESPITE_FACT_PERHAPS;
            assert_int_equal(perhaps, failure > RESPITE_FAILURE_TLS);
        }
    }
}

static void a_write_is_not_sent_again_after_a_redirect(void **state)
{
    (void)state;
    rig_open("");
    respite_call call;
    begin_attempt(&call, RESPITE_REPEATABLE);
    respite_ending ending = rsp_judge_failure(RESPITE_FAILURE_CONNECT, RSP_CAUSE_BROKE);
    rsp_judge_after_redirect((rsp_request_class){.flags = RESPITE_REPEATABLE}, &ending);
    respite_finish(&call, 0, &ending, now);
    assert_stopped(&call, RESPITE_UNKNOWN, RESPITE_REASON_UNSAFE);
    assert_int_equal(rsp_gateway_status(&call, &ending), 502);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(hints),
        RIG_TEST(rate_limit_headers_are_hints_once_none_remain),
        RIG_TEST(baggage_marks_a_retry),
        RIG_TEST(statuses),
        RIG_TEST(only_a_failure_before_the_first_byte_is_free_of_doubt),
        RIG_TEST(a_write_is_not_sent_again_after_a_redirect),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
