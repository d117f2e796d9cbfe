/* Writes each message in one piece, and drops it rather than stall a loop on a full pipe. */
#include "proxy/telemetry/log.h"

#include <poll.h>
#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

void proxy_log(const char *format, ...)
{
    char message[2048];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);

    struct pollfd output = {.fd = STDERR_FILENO, .events = POLLOUT};
    if (poll(&output, 1, 0) == 1)
        fprintf(stderr, "respite: %s\n", message);
}
