/* Which bodies are the same under `idempotency.match`. */
#include "idempotency/content.h"

#include "ledger/tools.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>

#include <cmocka.h>

#define JSON "application/json"

typedef struct body {
    const char *type, *bytes, *encoding;
} body;

static rsp_identity identify(const char *settings, const char *target, body given)
{
    respite_policy *policy = respite_policy_new(settings, NULL);
    rsp_header headers[] = {{rsp_text_of("Idempotency-Key"), rsp_text_of("k")},
                            {rsp_text_of(given.type ? "content-type" : "Other"),
                             rsp_text_of(given.type ? given.type : "")},
                            {rsp_text_of("Content-Encoding"), rsp_text_of("gzip")}};
    rsp_keyed_request request = {rsp_text_of("POST"), rsp_text_of(target), headers,
                                 given.encoding ? 3 : 2, rsp_text_of(given.bytes)};
    rsp_identity identity;
    assert_int_equal(rsp_identify(policy, &request, &rsp_ledger_tools, &identity),
                     RSP_DECISION_CLAIM);
    respite_policy_free(policy);
    return identity;
}

static bool match(rsp_identity a, rsp_identity b)
{
    return a.has_content && b.has_content && memcmp(a.content, b.content, sizeof a.content) == 0;
}

static bool same(body a, body b)
{
    return match(identify("", "/", a), identify("", "/", b));
}

static void order_and_spacing_do_not_count(void **state)
{
    (void)state;
    static const char *const pairs[][2] = {
        {"{\"a\":1,\"b\":{\"c\":[],\"d\":{}}}", " {\r\n\"b\" : {\"d\":{ },\"c\":[ ]},\t\"a\":1}\n"},
        {"[{\"a\":null,\"b\":true},-1.50e+3]", "[ {\"b\":true,\"a\":null} , -1.50e+3 ]"},
        {"{\"a\":18446744073709551616,\"b\":\"\\u0000\"}",
         "{\"b\":\"\\u0000\",\"a\":18446744073709551616}"},
        {"{\"caf\\u00e9\":1,\"\\u540d\":2,\"\\u524d\":3}",
         "{\"\\u524d\":3,\"\\u540d\":2,\"caf\\u00e9\":1}"},
        {"{\"\":1,\"a\\\"\":2}", "{\"a\\\"\":2,\"\":1}"},
        {"{\"id\":1,\"ID\":2,\"z\":3}", "{\"z\":3, \"id\":1, \"ID\":2}"},
    };
    for (size_t i = 0; i < RSP_COUNT(pairs); i++)
        assert_true(same((body){JSON, pairs[i][0]}, (body){JSON, pairs[i][1]}));
    assert_true(same((body){JSON "; charset=UTF-8", "[1]"}, (body){JSON, "[ 1]"}));
    assert_true(same((body){"application/x+json", "[1]"}, (body){"application/x+json", "[ 1]"}));
}

static void what_a_service_could_tell_apart_counts(void **state)
{
    (void)state;
    static const char *const pairs[][2] = {
        {"[1,2]", "[2,1]"},
        {"[1,23]", "[12,3]"},
        {"[[1],2]", "[[1,2]]"},
        {"[700]", "[\"700\"]"},
        {"[1]", "[1.0]"},
        {"[0]", "[-0]"},
        {"[0.1]", "[0.100000000000000001]"},
        {"[\"a b\"]", "[\"ab\"]"},
        {"{\"a\":1,\"b\":2}", "{\"a\":2,\"b\":1}"},
        {"{\"a\":1,\"a\":2}", "{\"a\":2}"},
        {"{\"a\":1,\"a\":2}", "{\"a\":1, \"a\":2}"},
        {"{\"a\":1,\"\\u0061\":2}", "{\"\\u0061\":2,\"a\":1}"},
        {"{\"a\\n\":1,\"a\\u000a\":2}", "{\"a\\u000a\":2,\"a\\n\":1}"},
        {"{\"a\\/\":1,\"a/\":2}", "{\"a/\":2,\"a\\/\":1}"},
        {"{\"\xe5\x90\x8d\":1,\"\\u540d\":2}", "{\"\\u540d\":2,\"\xe5\x90\x8d\":1}"},
        {"{\"sum\":1,\"SUM\":2}", "{\"SUM\":2,\"sum\":1}"},
        {"{\"sum\":1,\"\xc5\xbfum\":2}", "{\"\xc5\xbfum\":2,\"sum\":1}"},
        {"{\"\xc3\xa9\":1,\"\xc3\x89\":2}", "{\"\xc3\x89\":2,\"\xc3\xa9\":1}"},
        {"{\"to_id\":1,\"toId\":2}", "{\"toId\":2,\"to_id\":1}"},
        {"{\"a\":1,\"a\\u0000b\":2}", "{\"a\\u0000b\":2,\"a\":1}"},
    };
    for (size_t i = 0; i < RSP_COUNT(pairs); i++)
        assert_false(same((body){JSON, pairs[i][0]}, (body){JSON, pairs[i][1]}));
}

static void only_its_own_bytes_match_what_is_not_plainly_json(void **state)
{
    (void)state;
    static const char *const malformed[] = {
        "",      " ",        "[1 2]",     "[1,]",        "{\"a\":1,}", "{\"a\"}", "{a:1}",
        "[01]",  "[1.]",     "[1e]",      "[-]",         "[tru e]",    "[1]]",    "[1] [2]",
        "[\"a]", "[\"\n\"]", "[\"\\x\"]", "[\"\\u12\"]", "[\"\\",      "[1/**/]", "\xef\xbb\xbf[1]",
        "[NaN]"};
    for (size_t i = 0; i < RSP_COUNT(malformed); i++)
        assert_false(identify("", "/", (body){JSON, malformed[i]}).has_content);
    static const body others[] = {{NULL, "[1]"},
                                  {"application/x-www-form-urlencoded", "[1]"},
                                  {JSON "; charset=shift_jis", "[1]"},
                                  {JSON, "[1]", .encoding = "gzip"}};
    for (size_t i = 0; i < RSP_COUNT(others); i++)
        assert_false(identify("", "/", others[i]).has_content);

    static char deep[200001];
    memset(deep, '[', 100000);
    memset(deep + 100000, ']', 100000);
    assert_false(identify("", "/", (body){JSON, deep}).has_content);
}

#define FORM(boundary) "multipart/form-data; boundary=" boundary
#define PARTS(b, text) "--" b "\r\nA: b\r\n\r\n" text "\r\n--" b "\r\n\r\nend\r\n--" b "--\r\n"

static void a_boundary_does_not_count_unless_it_is_ambiguous(void **state)
{
    (void)state;
    body first = {FORM("aa"), PARTS("aa", "tea")};
    assert_true(same(first, (body){FORM("\"b=b\""), PARTS("b=b", "tea")}));
    static const body others[] = {
        {FORM("bb"), PARTS("bb", "tea ")},
        {FORM("bb"), PARTS("aa", "tea")},
        {FORM("bb"), "preamble\r\n" PARTS("bb", "tea")},
        {FORM("bb"), PARTS("bb", "tea") "epilogue"},
        {FORM("bb; boundary=cc"), PARTS("bb", "tea")},
        {FORM("bb; boundary*=utf-8''cc"), PARTS("bb", "tea")},
        {FORM(" bb"), PARTS("bb", "tea")},
        {"multipart/mixed; boundary=bb", PARTS("bb", "tea")},
        {"multipart/form-data", PARTS("bb", "tea")},
    };
    for (size_t i = 0; i < RSP_COUNT(others); i++)
        assert_false(same(first, others[i]));
    /* A lenient parser would find one more part in the second of each pair. */
    assert_false(same((body){FORM("aa"), PARTS("aa", "x\n--bb\n")},
                      (body){FORM("bb"), PARTS("bb", "x\n--bb\n")}));
    assert_false(same((body){FORM("aa"), PARTS("aa", "x\r\n--bb \r\n")},
                      (body){FORM("bb"), PARTS("bb", "x\r\n--bb \r\n")}));
}

static void the_mode_speaks_of_the_body_alone(void **state)
{
    (void)state;
    const char *key = "idempotency.match=key";
    body one = {JSON, "[1]"}, two = {NULL, "2"};
    assert_true(match(identify(key, "/", one), identify(key, "/", two)));
    assert_false(match(identify(key, "/", one), identify(key, "/other", one)));
    assert_false(match(identify("", "/", one), identify("", "/other", one)));
    assert_false(match(identify(key, "/", one), identify("", "/", one)));
    assert_false(identify("idempotency.match=bytes", "/", one).has_content);
}

/* Members are written from `first` on, and round. */
static void write_object(rsp_buffer *out, int count, int first, const char *space)
{
    rsp_buffer_clear(out);
    for (int i = 0; i < count; i++) {
        int n = (first + i * 7) % count;
        rsp_buffer_printf(out, "%s%s\"m%d\":%s{\"%c\":%d,\"%c\":%d}", i ? "," : "{", space, n,
                          space, *space ? 'a' : 'b', n, *space ? 'b' : 'a', n);
    }
    rsp_buffer_puts(out, "}");
}

static void any_order_of_many_members_is_the_same(void **state)
{
    (void)state;
    rsp_random random = {1};
    rsp_buffer a = {0}, b = {0};
    for (int count = 1; count <= 4096; count *= 2) {
        write_object(&a, count, 0, "");
        write_object(&b, count, (int)rsp_random_between(&random, 0, count), " ");
        assert_true(same((body){JSON, a.data}, (body){JSON, b.data}));
        b.data[b.size - 3] ^= 1;
        assert_false(same((body){JSON, a.data}, (body){JSON, b.data}));
    }
    rsp_buffer_free(&a);
    rsp_buffer_free(&b);
}

/* Ledgers hold digests of this, so it must never change. */
static void the_canonical_form_is_fixed(void **state)
{
    (void)state;
    rsp_header type = {rsp_text_of("Content-Type"), rsp_text_of(JSON "; v=1")};
    rsp_keyed_request request = {
        .headers = &type, 1, rsp_text_of("{\"b\": [1, {}], \"a\": \"x\"}")};
    rsp_buffer out = {0};
    assert_true(rsp_content_canonicalize(&request, &rsp_ledger_tools, &out));
    assert_string_equal(out.data, JSON "\nv=1\n\n{\"a\"\"x\",\"b\"[1,{},],},");
    rsp_buffer_free(&out);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(order_and_spacing_do_not_count),
        cmocka_unit_test(what_a_service_could_tell_apart_counts),
        cmocka_unit_test(only_its_own_bytes_match_what_is_not_plainly_json),
        cmocka_unit_test(a_boundary_does_not_count_unless_it_is_ambiguous),
        cmocka_unit_test(the_mode_speaks_of_the_body_alone),
        cmocka_unit_test(any_order_of_many_members_is_the_same),
        cmocka_unit_test(the_canonical_form_is_fixed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
