/* A connection to a dependency, which carries one request and its answer at a time. */
#include "proxy/h1/h1.h"

#include "base/units.h"
#include "http/answer.h"
#include "proxy/h1/writer.h"

#include <stdlib.h>

/* A request of up to this size leaves in one flight, so an answer shows that all of it has left. */
#define ONE_FLIGHT 4096

typedef struct connection {
    proxy_outbound outbound;
    proxy_loop *loop;
    proxy_socket *socket;
    struct stream *stream; /* NULL while it is idle */
    bool has_served;
} connection;

typedef struct stream {
    proxy_upstream upstream;
    proxy_caller *caller; /* NULL once the stream has ended, as is `connection` */
    connection *connection;
    proxy_loop *loop;
    proxy_task task;
    proxy_stage stage;
    uint64_t sent_before; /* on this connection */
    respite_time send_by; /* as the socket has it */
    size_t unconsumed;
    bool asks_upgrade, is_tunnel, has_answer;
    bool is_late;
    bool cannot_send; /* the dependency has stopped reading, and may have answered */
    proxy_writer writer;
    proxy_parser parser; /* last, since it is not cleared for a new stream */
} stream;

static uint64_t bytes_sent(const stream *s)
{
    return proxy_socket_sent(s->connection->socket) - s->sent_before;
}

/* ---- Ending ---- */

/* The kernel would go on delivering a request after a close, but drops it at a reset. */
static void close_connection(connection *self, bool resets)
{
    if (resets)
        proxy_socket_reset(self->socket);
    else
        proxy_socket_close(self->socket);
    self->outbound.closed(&self->outbound);
    free(self);
}

static bool is_undelivered(const stream *s)
{
    return bytes_sent(s) > 0 && proxy_socket_unacknowledged(s->connection->socket) > 0;
}

/* Closes the connection, or gives it back to its pool. Returns the caller that the stream had. */
static proxy_caller *end_stream(stream *s, bool is_reusable)
{
    connection *self = s->connection;
    proxy_caller *caller = s->caller;
    bool resets =
        (!is_reusable || bytes_sent(s) > ONE_FLIGHT) && !s->is_tunnel && is_undelivered(s);
    s->caller = NULL;
    s->connection = NULL;
    self->stream = NULL;
    if (!is_reusable || resets) {
        close_connection(self, resets);
        return caller;
    }
    self->outbound.streams = 0;
    proxy_socket_watch(self->socket, PROXY_READABLE);
    self->outbound.changed(&self->outbound);
    return caller;
}

static void free_stream(stream *s)
{
    proxy_loop_undefer(s->loop, &s->task);
    proxy_parser_clear(&s->parser);
    proxy_bytes_clear(&s->writer.bytes);
    proxy_memory_give(&s->loop->memory, s, sizeof *s);
}

static void fail(stream *s, proxy_trouble trouble, const char *note)
{
    if (s->caller) {
        proxy_caller *caller = end_stream(s, false);
        caller->ops->reset(caller, trouble, note);
    }
    free_stream(s);
}

static void on_reset(proxy_upstream *upstream, proxy_trouble why)
{
    (void)why;
    stream *s = PROXY_OWNER(upstream, stream, upstream);
    end_stream(s, false);
    proxy_loop_defer(s->loop, &s->task);
}

/* ---- The request ---- */

static void watch(const stream *s)
{
    bool is_blocked = !s->cannot_send && proxy_writer_backlog(&s->writer) > 0;
    proxy_socket_watch(s->connection->socket, (s->unconsumed < PROXY_WINDOW ? PROXY_READABLE : 0) |
                                                  (is_blocked ? PROXY_WRITABLE : 0));
}

static void reach(stream *s, proxy_stage stage)
{
    if (s->caller && s->stage < stage) {
        s->stage = stage;
        s->caller->ops->progress(s->caller, stage);
    }
}

static void follow_deadline(stream *s)
{
    if (s->send_by == s->caller->send_by)
        return;
    s->send_by = s->caller->send_by;
    proxy_socket_set_cutoff(s->connection->socket, s->send_by);
    proxy_socket_limit_delivery(s->connection->socket,
                                rsp_add(s->send_by, -(s->loop->now + s->loop->suspended)));
}

static void note_written(stream *s, ssize_t result)
{
    s->cannot_send = result < 0;
    s->is_late = result == PROXY_IO_LATE;
    if (bytes_sent(s) > 0)
        reach(s, PROXY_SENDING);
}

/* A failed write is left for the next read to explain, since an early answer may be waiting. */
static void transmit(stream *s)
{
    proxy_socket *socket = s->connection->socket;
    follow_deadline(s);
    note_written(s, proxy_writer_flush(&s->writer, socket));
    if (s->cannot_send)
        return;
    size_t consumed = proxy_writer_take_consumed(&s->writer);
    if (consumed > 0 && s->caller)
        s->caller->ops->consumed(s->caller, consumed);
    if (s->caller && s->writer.ended && proxy_writer_backlog(&s->writer) == 0) {
        if (s->is_tunnel)
            proxy_socket_end_writes(socket);
        reach(s, PROXY_SENT);
    }
}

static void on_task(proxy_task *task)
{
    stream *s = PROXY_OWNER(task, stream, task);
    if (s->caller && !s->cannot_send)
        transmit(s);
    if (!s->caller)
        free_stream(s);
    else if (s->is_late)
        fail(s, PROXY_TROUBLE_TIMED_OUT, NULL);
    else if (s->writer.bytes.failed)
        fail(s, PROXY_TROUBLE_EXHAUSTED, "out of memory");
    else
        watch(s);
}

static void on_part(proxy_upstream *upstream, const rsp_part *part)
{
    stream *s = PROXY_OWNER(upstream, stream, upstream);
    if (s->cannot_send)
        return;
    if (part->head) {
        s->asks_upgrade = part->head->upgrade.size > 0;
        if (rsp_text_is(part->head->method, "HEAD"))
            s->parser.expected = PROXY_EXPECT_ANSWER_TO_HEAD;
        proxy_write_request(&s->writer, part);
    }
    proxy_loop_defer(s->loop, &s->task);
    follow_deadline(s);
    note_written(s, proxy_write_body(&s->writer, part, s->connection->socket));
}

static bool is_delivered(proxy_upstream *upstream)
{
    return !is_undelivered(PROXY_OWNER(upstream, stream, upstream));
}

/* ---- The answer ---- */

static void on_consumed(proxy_upstream *upstream, size_t count)
{
    stream *s = PROXY_OWNER(upstream, stream, upstream);
    s->unconsumed -= count;
    watch(s);
}

static respite_time server_idle_of(const proxy_message *message)
{
    if (message->keep_alive_hint.size == 0)
        return RESPITE_NEVER;
    rsp_answer answer;
    rsp_answer_init(&answer, message->head.status);
    rsp_answer_read_header(&answer, rsp_text_of("Keep-Alive"), message->keep_alive_hint);
    return answer.server_idle;
}

/* False if it switches protocols unasked. */
static bool take_head(stream *s)
{
    const proxy_message *message = &s->parser.message;
    s->has_answer = true;
    s->connection->outbound.server_idle = server_idle_of(message);
    if (message->head.status != 101)
        return true;
    if (!s->asks_upgrade || message->head.upgrade.size == 0 || s->stage != PROXY_SENT)
        return false;
    s->is_tunnel = true;
    s->writer = (proxy_writer){s->writer.bytes, PROXY_FRAMING_CLOSE};
    proxy_parser_tunnel(&s->parser);
    return true;
}

/* The connection is back in its pool before the caller hears, so that a retry may take it. */
static void finish(stream *s, const rsp_part *part, bool is_reusable)
{
    proxy_caller *caller = end_stream(s, is_reusable);
    caller->ops->send(caller, part);
    free_stream(s);
}

static void pass_on(stream *s, const rsp_part *part)
{
    s->unconsumed += part->data.size;
    s->caller->ops->send(s->caller, part);
    proxy_parser_drop_head(&s->parser);
    if (s->caller)
        watch(s);
}

static proxy_parsed parse_past_interim_answers(stream *s, proxy_input *input, rsp_text *data)
{
    proxy_parser *parser = &s->parser;
    for (;;) {
        proxy_parsed parsed = proxy_parse(parser, input, data);
        int status = parser->message.head.status;
        if (parsed != PROXY_PARSED_HEAD || status >= 200 || status == 101)
            return parsed;
        proxy_parser_clear(parser);
        proxy_parser_init(parser, parser->expected, &s->loop->memory);
    }
}

/* A connection is used again only after a whole request and a whole answer, with no byte over. */
static void take_input(stream *s, proxy_input input)
{
    const proxy_message *message = &s->parser.message;
    rsp_part part = {0};
    proxy_parsed parsed = parse_past_interim_answers(s, &input, &part.data);
    if (parsed == PROXY_PARSED_HEAD) {
        if (!take_head(s)) {
            fail(s, PROXY_TROUBLE_MALFORMED, "it switched protocols unasked");
            return;
        }
        part.head = &message->head;
        parsed = proxy_parse(&s->parser, &input, &part.data);
    }
    if (parsed == PROXY_PARSED_END) {
        part.last = true;
        part.trailers = message->trailers;
        finish(s, &part, s->stage == PROXY_SENT && message->keep_alive && input.size == 0);
        return;
    }
    if (parsed != PROXY_PARSED_MORE)
        part.data.size = 0;
    if (part.head || part.data.size > 0)
        pass_on(s, &part);
    if (parsed == PROXY_PARSED_NO_MEMORY)
        fail(s, PROXY_TROUBLE_EXHAUSTED, "out of memory");
    else if (parsed == PROXY_PARSED_TOO_LARGE)
        fail(s, PROXY_TROUBLE_MALFORMED, "its headers are over 64 KiB");
    else if (parsed == PROXY_PARSED_MALFORMED)
        fail(s, PROXY_TROUBLE_MALFORMED, s->parser.complaint);
}

static void take_close(stream *s, bool is_orderly)
{
    const char *refusal =
        s->has_answer ? NULL
                      : proxy_tls_stream_certificate_error(proxy_socket_tls(s->connection->socket));
    if (s->is_tunnel || (is_orderly && proxy_parser_ends_at_close(&s->parser)))
        finish(s, &(rsp_part){.last = true}, false);
    else
        fail(s, refusal ? PROXY_TROUBLE_CERTIFICATE : PROXY_TROUBLE_BROKE, refusal);
}

/* ---- Events ---- */

static void take_read(stream *s, char *data, ssize_t count)
{
    /* A write that fails takes the socket's error, and a reset then reads like an orderly close. */
    if (count == 0 || count == PROXY_IO_FAILED)
        take_close(s, count == 0 && !s->cannot_send);
    else if (count > 0 && s->stage == PROXY_READY)
        fail(s, PROXY_TROUBLE_MALFORMED, "it spoke before it was asked");
    else if (count > 0)
        take_input(s, (proxy_input){data, (size_t)count});
    else
        watch(s);
}

/* While it is idle, anything but TLS's own messages means that it is closed, or out of step. */
static void on_received(void *owner, char *data, ssize_t count)
{
    connection *self = owner;
    if (self->stream)
        take_read(self->stream, data, count);
    else if (count == PROXY_IO_AGAIN)
        proxy_socket_watch(self->socket, PROXY_READABLE);
    else
        close_connection(self, false);
}

static void on_ready(void *owner, int events)
{
    connection *self = owner;
    stream *s = self->stream;
    if (s) {
        proxy_prefetch(s, sizeof *s);
        proxy_prefetch(s->caller, sizeof *s->caller);
        proxy_prefetch(self->outbound.pool_entry, 1);
    }
    if (s && (events & PROXY_WRITABLE))
        proxy_loop_defer(s->loop, &s->task);
    if (!s || ((events & PROXY_READABLE) && s->unconsumed < PROXY_WINDOW))
        proxy_socket_receive(self->socket, on_received);
}

static bool open_stream(proxy_outbound *outbound, proxy_caller *caller,
                        const proxy_destination *destination)
{
    static const proxy_upstream_ops ops = {on_part, on_consumed, on_reset, NULL, is_delivered};
    connection *self = PROXY_OWNER(outbound, connection, outbound);
    proxy_memory *memory = &self->loop->memory;
    stream *s = self->stream = proxy_memory_take(memory, sizeof *s);
    if (!s)
        return false;
    memset(s, 0, offsetof(stream, parser));
    s->upstream.ops = &ops;
    s->caller = caller;
    s->connection = self;
    s->loop = self->loop;
    s->task = (proxy_task){on_task, .writes = true};
    s->send_by = INT64_MIN;
    s->sent_before = proxy_socket_sent(self->socket);
    s->writer.bytes.memory = memory;
    proxy_parser_init(&s->parser, PROXY_EXPECT_ANSWER, memory);
    bool reused = self->has_served;
    self->has_served = true;
    outbound->streams = 1;
    caller->ops->attach(caller, &s->upstream, destination, reused);
    reach(s, PROXY_READY);
    return true;
}

static void close_idle(proxy_outbound *outbound)
{
    close_connection(PROXY_OWNER(outbound, connection, outbound), false);
}

proxy_outbound *proxy_h1_outbound_open(proxy_loop *loop, proxy_socket *socket)
{
    static const proxy_outbound_ops ops = {open_stream, close_idle};
    connection *self = malloc(sizeof *self);
    if (!self)
        return NULL;
    *self = (connection){{&ops, .max_streams = 1, .server_idle = RESPITE_NEVER}, loop, socket};
    proxy_socket_own(socket, on_ready, self);
    proxy_socket_watch(socket, PROXY_READABLE);
    return &self->outbound;
}
