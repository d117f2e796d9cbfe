/*
 * Several URLs at once on a libuv loop, with libcurl's socket interface.
 *
 *   cc libuv.c $(pkg-config --cflags --libs respite-curl libuv) && ./a.out SETTINGS URL...
 *
 * An attempt's deadline moves as its transfer does, and may move earlier. One timer set when the
 * attempt starts would let a late answer through, so every call into libcurl is followed by
 * advance(), which sets the timer anew.
 */
#include <respite/curl.h>

#include <stdio.h>
#include <stdlib.h>
#include <uv.h>

typedef struct fetch {
    respite_curl_call get;
    const char *url;
    CURL *easy;
    uv_timer_t timer;
    size_t bytes;
    bool ended;
} fetch;

static CURLM *multi;
static uv_timer_t curl_timer;
static uv_async_t wakeup;
static fetch *jobs;
static int job_count, running, succeeded;

static void advance(fetch *job);

/* ---- Respite's side ---- */

static void on_job_timer(uv_timer_t *timer)
{
    advance(timer->data);
}

static void finish_attempt(fetch *job, CURLcode result)
{
    curl_multi_remove_handle(multi, job->easy);
    respite_curl_finish(&job->get, 0, result);
}

static void end(fetch *job)
{
    respite_outcome outcome = respite_end(&job->get.call);
    printf("%s: %s, %zu bytes, %u attempts\n", job->url, respite_outcome_name(outcome), job->bytes,
           respite_call_attempts(&job->get.call));
    succeeded += outcome == RESPITE_SUCCEEDED;
    job->ended = true;
    uv_close((uv_handle_t *)&job->timer, NULL);
    if (--running == 0)
        uv_stop(uv_default_loop());
}

/* Does what the call asks for, until it has to wait. libuv's timers may fire early: that is fine.
 */
static void advance(fetch *job)
{
    while (!job->ended) {
        respite_time now = respite_now();
        respite_step step = respite_poll(&job->get.call, now);
        if (step.action == RESPITE_ACTION_WAIT)
            step.until = respite_curl_deadline(&job->get, 0);

        if (step.action == RESPITE_ACTION_STOP) {
            end(job);
        } else if (step.action == RESPITE_ACTION_ATTEMPT) {
            job->bytes = 0;
            respite_curl_prepare(&job->get, 0, job->easy);
            if (curl_multi_add_handle(multi, job->easy) != CURLM_OK)
                respite_curl_finish(&job->get, 0, CURLE_OUT_OF_MEMORY);
        } else if (step.action == RESPITE_ACTION_WAIT && step.until <= now) {
            finish_attempt(job, CURLE_OPERATION_TIMEDOUT);
        } else {
            respite_time wait = step.until > now ? step.until - now : 0;
            uv_timer_start(&job->timer, on_job_timer, (uint64_t)(wait / RESPITE_MILLISECOND) + 1,
                           0);
            return;
        }
    }
}

/* With many calls at once, do this in a uv_prepare_t, once for each turn of the loop. */
static void advance_all(void)
{
    for (int i = 0; i < job_count; i++)
        advance(&jobs[i]);
}

static void on_wakeup(uv_async_t *async)
{
    (void)async;
    advance_all();
}

/* A queued call has its turn. This may run on any thread, and must not poll the call itself. */
static void wake(void *async)
{
    uv_async_send(async);
}

/* ---- libcurl's side ---- */

static void drive(curl_socket_t fd, int events)
{
    int left = 0;
    curl_multi_socket_action(multi, fd, events, &left);
    for (const CURLMsg *message; (message = curl_multi_info_read(multi, &left));) {
        char *job = NULL;
        curl_easy_getinfo(message->easy_handle, CURLINFO_PRIVATE, &job);
        finish_attempt((fetch *)job, message->data.result);
    }
    advance_all();
}

static void on_ready(uv_poll_t *poll, int status, int events)
{
    uv_os_fd_t fd = -1;
    uv_fileno((uv_handle_t *)poll, &fd);
    drive(fd, (status < 0 ? CURL_CSELECT_ERR : 0) | (events & UV_READABLE ? CURL_CSELECT_IN : 0) |
                  (events & UV_WRITABLE ? CURL_CSELECT_OUT : 0));
}

static void free_handle(uv_handle_t *handle)
{
    free(handle);
}

static int on_watch(CURL *easy, curl_socket_t fd, int what, void *context, void *assigned)
{
    (void)easy, (void)context;
    uv_poll_t *poll = assigned;
    if (what == CURL_POLL_REMOVE) {
        if (poll)
            uv_close((uv_handle_t *)poll, free_handle);
        return 0;
    }
    if (!poll) {
        poll = malloc(sizeof *poll);
        if (!poll || uv_poll_init_socket(uv_default_loop(), poll, fd) != 0) {
            free(poll);
            return -1;
        }
        curl_multi_assign(multi, fd, poll);
    }
    int events = (what & CURL_POLL_IN ? UV_READABLE : 0) | (what & CURL_POLL_OUT ? UV_WRITABLE : 0);
    return uv_poll_start(poll, events, on_ready) == 0 ? 0 : -1;
}

static void on_curl_timer(uv_timer_t *timer)
{
    (void)timer;
    drive(CURL_SOCKET_TIMEOUT, 0);
}

static int on_timeout_change(CURLM *handle, long ms, void *context)
{
    (void)handle, (void)context;
    /* libcurl does not ask again if it is called early, and libuv counts from the loop's last turn.
     */
    uv_update_time(uv_default_loop());
    return ms < 0 ? uv_timer_stop(&curl_timer)
                  : uv_timer_start(&curl_timer, on_curl_timer, (uint64_t)ms + (ms > 0), 0);
}

static size_t count_bytes(char *data, size_t one, size_t size, void *context)
{
    (void)data, (void)one;
    ((fetch *)context)->bytes += size;
    return size;
}

/* ---- The program ---- */

static bool begin(fetch *job, const char *url, respite_dependency *web)
{
    respite_curl_options options = {.method = "GET", .url = url};
    job->url = url;
    job->easy = curl_easy_init();
    if (!job->easy || respite_curl_begin(&job->get, web, &options, NULL))
        return false;
    respite_set_context(&job->get.call, wake, &wakeup);
    curl_easy_setopt(job->easy, CURLOPT_URL, url);
    curl_easy_setopt(job->easy, CURLOPT_PRIVATE, job);
    curl_easy_setopt(job->easy, CURLOPT_WRITEFUNCTION, count_bytes);
    curl_easy_setopt(job->easy, CURLOPT_WRITEDATA, job);
    uv_timer_init(uv_default_loop(), &job->timer);
    job->timer.data = job;
    return true;
}

static void run(respite_dependency *web, char **urls, int count)
{
    uv_loop_t *loop = uv_default_loop();
    uv_timer_init(loop, &curl_timer);
    uv_async_init(loop, &wakeup, on_wakeup);
    curl_multi_setopt(multi, CURLMOPT_SOCKETFUNCTION, on_watch);
    curl_multi_setopt(multi, CURLMOPT_TIMERFUNCTION, on_timeout_change);
    while (job_count < count && begin(&jobs[job_count], urls[job_count], web))
        running = ++job_count;
    advance_all();
    if (job_count > 0)
        uv_run(loop, UV_RUN_DEFAULT);

    for (int i = 0; i < count; i++)
        curl_easy_cleanup(jobs[i].easy);
    curl_multi_cleanup(multi);
    uv_close((uv_handle_t *)&curl_timer, NULL);
    uv_close((uv_handle_t *)&wakeup, NULL);
    uv_run(loop, UV_RUN_DEFAULT);
    uv_loop_close(loop);
}

int main(int argc, char **argv)
{
    respite_error error = {.message = "usage: SETTINGS URL..."};
    respite_dependency *web = argc > 2 ? respite_open("web", argv[1], &error) : NULL;
    if (!web || curl_global_init(CURL_GLOBAL_DEFAULT) != CURLE_OK) {
        fprintf(stderr, "%s: %s\n", argv[0], web ? "libcurl did not start" : error.message);
        return 2;
    }
    multi = curl_multi_init();
    jobs = calloc((size_t)argc - 2, sizeof *jobs);
    if (multi && jobs)
        run(web, argv + 2, argc - 2);
    free(jobs);
    respite_close(web);
    curl_global_cleanup();
    return succeeded == argc - 2 ? 0 : 1;
}
