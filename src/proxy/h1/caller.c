/* Reads from a caller, and gives each of its requests in turn to an exchange. */
#include "proxy/h1/caller.h"

#include "base/units.h"
#include "proxy/exchange/exchange.h"

#include <unistd.h>

/* Longer than clients keep an idle connection, so that they close first and lose no request. */
#define IDLE_TIMEOUT (10 * RSP_MINUTE)
#define LINGER_TIME (2 * RESPITE_SECOND)

/* In a drain, a request that is already on its way still gets this long to arrive. */
#define LAST_CHANCE (250 * RESPITE_MILLISECOND)

static void set_timer(proxy_caller *caller, respite_time delay)
{
    proxy_loop *loop = &caller->worker->loop;
    proxy_loop_set_timer(loop, &caller->timer, rsp_add(loop->now, delay));
}

void proxy_caller_close(proxy_caller *caller)
{
    proxy_worker *worker = caller->worker;
    atomic_fetch_sub(&worker->commons->connections, 1);
    LIST_REMOVE(caller, entry);
    proxy_bytes_clear(&caller->unread);
    proxy_timers_remove(&worker->loop.timers, &caller->timer);
    proxy_socket_close(&caller->socket, caller);
    proxy_worker_note_end(worker);
}

static void linger(proxy_caller *caller)
{
    caller->lingering = true;
    proxy_bytes_clear(&caller->unread);
    proxy_socket_end_writes(&caller->socket);
    proxy_socket_watch(&caller->socket, UV_READABLE);
    set_timer(caller, LINGER_TIME);
}

/* A pipelined request starts from the timer, so that a long run of them does not nest. */
static void await_request(proxy_caller *caller)
{
    bool has_request = proxy_bytes_size(&caller->unread) > 0;
    if (!has_request)
        proxy_socket_watch(&caller->socket, UV_READABLE);
    set_timer(caller, has_request ? 0 : IDLE_TIMEOUT);
}

void proxy_caller_release(proxy_caller *caller, proxy_parting parting)
{
    caller->exchange = NULL;
    if (parting == PROXY_PARTING_RESET)
        proxy_socket_spoil(&caller->socket);
    if (parting == PROXY_PARTING_RESET || parting == PROXY_PARTING_CLOSE)
        proxy_caller_close(caller);
    else if (parting == PROXY_PARTING_LINGER || caller->dismissed || caller->unread.failed)
        linger(caller);
    else
        await_request(caller);
}

void proxy_caller_dismiss(proxy_caller *caller)
{
    caller->dismissed = true;
    if (!caller->exchange && !caller->lingering)
        set_timer(caller, caller->site && proxy_bytes_size(&caller->unread) == 0 ? LAST_CHANCE : 0);
}

static bool begin_exchange(proxy_caller *caller)
{
    caller->is_new = false;
    set_timer(caller, RESPITE_NEVER);
    caller->exchange = caller->site ? proxy_exchange_begin(caller) : NULL;
    if (!caller->exchange)
        proxy_caller_close(caller);
    return caller->exchange != NULL;
}

/* Starts on a request that was read during an earlier one. False if there is none. */
static bool start_on_unread(proxy_caller *caller)
{
    proxy_bytes *unread = &caller->unread;
    size_t size = proxy_bytes_size(unread);
    if (size == 0)
        return false;
    proxy_input input = {unread->block + unread->start, size};
    proxy_skip_empty_lines(&input);
    if (input.size == 0) {
        proxy_bytes_clear(unread);
        proxy_caller_release(caller, PROXY_PARTING_KEEP);
    } else if (begin_exchange(caller)) {
        proxy_intake_feed(caller->exchange, &input);
        proxy_bytes_consume(unread, size - input.size);
        proxy_exchange_advance(caller->exchange);
    }
    return true;
}

static void on_timer(proxy_timer *timer)
{
    proxy_caller *caller = PROXY_OWNER(timer, proxy_caller, timer);
    if (start_on_unread(caller))
        return;
    if (!caller->is_new || caller->dismissed) {
        proxy_caller_close(caller);
    } else if (begin_exchange(caller)) {
        proxy_intake_expire(caller->exchange);
        proxy_exchange_advance(caller->exchange);
    }
}

static void read_between_requests(proxy_caller *caller)
{
    if (start_on_unread(caller))
        return;
    ssize_t count = proxy_socket_read(&caller->socket);
    if (count == 0 || count == PROXY_IO_FAILED) {
        proxy_caller_close(caller);
        return;
    }
    proxy_input input = {caller->worker->loop.scratch, count > 0 ? (size_t)count : 0};
    proxy_skip_empty_lines(&input);
    if (input.size == 0 || caller->lingering) {
        proxy_socket_watch(&caller->socket, UV_READABLE);
    } else if (begin_exchange(caller)) {
        proxy_intake_feed(caller->exchange, &input);
        proxy_bytes_append(&caller->unread, (rsp_text){input.data, input.size});
        proxy_exchange_defer(caller->exchange);
    }
}

static void read_during_request(proxy_caller *caller)
{
    ssize_t count = proxy_socket_read(&caller->socket);
    if (count > 0) {
        proxy_input input = {caller->worker->loop.scratch, (size_t)count};
        proxy_intake_feed(caller->exchange, &input);
        proxy_bytes_append(&caller->unread, (rsp_text){input.data, input.size});
    } else if (count == PROXY_IO_FAILED || (count == 0 && !proxy_intake_close(caller->exchange))) {
        proxy_exchange_lose_caller(caller->exchange);
    }
}

static void on_ready(proxy_socket *socket, int events)
{
    proxy_caller *caller = PROXY_OWNER(socket, proxy_caller, socket);
    proxy_exchange *exchange = caller->exchange;
    if (!exchange) {
        read_between_requests(caller);
        return;
    }
    if (events & UV_DISCONNECT)
        proxy_exchange_lose_caller(exchange);
    else if (events & proxy_intake_events(exchange) & UV_READABLE)
        read_during_request(caller);
    proxy_exchange_defer(exchange);
}

static void on_arrival(proxy_mail *mail)
{
    proxy_caller *caller = PROXY_OWNER(mail, proxy_caller, arrival);
    proxy_worker *worker = caller->worker;
    if (!proxy_socket_open(&caller->socket, &worker->loop, caller->socket.fd, on_ready)) {
        atomic_fetch_sub(&worker->commons->connections, 1);
        close(caller->socket.fd);
        free(caller);
        return;
    }
    caller->site = &worker->directory->sites[caller->site_index];
    LIST_INSERT_HEAD(&worker->callers, caller, entry);
    proxy_socket_watch(&caller->socket, UV_READABLE);
    set_timer(caller, PROXY_HEAD_TIMEOUT);
}

bool proxy_caller_send(proxy_worker *worker, int fd, const proxy_address *from, size_t site_index)
{
    proxy_caller *caller = malloc(sizeof *caller);
    if (!caller)
        return false;
    *caller = (proxy_caller){.socket.fd = fd,
                             .worker = worker,
                             .unread.memory = &worker->loop.memory,
                             .timer.fire = on_timer,
                             .is_new = true,
                             .site_index = site_index,
                             .arrival.deliver = on_arrival};
    proxy_address_show(from, caller->address);
    atomic_fetch_add(&worker->commons->connections, 1);
    proxy_loop_post(&worker->loop, &caller->arrival);
    return true;
}
