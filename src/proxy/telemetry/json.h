/* Text from outside as JSON. Like Jansson's own, these return and accept NULL for a failure. */
#ifndef PROXY_TELEMETRY_JSON_H
#define PROXY_TELEMETRY_JSON_H

#include "base/buffer.h"

#include <jansson.h>

/* What a caller sent may be any bytes. All but printable ASCII are written as a URL would be. */
json_t *proxy_json_bytes(rsp_text text);

/* A name from the configuration is UTF-8, and is kept so, unless it came from a flag. */
json_t *proxy_json_name(rsp_text name);

/* Appends `value`, and frees it. A failure sets `out->failed`. */
void proxy_json_write(json_t *value, size_t flags, rsp_buffer *out);

#endif
