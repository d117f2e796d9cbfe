#include "engine/rig.h"

#include "base/random.h"

typedef struct example {
    const char *text;
    int64_t value;
} example;

#define REFUSED (-1)

static void check_all(bool (*parse)(rsp_text, int64_t *), const example *examples, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        int64_t value = 0;
        if (!parse(rsp_text_of(examples[i].text), &value))
            value = REFUSED;
        if (value != examples[i].value)
            fail_msg("\"%s\" read as %lld", examples[i].text, (long long)value);
    }
}

static void durations(void **state)
{
    (void)state;
    const example examples[] = {
        {"300ms", 300 * MS},      {"1.5s", 1500 * MS},
        {" 1.5 s ", 1500 * MS},   {".5s", 500 * MS},
        {"1m30s", 90 * SECOND},   {"1m 30s", 90 * SECOND},
        {"30d", 30 * RSP_DAY},    {"0s", 0},
        {"0.1h", 6 * RSP_MINUTE}, {"99999999999999999999d", INT64_MAX},
        {"2", REFUSED},           {"", REFUSED},
        {"s", REFUSED},           {"-1s", REFUSED},
        {"1,5s", REFUSED},        {"1..5s", REFUSED},
        {"1s1m", REFUSED},        {"1s1s", REFUSED},
        {"1m30", REFUSED},        {"1M", REFUSED},
        {"1e3s", REFUSED},        {"1 0s", REFUSED},
        {"infs", REFUSED},
    };
    check_all(rsp_parse_duration, examples, RSP_COUNT(examples));
}

static void ratios(void **state)
{
    (void)state;
    const example examples[] = {{"10%", 100000},  {"0.1", 100000},  {"12.5 %", 125000},
                                {"1", RSP_ONE},   {"ten", REFUSED}, {"%", REFUSED},
                                {"1%%", REFUSED}, {"nan", REFUSED}};
    check_all(rsp_parse_ratio, examples, RSP_COUNT(examples));
}

static void sizes(void **state)
{
    (void)state;
    const example examples[] = {{"64KiB", 65536}, {"1MB", 1000000}, {"1.5 MiB", 1572864},
                                {"512", 512},     {"1kB", 1000},    {"1M", REFUSED},
                                {"1.5", REFUSED}, {"KiB", REFUSED}};
    check_all(rsp_parse_size, examples, RSP_COUNT(examples));
}

static void what_is_shown_reads_back(void **state)
{
    (void)state;
    rsp_random random = {7};
    for (int i = 0; i < 20000; i++) {
        int64_t value = (int64_t)(rsp_random_next(&random) >> (1 + i % 63));
        int64_t read = 0;
        assert_true(rsp_parse_duration(rsp_text_of(rsp_show_duration(value).text), &read));
        assert_int_equal(read, value);
        assert_true(rsp_parse_size(rsp_text_of(rsp_show_size(value).text), &read));
        assert_int_equal(read, value);
        assert_true(rsp_parse_ratio(rsp_text_of(rsp_show_ratio(value).text), &read));
        assert_int_equal(read, value);
    }
}

static void measured_times_are_rounded(void **state)
{
    (void)state;
    assert_string_equal(rsp_show_elapsed(1234567).text, "1.2ms");
    assert_string_equal(rsp_show_elapsed(61400000).text, "61ms");
    assert_string_equal(rsp_show_elapsed(1503999999).text, "1.5s");
    assert_string_equal(rsp_show_elapsed(125600 * MS).text, "2m6s");
}

static void quoting_escapes_and_cuts(void **state)
{
    (void)state;
    assert_string_equal(rsp_quote(rsp_text_of("a\033b")).text, "\"a\\x1bb\"");
    char lines[300];
    memset(lines, '\n', sizeof lines);
    assert_non_null(strstr(rsp_quote((rsp_text){lines, sizeof lines}).text, "\\x0a...\""));
}

static void names_differ_in_any_byte_but_for_case(void **state)
{
    (void)state;
    static const char name[] = "abcdefghijklmnopqrs";
    for (size_t size = 1; size < sizeof name; size++) {
        for (size_t at = 0; at < size; at++) {
            char other[sizeof name];
            memcpy(other, name, sizeof name);
            other[at] = (char)(name[at] - 'a' + 'A');
            assert_true(rsp_text_same_nocase((rsp_text){name, size}, (rsp_text){other, size}));
            other[at] = '-';
            assert_false(rsp_text_same_nocase((rsp_text){name, size}, (rsp_text){other, size}));
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(durations),
        RIG_TEST(ratios),
        RIG_TEST(sizes),
        RIG_TEST(what_is_shown_reads_back),
        RIG_TEST(measured_times_are_rounded),
        RIG_TEST(quoting_escapes_and_cuts),
        RIG_TEST(names_differ_in_any_byte_but_for_case),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
