/* Writes each message in one piece, and drops it rather than stall a loop on a full pipe. */
#include "proxy/telemetry/log.h"

#include "engine/driver.h"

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

static void log_event(const respite_event *event, void *context)
{
    (void)context;
    const char *name = event->dependency;
    const char *joint = event->route ? ", route " : "", *route = event->route ? event->route : "";
    if (event->kind == RESPITE_EVENT_BREAKER)
        proxy_log("%s%s%s: the breaker is %s", name, joint, route,
                  respite_breaker_state_name(event->breaker));
    else if (event->refusal != RESPITE_REFUSAL_NONE)
        proxy_log("%s%s%s: refusing calls: %s", name, joint, route,
                  rsp_refusal_text(event->refusal));
    else
        proxy_log("%s%s%s: no longer refusing calls", name, joint, route);
}

void proxy_log_events(respite_dependency *dependency)
{
    respite_on_events(dependency, 1U << RESPITE_EVENT_BREAKER | 1U << RESPITE_EVENT_LIMIT,
                      log_event, NULL);
}
