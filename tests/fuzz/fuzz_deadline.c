/* NAME:VALUE. A header can only bring a deadline closer, and never to before the request came. */
#include "base/units.h"
#include "fuzz/fuzz.h"
#include "http/names.h"
#include "http/request.h"

#include <respite/http.h>

#define ARRIVED RSP_DAY

static void require_whole_milliseconds_exact(const char *value)
{
    size_t digits = strspn(value, "0123456789");
    if (digits == 0 || digits > 9 || value[digits] != '\0')
        return;
    respite_time expected = ARRIVED + strtoll(value, NULL, 10) * RESPITE_MILLISECOND;
    REQUIRE(respite_read_deadline(RESPITE_NEVER, RSP_HEADER_TIMEOUT, value, ARRIVED) == expected);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    rsp_text rest = fuzz_text(data, size);
    rsp_text field = rsp_text_split(&rest, ':');
    REQUIRE(rsp_header_timeout(field, rest) >= 0);

    char *name = fuzz_string(field);
    char *value = fuzz_string(rest);
    respite_time deadline = respite_read_deadline(RESPITE_NEVER, name, value, ARRIVED);
    REQUIRE(deadline >= ARRIVED);
    REQUIRE(strpbrk(value, "0123456789") || deadline == RESPITE_NEVER);

    respite_time earlier = ARRIVED + RESPITE_SECOND;
    REQUIRE(respite_read_deadline(earlier, name, value, ARRIVED) == rsp_min(earlier, deadline));
    REQUIRE(respite_read_deadline(earlier, "Timeout", value, ARRIVED) == earlier);
    require_whole_milliseconds_exact(value);
    free(name);
    free(value);
    return 0;
}
