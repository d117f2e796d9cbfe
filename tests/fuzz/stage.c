/* Runs the proxy on Unix sockets in a temporary folder, from the first play until exit. */
#include "fuzz/stage.h"

#include "fuzz/fuzz.h"
#include "proxy/server/server.h"

#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#define QUIET_MS 4
#define PATIENCE_MS 15000

enum { CALLER, LISTENER, FIRST_CONNECTION };

static char folder[] = "/tmp/respite-fuzz-XXXXXX";
static struct sockaddr_un front = {AF_UNIX}, back = {AF_UNIX};
static int listener = -1;
static pthread_t server;

static respite_config *load(const void *context, respite_error *error)
{
    (void)context;
    rsp_buffer file = {0};
    rsp_buffer_printf(&file,
                      "{threads: 1, drain: 1s, dependencies: {fuzz: {listen: 'unix:%s', "
                      "url: 'unix:%s', retry: {attempts: 2, buffer: 64}, backoff: {base: 1ms}, "
                      "budget: {min: 100000}, breaker: {enabled: false}, "
                      "routes: [{prefix: /keyed, idempotency: {keys: send}}]}}}",
                      front.sun_path, back.sun_path);
    respite_config *config = rsp_config_parse("stage", rsp_buffer_text(&file), NULL, error);
    rsp_buffer_free(&file);
    return config;
}

static void *serve(void *unused)
{
    respite_error error = {0};
    if (proxy_serve(&(proxy_options){.load = load}, &error) != RESPITE_OK)
        fuzz_fail(__FILE__, __LINE__, error.message);
    return unused;
}

static void stop_proxy(void)
{
    REQUIRE(raise(SIGTERM) == 0 && pthread_join(server, NULL) == 0);
    unlink(front.sun_path);
    unlink(back.sun_path);
    rmdir(folder);
}

static void start_proxy(void)
{
    REQUIRE(mkdtemp(folder));
    (void)snprintf(front.sun_path, sizeof front.sun_path, "%s/front", folder);
    (void)snprintf(back.sun_path, sizeof back.sun_path, "%s/back", folder);
    listener = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0);
    REQUIRE(bind(listener, (struct sockaddr *)&back, sizeof back) == 0);
    REQUIRE(listen(listener, 64) == 0);
    REQUIRE(pthread_create(&server, NULL, serve, NULL) == 0 && atexit(stop_proxy) == 0);
}

static int call(void)
{
    int fd = socket(AF_UNIX, SOCK_STREAM, 0);
    for (int waited = 0; connect(fd, (struct sockaddr *)&front, sizeof front) != 0; waited++) {
        REQUIRE(waited < PATIENCE_MS);
        poll(NULL, 0, 1);
    }
    return fd;
}

/* What does not fit the socket's buffer, or meets a closed one, is just a shorter stream. */
static void say(int fd, rsp_text text)
{
    send(fd, text.data, text.size, MSG_NOSIGNAL | MSG_DONTWAIT);
}

static void hear(struct pollfd *from, rsp_buffer *heard)
{
    char piece[4096];
    ssize_t size = recv(from->fd, piece, sizeof piece, MSG_DONTWAIT);
    if (size > 0) {
        rsp_buffer_append(heard, piece, (size_t)size);
        return;
    }
    close(from->fd);
    from->fd = -1;
}

static void play_dependency(struct pollfd *fds, rsp_text answer, stage_record *record)
{
    for (size_t i = 0; i < record->connections; i++) {
        struct pollfd *connection = &fds[FIRST_CONNECTION + i];
        if (!connection->revents)
            continue;
        if (record->to_dependency[i].size == 0) {
            say(connection->fd, answer);
            shutdown(connection->fd, SHUT_WR);
        }
        hear(connection, &record->to_dependency[i]);
    }
    for (int fd; (fd = accept(listener, NULL, NULL)) >= 0;) {
        if (record->connections < STAGE_MAX_CONNECTIONS)
            fds[FIRST_CONNECTION + record->connections++] =
                (struct pollfd){.fd = fd, .events = POLLIN};
        else
            close(fd);
    }
}

/* Returns whether the proxy closed the caller's connection before it fell quiet. */
static bool converse(struct pollfd *fds, rsp_text answer, stage_record *record, int quiet_ms)
{
    while (fds[CALLER].fd >= 0) {
        int ready = poll(fds, FIRST_CONNECTION + record->connections, quiet_ms);
        if (ready == 0)
            return false;
        if (ready < 0)
            continue;
        if (fds[CALLER].revents)
            hear(&fds[CALLER], &record->to_caller);
        play_dependency(fds, answer, record);
    }
    return true;
}

void stage_play(rsp_text request, rsp_text answer, stage_record *record)
{
    if (listener < 0)
        start_proxy();
    struct pollfd fds[FIRST_CONNECTION + STAGE_MAX_CONNECTIONS] = {{call(), POLLIN},
                                                                   {listener, POLLIN}};
    say(fds[CALLER].fd, request);
    if (!converse(fds, answer, record, QUIET_MS)) {
        shutdown(fds[CALLER].fd, SHUT_WR);
        REQUIRE(converse(fds, answer, record, PATIENCE_MS));
    }
    for (size_t i = 0; i < record->connections; i++) {
        if (fds[FIRST_CONNECTION + i].fd >= 0)
            close(fds[FIRST_CONNECTION + i].fd);
    }
}

void stage_record_free(stage_record *record)
{
    rsp_buffer_free(&record->to_caller);
    for (size_t i = 0; i < record->connections; i++)
        rsp_buffer_free(&record->to_dependency[i]);
}
