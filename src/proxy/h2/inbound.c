/* A caller's connection: opens an exchange for each stream, drains, and outlasts no dead caller. */
#include "base/units.h"
#include "http/grpc.h"
#include "proxy/h2/h2.h"
#include "proxy/h2/session.h"

#include <stdlib.h>

/* While it has streams, they are looked at this often, rather than each having a timer. */
#define INSPECTION RESPITE_SECOND

/* How long a caller gets to act on a drain's notice, on our close, or on an early answer. */
#define ROUND_TRIP RESPITE_SECOND

/* A caller has timeout.stall to answer a PING, but at least this. */
#define LEAST_PATIENCE (5 * RESPITE_SECOND)

/* Once max_buffered is reached, a connection that holds this much gives up its large streams. */
#define FAIR_SHARE ((size_t)2 << 20)

/* A caller may reset this many streams at once, and one more in each interval. */
#define RESETS_AT_ONCE 10000
#define RESET_INTERVAL RESPITE_MILLISECOND

/* For a request that is being discarded. It leaves room for our SETTINGS to add to it. */
#define DISCARD_WINDOW (NGHTTP2_MAX_WINDOW_SIZE / 2)

#define DRAIN_PING "draining"

typedef enum phase {
    GREETING, /* its SETTINGS have yet to come */
    SERVING,
    WARNED,   /* it has been told that a GOAWAY will come */
    DRAINING, /* it has been told which stream is the last */
    LINGERING,
    CLOSED
} phase;

typedef struct connection {
    proxy_h2_session session;
    proxy_inbound *inbound;
    proxy_timer timer;
    phase phase;
    respite_time phase_began;
    respite_time drained_at; /* when the socket last took bytes that had had to wait */
    respite_time pinged_at;
    respite_time idle_since;
    respite_time resets_until; /* when its resets so far would have come, at one an interval */
    bool is_blocked;
    bool must_not_linger;
} connection;

typedef struct request {
    proxy_h2_stream stream;
    proxy_caller caller;
    proxy_upstream *upstream; /* from its head until the answer has been handed over */
    respite_time arrived_at;
    respite_time moved_at; /* when the answer last did */
    respite_time stall;
    bool is_grpc;   /* known only where the request did not come whole with its head */
    bool lingering; /* it has been answered, and what still comes of it is discarded */
} request;

static connection *connection_of(proxy_h2_session *session)
{
    return PROXY_OWNER(session, connection, session);
}

static request *request_of(proxy_h2_stream *stream)
{
    return PROXY_OWNER(stream, request, stream);
}

static void set_timer(connection *self, respite_time due)
{
    proxy_loop_set_timer(self->session.loop, &self->timer, due);
}

static void begin_phase(connection *self, phase next)
{
    self->phase = next;
    self->phase_began = self->session.loop->now;
    set_timer(self, self->phase_began + ROUND_TRIP);
}

static void ping(proxy_h2_session *session, const char *eight_bytes)
{
    nghttp2_submit_ping(session->nghttp2, NGHTTP2_FLAG_NONE, (const uint8_t *)eight_bytes);
    proxy_h2_session_schedule(session);
}

/* ---- Answers ---- */

/* The exchange is told when the stream is settled, since this may be inside its own call. */
static void give_up(request *self, uint32_t error)
{
    proxy_h2_stream_reset(&self->stream, error);
    proxy_h2_stream_mark(&self->stream);
}

static bool is_over_its_share(const proxy_h2_stream *stream, size_t more)
{
    const proxy_h2_session *session = stream->session;
    size_t held = proxy_bytes_size(&stream->out.data) + stream->in.unconsumed;
    return session->held > FAIR_SHARE && more > 0 &&
           !proxy_memory_has_room(&session->loop->memory, (int64_t)held, (int64_t)more);
}

static void leave_exchange(request *self)
{
    self->stall = self->upstream->stall;
    self->moved_at = self->stream.session->loop->now;
    self->upstream = NULL;
    proxy_h2_receiver_stop(&self->stream);
}

static void send_answer(proxy_caller *caller, const rsp_part *part)
{
    request *self = PROXY_OWNER(caller, request, caller);
    if (part->last)
        leave_exchange(self);
    if (!part->last && is_over_its_share(&self->stream, part->data.size))
        give_up(self, NGHTTP2_ENHANCE_YOUR_CALM);
    else if (!proxy_h2_send_answer(&self->stream, part))
        give_up(self, NGHTTP2_INTERNAL_ERROR);
}

static void request_consumed(proxy_caller *caller, size_t count)
{
    proxy_h2_consume(&PROXY_OWNER(caller, request, caller)->stream, count);
}

static void break_answer(proxy_caller *caller, proxy_trouble trouble, const char *note)
{
    (void)trouble, (void)note;
    request *self = PROXY_OWNER(caller, request, caller);
    leave_exchange(self);
    proxy_h2_send_break(&self->stream);
}

/*
 * After a whole answer, the rest of the request is declined with a reset (RFC 9113, section 8.1).
 * gRPC's clients expect that at once. Others, such as curl, would drop the answer unread, so they
 * may go on sending for a while first.
 */
static void framed(proxy_h2_stream *stream, bool is_last)
{
    request *self = request_of(stream);
    nghttp2_session *nghttp2 = stream->session->nghttp2;
    self->moved_at = stream->session->loop->now;
    if (!is_last || nghttp2_session_get_stream_remote_close(nghttp2, stream->id))
        return;
    self->lingering =
        !self->is_grpc && nghttp2_session_set_local_window_size(nghttp2, NGHTTP2_FLAG_NONE,
                                                                stream->id, DISCARD_WINDOW) == 0;
    if (!self->lingering)
        proxy_h2_stream_reset(stream, NGHTTP2_NO_ERROR);
}

/* ---- Requests ---- */

static proxy_h2_stream *accept_request(proxy_h2_session *session, int32_t id)
{
    static const proxy_caller_ops ops = {send_answer, request_consumed, .reset = break_answer};
    connection *owner = connection_of(session);
    /* nghttp2 takes streams until our GOAWAY is written, yet that will have them sent again. */
    if (owner->phase == DRAINING)
        return NULL;
    request *self = proxy_memory_take(&session->loop->memory, sizeof *self);
    if (!self)
        return NULL;
    if (owner->timer.due > session->loop->now + INSPECTION)
        set_timer(owner, session->loop->now + INSPECTION);
    proxy_h2_stream_add(session, &self->stream, id);
    self->caller = (proxy_caller){&ops, RESPITE_NEVER};
    self->upstream = NULL;
    self->arrived_at = self->moved_at = session->loop->now;
    self->stall = PROXY_HEAD_TIMEOUT;
    self->is_grpc = self->lingering = false;
    return &self->stream;
}

static bool open_exchange(request *self)
{
    const proxy_inbound *inbound = connection_of(self->stream.session)->inbound;
    proxy_arrival arrival = {self->arrived_at, inbound->client, inbound->is_tls};
    self->upstream = inbound->handler->open(inbound->handler, &self->caller, &arrival);
    return self->upstream != NULL;
}

/* nghttp2 checks the path of http and https alone. CONNECT has none, and gets its own answer. */
static bool has_sound_target(const rsp_head *head)
{
    if (rsp_text_is(head->target, "*"))
        return rsp_text_is(head->method, "OPTIONS");
    return head->target.size > 0 ? head->target.data[0] == '/'
                                 : rsp_text_is(head->method, "CONNECT");
}

static void refuse(request *self, const rsp_head *known, int status, const char *detail)
{
    proxy_h2_receiver_stop(&self->stream);
    self->upstream->ops->refuse(self->upstream, known && known->method.size > 0 ? known : NULL,
                                status, detail);
}

static void pass_on(request *self, const proxy_h2_part *taken)
{
    const rsp_head *head = taken->part.head;
    if (head && !taken->part.last)
        self->is_grpc = rsp_is_grpc(rsp_fields_find(head->fields, "Content-Type"));
    if (head && (taken->is_exhausted || !open_exchange(self)))
        give_up(self, NGHTTP2_REFUSED_STREAM);
    else if (taken->is_exhausted ||
             (!head && is_over_its_share(&self->stream, taken->part.data.size)))
        give_up(self, NGHTTP2_ENHANCE_YOUR_CALM);
    else if (taken->is_too_large)
        refuse(self, head, 431, "the headers or trailers are over 64 KiB");
    else if (head && taken->head.has_two_hosts)
        refuse(self, head, 400, "Host and :authority differ");
    else if (head && !has_sound_target(head))
        refuse(self, head, 400, "the target is not a path");
    else
        self->upstream->ops->send(self->upstream, &taken->part);
}

static void deliver(proxy_h2_stream *stream)
{
    proxy_h2_part taken;
    if (!proxy_h2_take(stream, &taken))
        return;
    pass_on(request_of(stream), &taken);
    proxy_h2_part_close(&taken);
}

/* curl 7.88 does not notice that its own last frame has closed a stream until we send something. */
static void remove_request(request *self)
{
    proxy_h2_session *session = self->stream.session;
    if (self->lingering && !self->stream.was_reset && session->nghttp2)
        ping(session, NULL);
    proxy_h2_stream_remove(&self->stream);
    proxy_memory_give(&session->loop->memory, self, sizeof *self);
    connection_of(session)->idle_since = session->loop->now;
}

static void settle(proxy_h2_stream *stream)
{
    request *self = request_of(stream);
    proxy_upstream *upstream = self->upstream;
    size_t written = stream->out.framed;
    stream->out.framed = 0;
    if (upstream && (stream->closed || stream->out.ending == PROXY_H2_DONE)) {
        leave_exchange(self);
        upstream->ops->reset(upstream, PROXY_TROUBLE_CANCELLED);
    } else if (upstream && written > 0) {
        upstream->ops->consumed(upstream, written);
    }
    if (stream->closed)
        remove_request(self);
    else
        deliver(stream);
}

/* ---- Draining: a notice, a round trip for streams that are on their way, then the GOAWAY ---- */

static void name_last_stream(connection *self, uint32_t error)
{
    nghttp2_session *nghttp2 = self->session.nghttp2;
    if (nghttp2_submit_goaway(nghttp2, NGHTTP2_FLAG_NONE,
                              nghttp2_session_get_last_proc_stream_id(nghttp2), error, NULL,
                              0) == 0)
        self->phase = DRAINING;
    proxy_h2_session_schedule(&self->session);
}

/* nghttp2 sends a PING ahead of all else, so this one is submitted once the notice is written. */
static void ping_after_notice(connection *self)
{
    nghttp2_session *nghttp2 = self->session.nghttp2;
    if (self->phase != WARNED || self->pinged_at >= self->phase_began ||
        nghttp2_session_get_outbound_queue_size(nghttp2) > 0)
        return;
    self->pinged_at = self->session.loop->now;
    nghttp2_submit_ping(nghttp2, NGHTTP2_FLAG_NONE, (const uint8_t *)DRAIN_PING);
}

static void drain(proxy_inbound *inbound)
{
    connection *self = inbound->codec;
    if (self->phase >= WARNED)
        return;
    begin_phase(self, WARNED);
    self->pinged_at = 0;
    nghttp2_submit_shutdown_notice(self->session.nghttp2);
    proxy_h2_session_schedule(&self->session);
}

static void count_reset(connection *self)
{
    respite_time now = self->session.loop->now;
    self->resets_until = rsp_max(self->resets_until, now) + RESET_INTERVAL;
    if (self->resets_until - now > RESETS_AT_ONCE * RESET_INTERVAL)
        name_last_stream(self, NGHTTP2_ENHANCE_YOUR_CALM);
}

static void notice(proxy_h2_session *session, const nghttp2_frame *frame)
{
    connection *self = connection_of(session);
    if (self->phase == GREETING && frame->hd.type == NGHTTP2_SETTINGS)
        self->phase = SERVING;
    if (self->phase == WARNED && frame->hd.type == NGHTTP2_PING &&
        (frame->hd.flags & NGHTTP2_FLAG_ACK) &&
        memcmp(frame->ping.opaque_data, DRAIN_PING, sizeof frame->ping.opaque_data) == 0)
        name_last_stream(self, NGHTTP2_NO_ERROR);
    if (self->phase < DRAINING && frame->hd.type == NGHTTP2_RST_STREAM)
        count_reset(self);
}

static ssize_t write_output(proxy_h2_session *session)
{
    connection *self = connection_of(session);
    ssize_t count = proxy_socket_flush(session->socket, &session->output);
    if (count > 0 && self->is_blocked)
        self->drained_at = session->loop->now;
    self->is_blocked = proxy_bytes_size(&session->output) > 0;
    ping_after_notice(self);
    return count;
}

/* ---- Closing ---- */

static void destroy(connection *self)
{
    proxy_inbound *inbound = self->inbound;
    proxy_timers_remove(&self->session.loop->timers, &self->timer);
    proxy_socket_close(self->session.socket);
    free(self);
    inbound->closed(inbound);
}

static void discard_input(void *owner, int events)
{
    (void)events;
    connection *self = owner;
    ssize_t count = proxy_socket_read(self->session.socket);
    if (count <= 0 && count != PROXY_IO_AGAIN)
        destroy(self);
}

static void ended(proxy_h2_session *session, proxy_trouble why)
{
    connection *self = connection_of(session);
    self->must_not_linger |= why != PROXY_TROUBLE_NONE && why != PROXY_TROUBLE_MALFORMED;
    self->phase = CLOSED;
}

/* To close with input unread would send a reset, which can overtake our last frames. */
static void release(proxy_h2_session *session)
{
    connection *self = connection_of(session);
    if (self->must_not_linger) {
        destroy(self);
        return;
    }
    begin_phase(self, LINGERING);
    proxy_socket_end_writes(session->socket);
    proxy_socket_own(session->socket, discard_input, self);
    proxy_socket_watch(session->socket, PROXY_READABLE);
}

static void close_now(proxy_inbound *inbound)
{
    connection *self = inbound->codec;
    self->must_not_linger = true;
    if (self->phase == LINGERING)
        destroy(self);
    else
        proxy_h2_session_close(&self->session);
}

/* ---- Slow and frozen callers ---- */

/* Gives up answers that have stood still. Returns how long the caller may be silent, or 0. */
static respite_time inspect_streams(connection *self, respite_time now)
{
    respite_time patience = LEAST_PATIENCE;
    proxy_h2_stream *stream = NULL;
    LIST_FOREACH (stream, &self->session.streams, entry) {
        request *each = request_of(stream);
        bool awaits_head = !stream->in.has_head && !stream->in.end_taken;
        if (awaits_head && now - each->arrived_at >= PROXY_HEAD_TIMEOUT)
            return 0; /* no other frame can pass an unfinished head */
        respite_time stall = each->upstream ? each->upstream->stall : each->stall;
        patience = rsp_max(patience, stall);
        if (each->lingering && now - each->moved_at >= ROUND_TRIP)
            give_up(each, NGHTTP2_NO_ERROR);
        else if (!each->upstream && !awaits_head && now - each->moved_at >= stall)
            give_up(each, NGHTTP2_CANCEL);
    }
    return patience;
}

/* A PING may wait behind much data, so a caller that takes data is alive too. */
static bool is_alive(connection *self, respite_time now, respite_time patience)
{
    respite_time last_sign = rsp_max(self->session.heard_at, self->drained_at);
    if (self->pinged_at > last_sign)
        return now - self->pinged_at < patience;
    if (now - last_sign >= patience / 2) {
        self->pinged_at = now;
        ping(&self->session, NULL);
    }
    return true;
}

static void inspect_busy(connection *self, respite_time now)
{
    respite_time patience = inspect_streams(self, now);
    if (patience > 0 && is_alive(self, now, patience))
        set_timer(self, now + INSPECTION);
    else
        proxy_h2_session_abort(&self->session, PROXY_TROUBLE_TIMED_OUT);
}

static void inspect_idle(connection *self, respite_time now)
{
    respite_time due = self->idle_since + PROXY_IDLE_TIMEOUT;
    if (self->phase != SERVING)
        set_timer(self, now + INSPECTION);
    else if (now < due)
        set_timer(self, due);
    else
        drain(self->inbound);
}

static void on_timer(proxy_timer *timer)
{
    connection *self = PROXY_OWNER(timer, connection, timer);
    respite_time now = self->session.loop->now;
    if (self->phase == WARNED)
        name_last_stream(self, NGHTTP2_NO_ERROR);
    if (self->phase == LINGERING ||
        (self->phase == GREETING && now - self->inbound->accepted >= PROXY_HEAD_TIMEOUT))
        close_now(self->inbound);
    else if (!LIST_EMPTY(&self->session.streams) || self->is_blocked)
        inspect_busy(self, now);
    else
        inspect_idle(self, now);
}

/* ---- Opening ---- */

bool proxy_h2_inbound_open(proxy_inbound *inbound, proxy_socket *socket, char *first, size_t size)
{
    static const proxy_inbound_ops ops = {drain, close_now};
    static const proxy_h2_side side = {.accept = accept_request,
                                       .deliver = deliver,
                                       .notice = notice,
                                       .framed = framed,
                                       .settle = settle,
                                       .write = write_output,
                                       .ended = ended,
                                       .release = release};
    connection *self = malloc(sizeof *self);
    if (!self)
        return false;
    *self =
        (connection){.inbound = inbound, .timer.fire = on_timer, .idle_since = inbound->loop->now};
    if (!proxy_h2_session_open(&self->session, &side, inbound->loop, socket)) {
        free(self);
        return false;
    }
    inbound->ops = &ops;
    inbound->codec = self;
    begin_phase(self, GREETING);
    if (inbound->draining)
        drain(inbound);
    if (size > 0)
        proxy_h2_session_receive(&self->session, (rsp_text){first, size});
    return true;
}
