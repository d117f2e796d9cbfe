/*
 * The admin port. Each connection gets one answer. They sit in a fixed set of slots, and when all
 * are taken the oldest makes way, so idle sockets cannot shut a health check out.
 */
#include "proxy/server/admin.h"

#include "config/route.h"

#include <llhttp.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define SLOTS 64
#define MAX_HEAD (64 * (size_t)1024)
#define LIFETIME_MS 10000
#define CROWDED_LIFETIME_MS 100 /* time enough to be read, for one that has a request to make */
#define PLAIN_TEXT "text/plain; charset=utf-8"

typedef union socket_handle {
    uv_handle_t handle;
    uv_stream_t stream;
    uv_tcp_t tcp;
    uv_pipe_t pipe;
} socket_handle;

typedef struct visitor {
    proxy_admin *admin; /* NULL while the slot is free */
    socket_handle socket;
    uint64_t since;
    llhttp_t parser;
    size_t received;
    char target[256];
    size_t target_size;
    bool has_head, answered, sent, has_left;
    char head[256];
    char *body; /* to free */
    uv_write_t write;
    uv_shutdown_t shutdown;
} visitor;

struct proxy_admin {
    socket_handle listener;
    uv_timer_t timer;
    proxy_viewer viewer;
    void *context;
    llhttp_settings_t settings;
    unsigned handles; /* it is freed when the last has closed */
    bool crowded;     /* a connection waits for a slot */
    char input[4096];
    visitor visitors[SLOTS];
};

static void admit(proxy_admin *admin);

/* ---- Closing ---- */

static void release(proxy_admin *admin)
{
    if (--admin->handles == 0)
        free(admin);
}

static void on_visitor_closed(uv_handle_t *handle)
{
    visitor *v = handle->data;
    proxy_admin *admin = v->admin;
    free(v->body);
    *v = (visitor){0};
    if (admin->crowded)
        admit(admin);
    release(admin);
}

static void dismiss(visitor *v)
{
    if (v->admin && !uv_is_closing(&v->socket.handle))
        uv_close(&v->socket.handle, on_visitor_closed);
}

static void on_own_closed(uv_handle_t *handle)
{
    release(handle->data);
}

void proxy_admin_stop(proxy_admin *admin)
{
    if (!admin)
        return;
    admin->crowded = false;
    for (size_t i = 0; i < SLOTS; i++)
        dismiss(&admin->visitors[i]);
    uv_close(&admin->listener.handle, on_own_closed);
    uv_close((uv_handle_t *)&admin->timer, on_own_closed);
}

/* ---- Answering ---- */

/* The caller closes first: to close with input unread would reset the answer away. */
static void on_sent(uv_shutdown_t *shutdown, int status)
{
    visitor *v = shutdown->handle->data;
    v->sent = true;
    if (status < 0 || v->has_left)
        dismiss(v);
}

static void answer(visitor *v, const char *status, const char *type, const char *body)
{
    size_t size = strlen(body);
    int head_size = snprintf(v->head, sizeof v->head,
                             "HTTP/1.1 %s\r\nContent-Type: %s\r\nContent-Length: %zu\r\n"
                             "Allow: GET, HEAD\r\nCache-Control: no-store\r\n"
                             "X-Content-Type-Options: nosniff\r\nConnection: close\r\n\r\n",
                             status, type, size);
    const uv_buf_t parts[] = {uv_buf_init(v->head, (unsigned)head_size),
                              uv_buf_init((char *)body, (unsigned)size)};
    unsigned count = v->parser.method == HTTP_HEAD ? 1 : 2;
    v->answered = true;
    if (uv_write(&v->write, &v->socket.stream, parts, count, NULL) < 0 ||
        uv_shutdown(&v->shutdown, &v->socket.stream, on_sent) < 0)
        dismiss(v);
}

static void answer_with(visitor *v, const char *type, char *body)
{
    v->body = body;
    if (body)
        answer(v, "200 OK", type, body);
    else
        answer(v, "500 Internal Server Error", PLAIN_TEXT, "out of memory\n");
}

static void serve(visitor *v)
{
    rsp_text path = rsp_target_path((rsp_text){v->target, v->target_size});
    proxy_view view = v->admin->viewer(v->admin->context);
    if (v->parser.method != HTTP_GET && v->parser.method != HTTP_HEAD)
        answer(v, "405 Method Not Allowed", PLAIN_TEXT, "only GET and HEAD are served here\n");
    else if (rsp_text_is(path, "/metrics"))
        answer_with(v, "text/plain; version=0.0.4; charset=utf-8", proxy_status_metrics(&view));
    else if (rsp_text_is(path, "/status"))
        answer_with(v, "application/json", proxy_status_json(&view, respite_now()));
    else if (!rsp_text_is(path, "/healthz"))
        answer(v, "404 Not Found", PLAIN_TEXT, "try /metrics, /healthz or /status\n");
    else if (view.draining)
        answer(v, "503 Service Unavailable", PLAIN_TEXT, "draining\n");
    else
        answer(v, "200 OK", PLAIN_TEXT, "ok\n");
}

/* ---- Reading ---- */

/* Only a query can make one of our targets too long to keep. */
static int on_target(llhttp_t *parser, const char *part, size_t size)
{
    visitor *v = parser->data;
    size_t room = sizeof v->target - v->target_size;
    size_t kept = size < room ? size : room;
    memcpy(v->target + v->target_size, part, kept);
    v->target_size += kept;
    return 0;
}

static int on_head(llhttp_t *parser)
{
    ((visitor *)parser->data)->has_head = true;
    return -1; /* nothing after it matters */
}

static void parse(visitor *v, const char *bytes, size_t size)
{
    llhttp_errno_t result = llhttp_execute(&v->parser, bytes, size);
    v->received += size;
    if (v->has_head)
        serve(v);
    else if (result != HPE_OK)
        answer(v, "400 Bad Request", PLAIN_TEXT, "this is not a valid HTTP request\n");
    else if (v->received > MAX_HEAD)
        answer(v, "431 Request Header Fields Too Large", PLAIN_TEXT, "headers are over 64KiB\n");
}

static void lend_input(uv_handle_t *handle, size_t wanted, uv_buf_t *buffer)
{
    (void)wanted;
    proxy_admin *admin = ((visitor *)handle->data)->admin;
    *buffer = uv_buf_init(admin->input, sizeof admin->input);
}

static void on_read(uv_stream_t *stream, ssize_t size, const uv_buf_t *buffer)
{
    visitor *v = stream->data;
    if (size == UV_EOF && v->answered && !v->sent)
        v->has_left = true;
    else if (size < 0)
        dismiss(v);
    else if (size > 0 && !v->answered)
        parse(v, buffer->base, (size_t)size);
}

/* ---- Accepting ---- */

static void dismiss_overdue(uv_timer_t *timer)
{
    proxy_admin *admin = timer->data;
    uint64_t now = uv_now(timer->loop);
    visitor *oldest = NULL;
    for (visitor *v = admin->visitors; v < admin->visitors + SLOTS; v++) {
        if (v->admin && now - v->since >= LIFETIME_MS)
            dismiss(v);
        if (v->admin && (!oldest || v->since < oldest->since))
            oldest = v;
    }
    if (!oldest)
        uv_timer_stop(timer);
    else if (admin->crowded && now - oldest->since >= CROWDED_LIFETIME_MS)
        dismiss(oldest);
}

static void init_socket(uv_loop_t *loop, socket_handle *socket, uv_handle_type type, void *data)
{
    if (type == UV_TCP)
        uv_tcp_init(loop, &socket->tcp);
    else
        uv_pipe_init(loop, &socket->pipe, 0);
    socket->handle.data = data;
}

/* libuv offers no further connection until this one is accepted. */
static void admit(proxy_admin *admin)
{
    visitor *v = admin->visitors;
    while (v < admin->visitors + SLOTS && v->admin)
        v++;
    admin->crowded = v == admin->visitors + SLOTS;
    if (admin->crowded) {
        dismiss_overdue(&admin->timer);
        return;
    }
    uv_loop_t *loop = admin->timer.loop;
    *v = (visitor){.admin = admin, .since = uv_now(loop)};
    admin->handles++;
    init_socket(loop, &v->socket, admin->listener.handle.type, v);
    llhttp_init(&v->parser, HTTP_REQUEST, &admin->settings);
    v->parser.data = v;
    if (uv_accept(&admin->listener.stream, &v->socket.stream) < 0 ||
        uv_read_start(&v->socket.stream, lend_input, on_read) < 0)
        dismiss(v);
    if (!uv_is_active((uv_handle_t *)&admin->timer))
        uv_timer_start(&admin->timer, dismiss_overdue, CROWDED_LIFETIME_MS, CROWDED_LIFETIME_MS);
}

static void on_connection(uv_stream_t *listener, int status)
{
    if (status == 0)
        admit(listener->data);
}

static int start_listening(proxy_admin *admin, uv_loop_t *loop, int listener)
{
    uv_handle_type type = uv_guess_handle(listener);
    init_socket(loop, &admin->listener, type, admin);
    int status = type == UV_TCP ? uv_tcp_open(&admin->listener.tcp, listener)
                                : uv_pipe_open(&admin->listener.pipe, listener);
    if (status == 0)
        return uv_listen(&admin->listener.stream, SOMAXCONN, on_connection);
    close(listener);
    return status;
}

proxy_admin *proxy_admin_start(uv_loop_t *loop, int listener, proxy_viewer viewer, void *context,
                               respite_error *error)
{
    proxy_admin *admin = calloc(1, sizeof *admin);
    if (!admin) {
        close(listener);
        rsp_fail_memory(error);
        return NULL;
    }
    admin->viewer = viewer;
    admin->context = context;
    admin->settings = (llhttp_settings_t){.on_url = on_target, .on_headers_complete = on_head};
    admin->handles = 2;
    uv_timer_init(loop, &admin->timer);
    admin->timer.data = admin;
    int status = start_listening(admin, loop, listener);
    if (status == 0)
        return admin;
    rsp_fail(error, RESPITE_ERROR_SYSTEM, "admin: cannot listen: %s", uv_strerror(status));
    proxy_admin_stop(admin);
    return NULL;
}
