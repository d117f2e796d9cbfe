/*
 * A connection from a caller, which carries its requests one after another.
 *
 * What the upstream calls only changes state. advance() does what has become possible and sets what
 * to wait for, so nothing is freed under a call.
 */
#include "proxy/h1/h1.h"

#include "base/units.h"
#include "proxy/h1/request.h"
#include "proxy/h1/writer.h"

#include <stdlib.h>

#define LINGER_TIME (2 * RESPITE_SECOND)

/* Between requests this small struct is all that the codec costs. */
typedef struct connection {
    proxy_inbound *inbound;
    proxy_socket *socket;
    struct stream *stream; /* the request being served, or NULL */
    proxy_bytes unread;    /* what has come after that request */
    proxy_timer timer;
    proxy_task task;
    bool is_new;    /* it has sent nothing yet */
    bool draining;  /* no request follows the one that is being served */
    bool lingering; /* we have said all, and discard what still comes */
} connection;

typedef struct stream {
    proxy_caller caller;
    connection *connection;
    proxy_upstream
        *upstream; /* NULL once the stream has ended, which may be before it is written */
    enum { IN_HEAD, IN_BODY, WHOLE, DISCARDED } request;
    enum { UNANSWERED, ANSWERING, ANSWERED, CUT } answer;
    respite_time since; /* the request's first byte; later the answer's last progress */
    respite_time stall;
    size_t unconsumed;
    bool is_head, is_tunnel, keep_alive;
    bool half_closed, write_failed;
    proxy_writer writer;
    proxy_parser parser; /* last, since it is not cleared for a new stream */
} stream;

static proxy_loop *loop_of(const connection *self)
{
    return self->inbound->loop;
}

static void set_timer(connection *self, respite_time due)
{
    proxy_loop_set_timer(loop_of(self), &self->timer, due);
}

static void advance_later(connection *self)
{
    proxy_loop_defer(loop_of(self), &self->task);
}

/* ---- Closing ---- */

static void free_stream(connection *self)
{
    stream *s = self->stream;
    self->stream = NULL;
    if (s->upstream)
        s->upstream->ops->reset(s->upstream, PROXY_TROUBLE_CANCELLED);
    proxy_parser_clear(&s->parser);
    proxy_bytes_clear(&s->writer.bytes);
    proxy_memory_give(&loop_of(self)->memory, s, sizeof *s);
}

/* An answer that is not all written ends in a reset, so that it never looks whole. */
static void close_connection(connection *self)
{
    proxy_inbound *inbound = self->inbound;
    if (self->stream && self->stream->answer != UNANSWERED)
        proxy_socket_reset(self->socket);
    else
        proxy_socket_close(self->socket);
    if (self->stream)
        free_stream(self);
    proxy_bytes_clear(&self->unread);
    proxy_timers_remove(&inbound->loop->timers, &self->timer);
    proxy_loop_undefer(inbound->loop, &self->task);
    free(self);
    inbound->closed(inbound);
}

/* To close with input unread would reset the connection, and could lose the answer. */
static void linger(connection *self)
{
    self->lingering = true;
    proxy_bytes_clear(&self->unread);
    proxy_socket_end_writes(self->socket);
    proxy_socket_watch(self->socket, PROXY_READABLE);
    set_timer(self, loop_of(self)->now + LINGER_TIME);
}

/* A pipelined request starts from a task, so that a long run of them does not nest. */
static void await_request(connection *self)
{
    respite_time now = loop_of(self)->now;
    proxy_socket_watch(self->socket, PROXY_READABLE);
    if (proxy_bytes_size(&self->unread) > 0)
        advance_later(self);
    if (self->draining)
        set_timer(self, now + PROXY_LAST_CHANCE);
    else if (self->is_new)
        set_timer(self, self->inbound->accepted + PROXY_HEAD_TIMEOUT);
    else
        set_timer(self, now + PROXY_IDLE_TIMEOUT);
}

/* Once all that the stream had to say is written. */
static void finish_stream(connection *self)
{
    const stream *s = self->stream;
    bool is_whole = s->answer == ANSWERED;
    bool goes_on = is_whole && s->keep_alive && !self->unread.failed;
    bool has_said_all = is_whole && s->request == WHOLE && !s->parser.message.keep_alive &&
                        proxy_bytes_size(&self->unread) == 0;
    if (s->answer == UNANSWERED || (!is_whole && s->writer.framing == PROXY_FRAMING_CLOSE)) {
        close_connection(self);
        return;
    }
    free_stream(self);
    if (goes_on)
        await_request(self);
    else if (has_said_all)
        close_connection(self);
    else
        linger(self);
}

/* ---- The answer ---- */

static void end_stream(stream *s)
{
    s->stall = s->upstream->stall;
    s->upstream = NULL;
    if (s->request != WHOLE)
        s->request = DISCARDED;
}

static void note_written(stream *s, ssize_t count)
{
    s->write_failed |= count < 0;
    if (count > 0)
        s->since = loop_of(s->connection)->now;
}

/* After an early answer we cannot know whether the rest of the request will come. */
static void start_answer(stream *s, const rsp_part *part)
{
    const proxy_message *request = &s->parser.message;
    bool can_keep_alive = request->keep_alive && s->request == WHOLE && !s->connection->draining;
    s->keep_alive = proxy_write_answer(&s->writer, part, request, s->is_head, can_keep_alive);
    s->answer = ANSWERING;
    if (part->head->status == 101) {
        s->is_tunnel = true;
        s->request = IN_BODY;
        proxy_parser_tunnel(&s->parser);
    }
}

static void on_part(proxy_caller *caller, const rsp_part *part)
{
    stream *s = PROXY_OWNER(caller, stream, caller);
    advance_later(s->connection);
    if (part->last || proxy_writer_backlog(&s->writer) == 0)
        s->since = loop_of(s->connection)->now;
    if (part->head && part->head->status == 100) {
        if (!s->parser.message.is_http_1_0)
            proxy_bytes_puts(&s->writer.bytes, "HTTP/1.1 100 Continue\r\n\r\n");
        return;
    }
    if (part->head)
        start_answer(s, part);
    note_written(s, proxy_write_body(&s->writer, part, s->connection->socket));
    if (part->last) {
        s->answer = ANSWERED;
        end_stream(s);
    }
}

static void on_consumed(proxy_caller *caller, size_t count)
{
    stream *s = PROXY_OWNER(caller, stream, caller);
    if (s->unconsumed >= PROXY_WINDOW)
        advance_later(s->connection);
    s->unconsumed -= count;
}

static void on_reset(proxy_caller *caller, proxy_trouble trouble, const char *note)
{
    (void)trouble, (void)note;
    stream *s = PROXY_OWNER(caller, stream, caller);
    if (s->answer != UNANSWERED)
        s->answer = CUT;
    end_stream(s);
    advance_later(s->connection);
}

/* ---- The request ---- */

static void refuse(stream *s, int status, const char *detail)
{
    const rsp_head *head = &s->parser.message.head;
    bool is_known = s->request == IN_HEAD && head->method.size > 0;
    s->is_head |= is_known && rsp_text_is(head->method, "HEAD");
    s->request = DISCARDED;
    s->upstream->ops->refuse(s->upstream, is_known ? head : NULL, status, detail);
}

static proxy_h1_refusal judge(stream *s, proxy_parsed parsed)
{
    const proxy_inbound *inbound = s->connection->inbound;
    if (parsed == PROXY_PARSED_MALFORMED)
        return (proxy_h1_refusal){400, s->parser.complaint};
    if (parsed == PROXY_PARSED_TOO_LARGE)
        return (proxy_h1_refusal){431, "the request's headers are over 64 KiB"};
    if (parsed == PROXY_PARSED_NO_MEMORY)
        return (proxy_h1_refusal){503, PROXY_NO_MEMORY};
    if (s->request == IN_HEAD &&
        !proxy_memory_has_room(&inbound->loop->memory, (int64_t)s->parser.head.text.size, 0))
        return (proxy_h1_refusal){503, PROXY_NO_ROOM};
    if (parsed == PROXY_PARSED_HEAD)
        return proxy_h1_check_request(&s->parser.message, !inbound->is_lenient);
    return (proxy_h1_refusal){0};
}

static void pass_on(stream *s, const rsp_part *part)
{
    if (part->head)
        s->is_head = rsp_text_is(part->head->method, "HEAD");
    s->request = part->last ? WHOLE : IN_BODY;
    s->unconsumed += part->data.size;
    s->upstream->ops->send(s->upstream, part);
    proxy_parser_drop_head(&s->parser);
}

/* Takes what belongs to this request off the front of `input`. */
static void feed(stream *s, proxy_input *input)
{
    if (s->request == IN_HEAD || s->request == IN_BODY) {
        rsp_part part = {0};
        proxy_parsed parsed = proxy_parse(&s->parser, input, &part.data);
        proxy_h1_refusal refusal = judge(s, parsed);
        if (parsed == PROXY_PARSED_HEAD && refusal.status == 0) {
            part.head = &s->parser.message.head;
            parsed = proxy_parse(&s->parser, input, &part.data);
            refusal = judge(s, parsed);
        }
        part.last = parsed == PROXY_PARSED_END;
        part.trailers = s->parser.message.trailers;
        if (refusal.status != 0)
            refuse(s, refusal.status, refusal.detail);
        else if (part.head || part.last || part.data.size > 0)
            pass_on(s, &part);
    }
    if (s->request == DISCARDED)
        input->size = 0;
}

/* False if the connection had to be closed. */
static bool open_stream(connection *self)
{
    static const proxy_caller_ops ops = {on_part, on_consumed, on_reset};
    static const char refusal[] =
        "HTTP/1.1 503 Service Unavailable\r\n" RSP_HEADER_OUTCOME ": failed\r\n" RSP_HEADER_REASON
        ": overload\r\nConnection: close\r\nContent-Length: 0\r\n\r\n";
    proxy_inbound *inbound = self->inbound;
    proxy_memory *memory = &inbound->loop->memory;
    stream *s = self->stream = proxy_memory_take(memory, sizeof *s);
    if (!s) {
        close_connection(self);
        return false;
    }
    memset(s, 0, offsetof(stream, parser));
    s->caller.ops = &ops;
    s->connection = self;
    s->since = inbound->loop->now;
    s->writer.bytes.memory = memory;
    proxy_parser_init(&s->parser, PROXY_EXPECT_REQUEST, memory);
    proxy_arrival arrival = {s->since, inbound->client, inbound->is_tls};
    s->upstream = inbound->handler->open(inbound->handler, &s->caller, &arrival);
    if (!s->upstream) {
        proxy_bytes_puts(&s->writer.bytes, refusal);
        s->request = DISCARDED;
        s->answer = ANSWERED;
        s->stall = LINGER_TIME;
    }
    self->is_new = false;
    return true;
}

/* ---- Events ---- */

/* A caller that we are not reading from is still watched for leaving. */
static int wanted_input(const stream *s)
{
    const connection *self = s->connection;
    bool is_full = s->request == IN_BODY && s->unconsumed >= PROXY_WINDOW;
    if (s->half_closed)
        return 0;
    if (!is_full && proxy_bytes_size(&self->unread) == 0)
        return PROXY_READABLE;
    return s->is_tunnel || self->inbound->is_lenient ? 0 : PROXY_DISCONNECT;
}

/* While a stream is open, and has its head, the upstream times the caller. */
static respite_time deadline_of(const stream *s)
{
    if (!s->upstream)
        return rsp_add(s->since, s->stall);
    return s->request == IN_HEAD ? s->since + PROXY_HEAD_TIMEOUT : RESPITE_NEVER;
}

static void advance(connection *self)
{
    stream *s = self->stream;
    if (!s->write_failed)
        note_written(s, proxy_writer_flush(&s->writer, self->socket));
    size_t consumed = proxy_writer_take_consumed(&s->writer);
    if (consumed > 0 && s->upstream && !s->write_failed)
        s->upstream->ops->consumed(s->upstream, consumed);
    bool is_blocked = proxy_writer_backlog(&s->writer) > 0;
    if (s->write_failed || (s->is_tunnel && self->unread.failed)) {
        close_connection(self);
    } else if (!s->upstream && !is_blocked) {
        finish_stream(self);
    } else {
        proxy_socket_watch(self->socket, wanted_input(s) | (is_blocked ? PROXY_WRITABLE : 0));
        set_timer(self, deadline_of(s));
    }
}

/* `input` may be in `unread`, which keeps whatever is left of it. */
static void take_input(connection *self, proxy_input input)
{
    size_t queued = proxy_bytes_size(&self->unread);
    if (!self->stream)
        proxy_skip_empty_lines(&input);
    if (!self->stream && input.size > 0 && !open_stream(self))
        return;
    if (self->stream)
        feed(self->stream, &input);
    if (queued > 0)
        proxy_bytes_consume(&self->unread, queued - input.size);
    else
        proxy_bytes_append(&self->unread, (rsp_text){input.data, input.size});
    if (self->stream)
        advance(self);
}

static void on_task(proxy_task *task)
{
    connection *self = PROXY_OWNER(task, connection, task);
    proxy_bytes *unread = &self->unread;
    if (proxy_bytes_size(unread) > 0)
        take_input(self, (proxy_input){unread->block + unread->start, proxy_bytes_size(unread)});
    else if (self->stream)
        advance(self);
}

/* A caller that closes its sending half has left, unless it is in a tunnel. */
static void take_end_of_input(connection *self)
{
    stream *s = self->stream;
    bool is_patient = s && self->inbound->is_lenient && s->request >= WHOLE;
    if (!is_patient && !(s && s->is_tunnel)) {
        close_connection(self);
        return;
    }
    s->half_closed = true;
    if (s->request == IN_BODY)
        pass_on(s, &(rsp_part){.last = true});
    advance(self);
}

static void on_received(void *owner, char *data, ssize_t count)
{
    connection *self = owner;
    if (count == PROXY_IO_FAILED)
        close_connection(self);
    else if (count == 0)
        take_end_of_input(self);
    else if (count > 0 && !self->lingering)
        take_input(self, (proxy_input){data, (size_t)count});
    else
        advance_later(self);
}

static void on_ready(void *owner, int events)
{
    connection *self = owner;
    int wanted = self->stream ? wanted_input(self->stream) : PROXY_READABLE;
    __builtin_prefetch(self->inbound);
    if (events & PROXY_DISCONNECT)
        close_connection(self);
    else if ((events & wanted & PROXY_READABLE) && proxy_bytes_size(&self->unread) == 0)
        proxy_socket_receive(self->socket, on_received);
    else
        advance_later(self);
}

/* A new connection that stays silent is told so, as one with half a head is. */
static void on_timer(proxy_timer *timer)
{
    connection *self = PROXY_OWNER(timer, connection, timer);
    if (self->is_new && !self->draining && !open_stream(self))
        return;
    if (self->stream && self->stream->upstream) {
        refuse(self->stream, 408, "the request's headers took over 10s to arrive");
        advance(self);
    } else {
        close_connection(self);
    }
}

static void drain(proxy_inbound *inbound)
{
    connection *self = inbound->codec;
    bool was_draining = self->draining;
    self->draining = true;
    if (!was_draining && !self->stream && !self->lingering)
        await_request(self);
}

/* An answer that is ready, such as the 503 at the end of a drain, still goes if it can. */
static void close_now(proxy_inbound *inbound)
{
    connection *self = inbound->codec;
    stream *s = self->stream;
    if (s && proxy_writer_flush(&s->writer, self->socket) >= 0 && s->answer == ANSWERED &&
        proxy_writer_backlog(&s->writer) == 0)
        free_stream(self);
    close_connection(self);
}

bool proxy_h1_inbound_open(proxy_inbound *inbound, proxy_socket *socket, char *first, size_t size)
{
    static const proxy_inbound_ops ops = {drain, close_now};
    connection *self = malloc(sizeof *self);
    if (!self)
        return false;
    *self = (connection){inbound,
                         socket,
                         .unread.memory = &inbound->loop->memory,
                         .timer.fire = on_timer,
                         .task = {on_task, .writes = true},
                         .is_new = true,
                         .draining = inbound->draining};
    inbound->ops = &ops;
    inbound->codec = self;
    proxy_socket_own(socket, on_ready, self);
    await_request(self);
    take_input(self, (proxy_input){first, size});
    return true;
}
