/* Queues each call, and writes the lines from the queue's thread. */
#include "proxy/telemetry/access_log.h"

#include "config/route.h"
#include "proxy/telemetry/access_line.h"
#include "proxy/telemetry/log.h"
#include "proxy/telemetry/queue.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <poll.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#define GATHER_TIME (10 * RESPITE_MILLISECOND)

struct proxy_access_log {
    proxy_queue *queue;
    const char *path; /* NULL for standard output */
    atomic_bool must_reopen;

    /* The writer's own. */
    int file;
    bool mid_line; /* a write failed there */
    rsp_buffer lines;
};

void proxy_access_log_write(proxy_access_log *log, const proxy_record *record,
                            const proxy_call_event *call)
{
    const proxy_request_event *request = &record->request;
    proxy_access access = {
        .dependency = proxy_text_or_empty(request->dependency),
        .route = proxy_text_or_empty(request->route),
        .client = proxy_text_or_empty(request->client),
        .endpoint = proxy_text_or_empty(call->endpoint),
        .method = request->method,
        .path = request->target.size > 0 ? rsp_target_path(request->target) : request->target,
        .key = call->key,
        .traceparent = request->traceparent,
        .request_id = request->request_id,
        .duration = call->answered - request->arrived,
        .call = *call,
        .trace = record->trace,
        .history_count = record->history_count,
    };
    size_t history_size = record->history_count * sizeof *record->history;
    memcpy(access.history, record->history, history_size);
    clock_gettime(CLOCK_REALTIME, &access.ended);
    proxy_queue_push(log->queue, &access, offsetof(proxy_access, history) + history_size);
}

void proxy_access_log_reopen(proxy_access_log *log)
{
    if (!log || !log->path)
        return;
    log->must_reopen = true;
    proxy_queue_nudge(log->queue);
}

int64_t proxy_access_log_dropped(proxy_access_log *log)
{
    return log ? proxy_queue_dropped(log->queue) : 0;
}

/* ---- Writing ---- */

/* Without O_NONBLOCK, opening a named pipe would wait for its reader. */
static int open_file(const char *path)
{
    return open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC | O_NONBLOCK | O_NOCTTY, 0640);
}

static void reopen(proxy_access_log *log)
{
    int file = open_file(log->path);
    if (file < 0) {
        proxy_log("the access log stays in its old file: %s: %s", log->path, strerror(errno));
        return;
    }
    close(log->file);
    log->file = file;
}

/* Returns what could not be written. */
static rsp_text write_all(proxy_access_log *log, rsp_text text)
{
    while (text.size > 0) {
        ssize_t written = write(log->file, text.data, text.size);
        if (written > 0) {
            log->mid_line = text.data[written - 1] != '\n';
            text = rsp_text_skip(text, (size_t)written);
        } else if (written < 0 && errno == EAGAIN) {
            poll(&(struct pollfd){log->file, POLLOUT}, 1, -1);
        } else {
            break;
        }
    }
    return text;
}

/* Writes the first `size` bytes of `lines`, and keeps the rest. */
static void write_lines(proxy_access_log *log, size_t size)
{
    if (atomic_exchange(&log->must_reopen, false))
        reopen(log);
    if (size == 0)
        return;
    rsp_text lost = {log->lines.data, size};
    /* Half a line, as a full disk leaves, must not spoil the next. */
    if (!log->mid_line || write_all(log, rsp_text_of("\n")).size == 0)
        lost = write_all(log, lost);
    for (size_t i = 0; i < lost.size; i++) {
        if (lost.data[i] == '\n')
            proxy_queue_count_dropped(log->queue, 1);
    }
    log->lines.size -= size;
    memmove(log->lines.data, log->lines.data + size, log->lines.size);
}

/* A write of up to PIPE_BUF is never mixed with another's, such as a message on a shared stderr. */
static void take(void *context, const void *access)
{
    proxy_access_log *log = context;
    size_t before = log->lines.size;
    if (!proxy_access_line(access, &log->lines))
        proxy_queue_count_dropped(log->queue, 1);
    if (log->lines.size > PIPE_BUF)
        write_lines(log, before);
}

static void flush(void *context)
{
    proxy_access_log *log = context;
    write_lines(log, log->lines.size);
}

/* ---- Opening and closing ---- */

static respite_code cannot_open(const char *path, respite_error *error)
{
    return rsp_fail(error, RESPITE_ERROR_SYSTEM, "cannot open the access log %s: %s", path,
                    strerror(errno));
}

respite_code proxy_access_log_try(const char *path, respite_error *error)
{
    char copy[PATH_MAX];
    struct stat file;
    snprintf(copy, sizeof copy, "%s", path);
    if (strcmp(path, "-") == 0)
        return RESPITE_OK;
    if (stat(path, &file) != 0) {
        if (errno == ENOENT && access(dirname(copy), W_OK) == 0)
            return RESPITE_OK;
    } else if (S_ISDIR(file.st_mode)) {
        errno = EISDIR;
    } else if (access(path, W_OK) == 0) {
        return RESPITE_OK;
    }
    return cannot_open(path, error);
}

static void free_log(proxy_access_log *log)
{
    if (log->file >= 0)
        close(log->file);
    rsp_buffer_free(&log->lines);
    free(log);
}

proxy_access_log *proxy_access_log_open(const char *path, respite_error *error)
{
    proxy_access_log *log = calloc(1, sizeof *log);
    if (!log) {
        rsp_fail_memory(error);
        return NULL;
    }
    const proxy_consumer writer = {"access-log",       log,      take,        flush,
                                   PROXY_ACCESS_TEXTS, SIZE_MAX, GATHER_TIME, SIZE_MAX};
    log->path = strcmp(path, "-") == 0 ? NULL : path;
    log->file = log->path ? open_file(path) : fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0);
    if (log->file < 0)
        cannot_open(path, error);
    else if ((log->queue = proxy_queue_open(&writer, error)))
        return log;
    free_log(log);
    return NULL;
}

void proxy_access_log_close(proxy_access_log *log)
{
    if (log && proxy_queue_close(log->queue))
        free_log(log);
}
