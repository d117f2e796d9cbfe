/* Resets of streams that were never opened are dropped, however the bytes are cut. */
#include "engine/rig.h"

#include "proxy/h2/screen.h"

#define PREFACE "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"
#define SETTINGS "\0\0\0\4\0\0\0\0\0"
#define HEAD(id) "\0\0\1\1\4\0\0\0" id "\x82"
#define RESET(id) "\0\0\4\3\0\0\0\0" id "\0\0\0\x08"
#define DATA_LIKE_A_RESET "\0\0\x0d\0\0\0\0\0\1" RESET("\7")

static void only_idle_resets_are_dropped(void **state)
{
    (void)state;
    const char sent[] = PREFACE SETTINGS RESET("\1") HEAD("\3") RESET("\5") RESET("\7")
        DATA_LIKE_A_RESET RESET("\3") RESET("\x09") SETTINGS;
    const char kept[] = PREFACE SETTINGS HEAD("\3") DATA_LIKE_A_RESET RESET("\3") SETTINGS;
    for (size_t step = 1; step < sizeof sent; step++) {
        proxy_h2_screen screen = {0};
        size_t passed = 0;
        for (size_t at = 0; at < sizeof sent - 1; at += step) {
            rsp_text read = {sent + at, at + step < sizeof sent ? step : sizeof sent - 1 - at};
            while (read.size > 0) {
                rsp_text run = proxy_h2_screen_next(&screen, &read);
                assert_in_range(passed + run.size, 0, sizeof kept - 1);
                assert_memory_equal(run.data, kept + passed, run.size);
                passed += run.size;
            }
        }
        assert_int_equal(passed, sizeof kept - 1);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(only_idle_resets_are_dropped)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
