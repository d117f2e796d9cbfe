/*
 * The access log's queue and its writer. Event loops copy calls into one of two fixed buffers,
 * while the writer turns the other into lines.
 */
#include "proxy/telemetry/access_log.h"

#include "base/clock.h"
#include "config/route.h"
#include "proxy/telemetry/access_line.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdalign.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

#define QUEUE_BYTES (4 << 20)
#define TEXTS 8
#define MAX_TEXT 2048
#define GATHER_TIME (10 * RESPITE_MILLISECOND)
#define CLOSE_TIME (2 * RESPITE_SECOND)

/* Followed by the history and the texts that `access` points to. */
typedef struct entry {
    size_t size;
    proxy_access access;
} entry;

#define LARGEST_ENTRY                                                                              \
    (sizeof(entry) + PROXY_MAX_HISTORY * sizeof(proxy_history_entry) + TEXTS * MAX_TEXT)

struct proxy_access_log {
    pthread_t thread;
    atomic_int_fast64_t dropped;
    char *path; /* NULL for standard output */

    pthread_mutex_t lock;
    pthread_cond_t changed;
    char *filling;
    size_t filled;
    bool must_reopen, closing;

    /* The writer's own. */
    int file;
    bool mid_line; /* a write failed there */
    char *draining;
    rsp_buffer lines;
};

/* ---- Queueing ---- */

/* Copies `size` bytes to `*room`, moves that on, and returns the copy. */
static void *keep(char **room, const void *bytes, size_t size)
{
    void *copy = *room;
    if (size > 0)
        memcpy(copy, bytes, size);
    *room += size;
    return copy;
}

static rsp_text text_or_empty(const char *string)
{
    return rsp_text_of(string ? string : "");
}

/* Fills in an entry that has LARGEST_ENTRY bytes of room. */
static void copy_call(entry *queued, const proxy_record *record, const proxy_call_event *ended)
{
    const proxy_request_event *request = &record->request;
    proxy_access *call = &queued->access;
    char *room = (char *)(queued + 1);
    *call = (proxy_access){
        .duration = ended->answered - request->arrived,
        .dependency = text_or_empty(request->dependency),
        .route = text_or_empty(request->route),
        .client = text_or_empty(request->client),
        .endpoint = text_or_empty(ended->endpoint),
        .method = request->method,
        .path = request->target.size > 0 ? rsp_target_path(request->target) : request->target,
        .key = ended->key,
        .traceparent = request->traceparent,
        .call = *ended,
        .history = keep(&room, record->history, record->history_count * sizeof *record->history),
        .history_count = record->history_count,
    };
    clock_gettime(CLOCK_REALTIME, &call->ended);
    rsp_text *texts[TEXTS] = {&call->dependency, &call->route, &call->client, &call->endpoint,
                              &call->method,     &call->path,  &call->key,    &call->traceparent};
    for (size_t i = 0; i < TEXTS; i++) {
        texts[i]->size = texts[i]->size < MAX_TEXT ? texts[i]->size : MAX_TEXT;
        texts[i]->data = keep(&room, texts[i]->data, texts[i]->size);
    }
    size_t size = (size_t)(room - (char *)queued);
    queued->size = (size + alignof(entry) - 1) / alignof(entry) * alignof(entry);
}

void proxy_access_log_write(proxy_access_log *log, const proxy_record *record,
                            const proxy_call_event *call)
{
    if (!log)
        return;
    pthread_mutex_lock(&log->lock);
    if (log->filled + LARGEST_ENTRY <= QUEUE_BYTES) {
        entry *queued = (void *)(log->filling + log->filled);
        copy_call(queued, record, call);
        if (log->filled == 0)
            pthread_cond_signal(&log->changed);
        log->filled += queued->size;
    } else {
        log->dropped++;
    }
    pthread_mutex_unlock(&log->lock);
}

static void raise_flag(proxy_access_log *log, bool *flag)
{
    pthread_mutex_lock(&log->lock);
    *flag = true;
    pthread_cond_signal(&log->changed);
    pthread_mutex_unlock(&log->lock);
}

void proxy_access_log_reopen(proxy_access_log *log)
{
    if (log && log->path)
        raise_flag(log, &log->must_reopen);
}

int64_t proxy_access_log_dropped(proxy_access_log *log)
{
    return log ? log->dropped : 0;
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
    if (file < 0)
        return;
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
static void flush(proxy_access_log *log, size_t size)
{
    if (size == 0)
        return;
    rsp_text lost = {log->lines.data, size};
    /* Half a line, as a full disk leaves, must not spoil the next. */
    if (!log->mid_line || write_all(log, rsp_text_of("\n")).size == 0)
        lost = write_all(log, lost);
    for (size_t i = 0; i < lost.size; i++)
        log->dropped += lost.data[i] == '\n';
    log->lines.size -= size;
    memmove(log->lines.data, log->lines.data + size, log->lines.size);
}

/* A write of up to PIPE_BUF is never mixed with another's, such as a message on a shared stderr. */
static void drain(proxy_access_log *log, size_t size)
{
    for (size_t at = 0; at < size;) {
        const entry *queued = (const void *)(log->draining + at);
        size_t before = log->lines.size;
        if (!proxy_access_line(&queued->access, &log->lines))
            log->dropped++;
        if (log->lines.size > PIPE_BUF)
            flush(log, before);
        at += queued->size;
    }
    flush(log, log->lines.size);
}

static void *run_writer(void *argument)
{
    proxy_access_log *log = argument;
    for (bool closing = false; !closing;) {
        pthread_mutex_lock(&log->lock);
        while (log->filled == 0 && !log->must_reopen && !log->closing)
            pthread_cond_wait(&log->changed, &log->lock);
        char *full = log->filling;
        size_t size = log->filled;
        bool must_reopen = log->must_reopen;
        closing = log->closing;
        log->filling = log->draining;
        log->filled = 0;
        log->must_reopen = false;
        pthread_mutex_unlock(&log->lock);

        if (must_reopen)
            reopen(log);
        log->draining = full;
        drain(log, size);
        /* Lines gather meanwhile, so a busy loop does not pay to wake this thread for each. */
        if (!closing)
            rsp_sleep_until(respite_now() + GATHER_TIME);
    }
    return NULL;
}

/* ---- Opening and closing ---- */

static void free_log(proxy_access_log *log)
{
    if (log->file >= 0)
        close(log->file);
    pthread_cond_destroy(&log->changed);
    pthread_mutex_destroy(&log->lock);
    rsp_buffer_free(&log->lines);
    free(log->filling);
    free(log->draining);
    free(log->path);
    free(log);
}

/* The writer takes no signals, so a pipe with no reader is only an error to it. */
static int start_writer(proxy_access_log *log)
{
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int status = pthread_create(&log->thread, NULL, run_writer, log);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return status;
}

/* Returns 0 or an errno. */
static int start(proxy_access_log *log, const char *path)
{
    bool is_stdout = strcmp(path, "-") == 0;
    log->file = is_stdout ? fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0) : open_file(path);
    if (log->file < 0)
        return errno;
    log->path = is_stdout ? NULL : strdup(path);
    log->filling = malloc(QUEUE_BYTES);
    log->draining = malloc(QUEUE_BYTES);
    if (!log->filling || !log->draining || (!is_stdout && !log->path))
        return ENOMEM;
    return start_writer(log);
}

proxy_access_log *proxy_access_log_open(const char *path, respite_error *error)
{
    proxy_access_log *log = calloc(1, sizeof *log);
    if (!log) {
        rsp_fail_memory(error);
        return NULL;
    }
    pthread_mutex_init(&log->lock, NULL);
    pthread_cond_init(&log->changed, NULL);
    int status = start(log, path);
    if (status == 0)
        return log;
    rsp_fail(error, RESPITE_ERROR_SYSTEM, "cannot open the access log %s: %s", path,
             strerror(status));
    free_log(log);
    return NULL;
}

void proxy_access_log_close(proxy_access_log *log)
{
    if (!log)
        return;
    raise_flag(log, &log->closing);
    struct timespec until;
    clock_gettime(CLOCK_REALTIME, &until);
    until.tv_sec += CLOSE_TIME / RESPITE_SECOND;
    /* A writer that is stuck keeps the log, since it may yet wake. The process is about to end. */
    if (pthread_timedjoin_np(log->thread, NULL, &until) == 0)
        free_log(log);
    else
        pthread_detach(log->thread);
}
