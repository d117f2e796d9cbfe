/* Accepts callers, and turns away those past the limits on connections and descriptors. */
#include "proxy/server/acceptor.h"

#include "base/units.h"
#include "proxy/exchange/problem.h"
#include "proxy/h1/caller.h"
#include "proxy/h1/wire.h"
#include "proxy/telemetry/log.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/resource.h>
#include <unistd.h>

#define ACCEPTS_AT_ONCE 64
#define MOST_RESERVED 128 /* descriptors */
#define PARKING_TIME (500 * RESPITE_MILLISECOND)
#define PAUSE_AFTER_ERROR (50 * RESPITE_MILLISECOND)
#define WARNING_INTERVAL RSP_MINUTE

#define TOO_MANY_CONNECTIONS "the proxy has as many connections as max_connections allows"
#define TOO_MANY_DESCRIPTORS "the proxy is out of file descriptors"

/* ---- Refusing ---- */

/* Closing with a request unread would send a reset. */
static void close_gently(proxy_acceptor *porch, int fd)
{
    recv(fd, porch->loop->scratch, sizeof porch->loop->scratch, 0);
    close(fd);
}

static void unpark(proxy_timer *timer)
{
    proxy_acceptor *porch = PROXY_OWNER(timer, proxy_acceptor, unpark);
    while (porch->parked_count > 0)
        close_gently(porch, porch->parked[--porch->parked_count]);
}

static void park(proxy_acceptor *porch, int fd)
{
    if (porch->parked_count == PROXY_MAX_PARKED) {
        close_gently(porch, porch->parked[0]);
        memmove(porch->parked, porch->parked + 1, --porch->parked_count * sizeof(int));
    }
    porch->parked[porch->parked_count++] = fd;
    proxy_loop_set_timer(porch->loop, &porch->unpark, porch->loop->now + PARKING_TIME);
}

static void put_refusal(proxy_bytes *out, const proxy_problem *problem)
{
    char *json = proxy_problem_json(problem);
    rsp_text body = rsp_text_of(json ? json : "");
    proxy_put_status(out, problem->status, rsp_text_of(proxy_problem_title(problem->status)));
    proxy_problem_put_fields(out, problem->error);
    proxy_put_verdict(out, &problem->verdict);
    proxy_put_text(out, "Connection", "close");
    proxy_end_head(out, PROXY_FRAMING_LENGTH, (int64_t)body.size);
    proxy_bytes_append(out, body);
    free(json);
}

static void refuse(proxy_door *door, int fd, const char *detail)
{
    proxy_acceptor *porch = door->porch;
    atomic_fetch_add(&porch->commons->refused, 1);
    if (porch->warned_at == 0 || porch->loop->now - porch->warned_at >= WARNING_INTERVAL) {
        porch->warned_at = porch->loop->now;
        proxy_log("refusing connections: %s", detail);
    }
    proxy_bytes out = {.memory = &porch->loop->memory};
    put_refusal(&out, &(proxy_problem){.status = 503,
                                       .error = "connection_limit_reached",
                                       .detail = detail,
                                       .dependency = door->dependency,
                                       .verdict = {RESPITE_FAILED, RESPITE_REASON_OVERLOAD}});
    rsp_text text = proxy_bytes_text(&out);
    send(fd, text.data, out.failed ? 0 : text.size, MSG_NOSIGNAL);
    shutdown(fd, SHUT_WR);
    proxy_bytes_clear(&out);
}

/* ---- Accepting ---- */

static int accept_from(const proxy_door *door, proxy_address *from)
{
    from->size = sizeof from->local;
    return accept4(door->listener.fd, &from->any, &from->size, SOCK_NONBLOCK | SOCK_CLOEXEC);
}

/* Descriptors are given out lowest first, so a high one means that few are left. */
static void admit(proxy_door *door, int fd, const proxy_address *from)
{
    proxy_acceptor *porch = door->porch;
    proxy_worker *worker = porch->workers[porch->next_worker++ % porch->worker_count];
    if (atomic_load(&porch->commons->connections) >= porch->max_connections)
        refuse(door, fd, TOO_MANY_CONNECTIONS);
    else if (fd >= porch->descriptor_ceiling)
        refuse(door, fd, TOO_MANY_DESCRIPTORS);
    else if (!proxy_caller_send(worker, fd, from, door->index))
        refuse(door, fd, "the proxy is out of memory");
    else
        return;
    park(porch, fd);
}

static int open_spare(void)
{
    return open("/dev/null", O_RDONLY | O_CLOEXEC);
}

/* Returns whether a caller was refused. */
static bool refuse_with_spare(proxy_door *door)
{
    proxy_acceptor *porch = door->porch;
    proxy_address from;
    if (porch->spare_descriptor >= 0)
        close(porch->spare_descriptor);
    int fd = accept_from(door, &from);
    if (fd >= 0) {
        refuse(door, fd, TOO_MANY_DESCRIPTORS);
        close_gently(porch, fd);
    }
    porch->spare_descriptor = open_spare();
    return fd >= 0;
}

/* Returns whether more may be waiting. After an error it rests, or the loop would spin. */
static bool accept_one(proxy_door *door)
{
    proxy_address from = {0};
    int fd = accept_from(door, &from);
    int error = errno;
    if (fd >= 0) {
        admit(door, fd, &from);
        return true;
    }
    if (error == ECONNABORTED || ((error == EMFILE || error == ENFILE) && refuse_with_spare(door)))
        return true;
    if (error != EAGAIN) {
        proxy_loop *loop = door->porch->loop;
        proxy_socket_watch(&door->socket, 0);
        proxy_loop_set_timer(loop, &door->resume, loop->now + PAUSE_AFTER_ERROR);
    }
    return false;
}

static void on_ready(proxy_socket *socket, int events)
{
    (void)events;
    proxy_door *door = PROXY_OWNER(socket, proxy_door, socket);
    for (int i = 0; i < ACCEPTS_AT_ONCE && accept_one(door); i++)
        continue;
}

static void resume(proxy_timer *timer)
{
    proxy_socket_watch(&PROXY_OWNER(timer, proxy_door, resume)->socket, UV_READABLE);
}

/* ---- Opening and closing ---- */

proxy_door *proxy_door_bind(proxy_acceptor *porch, const rsp_address *address, respite_error *error)
{
    proxy_listener listener;
    if (proxy_listener_bind(&listener, address, error) != RESPITE_OK)
        return NULL;
    proxy_door *door = malloc(sizeof *door);
    if (door) {
        *door = (proxy_door){.listener = listener, .porch = porch, .resume.fire = resume};
        if (proxy_socket_open(&door->socket, porch->loop, listener.fd, on_ready))
            return door;
    }
    rsp_fail_memory(error);
    free(door);
    close(listener.fd);
    proxy_listener_forget(&listener);
    return NULL;
}

void proxy_door_assign(proxy_door *door, const char *dependency, size_t index)
{
    door->dependency = dependency;
    door->index = index;
    proxy_socket_watch(&door->socket, UV_READABLE);
}

void proxy_door_close(proxy_door *door)
{
    if (!door)
        return;
    for (int i = 0; door->dependency && i < SOMAXCONN && accept_one(door); i++)
        continue;
    proxy_timers_remove(&door->porch->loop->timers, &door->resume);
    proxy_listener_forget(&door->listener);
    proxy_socket_close(&door->socket, door);
}

void proxy_acceptor_open(proxy_acceptor *porch)
{
    struct rlimit limit = {0};
    getrlimit(RLIMIT_NOFILE, &limit);
    if (setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit.rlim_max, limit.rlim_max}) == 0)
        limit.rlim_cur = limit.rlim_max;
    int64_t most = limit.rlim_cur < INT32_MAX ? (int64_t)limit.rlim_cur : INT32_MAX;
    porch->descriptor_ceiling = (int)(most - rsp_min(most / 3, MOST_RESERVED));
    porch->spare_descriptor = open_spare();
    porch->unpark.fire = unpark;
}

void proxy_acceptor_close(proxy_acceptor *porch)
{
    unpark(&porch->unpark);
    if (porch->spare_descriptor >= 0)
        close(porch->spare_descriptor);
}
