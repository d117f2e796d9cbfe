#include "base/units.h"

#include <inttypes.h>
#include <stdio.h>

typedef struct unit {
    const char *name;
    int64_t scale;
} unit;

/* Largest first: the order in which they are shown, and in which a duration must name them. */
static const unit time_units[] = {
    {"d", RSP_DAY},
    {"h", RSP_HOUR},
    {"m", RSP_MINUTE},
    {"s", RESPITE_SECOND},
    {"ms", RESPITE_MILLISECOND},
    {"us", RSP_MICROSECOND},
    {"ns", 1},
};

static const unit size_units[] = {
    {"GiB", 1 << 30}, {"GB", 1000000000}, {"MiB", 1 << 20}, {"MB", 1000000},
    {"KiB", 1 << 10}, {"KB", 1000},       {"B", 1},
};

static bool is_numeral(char c)
{
    return rsp_is_digit(c) || c == '.';
}

/* Takes the leading run of numerals, or of what is not numerals, and trims it. */
static rsp_text take_run(rsp_text *rest, bool numerals)
{
    size_t size = 0;
    while (size < rest->size && is_numeral(rest->data[size]) == numerals)
        size++;
    rsp_text run = {rest->data, size};
    *rest = rsp_text_skip(*rest, size);
    return rsp_text_trim(run);
}

bool rsp_parse_count(rsp_text text, int64_t *count)
{
    int64_t value = 0;
    for (size_t i = 0; i < text.size; i++) {
        if (!rsp_is_digit(text.data[i]))
            return false;
        value = rsp_add(rsp_multiply(value, 10), text.data[i] - '0');
    }
    *count = value;
    return text.size > 0;
}

/* The digits after a point, times `scale`. Working from the last digit keeps it exact. */
static bool parse_fraction(rsp_text digits, int64_t scale, int64_t *value)
{
    *value = 0;
    for (size_t i = digits.size; i-- > 0;) {
        if (!rsp_is_digit(digits.data[i]))
            return false;
        *value = (*value + (digits.data[i] - '0') * scale) / 10;
    }
    return digits.size > 0;
}

bool rsp_parse_decimal(rsp_text text, int64_t scale, int64_t *value)
{
    const char *point = text.size > 0 ? memchr(text.data, '.', text.size) : NULL;
    rsp_text before = {text.data, point ? (size_t)(point - text.data) : text.size};
    int64_t whole = 0;
    int64_t fraction = 0;
    bool starts_at_point = point && before.size == 0;
    if (!starts_at_point && !rsp_parse_count(before, &whole))
        return false;
    if (point && !parse_fraction(rsp_text_skip(text, before.size + 1), scale, &fraction))
        return false;
    *value = rsp_add(rsp_multiply(whole, scale), fraction);
    return true;
}

bool rsp_parse_duration(rsp_text text, respite_time *duration)
{
    respite_time sum = 0;
    size_t next_unit = 0;
    text = rsp_text_trim(text);
    do {
        rsp_text number = take_run(&text, true);
        rsp_text name = take_run(&text, false);
        while (next_unit < RSP_COUNT(time_units) && !rsp_text_is(name, time_units[next_unit].name))
            next_unit++;
        respite_time part = 0;
        if (next_unit == RSP_COUNT(time_units) ||
            !rsp_parse_decimal(number, time_units[next_unit++].scale, &part))
            return false;
        sum = rsp_add(sum, part);
    } while (text.size > 0);
    *duration = sum;
    return true;
}

bool rsp_parse_ratio(rsp_text text, int64_t *millionths)
{
    text = rsp_text_trim(text);
    rsp_text number = take_run(&text, true);
    if (rsp_text_is(rsp_text_trim(text), "%"))
        return rsp_parse_decimal(number, RSP_ONE / 100, millionths);
    return text.size == 0 && rsp_parse_decimal(number, RSP_ONE, millionths);
}

bool rsp_parse_size(rsp_text text, int64_t *bytes)
{
    text = rsp_text_trim(text);
    rsp_text number = take_run(&text, true);
    if (text.size == 0)
        return rsp_parse_count(number, bytes);
    for (size_t i = 0; i < RSP_COUNT(size_units); i++) {
        if (rsp_text_is_nocase(rsp_text_trim(text), size_units[i].name))
            return rsp_parse_decimal(number, size_units[i].scale, bytes);
    }
    return false;
}

static void show_more(rsp_shown *shown, const char *more)
{
    size_t size = strlen(shown->text);
    size_t room = sizeof shown->text - size - 1;
    size_t count = strnlen(more, room);
    memcpy(shown->text + size, more, count);
    shown->text[size + count] = '\0';
}

static void show_quantity(rsp_shown *shown, int64_t value, int64_t scale, const char *name)
{
    show_more(shown, rsp_show_decimal(value, scale).text);
    show_more(shown, name);
}

rsp_shown rsp_show_decimal(int64_t value, int64_t scale)
{
    rsp_shown shown = {{0}};
    uint64_t magnitude = value < 0 ? -(uint64_t)value : (uint64_t)value;
    uint64_t place = (uint64_t)scale;
    int size = snprintf(shown.text, sizeof shown.text, "%s%" PRIu64, value < 0 ? "-" : "",
                        magnitude / place);
    uint64_t rest = magnitude % place;
    if (rest > 0)
        shown.text[size++] = '.';
    while (rest > 0 && place >= 10) {
        place /= 10;
        shown.text[size++] = (char)('0' + rest / place);
        rest %= place;
    }
    return shown;
}

rsp_shown rsp_show_duration(respite_time duration)
{
    rsp_shown shown = {{0}};
    if (duration != 0 && duration < RESPITE_SECOND) {
        show_quantity(&shown, duration, RESPITE_MILLISECOND, "ms");
        return shown;
    }
    for (const unit *each = time_units; each->scale > RESPITE_SECOND; each++) {
        if (duration >= each->scale)
            show_quantity(&shown, duration / each->scale, 1, each->name);
        duration %= each->scale;
    }
    if (duration > 0 || shown.text[0] == '\0')
        show_quantity(&shown, duration, RESPITE_SECOND, "s");
    return shown;
}

rsp_shown rsp_show_ratio(int64_t millionths)
{
    rsp_shown shown = {{0}};
    show_quantity(&shown, millionths, RSP_ONE / 100, "%");
    return shown;
}

rsp_shown rsp_show_size(int64_t bytes)
{
    const unit *largest = size_units;
    while (largest->scale > 1 && (bytes < largest->scale || bytes % largest->scale != 0))
        largest++;
    rsp_shown shown = {{0}};
    show_quantity(&shown, bytes / largest->scale, 1, largest->name);
    return shown;
}

rsp_shown rsp_show_elapsed(respite_time duration)
{
    respite_time grain = RSP_MICROSECOND * 100;
    if (duration >= 10 * RESPITE_MILLISECOND)
        grain = RESPITE_MILLISECOND;
    while (grain < RESPITE_SECOND && duration >= grain * 1000)
        grain *= 10;
    return rsp_show_duration(rsp_add(duration, grain / 2) / grain * grain);
}
