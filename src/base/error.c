#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

respite_code rsp_fail(respite_error *error, respite_code code, const char *format, ...)
{
    if (error) {
        va_list arguments;
        va_start(arguments, format);
        vsnprintf(error->message, sizeof error->message, format, arguments);
        va_end(arguments);
        error->code = code;
    }
    return code;
}

respite_code rsp_fail_memory(respite_error *error)
{
    return rsp_fail(error, RESPITE_ERROR_MEMORY, "out of memory");
}

void rsp_error_context(respite_error *error, const char *format, ...)
{
    if (!error)
        return;
    /* Half the room, so that a long context cannot push the cause out. */
    char context[sizeof error->message / 2];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(context, sizeof context, format, arguments);
    va_end(arguments);

    respite_error cause = *error;
    rsp_fail(error, cause.code, "%s: %s", context, cause.message);
}
