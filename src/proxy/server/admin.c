/*
 * Each connection gets one answer. They sit in a fixed set of slots, and when all are taken the
 * oldest makes way, so idle sockets cannot shut a health check out.
 */
#include "proxy/server/admin.h"

#include "proxy/admin/request.h"
#include "proxy/server/negotiate.h"

#include <stdlib.h>
#include <unistd.h>

#define SLOTS 64
#define CROWDED_TIMEOUT (100 * RESPITE_MILLISECOND) /* enough to make a request in */
#define TIME_TO_FINISH RESPITE_SECOND

typedef struct slot {
    proxy_inbound inbound;
    proxy_handler handler;
    proxy_admin *admin; /* NULL while it is free */
    respite_time since;
} slot;

struct proxy_admin {
    proxy_loop *loop;
    proxy_viewer viewer;
    void *context;
    proxy_listener *listener;
    proxy_admin_requests requests;
    proxy_timer timer;
    respite_time finish_by; /* 0 until it is finishing */
    size_t taken;
    slot slots[SLOTS];
};

/* ---- Requests ---- */

static proxy_view view(proxy_admin_requests *requests)
{
    proxy_admin *admin = PROXY_OWNER(requests, proxy_admin, requests);
    return admin->viewer(admin->context);
}

static void yield(proxy_admin_requests *requests)
{
    proxy_admin_listen(PROXY_OWNER(requests, proxy_admin, requests), NULL);
}

static proxy_upstream *open_request(proxy_handler *handler, proxy_caller *caller,
                                    const proxy_arrival *arrival)
{
    (void)arrival;
    slot *self = PROXY_OWNER(handler, slot, handler);
    return proxy_admin_request_open(&self->admin->requests, &self->inbound, &self->since, caller);
}

/* ---- Connections ---- */

static void update(proxy_admin *admin)
{
    if (admin->listener)
        proxy_listener_set_accepting(admin->listener, admin->taken < SLOTS);
    if (admin->finish_by != 0 && admin->taken == 0)
        proxy_loop_break(admin->loop);
}

static void on_closed(proxy_inbound *inbound)
{
    slot *self = PROXY_OWNER(inbound, slot, inbound);
    self->admin->taken--;
    update(self->admin);
    self->admin = NULL;
}

static void close_overdue(proxy_timer *timer)
{
    proxy_admin *admin = PROXY_OWNER(timer, proxy_admin, timer);
    respite_time now = admin->loop->now;
    respite_time timeout = admin->taken == SLOTS ? CROWDED_TIMEOUT : PROXY_ADMIN_TIMEOUT;
    bool is_late = admin->finish_by != 0 && now >= admin->finish_by;
    for (slot *each = admin->slots; each < admin->slots + SLOTS; each++) {
        if (each->admin && (is_late || now - each->since >= timeout))
            each->inbound.ops->close(&each->inbound);
    }
    if (admin->taken > 0)
        proxy_loop_set_timer(admin->loop, timer, now + CROWDED_TIMEOUT);
}

static void on_accepted(proxy_listener *listener, int fd, const proxy_address *from)
{
    (void)from;
    proxy_admin *admin = listener->owner;
    slot *self = admin->slots;
    while (self->admin)
        self++;
    *self = (slot){{admin->loop, &self->handler, "", .is_lenient = true, .closed = on_closed},
                   {open_request},
                   admin,
                   admin->loop->now};
    if (admin->taken++ == 0)
        proxy_loop_set_timer(admin->loop, &admin->timer, admin->loop->now + CROWDED_TIMEOUT);
    update(admin);
    if (!proxy_negotiate(&self->inbound, fd, NULL))
        on_closed(&self->inbound);
}

proxy_admin *proxy_admin_new(proxy_loop *loop, proxy_viewer viewer, void *context)
{
    proxy_admin *admin = malloc(sizeof *admin);
    if (!admin)
        return NULL;
    *admin = (proxy_admin){loop, viewer, context, .requests = {loop, view, yield}, {close_overdue}};
    TAILQ_INIT(&admin->requests.waiting);
    return admin;
}

void proxy_admin_listen(proxy_admin *admin, proxy_listener *listener)
{
    proxy_listener_close(admin->listener);
    admin->listener = listener;
    if (!listener)
        return;
    listener->accepted = on_accepted;
    listener->owner = admin;
    update(admin);
}

proxy_listener *proxy_admin_listener(const proxy_admin *admin)
{
    return admin->listener;
}

void proxy_admin_finish(proxy_admin *admin)
{
    proxy_admin_listen(admin, NULL);
    admin->finish_by = admin->loop->now + TIME_TO_FINISH;
    for (slot *each = admin->slots; each < admin->slots + SLOTS; each++) {
        if (each->admin)
            each->inbound.ops->drain(&each->inbound);
    }
    update(admin);
}

void proxy_admin_ask_for_port(const rsp_address *address)
{
    static const char request[] = "GET /healthz HTTP/1.0\r\n" PROXY_HEADER_SUCCESSOR ": 1\r\n\r\n";
    const struct timeval patience = {1};
    proxy_address holder;
    char answer[512];
    if (proxy_resolve_listen(address, &holder, NULL) != RESPITE_OK)
        return;
    int fd = socket(holder.any.sa_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return;
    setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience);
    setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
    if (connect(fd, &holder.any, holder.size) == 0 &&
        send(fd, request, sizeof request - 1, MSG_NOSIGNAL) > 0)
        recv(fd, answer, sizeof answer, 0);
    close(fd);
}
