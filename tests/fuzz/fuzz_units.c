/* A quantity that parses is not negative, and what is shown of it parses to the same value. */
#include "base/units.h"
#include "fuzz/fuzz.h"

static void try_unit(rsp_text text, bool (*parse)(rsp_text, int64_t *), rsp_shown (*show)(int64_t))
{
    int64_t value = -1;
    int64_t again = -1;
    if (!parse(text, &value))
        return;
    REQUIRE(value >= 0);
    rsp_shown shown = show(value);
    REQUIRE(parse(rsp_text_of(shown.text), &again) && again == value);
}

/* The C library is the judge of plain numbers. */
static void try_number(rsp_text text)
{
    char *string = fuzz_string(text);
    int64_t value = 0;
    bool is_count = text.size > 0 && strspn(string, "0123456789") == text.size;
    REQUIRE(rsp_parse_count(text, &value) == is_count);
    REQUIRE(!is_count || value == strtoll(string, NULL, 10));
    if (rsp_parse_decimal(text, RSP_ONE, &value) && value < INT64_MAX / 4) {
        long double lost = strtold(string, NULL) * RSP_ONE - (long double)value;
        REQUIRE(lost > -0.5L && lost < 1.5L);
    }
    free(string);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    rsp_text text = fuzz_text(data, size);
    try_unit(text, rsp_parse_duration, rsp_show_duration);
    try_unit(text, rsp_parse_ratio, rsp_show_ratio);
    try_unit(text, rsp_parse_size, rsp_show_size);
    try_number(text);
    return 0;
}
