#include "ledger/service/monitor.h"

#include <stdarg.h>
#include <stdio.h>

#define QUIET_AFTER_LOGGING (5 * RESPITE_SECOND)

void rsp_monitor_init(rsp_monitor *monitor, void (*log)(void *context, const char *line),
                      void *log_context)
{
    *monitor = (rsp_monitor){log, log_context};
    pthread_mutex_init(&monitor->mutex, NULL);
}

void rsp_monitor_destroy(rsp_monitor *monitor)
{
    pthread_mutex_destroy(&monitor->mutex);
}

void rsp_monitor_log(rsp_monitor *monitor, const char *format, ...)
{
    char line[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    monitor->log(monitor->log_context, line);
}

static void note(rsp_monitor *monitor, const respite_error *error, bool is_down)
{
    respite_time now = respite_now();
    respite_time *next_line = is_down ? &monitor->next_trouble_line : &monitor->next_warning_line;
    pthread_mutex_lock(&monitor->mutex);
    if (is_down) {
        monitor->trouble = *error;
        monitor->trouble_at = now;
    }
    bool is_news = now >= *next_line;
    if (is_news)
        *next_line = now + QUIET_AFTER_LOGGING;
    pthread_mutex_unlock(&monitor->mutex);
    if (is_news)
        monitor->log(monitor->log_context, error->message);
}

void rsp_monitor_warn(rsp_monitor *monitor, const respite_error *error)
{
    note(monitor, error, false);
}

void rsp_monitor_note_down(rsp_monitor *monitor, const respite_error *error)
{
    note(monitor, error, true);
}

void rsp_monitor_note_up(rsp_monitor *monitor, const char *name, respite_time since)
{
    pthread_mutex_lock(&monitor->mutex);
    bool recovered = monitor->trouble.code != RESPITE_OK && monitor->trouble_at < since;
    if (recovered) {
        monitor->trouble = (respite_error){0};
        monitor->next_trouble_line = 0;
    }
    pthread_mutex_unlock(&monitor->mutex);
    if (recovered)
        rsp_monitor_log(monitor, "ledger %s: working again", name);
}

respite_error rsp_monitor_trouble(rsp_monitor *monitor)
{
    pthread_mutex_lock(&monitor->mutex);
    respite_error trouble = monitor->trouble;
    pthread_mutex_unlock(&monitor->mutex);
    return trouble;
}
