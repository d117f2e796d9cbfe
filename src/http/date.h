/* HTTP's dates. */
#ifndef RSP_HTTP_DATE_H
#define RSP_HTTP_DATE_H

#include "base/text.h"

#include <stdint.h>

/* Unix seconds for a date in any of the three forms of RFC 9110, section 5.6.7; or -1. */
int64_t rsp_parse_http_date(rsp_text text);

#endif
