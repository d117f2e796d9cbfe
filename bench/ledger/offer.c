/*
 * bench-offer PROXY_PORT SERVICE_PORT RATE SECONDS: offers a proxy new keys at a steady rate,
 * however slowly it answers, and plays the service behind it. After a second's warming up it
 * counts, and it prints, as JSON, how many a second were offered, served and refused, and how long
 * those took.
 */
#include <respite/respite.h>

#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <unistd.h>

#define MOST_DESCRIPTORS 16384
#define CALLERS 4000
#define LONGEST_MS 5000
#define BODY "{\"amount\": 4999, \"currency\": \"USD\"}"

typedef struct tally {
    long count, by_ms[LONGEST_MS + 1];
} tally;

static int poller, listener, idle[CALLERS], idle_count;
static bool is_caller[MOST_DESCRIPTORS];
static respite_time sent_at[MOST_DESCRIPTORS], counts_from, counts_until;
static tally served, refused;
static long offered;

static void require(bool holds, const char *what)
{
    if (!holds) {
        perror(what);
        exit(2);
    }
}

static struct sockaddr_in loopback(const char *port)
{
    return (struct sockaddr_in){.sin_family = AF_INET,
                                .sin_port = htons((uint16_t)strtol(port, NULL, 10)),
                                .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
}

static int watch(int socket)
{
    require(socket >= 0 && socket < MOST_DESCRIPTORS, "socket");
    setsockopt(socket, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    setsockopt(socket, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
    struct epoll_event event = {EPOLLIN, {.fd = socket}};
    require(epoll_ctl(poller, EPOLL_CTL_ADD, socket, &event) == 0, "epoll_ctl");
    return socket;
}

static bool counts(respite_time now)
{
    return now >= counts_from && now < counts_until;
}

static void offer(long number, respite_time now)
{
    char request[300];
    int size = snprintf(request, sizeof request,
                        "POST /charges HTTP/1.1\r\nHost: pay\r\nAuthorization: shop\r\n"
                        "Idempotency-Key: %08lx-%d\r\nContent-Type: application/json\r\n"
                        "Content-Length: %zu\r\n\r\n" BODY,
                        number * 2654435761 % 4294967296, getpid(), strlen(BODY));
    int socket = idle[--idle_count];
    sent_at[socket] = now;
    offered += counts(now);
    require(write(socket, request, (size_t)size) == size, "write");
}

/* Each message, either way, ends with the only closing brace in it. */
static void take(int socket, respite_time now)
{
    static const char answer[] = "HTTP/1.1 201 Created\r\nContent-Length: 9\r\n\r\n{\"id\": 1}";
    char bytes[4096];
    ssize_t size = read(socket, bytes, sizeof bytes);
    require(size > 0 || !is_caller[socket], "the proxy closed a connection");
    if (size <= 0) {
        close(socket);
    } else if (!is_caller[socket]) {
        if (memchr(bytes, '}', (size_t)size))
            require(write(socket, answer, strlen(answer)) > 0, "write");
    } else {
        require(size > 12 && memchr(bytes, '}', (size_t)size), "an answer came in pieces");
        tally *kind = memcmp(bytes + 9, "201", 3) == 0 ? &served : &refused;
        respite_time ms = (now - sent_at[socket]) / RESPITE_MILLISECOND;
        kind->count += counts(now);
        kind->by_ms[ms < LONGEST_MS ? ms : LONGEST_MS] += counts(now);
        idle[idle_count++] = socket;
    }
}

static void handle_events(void)
{
    struct epoll_event events[256];
    int count = epoll_wait(poller, events, 256, 1);
    respite_time now = respite_now();
    for (int i = 0; i < count; i++) {
        if (events[i].data.fd == listener)
            watch(accept(listener, NULL, NULL));
        else
            take(events[i].data.fd, now);
    }
}

static int p99_ms(const tally *kind)
{
    int ms = 0;
    for (long seen = kind->by_ms[0]; seen < kind->count * 99 / 100;)
        seen += kind->by_ms[++ms];
    return ms;
}

int main(int argc, char **argv)
{
    require(argc == 5, "four arguments");
    struct sockaddr_in proxy = loopback(argv[1]), service = loopback(argv[2]);
    long rate = strtol(argv[3], NULL, 10), seconds = strtol(argv[4], NULL, 10), due = 0;
    poller = epoll_create1(0);
    listener = watch(socket(AF_INET, SOCK_STREAM, 0));
    require(!bind(listener, (void *)&service, sizeof service) && !listen(listener, 4096), "listen");
    while (idle_count < CALLERS) {
        int caller = idle[idle_count++] = watch(socket(AF_INET, SOCK_STREAM, 0));
        is_caller[caller] = true;
        require(connect(caller, (void *)&proxy, sizeof proxy) == 0, "connect");
    }

    respite_time start = respite_now();
    counts_from = start + RESPITE_SECOND;
    counts_until = counts_from + seconds * RESPITE_SECOND;
    for (respite_time now = start; now < counts_until; now = respite_now()) {
        /* With no caller free an offer is lost, and the rate that is printed shows that. */
        for (; due < (now - start) * rate / RESPITE_SECOND; due++) {
            if (idle_count > 0)
                offer(due, now);
        }
        handle_events();
    }
    while (idle_count < CALLERS && respite_now() < counts_until + 10 * RESPITE_SECOND)
        handle_events();
    printf("{\"offered\": %ld, \"served\": %ld, \"served_p99_ms\": %d, \"refused\": %ld, "
           "\"refused_p99_ms\": %d}\n",
           offered / seconds, served.count / seconds, p99_ms(&served), refused.count / seconds,
           p99_ms(&refused));
    return 0;
}
