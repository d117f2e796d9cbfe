/*
 * Several URLs at once in a curl multi loop of your own, each with timeouts and retries.
 *
 *   cc multi.c $(pkg-config --cflags --libs respite-curl) && ./a.out URL...
 */
#include <respite/curl.h>

#include <stdio.h>
#include <stdlib.h>

typedef struct fetch {
    respite_curl_call get;
    const char *url;
    CURL *easy;
    size_t bytes;
} fetch;

static size_t count_bytes(char *data, size_t one, size_t size, void *context)
{
    (void)data, (void)one;
    ((fetch *)context)->bytes += size;
    return size;
}

/* A call that was queued behind limit.concurrency has its slot. */
static void wake(void *multi)
{
    curl_multi_wakeup(multi);
}

/* Does what the call asks for. Returns when it next needs attention: never, once it has stopped. */
static respite_time advance(fetch *job, CURLM *multi)
{
    respite_step step = respite_poll(&job->get.call, respite_now());
    if (step.action == RESPITE_ACTION_ATTEMPT) {
        job->bytes = 0;
        respite_curl_prepare(&job->get, 0, job->easy);
        if (curl_multi_add_handle(multi, job->easy) != CURLM_OK)
            respite_curl_finish(&job->get, 0, CURLE_OUT_OF_MEMORY);
        return respite_now();
    }
    if (step.action == RESPITE_ACTION_WAIT)
        return respite_curl_deadline(&job->get, 0);
    return step.action == RESPITE_ACTION_STOP ? RESPITE_NEVER : step.until;
}

static void collect(CURLM *multi)
{
    int left = 0;
    curl_multi_perform(multi, &left);
    for (const CURLMsg *message; (message = curl_multi_info_read(multi, &left));) {
        CURLcode result = message->data.result;
        char *job = NULL;
        curl_easy_getinfo(message->easy_handle, CURLINFO_PRIVATE, &job);
        curl_multi_remove_handle(multi, message->easy_handle);
        respite_curl_finish(&((fetch *)job)->get, 0, result);
    }
}

static void run(fetch *jobs, int count, CURLM *multi)
{
    for (;;) {
        respite_time due = RESPITE_NEVER;
        for (int i = 0; i < count; i++) {
            respite_time next = advance(&jobs[i], multi);
            due = next < due ? next : due;
        }
        if (due == RESPITE_NEVER)
            return;
        respite_time wait = due - respite_now();
        curl_multi_poll(multi, NULL, 0, wait > 0 ? (int)(wait / RESPITE_MILLISECOND) + 1 : 0, NULL);
        collect(multi);
    }
}

static bool begin(fetch *job, const char *url, respite_dependency *web, CURLM *multi)
{
    job->url = url;
    job->easy = curl_easy_init();
    if (!job->easy ||
        respite_curl_begin(&job->get, web, &(respite_curl_options){.method = "GET"}, NULL))
        return false;
    respite_set_context(&job->get.call, wake, multi);
    curl_easy_setopt(job->easy, CURLOPT_URL, url);
    curl_easy_setopt(job->easy, CURLOPT_PRIVATE, job);
    curl_easy_setopt(job->easy, CURLOPT_WRITEFUNCTION, count_bytes);
    curl_easy_setopt(job->easy, CURLOPT_WRITEDATA, job);
    return true;
}

int main(int argc, char **argv)
{
    int count = argc - 1, begun = 0, succeeded = 0;
    if (count < 1 || curl_global_init(CURL_GLOBAL_DEFAULT) != CURLE_OK) {
        fprintf(stderr, "usage: %s URL...\n", argv[0]);
        return 2;
    }
    respite_dependency *web = respite_open("web", "limit.concurrency=8 timeout.queue=5s", NULL);
    CURLM *multi = curl_multi_init();
    fetch *jobs = calloc((size_t)count, sizeof *jobs);
    while (web && multi && jobs && begun < count &&
           begin(&jobs[begun], argv[begun + 1], web, multi))
        begun++;
    run(jobs, begun, multi);

    for (int i = 0; i < begun; i++) {
        respite_outcome outcome = respite_end(&jobs[i].get.call);
        printf("%s: %s, %zu bytes, %u attempts\n", jobs[i].url, respite_outcome_name(outcome),
               jobs[i].bytes, respite_call_attempts(&jobs[i].get.call));
        succeeded += outcome == RESPITE_SUCCEEDED;
        curl_easy_cleanup(jobs[i].easy);
    }
    free(jobs);
    curl_multi_cleanup(multi);
    respite_close(web);
    curl_global_cleanup();
    return succeeded == count ? 0 : 1;
}
