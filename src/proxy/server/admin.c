/*
 * Each connection gets one answer. They sit in a fixed set of slots, and when all are taken the
 * oldest makes way, so idle sockets cannot shut a health check out.
 */
#include "proxy/server/admin.h"

#include "base/units.h"
#include "config/route.h"
#include "proxy/server/negotiate.h"

#include <stdlib.h>

#define SLOTS 64
#define LIFETIME (10 * RESPITE_SECOND)
#define CROWDED_LIFETIME (100 * RESPITE_MILLISECOND) /* enough to make a request in */
#define PLAIN_TEXT "text/plain; charset=utf-8"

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
    proxy_timer timer;
    size_t taken;
    slot slots[SLOTS];
};

typedef struct request {
    proxy_upstream upstream;
    proxy_caller *caller;
    slot *slot;
    proxy_task task;
    int status;
    const char *type;
    rsp_buffer body;
} request;

/* ---- Answering ---- */

static void free_request(request *self)
{
    proxy_loop_undefer(self->slot->inbound.loop, &self->task);
    rsp_buffer_free(&self->body);
    free(self);
}

static void send_answer(proxy_task *task)
{
    request *self = PROXY_OWNER(task, request, task);
    const rsp_header fields[] = {{rsp_text_of("Content-Type"), rsp_text_of(self->type)},
                                 {rsp_text_of("Allow"), rsp_text_of("GET, HEAD")},
                                 {rsp_text_of("Cache-Control"), rsp_text_of("no-store")},
                                 {rsp_text_of("X-Content-Type-Options"), rsp_text_of("nosniff")}};
    rsp_head head = {.status = self->body.failed ? 500 : self->status,
                     .fields = {fields, RSP_COUNT(fields)},
                     .length = (int64_t)self->body.size,
                     .has_body = true};
    self->slot->inbound.ops->drain(&self->slot->inbound);
    self->caller->ops->send(self->caller, &(rsp_part){&head, rsp_buffer_text(&self->body), true});
    free_request(self);
}

static void answer(request *self, int status, const char *type)
{
    self->status = status;
    self->type = type;
    proxy_loop_defer(self->slot->inbound.loop, &self->task);
}

static void say(request *self, int status, const char *line)
{
    rsp_buffer_printf(&self->body, "%s\n", line);
    answer(self, status, PLAIN_TEXT);
}

static void serve(request *self, const rsp_head *head)
{
    proxy_admin *admin = self->slot->admin;
    rsp_text path = rsp_target_path(head->target);
    proxy_view view = admin->viewer(admin->context);
    if (!rsp_text_is(head->method, "GET") && !rsp_text_is(head->method, "HEAD")) {
        say(self, 405, "only GET and HEAD are served here");
    } else if (rsp_text_is(path, "/metrics")) {
        proxy_status_metrics(&view, &self->body);
        answer(self, 200, "text/plain; version=0.0.4; charset=utf-8");
    } else if (rsp_text_is(path, "/status")) {
        proxy_status_json(&view, &self->body);
        answer(self, 200, "application/json");
    } else if (rsp_text_is(path, "/healthz")) {
        say(self, view.draining ? 503 : 200, view.draining ? "draining" : "ok");
    } else {
        say(self, 404, "try /metrics, /healthz or /status");
    }
}

static void on_part(proxy_upstream *upstream, const rsp_part *part)
{
    if (part->head)
        serve(PROXY_OWNER(upstream, request, upstream), part->head);
}

static void on_consumed(proxy_upstream *upstream, size_t count)
{
    (void)upstream, (void)count;
}

static void on_reset(proxy_upstream *upstream, proxy_trouble why)
{
    (void)why;
    free_request(PROXY_OWNER(upstream, request, upstream));
}

static void on_refuse(proxy_upstream *upstream, const rsp_head *known, int status,
                      const char *detail)
{
    (void)known;
    request *self = PROXY_OWNER(upstream, request, upstream);
    if (self->status == 0)
        say(self, status, detail);
}

static proxy_upstream *open_request(proxy_handler *handler, proxy_caller *caller,
                                    const proxy_arrival *arrival)
{
    (void)arrival;
    static const proxy_upstream_ops ops = {on_part, on_consumed, on_reset, on_refuse};
    request *self = malloc(sizeof *self);
    if (!self)
        return NULL;
    *self = (request){{&ops, LIFETIME}, caller, PROXY_OWNER(handler, slot, handler), {send_answer}};
    return &self->upstream;
}

/* ---- Connections ---- */

static void update_listener(proxy_admin *admin)
{
    if (admin->listener)
        proxy_listener_set_accepting(admin->listener, admin->taken < SLOTS);
}

static void on_closed(proxy_inbound *inbound)
{
    slot *self = PROXY_OWNER(inbound, slot, inbound);
    self->admin->taken--;
    update_listener(self->admin);
    self->admin = NULL;
}

static void close_overdue(proxy_timer *timer)
{
    proxy_admin *admin = PROXY_OWNER(timer, proxy_admin, timer);
    respite_time now = admin->loop->now;
    respite_time lifetime = admin->taken == SLOTS ? CROWDED_LIFETIME : LIFETIME;
    for (slot *each = admin->slots; each < admin->slots + SLOTS; each++) {
        if (each->admin && now - each->since >= lifetime)
            each->inbound.ops->close(&each->inbound);
    }
    if (admin->taken > 0)
        proxy_loop_set_timer(admin->loop, timer, now + CROWDED_LIFETIME);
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
        proxy_loop_set_timer(admin->loop, &admin->timer, admin->loop->now + CROWDED_LIFETIME);
    update_listener(admin);
    if (!proxy_negotiate(&self->inbound, fd, NULL))
        on_closed(&self->inbound);
}

proxy_admin *proxy_admin_new(proxy_loop *loop, proxy_viewer viewer, void *context)
{
    proxy_admin *admin = malloc(sizeof *admin);
    if (admin)
        *admin = (proxy_admin){loop, viewer, context, .timer.fire = close_overdue};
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
    update_listener(admin);
}

void proxy_admin_close(proxy_admin *admin)
{
    proxy_admin_listen(admin, NULL);
    for (slot *each = admin->slots; each < admin->slots + SLOTS; each++) {
        if (each->admin)
            each->inbound.ops->close(&each->inbound);
    }
    proxy_timers_remove(&admin->loop->timers, &admin->timer);
}
