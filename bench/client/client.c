/*
 * The CPU that a call costs through respite_perform(), against a reused easy handle in
 * curl_easy_perform(). The server is another process, whose CPU is left out.
 *
 * A machine's speed drifts by more than the difference that this looks for. So the two take turns
 * every few milliseconds, in either order, and the result is the median of the rounds' ratios, with
 * its confidence interval. Both processes keep to one CPU, as waking another costs more than a call
 * does, and by an amount that varies.
 */
#include <respite/curl.h>

#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define ROUNDS 901
#define MARGIN 30 /* the median is within √ROUNDS places of the middle, 19 times in 20 */
#define CALLS 50
#define TARGET 1.10
#define PEERS 8

static const char answer[] = "HTTP/1.1 200 OK\r\nDate: Sun, 06 Nov 1994 08:49:37 GMT\r\n"
                             "Server: bench\r\nContent-Type: text/plain\r\n"
                             "Content-Length: 12\r\n\r\nhello, world";

/* Each request is one read. It ends when the parent closes `lifeline`. */
static void serve(int listener, int lifeline)
{
    struct pollfd fds[PEERS] = {{lifeline, POLLIN, 0}, {listener, POLLIN, 0}};
    char request[4096];
    for (nfds_t count = 2; poll(fds, count, -1) > 0 && !fds[0].revents;) {
        for (nfds_t i = 2; i < count; i++) {
            if (fds[i].revents && (read(fds[i].fd, request, sizeof request) <= 0 ||
                                   write(fds[i].fd, answer, sizeof answer - 1) < 0)) {
                close(fds[i].fd);
                fds[i--] = fds[--count];
            }
        }
        if (fds[1].revents && count < PEERS)
            fds[count++] = (struct pollfd){accept(listener, NULL, NULL), POLLIN, 0};
    }
    _exit(0);
}

static void require(bool holds, const char *what)
{
    if (!holds) {
        fprintf(stderr, "bench-client: %s\n", what);
        exit(2);
    }
}

/* Returns the lifeline. */
static int start_server(char *url, size_t url_size)
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof address;
    int listener = socket(AF_INET, SOCK_STREAM, 0), lifeline[2];
    require(bind(listener, (struct sockaddr *)&address, size) == 0 && listen(listener, 8) == 0 &&
                getsockname(listener, (struct sockaddr *)&address, &size) == 0 &&
                pipe(lifeline) == 0,
            "cannot listen");
    snprintf(url, url_size, "http://127.0.0.1:%d/prices", ntohs(address.sin_port));
    if (fork() == 0) {
        close(lifeline[1]);
        /* It must not answer before the client waits, which no real server does. */
        sched_setscheduler(0, SCHED_BATCH, &(struct sched_param){0});
        serve(listener, lifeline[0]);
    }
    return lifeline[1];
}

static double cpu_us(void)
{
    struct timespec now;
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &now);
    return (double)now.tv_sec * 1e6 + (double)now.tv_nsec / 1e3;
}

static size_t discard(char *data, size_t one, size_t size, void *context)
{
    (void)data, (void)one, (void)context;
    return size;
}

typedef struct contest {
    CURL *easy;
    respite_dependency *dependency;
    char urls[2][64];
    int url_count; /* with two, each call has another URL than the last */
} contest;

static double round_of_curl(const contest *both)
{
    double start = cpu_us();
    for (int i = 0; i < CALLS; i++) {
        if (both->url_count > 1)
            curl_easy_setopt(both->easy, CURLOPT_URL, both->urls[i % 2]);
        require(curl_easy_perform(both->easy) == CURLE_OK, "libcurl's call failed");
    }
    return (cpu_us() - start) / CALLS;
}

static double round_of_respite(const contest *both)
{
    double start = cpu_us();
    for (int i = 0; i < CALLS; i++) {
        respite_request request = {.url = both->urls[i % both->url_count]};
        respite_response response;
        respite_outcome outcome = respite_perform(both->dependency, &request, &response);
        require(outcome == RESPITE_SUCCEEDED && response.body_size == 12, "Respite's call failed");
        respite_response_free(&response);
    }
    return (cpu_us() - start) / CALLS;
}

static int compare(const void *a, const void *b)
{
    double x = *(const double *)a, y = *(const double *)b;
    return (x > y) - (x < y);
}

static double median(double *values)
{
    qsort(values, ROUNDS, sizeof *values, compare);
    return values[ROUNDS / 2];
}

static bool meets_target(const contest *both, const char *name)
{
    double bare[ROUNDS], ours[ROUNDS], ratios[ROUNDS];
    for (int round = 0; round < ROUNDS; round++) {
        if (round % 2)
            bare[round] = round_of_curl(both);
        ours[round] = round_of_respite(both);
        if (round % 2 == 0)
            bare[round] = round_of_curl(both);
        ratios[round] = ours[round] / bare[round];
    }
    double ratio = median(ratios);
    printf("%-16s %17.1f %16.1f %7.3f (%.3f to %.3f)  %s\n", name, median(bare), median(ours),
           ratio, ratios[ROUNDS / 2 - MARGIN], ratios[ROUNDS / 2 + MARGIN],
           ratio <= TARGET ? "ok" : "MISSED");
    return ratio <= TARGET;
}

int main(void)
{
    cpu_set_t one_cpu;
    CPU_ZERO(&one_cpu);
    CPU_SET((size_t)sched_getcpu(), &one_cpu);
    require(sched_setaffinity(0, sizeof one_cpu, &one_cpu) == 0, "cannot keep to one CPU");
    char base[48];
    int lifeline = start_server(base, sizeof base);
    contest both = {curl_easy_init(), respite_open("bench", NULL, NULL), .url_count = 1};
    require(both.dependency && both.easy, "out of memory");
    for (int i = 0; i < 2; i++)
        snprintf(both.urls[i], sizeof both.urls[i], "%s/%d", base, i);
    curl_easy_setopt(both.easy, CURLOPT_URL, both.urls[0]);
    curl_easy_setopt(both.easy, CURLOPT_WRITEFUNCTION, discard);

    printf("CPU us a call on libcurl %s, medians of %d rounds of %d; the target is %.2f\n",
           curl_version_info(CURLVERSION_NOW)->version, ROUNDS, CALLS, TARGET);
    printf("%-16s %17s %16s %7s\n", "", "curl_easy_perform", "respite_perform", "ratio");
    bool met = meets_target(&both, "The same URL");
    both.url_count = 2;
    met = meets_target(&both, "A changing URL") && met;

    curl_easy_cleanup(both.easy);
    respite_close(both.dependency);
    close(lifeline);
    wait(NULL);
    return met ? 0 : 1;
}
