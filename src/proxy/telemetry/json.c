#include "proxy/telemetry/json.h"

static bool is_printable(char c)
{
    return c >= ' ' && c <= '~';
}

json_t *proxy_json_bytes(rsp_text text)
{
    size_t plain = 0;
    while (plain < text.size && is_printable(text.data[plain]))
        plain++;
    if (plain == text.size)
        return json_stringn_nocheck(text.data, text.size);
    rsp_buffer safe = {0};
    for (size_t i = 0; i < text.size; i++) {
        if (is_printable(text.data[i]))
            rsp_buffer_append(&safe, &text.data[i], 1);
        else
            rsp_buffer_printf(&safe, "%%%02X", (unsigned char)text.data[i]);
    }
    json_t *string = safe.failed ? NULL : json_stringn_nocheck(safe.data, safe.size);
    rsp_buffer_free(&safe);
    return string;
}

json_t *proxy_json_name(rsp_text name)
{
    json_t *string = json_stringn(name.data, name.size);
    return string ? string : proxy_json_bytes(name);
}

static int append(const char *bytes, size_t size, void *out)
{
    rsp_buffer_append(out, bytes, size);
    return 0;
}

void proxy_json_write(json_t *value, size_t flags, rsp_buffer *out)
{
    out->failed |= json_dump_callback(value, append, out, flags) != 0;
    json_decref(value);
}
