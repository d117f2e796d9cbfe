/*
 * Lines of NAME:VALUE, as an answer's headers. The wait that several hints ask for is the longest
 * that any asks for alone, and a date that parses is one that the C library agrees with.
 */
#include "base/units.h"
#include "fuzz/fuzz.h"
#include "http/answer.h"
#include "http/date.h"

#include <time.h>

/* With the answer's own Date, the clock has no say. */
static respite_time wait_of(rsp_answer *answer)
{
    rsp_answer_read_header(answer, rsp_text_of("Date"),
                           rsp_text_of("Sun, 06 Nov 1994 08:49:37 GMT"));
    return rsp_answer_retry_after(answer);
}

static void try_date(rsp_text text)
{
    time_t seconds = rsp_parse_http_date(text);
    struct tm parts;
    char canonical[64];
    if (seconds < 0 || !gmtime_r(&seconds, &parts) || parts.tm_year > 9999 - 1900)
        return;
    REQUIRE(strftime(canonical, sizeof canonical, "%a, %d %b %Y %H:%M:%S GMT", &parts) > 0);
    REQUIRE(rsp_parse_http_date(rsp_text_of(canonical)) == seconds);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    rsp_answer together;
    rsp_answer_init(&together, 503);
    respite_time longest = -1;
    for (rsp_text rest = fuzz_text(data, size); rest.size > 0;) {
        rsp_text line = rsp_text_split(&rest, '\n');
        rsp_text name = rsp_text_split(&line, ':');
        rsp_text value = rsp_text_trim(line);
        rsp_answer alone;
        rsp_answer_init(&alone, 503);
        rsp_answer_read_header(&alone, name, value);
        rsp_answer_read_header(&together, name, value);
        longest = rsp_max(longest, wait_of(&alone));
        try_date(value);
    }
    REQUIRE(rsp_answer_retry_after(&together) >= -1 && together.server_idle >= 0);
    REQUIRE(wait_of(&together) == longest);
    return 0;
}
