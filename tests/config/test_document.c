/* The tree that a YAML text becomes, and typed values from it. */
#include "base/units.h"
#include "config/fixture.h"

static rsp_document *parse(const char *text)
{
    respite_error error;
    rsp_document *document = rsp_document_parse("d.yaml", rsp_text_of(text), &error);
    if (!document)
        fail_msg("%s", error.message);
    return document;
}

static const rsp_entry *top(const rsp_document *document, const char *key)
{
    return rsp_node_find(rsp_document_entry(document).value, key);
}

static void assert_entries(const rsp_node *mapping, const char *expected)
{
    rsp_buffer shown = {0};
    for (const rsp_entry *e = mapping->entries; e < mapping->entries + mapping->count; e++)
        rsp_buffer_printf(&shown, "%s=%s@%u ", e->key, e->value->text, e->line);
    assert_string_equal(rsp_buffer_text(&shown).data, expected);
    rsp_buffer_free(&shown);
}

static void own_keys_beat_merged_ones_and_earlier_merges_beat_later(void **state)
{
    (void)state;
    rsp_document *document = parse("a: &a {x: a, y: a}\n"
                                   "b: &b {<<: *a, y: b, z: b}\n"
                                   "c: &c {z: c, w: c}\n"
                                   "d:\n"
                                   "  <<: [*b, *c]\n"
                                   "  x: d\n");
    assert_entries(top(document, "d")->value, "y=b@2 z=b@2 w=c@3 x=d@6 ");
    rsp_document_free(document);
}

static void a_later_anchor_takes_over(void **state)
{
    (void)state;
    rsp_document *document = parse("a: &n 1\nb: *n\nc: &n 2\nd: *n\n");
    assert_entries(rsp_document_entry(document).value, "a=1@1 b=1@2 c=2@3 d=2@4 ");
    rsp_document_free(document);
}

static void only_a_plain_null_is_empty(void **state)
{
    (void)state;
    rsp_document *document = parse("a:\nb: ~\nnull: null\nd: ''\ne: 'null'\n");
    const rsp_node *root = rsp_document_entry(document).value;
    for (size_t i = 0; i < 5; i++)
        assert_int_equal(root->entries[i].value->kind, i < 3 ? RSP_NODE_EMPTY : RSP_NODE_SCALAR);
    assert_string_equal(root->entries[2].key, "null");
    rsp_document_free(document);
}

static void variables_are_text_and_never_yaml(void **state)
{
    (void)state;
    setenv("RESPITE_TEST_A", "x: [${RESPITE_TEST_A}\n", 1);
    rsp_document *document = parse("a: <${RESPITE_TEST_A}> $5 $${B}\nb: $${B} # ${UNSET}\n");
    const rsp_node *a = top(document, "a")->value;
    assert_string_equal(a->text, "<x: [${RESPITE_TEST_A}> $5 ${B}");
    assert_string_equal(a->written, "<${RESPITE_TEST_A}> $5 $${B}");
    assert_true(a->from_environment);
    assert_false(top(document, "b")->value->from_environment);
    rsp_document_free(document);
}

static void typed_values_are_read_and_absent_ones_left_alone(void **state)
{
    (void)state;
    static const char *const colours[] = {"red", "green", NULL};
    rsp_document *d = parse("{n: 12, t: 1.5 s, r: 10%, f: 2.5, s: 2KiB, b: Off, c: green}");
    int64_t n[6] = {[5] = 7};
    bool flag = true;
    int colour = 0;
    assert_false(rsp_entry_count(top(d, "n"), 12, 12, &n[0], NULL));
    assert_false(rsp_entry_duration(top(d, "t"), 0, RSP_DAY, &n[1], NULL));
    assert_false(rsp_entry_ratio(top(d, "r"), 0, RSP_ONE, &n[2], NULL));
    assert_false(rsp_entry_decimal(top(d, "f"), 0, INT64_MAX, &n[3], NULL));
    assert_false(rsp_entry_size(top(d, "s"), 0, INT64_MAX, &n[4], NULL));
    assert_false(rsp_entry_count(top(d, "absent"), 0, 1, &n[5], NULL));
    assert_false(rsp_entry_bool(top(d, "b"), &flag, NULL));
    assert_false(rsp_entry_choice(top(d, "c"), colours, &colour, NULL));
    const int64_t expected[] = {12, 1500000000, 100000, 2500000, 2048, 7};
    assert_memory_equal(n, expected, sizeof n);
    assert_false(flag);
    assert_int_equal(colour, 1);

    respite_error error;
    assert_true(rsp_entry_count(top(d, "n"), 1, 11, &n[0], &error));
    assert_string_equal(error.message, "d.yaml:1: n: 12 is out of range: it must be from 1 to 11");
    assert_true(rsp_entry_choice(top(d, "n"), colours, &colour, &error));
    assert_string_equal(error.message, "d.yaml:1: n: \"12\" is not one of red, green");
    rsp_document_free(d);
}

static bool nests(size_t depth)
{
    char text[2 * (RSP_DOCUMENT_MAX_DEPTH + 1)];
    memset(text, '[', depth);
    memset(text + depth, ']', depth);
    rsp_document *document = rsp_document_parse("d", (rsp_text){text, 2 * depth}, NULL);
    bool accepted = document != NULL;
    rsp_document_free(document);
    return accepted;
}

static void the_depth_limit_is_exact(void **state)
{
    (void)state;
    assert_true(nests(RSP_DOCUMENT_MAX_DEPTH));
    assert_false(nests(RSP_DOCUMENT_MAX_DEPTH + 1));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(own_keys_beat_merged_ones_and_earlier_merges_beat_later),
        cmocka_unit_test(a_later_anchor_takes_over),
        cmocka_unit_test(only_a_plain_null_is_empty),
        cmocka_unit_test(variables_are_text_and_never_yaml),
        cmocka_unit_test(typed_values_are_read_and_absent_ones_left_alone),
        cmocka_unit_test(the_depth_limit_is_exact),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
