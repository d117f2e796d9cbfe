/*
 * A page is written off the loop, and no faster than its reader takes it. So neither callers nor
 * /healthz wait for one, and a slow reader holds little memory.
 */
#include "proxy/admin/request.h"

#include "http/problem.h"
#include "http/route.h"

#include <stdlib.h>

#define ENOUGH_TO_SEND ((size_t)256 * 1024)
#define PLAIN_TEXT "text/plain; charset=utf-8"

typedef struct proxy_admin_request {
    proxy_upstream upstream;
    proxy_admin_requests *requests;
    proxy_caller *caller; /* NULL once the stream has ended; the next two are then gone as well */
    proxy_inbound *connection;
    respite_time *active;
    proxy_task task;
    int status;
    const char *type;
    bool is_head, has_begun, is_waiting;
    size_t sent, unconsumed; /* of `body`; and of all that was sent */
    TAILQ_ENTRY(proxy_admin_request) entry;

    /* The job's, while it is writing for this request. */
    proxy_page_writer *write; /* NULL once all of the page is in `body` */
    proxy_page page;
    rsp_buffer body;
} request;

static void advance_later(request *self)
{
    proxy_loop_defer(self->requests->loop, &self->task);
}

/* ---- Writing pages ---- */

static void write_some(proxy_job *job)
{
    request *self = PROXY_OWNER(job, proxy_admin_requests, job)->writing;
    while (self->write && self->body.size < ENOUGH_TO_SEND) {
        if (!self->write(&self->page, &self->body))
            self->write = NULL;
    }
}

static void on_written(proxy_job *job);

static void start_job(proxy_admin_requests *requests)
{
    request *next = TAILQ_FIRST(&requests->waiting);
    if (requests->writing || !next)
        return;
    TAILQ_REMOVE(&requests->waiting, next, entry);
    next->is_waiting = false;
    requests->writing = next;
    requests->job = (proxy_job){write_some, on_written};
    proxy_loop_start_job(requests->loop, &requests->job);
}

static void free_request(request *self)
{
    if (self->is_waiting)
        TAILQ_REMOVE(&self->requests->waiting, self, entry);
    proxy_loop_undefer(self->requests->loop, &self->task);
    proxy_snapshot_drop(self->page.view.snapshot);
    rsp_buffer_free(&self->body);
    free(self);
}

static void on_written(proxy_job *job)
{
    proxy_admin_requests *requests = PROXY_OWNER(job, proxy_admin_requests, job);
    request *self = requests->writing;
    requests->writing = NULL;
    if (self->caller)
        advance_later(self);
    else
        free_request(self);
    start_job(requests);
}

static void ask_for_more(request *self)
{
    rsp_buffer_clear(&self->body);
    self->sent = 0;
    self->is_waiting = true;
    TAILQ_INSERT_TAIL(&self->requests->waiting, self, entry);
    start_job(self->requests);
}

/* ---- Sending ---- */

static const char *phrase_of(int status)
{
    switch (status) {
    case 200:
        return "OK";
    case 404:
        return "Not Found";
    case 405:
        return "Method Not Allowed";
    default:
        return rsp_problem_title(status);
    }
}

static void send_part(request *self)
{
    const rsp_header fields[] = {{rsp_text_of("Content-Type"), rsp_text_of(self->type)},
                                 {rsp_text_of("Allow"), rsp_text_of("GET, HEAD")},
                                 {rsp_text_of("Cache-Control"), rsp_text_of("no-store")},
                                 {rsp_text_of("X-Content-Type-Options"), rsp_text_of("nosniff")}};
    rsp_head head = {.status = self->status,
                     .phrase = rsp_text_of(phrase_of(self->status)),
                     .fields = {fields, RSP_COUNT(fields)},
                     .length = self->write ? -1 : (int64_t)self->body.size,
                     .has_body = !self->is_head};
    rsp_part part = {self->has_begun ? NULL : &head,
                     rsp_text_skip(rsp_buffer_text(&self->body), self->sent)};
    if (self->is_head || part.data.size > PROXY_WINDOW)
        part.data.size = self->is_head ? 0 : PROXY_WINDOW;
    self->sent += part.data.size;
    self->unconsumed += part.data.size;
    part.last = self->is_head || (!self->write && self->sent == self->body.size);
    *self->active = self->requests->loop->now;
    if (!self->has_begun) /* each connection gets one answer */
        self->connection->ops->drain(self->connection);
    self->has_begun = true;
    proxy_caller *caller = self->caller;
    if (part.last)
        self->caller = NULL;
    caller->ops->send(caller, &part);
}

static void advance(proxy_task *task)
{
    request *self = PROXY_OWNER(task, request, task);
    if (self->is_waiting || self->requests->writing == self)
        return;
    if (self->caller && self->body.failed) {
        self->caller->ops->reset(self->caller, PROXY_TROUBLE_EXHAUSTED, NULL);
        self->caller = NULL;
    }
    while (self->caller && self->unconsumed < PROXY_WINDOW &&
           (self->sent < self->body.size || !self->write))
        send_part(self);
    if (!self->caller)
        free_request(self);
    else if (self->write && self->sent == self->body.size)
        ask_for_more(self);
}

/* ---- The request ---- */

static void say(request *self, int status, const char *line)
{
    self->status = status;
    self->type = PLAIN_TEXT;
    rsp_buffer_printf(&self->body, "%s\n", line);
    advance_later(self);
}

static void show(request *self, proxy_view view, proxy_page_writer *write, const char *type)
{
    self->status = 200;
    self->type = type;
    self->write = write;
    self->page.view = view;
    proxy_snapshot_hold(view.snapshot);
    advance_later(self);
}

static void serve(request *self, const rsp_head *head)
{
    rsp_text path = rsp_target_path(head->target);
    proxy_view view = self->requests->view(self->requests);
    if (view.draining && rsp_fields_find(head->fields, PROXY_HEADER_SUCCESSOR).data)
        self->requests->yield(self->requests);
    self->is_head = rsp_text_is(head->method, "HEAD");
    if (!self->is_head && !rsp_text_is(head->method, "GET"))
        say(self, 405, "only GET and HEAD are served here");
    else if (rsp_text_is(path, "/metrics"))
        show(self, view, proxy_write_metrics, "text/plain; version=0.0.4; charset=utf-8");
    else if (rsp_text_is(path, "/status"))
        show(self, view, proxy_write_status, "application/json");
    else if (rsp_text_is(path, "/healthz"))
        say(self, view.draining ? 503 : 200, view.draining ? "draining" : "ok");
    else
        say(self, 404, "try /metrics, /healthz or /status");
}

static void on_part(proxy_upstream *upstream, const rsp_part *part)
{
    request *self = PROXY_OWNER(upstream, request, upstream);
    if (part->head)
        serve(self, part->head);
    if (part->data.size > 0)
        self->caller->ops->consumed(self->caller, part->data.size);
}

static void on_consumed(proxy_upstream *upstream, size_t count)
{
    request *self = PROXY_OWNER(upstream, request, upstream);
    self->unconsumed -= count;
    advance_later(self);
}

static void on_reset(proxy_upstream *upstream, proxy_trouble why)
{
    (void)why;
    request *self = PROXY_OWNER(upstream, request, upstream);
    self->caller = NULL;
    if (self->is_waiting)
        free_request(self);
    else if (self->requests->writing != self)
        advance_later(self);
}

static void on_refuse(proxy_upstream *upstream, const rsp_head *known, int status,
                      const char *detail)
{
    request *self = PROXY_OWNER(upstream, request, upstream);
    self->is_head |= known && rsp_text_is(known->method, "HEAD");
    if (self->status == 0)
        say(self, status, detail);
}

proxy_upstream *proxy_admin_request_open(proxy_admin_requests *requests, proxy_inbound *connection,
                                         respite_time *active, proxy_caller *caller)
{
    static const proxy_upstream_ops ops = {on_part, on_consumed, on_reset, on_refuse};
    request *self = malloc(sizeof *self);
    if (!self)
        return NULL;
    *self = (request){{&ops, PROXY_ADMIN_TIMEOUT}, requests, caller, connection, active, {advance}};
    return &self->upstream;
}
