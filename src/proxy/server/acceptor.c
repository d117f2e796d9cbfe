#include "proxy/server/acceptor.h"

#include "base/units.h"
#include "proxy/exchange/problem.h"
#include "proxy/h1/writer.h"
#include "proxy/telemetry/log.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <unistd.h>

#define MOST_RESERVED 128 /* descriptors */
#define PARKING_TIME (500 * RESPITE_MILLISECOND)
#define WARNING_INTERVAL RSP_MINUTE

#define TOO_MANY_CONNECTIONS "the proxy has as many connections as max_connections allows"
#define TOO_MANY_DESCRIPTORS "the proxy is out of file descriptors"

/* ---- Refusing ---- */

/* Closing with a request unread would send a reset. */
static void close_gently(proxy_acceptor *acceptor, int fd)
{
    recv(fd, acceptor->loop->scratch, sizeof acceptor->loop->scratch, 0);
    close(fd);
}

static void unpark(proxy_timer *timer)
{
    proxy_acceptor *acceptor = PROXY_OWNER(timer, proxy_acceptor, unpark);
    while (acceptor->parked_count > 0)
        close_gently(acceptor, acceptor->parked[--acceptor->parked_count]);
}

static void park(proxy_acceptor *acceptor, int fd)
{
    if (acceptor->parked_count == PROXY_MAX_PARKED) {
        close_gently(acceptor, acceptor->parked[0]);
        memmove(acceptor->parked, acceptor->parked + 1, --acceptor->parked_count * sizeof(int));
    }
    acceptor->parked[acceptor->parked_count++] = fd;
    proxy_loop_set_timer(acceptor->loop, &acceptor->unpark, acceptor->loop->now + PARKING_TIME);
}

static void put_refusal(proxy_writer *writer, const proxy_problem *problem)
{
    proxy_field_list fields;
    rsp_buffer body = {0};
    if (!proxy_problem_render(problem, writer->bytes.memory, &fields, &body))
        return;
    proxy_verdict_put(&problem->verdict, &fields, false);
    rsp_head head = {.status = problem->status,
                     .phrase = rsp_text_of(rsp_problem_title(problem->status)),
                     .fields = proxy_field_list_view(&fields),
                     .length = (int64_t)body.size,
                     .has_body = true};
    rsp_part whole = {&head, rsp_buffer_text(&body), .last = true};
    proxy_write_answer(writer, &whole, &(proxy_message){0}, false, false);
    proxy_write_body(writer, &whole, NULL);
    proxy_field_list_close(&fields);
    rsp_buffer_free(&body);
}

static void refuse(proxy_listener *listener, int fd, const char *detail)
{
    proxy_acceptor *acceptor = listener->owner;
    atomic_fetch_add(&acceptor->shared->refused, 1);
    if (acceptor->warned_at == 0 || acceptor->loop->now - acceptor->warned_at >= WARNING_INTERVAL) {
        acceptor->warned_at = acceptor->loop->now;
        proxy_log("refusing connections: %s", detail);
    }
    if (listener->tls) /* no answer could be read without a handshake, which there is no room for */
        return;
    proxy_writer out = {.bytes.memory = &acceptor->loop->memory};
    put_refusal(&out, &(proxy_problem){.status = 503,
                                       .error = "connection_limit_reached",
                                       .detail = detail,
                                       .dependency = listener->dependency,
                                       .verdict = {RESPITE_FAILED, RESPITE_REASON_OVERLOAD}});
    rsp_text text = proxy_bytes_text(&out.bytes);
    send(fd, text.data, out.bytes.failed ? 0 : text.size, MSG_NOSIGNAL);
    shutdown(fd, SHUT_WR);
    proxy_bytes_clear(&out.bytes);
}

/* ---- Accepting ---- */

/* Descriptors are given out lowest first, so a high one means that few are left. */
static void admit(proxy_listener *listener, int fd, const proxy_address *from)
{
    proxy_acceptor *acceptor = listener->owner;
    const proxy_shared *shared = acceptor->shared;
    proxy_worker *worker = shared->workers[acceptor->next_worker++ % shared->worker_count];
    if (atomic_load(&shared->connections) >= acceptor->max_connections)
        refuse(listener, fd, TOO_MANY_CONNECTIONS);
    else if (fd >= acceptor->descriptor_ceiling)
        refuse(listener, fd, TOO_MANY_DESCRIPTORS);
    else if (!proxy_worker_adopt(worker, fd, from, listener->index, listener->tls))
        refuse(listener, fd, PROXY_NO_MEMORY);
    else
        return;
    if (listener->tls)
        close(fd);
    else
        park(acceptor, fd);
}

static int open_spare(void)
{
    return open("/dev/null", O_RDONLY | O_CLOEXEC);
}

/* Returns whether a caller was refused. */
static bool refuse_with_spare(proxy_listener *listener)
{
    proxy_acceptor *acceptor = listener->owner;
    proxy_address from;
    if (acceptor->spare_descriptor >= 0)
        close(acceptor->spare_descriptor);
    int fd = proxy_listener_accept(listener, &from);
    if (fd >= 0) {
        refuse(listener, fd, TOO_MANY_DESCRIPTORS);
        close_gently(acceptor, fd);
    }
    acceptor->spare_descriptor = open_spare();
    return fd >= 0;
}

void proxy_acceptor_serve(proxy_acceptor *acceptor, proxy_listener *listener,
                          const char *dependency, size_t index)
{
    listener->accepted = admit;
    listener->exhausted = refuse_with_spare;
    listener->owner = acceptor;
    listener->dependency = dependency;
    listener->index = index;
    proxy_listener_set_accepting(listener, true);
}

void proxy_acceptor_open(proxy_acceptor *acceptor)
{
    struct rlimit limit = {0};
    getrlimit(RLIMIT_NOFILE, &limit);
    if (setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit.rlim_max, limit.rlim_max}) == 0)
        limit.rlim_cur = limit.rlim_max;
    int64_t most = limit.rlim_cur < INT32_MAX ? (int64_t)limit.rlim_cur : INT32_MAX;
    acceptor->descriptor_ceiling = (int)(most - rsp_min(most / 3, MOST_RESERVED));
    acceptor->spare_descriptor = open_spare();
    acceptor->unpark.fire = unpark;
}

void proxy_acceptor_close(proxy_acceptor *acceptor)
{
    unpark(&acceptor->unpark);
    if (acceptor->spare_descriptor >= 0)
        close(acceptor->spare_descriptor);
}
