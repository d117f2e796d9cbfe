/*
 * Any operation under a policy: here, asking a server on a Unix socket for its greeting.
 *
 *   cc operation.c $(pkg-config --cflags --libs respite) && ./a.out /run/greeter.sock
 */
#include <respite/respite.h>

#include <poll.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

/* Respite cannot interrupt this function, so it is told how long it has. */
static respite_result greet(const struct sockaddr_un *server, int timeout_ms)
{
    struct pollfd peer = {socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0), POLLIN, 0};
    if (peer.fd < 0)
        return RESPITE_UNSENT;
    respite_result result = RESPITE_UNSENT;
    if (connect(peer.fd, (const struct sockaddr *)server, sizeof *server) == 0) {
        char line[256];
        ssize_t size = poll(&peer, 1, timeout_ms) == 1 ? read(peer.fd, line, sizeof line) : -1;
        result = size > 0 ? RESPITE_HEALTHY : RESPITE_LOST;
        if (size > 0)
            fwrite(line, 1, (size_t)size, stdout);
    }
    close(peer.fd);
    return result;
}

static void log_event(const respite_event *event, void *context)
{
    (void)context;
    if (event->kind == RESPITE_EVENT_SLEEP)
        fprintf(stderr, "%s: attempt %u failed (%s)\n", event->dependency, event->attempt,
                respite_failure_name(event->ending->failure));
}

int main(int argc, char **argv)
{
    struct sockaddr_un server = {.sun_family = AF_UNIX};
    if (argc != 2) {
        fprintf(stderr, "usage: %s SOCKET\n", argv[0]);
        return 2;
    }
    snprintf(server.sun_path, sizeof server.sun_path, "%s", argv[1]);

    respite_error error;
    respite_dependency *greeter = respite_open("greeter", "timeout.attempt=1s", &error);
    if (!greeter) {
        fprintf(stderr, "%s\n", error.message);
        return 2;
    }
    respite_on_event(greeter, log_event, NULL);

    respite_call call;
    for (respite_begin(&call, greeter, RESPITE_REPEATABLE | RESPITE_READ_ONLY);
         respite_next(&call);)
        respite_report(&call, greet(&server, respite_ms_left(&call)));
    respite_outcome outcome = respite_end(&call);

    fprintf(stderr, "%s (%s)\n", respite_outcome_name(outcome),
            respite_reason_name(respite_call_reason(&call)));
    respite_close(greeter);
    return outcome == RESPITE_SUCCEEDED ? 0 : 1;
}
