/* The rules for keys, records and answers, with no database. */
#include "idempotency/record.h"

#include "base/units.h"
#include "ledger/tools.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include <cmocka.h>

#define TEXT(literal) ((rsp_text){(literal), sizeof(literal) - 1})
#define LINES(...) ((const char *const[]){__VA_ARGS__, NULL})
#define KEYED(...) LINES("Idempotency-Key: k", __VA_ARGS__)
#define MOST_HEADERS 12

static size_t split_lines(const char *const *lines, rsp_header headers[MOST_HEADERS])
{
    size_t count = 0;
    for (; lines[count]; count++) {
        rsp_text rest = rsp_text_of(lines[count]);
        headers[count].name = rsp_text_split(&rest, ':');
        headers[count].value = rsp_text_trim(rest);
    }
    return count;
}

typedef struct identified {
    rsp_decision decision;
    rsp_identity identity;
    char url[128];
} identified;

static identified identify_request(const char *settings, const char *method, const char *target,
                                   const char *const *lines, const char *body)
{
    respite_policy *policy = respite_policy_new(settings, NULL);
    assert_non_null(policy);
    rsp_header headers[MOST_HEADERS];
    rsp_keyed_request request = {rsp_text_of(method), rsp_text_of(target), headers,
                                 split_lines(lines, headers), rsp_text_of(body)};
    identified result = {0};
    result.decision = rsp_identify(policy, &request, &rsp_ledger_tools, &result.identity);
    if (result.identity.reconcile_url)
        snprintf(result.url, sizeof result.url, "%s", result.identity.reconcile_url);
    free(result.identity.reconcile_url);
    respite_policy_free(policy);
    return result;
}

static identified identify(const char *settings, const char *const *lines, const char *body)
{
    return identify_request(settings, "POST", "/pay", lines, body);
}

static bool same_fingerprint(identified a, identified b)
{
    return memcmp(a.identity.fingerprint, b.identity.fingerprint, RSP_DIGEST_SIZE) == 0;
}

static bool same_scope(identified a, identified b)
{
    return strcmp(a.identity.scope, b.identity.scope) == 0;
}

static void keys_are_ruled_on_before_any_database(void **state)
{
    (void)state;
    const char *optional = "idempotency.required=false";
    assert_int_equal(identify("", LINES("A: b"), "").decision, RSP_DECISION_NO_KEY);
    assert_int_equal(identify(optional, LINES("A: b"), "").decision, RSP_DECISION_PASS);
    assert_int_equal(identify(optional, LINES("Idempotency-Key:"), "").decision,
                     RSP_DECISION_BAD_KEY);
    assert_int_equal(identify("", KEYED("idempotency-key: k"), "").decision, RSP_DECISION_BAD_KEY);
    assert_int_equal(identify_request("", "PUT", "/", KEYED("A: b"), "").decision,
                     RSP_DECISION_PASS);
    assert_int_equal(identify_request("", "PATCH", "/", KEYED("A: b"), "").decision,
                     RSP_DECISION_CLAIM);
    assert_int_equal(identify("idempotency.max_body=4", KEYED("A: b"), "1234").decision,
                     RSP_DECISION_CLAIM);
    assert_int_equal(identify("idempotency.max_body=4", KEYED("A: b"), "12345").decision,
                     RSP_DECISION_TOO_LARGE);
}

static void the_fingerprint_covers_the_operation_and_no_more(void **state)
{
    (void)state;
    const char *const *lines = KEYED("Authorization: a", "Cookie: c");
    identified first = identify("", lines, "x");
    assert_true(same_fingerprint(
        first, identify("idempotency.bind=cookie,AUTHORIZATION,Cookie,X-Absent",
                        LINES("COOKIE: c", "Date: 1", "authorization: a", "Idempotency-Key: \"k\""),
                        "x")));
    assert_false(same_fingerprint(first, identify("", lines, "y")));
    assert_false(same_fingerprint(first, identify_request("", "PATCH", "/pay", lines, "x")));
    assert_false(same_fingerprint(first, identify_request("", "POST", "/pay?a", lines, "x")));
    assert_false(same_fingerprint(first, identify("", KEYED("Authorization: a"), "x")));
    assert_false(
        same_fingerprint(first, identify("", KEYED("Authorization: c", "Cookie: a"), "x")));
    assert_false(same_fingerprint(
        first, identify("", KEYED("Authorization: a", "Cookie: c", "Cookie: d"), "x")));
    assert_false(same_fingerprint(first, identify("", KEYED("Authorization: a"), "6:cookie1:c;x")));
}

/* The values are from sha256sum, of the bytes that identity.c describes. */
static void digests_are_those_of_format_1(void **state)
{
    (void)state;
    identified found =
        identify("idempotency.scope=X-Tenant", KEYED("X-Tenant: a", "Cookie: c"), "x");
    char hex[2 * RSP_DIGEST_SIZE + 1];
    for (size_t i = 0; i < RSP_DIGEST_SIZE; i++)
        snprintf(hex + 2 * i, 3, "%02x", found.identity.fingerprint[i]);
    assert_string_equal(hex, "216ea77dd2129d71cccd4da16e72e83fdee913f4ecb8a8251d56bebf38e7f941");
    assert_string_equal(found.identity.scope, "836501e69990183d068ed21dd9ddc674");

    char scope[RSP_SCOPE_SIZE];
    assert_true(rsp_scope_of_value(TEXT("a"), &rsp_ledger_tools, scope));
    assert_string_equal(scope, found.identity.scope);
}

static void scopes_keep_tenants_apart(void **state)
{
    (void)state;
    const char *two = "idempotency.scope=A,B";
    identified first = identify(two, KEYED("A: 1", "B: 23"), "");
    assert_true(same_scope(first, identify("idempotency.scope=b,a", KEYED("B: 23", "a: 1"), "")));
    assert_false(same_scope(first, identify(two, KEYED("A: 12", "B: 3"), "")));
    assert_false(same_scope(identify(two, KEYED("A: 1"), ""), identify(two, KEYED("B: 1"), "")));
    identified anonymous = identify(two, KEYED("C: 1"), "");
    assert_string_equal(anonymous.identity.scope, "");
}

static void ids_come_from_the_key_or_the_body(void **state)
{
    (void)state;
    static const char *const cases[][3] = {
        {"/id", "{\"id\": \"a/b c?\\u00e9\\u0000\"}", "a%2Fb%20c%3F%C3%A9%00"},
        {"/id", "{\"id\": -9007199254740993}", "-9007199254740993"},
        {"/id", "{\"big\": 18446744073709551615, \"id\": \"x\"}", "x"},
        {"/a~1b/1/~0", "{\"a/b\": [0, {\"~\": \"deep\"}]}", "deep"},
        {"/id", "{\"id\": 18446744073709551615}", NULL},
        {"/id", "{\"id\": \"a\", \"id\": \"b\"}", NULL},
        {"/id", "{\"id\": \"\"}", NULL},
        {"/id", "{\"id\": \"..\"}", NULL},
        {"/id", "{\"id\": 1.5}", NULL},
        {"/id", "{\"id\": null}", NULL},
        {"/id", "{\"other\": 1}", NULL},
        {"/id", "id=1", NULL},
        {"/id", "", NULL},
    };
    for (size_t i = 0; i < RSP_COUNT(cases); i++) {
        char settings[80];
        snprintf(settings, sizeof settings, "reconcile.url=http://h/{id} reconcile.id=%s",
                 cases[i][0]);
        identified found = identify(settings, KEYED("A: b"), cases[i][1]);
        assert_int_equal(found.decision, cases[i][2] ? RSP_DECISION_CLAIM : RSP_DECISION_NO_ID);
        if (cases[i][2])
            assert_string_equal(found.url + strlen("http://h/"), cases[i][2]);
    }
    identified by_key =
        identify("reconcile.url=http://h/{id}?k={id}", LINES("Idempotency-Key: {id}'"), "");
    assert_string_equal(by_key.url, "http://h/%7Bid%7D%27?k=%7Bid%7D%27");
}

static void a_record_gives_its_reply(void **state)
{
    (void)state;
    static const struct {
        const char *answer;
        rsp_state state;
        int status;
        respite_outcome outcome;
        bool same, replayed, forbids_retry;
    } cases[] = {
        {"201 \r\n\r\n", RSP_STATE_DONE, 422, RESPITE_UNKNOWN, false, false, true},
        {"", RSP_STATE_IN_FLIGHT, 422, RESPITE_UNKNOWN, false, false, true},
        {"", RSP_STATE_IN_FLIGHT, 409, RESPITE_UNKNOWN, true, false, false},
        {"201 \r\n\r\n", RSP_STATE_DONE, 201, RESPITE_SUCCEEDED, true, true, false},
        {"303 \r\n\r\n", RSP_STATE_DONE, 303, RESPITE_SUCCEEDED, true, true, false},
        {"402 \r\n\r\n", RSP_STATE_DONE, 402, RESPITE_FAILED, true, true, false},
        {"", RSP_STATE_DONE, 410, RESPITE_UNKNOWN, true, false, true},
        {"damaged", RSP_STATE_DONE, 410, RESPITE_UNKNOWN, true, false, true},
        {"500 \r\n\r\n", RSP_STATE_UNKNOWN, 500, RESPITE_UNKNOWN, true, true, true},
        {"", RSP_STATE_UNKNOWN, 502, RESPITE_UNKNOWN, true, false, true},
    };
    for (size_t i = 0; i < RSP_COUNT(cases); i++) {
        rsp_reply reply =
            rsp_decide_on_record(cases[i].state, cases[i].same, rsp_text_of(cases[i].answer));
        assert_int_equal(reply.status, cases[i].status);
        assert_int_equal(reply.outcome, cases[i].outcome);
        assert_int_equal(reply.replayed, cases[i].replayed);
        assert_int_equal(reply.forbids_retry, cases[i].forbids_retry);
        assert_int_equal(reply.retry_after > 0, reply.status == 409);
    }
}

static void a_problem_keeps_its_dependency_and_source_as_text(void **state)
{
    (void)state;
    respite_policy *policy = respite_policy_new("idempotency.source=/a\\b", NULL);
    rsp_reply reply = rsp_reply_of(RSP_DECISION_NO_KEY);
    rsp_rendered_reply rendered;
    assert_true(rsp_reply_render(&reply, policy, "a\"b\\c\n", &rendered));
    rsp_buffer found = {0};
    rsp_ledger_tools.json_id(rendered.answer.body, "/dependency", &found);
    rsp_ledger_tools.json_id(rendered.answer.body, "/outcome", &found);
    assert_string_equal(found.data, "a\"b\\c\nfailed");
    rsp_ledger_tools.json_id(rendered.answer.body, "/detail", &found);
    assert_non_null(strstr(found.data, " /a\\b "));
    rsp_buffer_free(&found);
    rsp_rendered_reply_free(&rendered);
    respite_policy_free(policy);
}

static void a_key_comes_from_its_source_for_its_methods(void **state)
{
    (void)state;
    const char *header = "idempotency.source=X-Delivery", *put = "idempotency.methods=PUT";
    identified found = identify(header, KEYED("x-delivery: d"), "");
    assert_string_equal(found.identity.key, "d");
    assert_int_equal(identify(header, KEYED("A: b"), "").decision, RSP_DECISION_NO_KEY);
    assert_int_equal(identify(put, KEYED("A: b"), "").decision, RSP_DECISION_PASS);
    assert_int_equal(identify_request(put, "PUT", "/", KEYED("A: b"), "").decision,
                     RSP_DECISION_CLAIM);

    static const struct {
        const char *body, *key;
        rsp_decision decision;
    } cases[] = {
        {"{\"id\": \"\\\"a, b\"}", "\"a, b", RSP_DECISION_CLAIM},
        {"{\"id\": 7}", "7", RSP_DECISION_CLAIM},
        {"{\"id\": null}", "", RSP_DECISION_PASS},
        {"id=7", "", RSP_DECISION_PASS},
        {"{\"id\": \"\"}", "", RSP_DECISION_BAD_KEY},
        {"{\"id\": \"a\\u0000\"}", "", RSP_DECISION_BAD_KEY},
        {"{\"id\": 1.5}", "", RSP_DECISION_BAD_KEY},
        {"{\"id\": 1, \"id\": 2}", "", RSP_DECISION_BAD_KEY},
        {"{\"id\": 1, \"cut\": \"\\ud83d\"}", "", RSP_DECISION_BAD_KEY},
        {"{\"id\": 1, \"rate\": NaN}", "", RSP_DECISION_BAD_KEY},
        {"\xef\xbb\xbf{\"id\": 1}", "", RSP_DECISION_BAD_KEY},
    };
    for (size_t i = 0; i < RSP_COUNT(cases); i++) {
        found = identify("idempotency.source=/id idempotency.required=false", KEYED("A: b"),
                         cases[i].body);
        assert_int_equal(found.decision, cases[i].decision);
        assert_string_equal(found.identity.key, cases[i].key);
    }
    assert_int_equal(identify("idempotency.source=/id", KEYED("A: b"), "{}").decision,
                     RSP_DECISION_NO_KEY);
}

static void a_refusal_that_invites_a_retry_frees_its_key(void **state)
{
    (void)state;
    const struct {
        const char *settings;
        const char *const *lines;
        int status;
        rsp_next_state next;
    } cases[] = {
        {"", LINES("A: b"), 409, RSP_NEXT_DONE},
        {"retry.on=409", LINES("A: b"), 409, RSP_NEXT_RELEASED},
        {"", LINES("X-Should-Retry: true"), 409, RSP_NEXT_RELEASED},
        {"", LINES("Retry-After: 3"), 423, RSP_NEXT_RELEASED},
        {"", LINES("Retry-After: 3", "X-Should-Retry: false"), 423, RSP_NEXT_DONE},
        {"", LINES("Retry-After: 1", "Respite-Outcome: unknown"), 409, RSP_NEXT_UNKNOWN},
        {"", LINES("Retry-After: 3"), 202, RSP_NEXT_DONE},
        {"retry.on=500", LINES("X-Should-Retry: true"), 500, RSP_NEXT_UNKNOWN},
        {"", LINES("Respite-Outcome: failed"), 502, RSP_NEXT_UNKNOWN},
        {"retry.trust_failed=true", LINES("Respite-Outcome: failed"), 502, RSP_NEXT_RELEASED},
        {"retry.trust_failed=true", LINES("Respite-Outcome: failed"), 402, RSP_NEXT_DONE},
    };
    for (size_t i = 0; i < RSP_COUNT(cases); i++) {
        respite_policy *policy = respite_policy_new(cases[i].settings, NULL);
        rsp_header headers[MOST_HEADERS];
        rsp_answer head;
        rsp_answer_init(&head, cases[i].status);
        for (size_t n = split_lines(cases[i].lines, headers); n-- > 0;)
            rsp_answer_read_header(&head, headers[n].name, headers[n].value);
        rsp_claim_ending ending = {.sent = true, .whole = true};
        rsp_claim_ending_read_head(&ending, policy, &head);
        assert_int_equal(rsp_next_state_of(policy, &ending), cases[i].next);
        respite_policy_free(policy);
    }
}

static void trailers_are_replayed_and_give_a_grpc_answer_its_outcome(void **state)
{
    (void)state;
    rsp_header headers[MOST_HEADERS], trailers[MOST_HEADERS];
    split_lines(LINES("content-type: application/grpc", "Respite-Trailer: grpc-status: 0"),
                headers);
    split_lines(LINES("grpc-status: 5", "Set-Cookie: a"), trailers);
    rsp_buffer encoded = {0};
    rsp_stored_answer_encode(&encoded, &(rsp_whole_answer){200, {0}, headers, 2, {0}, trailers, 2});
    rsp_reply reply = rsp_decide_on_record(RSP_STATE_DONE, true, rsp_buffer_text(&encoded));
    assert_int_equal(reply.outcome, RESPITE_FAILED);

    rsp_rendered_reply rendered;
    assert_true(rsp_reply_render(&reply, NULL, "pay", &rendered));
    assert_true(rendered.answer.header_count == 2 && rendered.answer.trailer_count == 1);
    assert_true(rsp_text_is(rendered.answer.headers[1].name, RSP_HEADER_REPLAYED));
    assert_true(rsp_text_is(rendered.answer.trailers[0].name, "grpc-status") &&
                rsp_text_is(rendered.answer.trailers[0].value, "5"));
    rsp_rendered_reply_free(&rendered);
    rsp_buffer_free(&encoded);
}

static void an_ending_gives_its_next_state(void **state)
{
    (void)state;
    static const struct {
        rsp_claim_ending ending;
        rsp_next_state next;
    } cases[] = {
        {{0}, RSP_NEXT_RELEASED},
        {{.sent = true}, RSP_NEXT_UNKNOWN},
        {{true, 201, .whole = true}, RSP_NEXT_DONE},
        {{true, 201, .whole = false}, RSP_NEXT_UNKNOWN},
        {{true, 201, .outcome_unknown = true, .whole = true}, RSP_NEXT_UNKNOWN},
        {{true, 429, .outcome_unknown = true, .whole = true}, RSP_NEXT_UNKNOWN},
        {{true, 302, .whole = true}, RSP_NEXT_DONE},
        {{true, 402, .whole = true}, RSP_NEXT_DONE},
        {{true, 408, .whole = true}, RSP_NEXT_DONE},
        {{true, 500, .whole = true}, RSP_NEXT_UNKNOWN},
        {{true, 503, .whole = true}, RSP_NEXT_RELEASED},
        {{true, 429, .whole = false}, RSP_NEXT_RELEASED},
        {{true, 301, .whole = true}, RSP_NEXT_RELEASED},
        {{true, 307, .whole = true}, RSP_NEXT_RELEASED},
        {{true, 308, .whole = true}, RSP_NEXT_RELEASED},
        {{true, 401, .whole = true}, RSP_NEXT_RELEASED},
        {{true, 403, .whole = true}, RSP_NEXT_RELEASED},
        {{true, 200, .whole = true, .redirected = true}, RSP_NEXT_DONE},
        {{true, 401, .whole = true, .redirected = true}, RSP_NEXT_UNKNOWN},
        {{.redirected = true}, RSP_NEXT_UNKNOWN},
    };
    respite_policy *policy = respite_policy_new("retry.unapplied=429,503 timeout.total=5s", NULL);
    for (size_t i = 0; i < RSP_COUNT(cases); i++)
        assert_int_equal(rsp_next_state_of(policy, &cases[i].ending), cases[i].next);
    assert_int_equal(rsp_lease(policy), 7 * RESPITE_SECOND);
    assert_false(rsp_next_state_keeps_answer(RSP_NEXT_UNKNOWN, 200));
    respite_policy_free(policy);
}

static void an_answer_is_stored_without_cookies_or_framing(void **state)
{
    (void)state;
    rsp_header headers[MOST_HEADERS];
    size_t count = split_lines(LINES("Link: <a>; t=\"x: y\"", "set-cookie: s=1", "X-Hop: 1",
                                     "Connection: close, x-hop", "Content-Length: 9", "Link: <b>",
                                     "Transfer-Encoding: chunked", "Respite-Outcome: failed",
                                     "Empty:", "Bad Name: 1", "Split: a\r\nb"),
                               headers);
    rsp_whole_answer answer = {201, TEXT("Made"), headers, count, TEXT("\r\n\r\n\0\xff")};
    rsp_buffer encoded = {0};
    rsp_stored_answer_encode(&encoded, &answer);
    rsp_text expected =
        TEXT("201 Made\r\nLink: <a>; t=\"x: y\"\r\nLink: <b>\r\nEmpty: \r\n\r\n\r\n\r\n\0\xff");
    assert_int_equal(encoded.size, expected.size);
    assert_memory_equal(encoded.data, expected.data, expected.size);

    rsp_stored_answer stored;
    rsp_header first;
    assert_true(rsp_stored_answer_decode(rsp_buffer_text(&encoded), &stored));
    assert_true(stored.status == 201 && rsp_text_is(stored.phrase, "Made"));
    assert_int_equal(stored.body.size, answer.body.size);
    assert_memory_equal(stored.body.data, answer.body.data, answer.body.size);
    assert_true(rsp_stored_header_next(&stored.headers, &first));
    assert_true(rsp_text_is(first.name, "Link") && rsp_text_is(first.value, "<a>; t=\"x: y\""));
    rsp_buffer_free(&encoded);
}

static void a_damaged_answer_is_not_replayed(void **state)
{
    (void)state;
    static const char *const damaged[] = {
        "",
        "200 OK\r\n",
        "200\r\n\r\n",
        "101 Switching\r\n\r\n",
        "2x0 OK\r\n\r\n",
        "200 O\nK\r\n\r\n",
        "200 OK\r\nNo colon\r\n\r\n",
        "200 OK\r\nA: b\nC: d\r\n\r\n",
        "200 OK\r\nContent-Length: 0\r\n\r\nbody",
    };
    rsp_stored_answer stored;
    for (size_t i = 0; i < RSP_COUNT(damaged); i++)
        assert_false(rsp_stored_answer_decode(rsp_text_of(damaged[i]), &stored));
}

static void only_a_late_absence_frees_a_key(void **state)
{
    (void)state;
    rsp_statuses absent = {0};
    assert_int_equal(rsp_reconcile_verdict(404, &absent, 10, 99), RSP_NEXT_UNKNOWN);
    rsp_statuses_add(&absent, 404);
    assert_int_equal(rsp_reconcile_verdict(404, &absent, 10, 9), RSP_NEXT_UNKNOWN);
    assert_int_equal(rsp_reconcile_verdict(404, &absent, 10, 10), RSP_NEXT_RELEASED);
    assert_int_equal(rsp_reconcile_verdict(204, &absent, 10, 0), RSP_NEXT_DONE);
    assert_int_equal(rsp_reconcile_verdict(302, &absent, 10, 99), RSP_NEXT_UNKNOWN);
    assert_int_equal(rsp_reconcile_verdict(0, &absent, 10, 99), RSP_NEXT_UNKNOWN);
}

static void credentials_follow_the_origin(void **state)
{
    (void)state;
    const char *pattern = "https://pay.test/a/{id}/b?c={id}";
    assert_int_equal(rsp_reconcile_fit(pattern, "https://pay.test/a/x%2F/b?c=x%2F"), 2);
    assert_int_equal(rsp_reconcile_fit(pattern, "https://pay.test/a/x/y/b?c=x/y"), 1);
    assert_int_equal(rsp_reconcile_fit(pattern, "https://PAY.test/"), 1);
    assert_int_equal(rsp_reconcile_fit(pattern, "http://pay.test/a/x/b?c=x"), 0);
    assert_int_equal(rsp_reconcile_fit(pattern, "https://pay.test.other/a/x/b?c=x"), 0);
    assert_int_equal(rsp_reconcile_fit(pattern, "https://pay.test:8/a/x/b?c=x"), 0);
}

static void the_protocol_follows_the_origin_too(void **state)
{
    (void)state;
    respite_policy *policy = respite_policy_new("url=http://a:1,http://b/v1 protocol=http2", NULL);
    assert_int_equal(rsp_reconcile_protocol(policy, "http://b/{id}"), RSP_PROTOCOL_HTTP2);
    assert_int_equal(rsp_reconcile_protocol(policy, "http://a/{id}"), RSP_PROTOCOL_AUTO);
    respite_policy_free(policy);
}

static void queries_back_off_to_ten_minutes(void **state)
{
    (void)state;
    rsp_random random = {1};
    assert_int_equal(rsp_reconcile_pause(RESPITE_SECOND, 0, &random), RESPITE_SECOND);
    for (int i = 0; i < 100; i++) {
        assert_in_range(rsp_reconcile_pause(RESPITE_SECOND, 3, &random), 4 * RESPITE_SECOND,
                        8 * RESPITE_SECOND);
        assert_in_range(rsp_reconcile_pause(RESPITE_SECOND, 100000, &random), 5 * RSP_MINUTE,
                        10 * RSP_MINUTE);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(keys_are_ruled_on_before_any_database),
        cmocka_unit_test(the_fingerprint_covers_the_operation_and_no_more),
        cmocka_unit_test(digests_are_those_of_format_1),
        cmocka_unit_test(scopes_keep_tenants_apart),
        cmocka_unit_test(ids_come_from_the_key_or_the_body),
        cmocka_unit_test(a_record_gives_its_reply),
        cmocka_unit_test(a_problem_keeps_its_dependency_and_source_as_text),
        cmocka_unit_test(a_key_comes_from_its_source_for_its_methods),
        cmocka_unit_test(a_refusal_that_invites_a_retry_frees_its_key),
        cmocka_unit_test(trailers_are_replayed_and_give_a_grpc_answer_its_outcome),
        cmocka_unit_test(an_ending_gives_its_next_state),
        cmocka_unit_test(an_answer_is_stored_without_cookies_or_framing),
        cmocka_unit_test(a_damaged_answer_is_not_replayed),
        cmocka_unit_test(only_a_late_absence_frees_a_key),
        cmocka_unit_test(credentials_follow_the_origin),
        cmocka_unit_test(the_protocol_follows_the_origin_too),
        cmocka_unit_test(queries_back_off_to_ten_minutes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
