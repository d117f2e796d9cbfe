#include "http/date.h"

#include <locale.h>
#include <stdio.h>
#include <time.h>

static const char *const forms[] = {
    "%a, %d %b %Y %H:%M:%S GMT",
    "%a, %d-%b-%y %H:%M:%S GMT",
    "%a %b %d %H:%M:%S %Y",
};

static int64_t parse_in(const char *string, locale_t locale)
{
    for (size_t i = 0; i < RSP_COUNT(forms); i++) {
        struct tm date = {0};
        const char *end = strptime_l(string, forms[i], &date, locale);
        if (end && *end == '\0')
            return timegm(&date);
    }
    return -1;
}

int64_t rsp_parse_http_date(rsp_text text)
{
    char string[sizeof "Wednesday, 09-Nov-94 08:49:37 GMT"];
    if (text.size >= sizeof string || !rsp_text_is_field_value(text))
        return -1;
    snprintf(string, sizeof string, "%.*s", RSP_TEXT_ARGS(text));

    /* The program's own locale may have other names for days and months. */
    locale_t english = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    if (!english)
        return -1;
    int64_t seconds = parse_in(string, english);
    freelocale(english);
    return seconds < 0 ? -1 : seconds;
}
