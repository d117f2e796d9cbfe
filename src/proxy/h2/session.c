/* Feeds nghttp2 from a socket, gathers its frames into one write, and settles streams between. */
#include "proxy/h2/session.h"

/* Streams hold back their own senders, so this only bounds what is on the wire. */
#define CONNECTION_WINDOW (16 << 20)

/* Reading on fills the writes of a turn. Under TLS a read gives one record at most. */
#define READS_PER_TURN 8
#define FULL_READ ((ssize_t)16 * 1024)

/* Floods. Past each limit the connection gets a GOAWAY. */
#define MAX_UNSENT_ACKS 1000 /* of PINGs and SETTINGS */
#define MAX_UNSENT_FRAMES (16 * (size_t)PROXY_H2_MAX_STREAMS)
#define MAX_CONTINUATIONS 8

/* nghttp2 limits a head by a guess at its encoded size. This passes any that we have accepted. */
#define MAX_ENCODED_HEAD (8 * (size_t)RSP_MAX_HEAD)

/* ---- Streams ---- */

void proxy_h2_stream_add(proxy_h2_session *session, proxy_h2_stream *stream, int32_t id)
{
    proxy_bytes empty = {.memory = &session->loop->memory};
    *stream = (proxy_h2_stream){
        .session = session,
        .id = id,
        .in = {.head.records = empty, .trailers.records = empty, .window = PROXY_H2_WINDOW},
        .out = {.data = empty, .trailers.records = empty},
    };
    LIST_INSERT_HEAD(&session->streams, stream, entry);
}

void proxy_h2_stream_mark(proxy_h2_stream *stream)
{
    if (!stream->is_due)
        TAILQ_INSERT_TAIL(&stream->session->due, stream, due_entry);
    stream->is_due = true;
}

static void unmark(proxy_h2_stream *stream)
{
    if (stream->is_due)
        TAILQ_REMOVE(&stream->session->due, stream, due_entry);
    stream->is_due = false;
}

void proxy_h2_stream_remove(proxy_h2_stream *stream)
{
    proxy_h2_receiver_stop(stream);
    proxy_h2_sender_stop(stream);
    unmark(stream);
    if (stream->session->latest == stream)
        stream->session->latest = NULL;
    LIST_REMOVE(stream, entry);
}

static void note_closed(proxy_h2_stream *stream, uint32_t error)
{
    if (!stream->closed)
        stream->error = error;
    stream->closed = true;
    proxy_h2_stream_mark(stream);
}

void proxy_h2_stream_reset(proxy_h2_stream *stream, uint32_t error)
{
    proxy_h2_session *session = stream->session;
    proxy_h2_receiver_stop(stream);
    proxy_h2_sender_stop(stream);
    if (stream->closed || stream->id == 0)
        note_closed(stream, error);
    else if (nghttp2_submit_rst_stream(session->nghttp2, NGHTTP2_FLAG_NONE, stream->id, error) != 0)
        session->output.failed = true; /* which ends the session at its next write */
    proxy_h2_session_schedule(session);
}

/* nghttp2 calls back for each field and frame, and mostly about the same stream as last time. */
proxy_h2_stream *proxy_h2_stream_find(proxy_h2_session *session, int32_t id)
{
    if (!session->latest || session->latest->id != id || session->latest->closed)
        session->latest = nghttp2_session_get_stream_user_data(session->nghttp2, id);
    return session->latest;
}

static int on_stream_close(nghttp2_session *nghttp2, int32_t id, uint32_t error, void *session)
{
    (void)nghttp2;
    proxy_h2_stream *stream = proxy_h2_stream_find(session, id);
    if (stream)
        note_closed(stream, error);
    return 0;
}

/* ---- Ending ---- */

static void end(proxy_h2_session *session, proxy_trouble why)
{
    if (!session->nghttp2)
        return;
    nghttp2_session_del(session->nghttp2);
    session->nghttp2 = NULL;
    proxy_h2_stream *stream = NULL;
    LIST_FOREACH (stream, &session->streams, entry)
        note_closed(stream, NGHTTP2_CONNECT_ERROR);
    session->side->ended(session, why);
    proxy_bytes_clear(&session->output);
}

/* Settling a stream can lead back here, so only the outermost call settles and releases. */
static bool enter(proxy_h2_session *session)
{
    bool is_outermost = !session->is_entered;
    session->is_entered = true;
    return is_outermost;
}

static void settle_due(proxy_h2_session *session)
{
    for (proxy_h2_stream *stream = NULL; (stream = TAILQ_FIRST(&session->due));) {
        unmark(stream);
        session->side->settle(stream);
    }
}

static void leave(proxy_h2_session *session, bool is_outermost)
{
    if (!is_outermost)
        return;
    settle_due(session);
    session->is_entered = false;
    if (session->nghttp2)
        return;
    proxy_loop_undefer(session->loop, &session->flush);
    session->side->release(session);
}

/* ---- Writing ---- */

/* False if memory ran out. send.c puts DATA in place itself, and says when to stop. */
static bool gather(proxy_h2_session *session)
{
    if (session->side->prepare)
        session->side->prepare(session);
    const uint8_t *piece = NULL;
    ssize_t size = 0;
    while ((size = nghttp2_session_mem_send(session->nghttp2, &piece)) > 0)
        proxy_bytes_append(&session->output, (rsp_text){(const char *)piece, (size_t)size});
    return size == 0 && !session->output.failed;
}

static bool is_blocked(const proxy_h2_session *session)
{
    return proxy_bytes_size(&session->output) > 0;
}

/* Frames are made only when they can be written at once: until then a stream can be taken back. */
static proxy_trouble write_frames(proxy_h2_session *session)
{
    if (session->awaits_room)
        return session->output.failed ? PROXY_TROUBLE_EXHAUSTED : PROXY_TROUBLE_NONE;
    do {
        if (session->output.failed || (!is_blocked(session) && !gather(session)))
            return PROXY_TROUBLE_EXHAUSTED;
        if (!is_blocked(session))
            break;
        ssize_t count = session->side->write(session);
        if (count < 0)
            return count == PROXY_IO_LATE ? PROXY_TROUBLE_TIMED_OUT : PROXY_TROUBLE_BROKE;
    } while (!is_blocked(session) && nghttp2_session_want_write(session->nghttp2));
    session->awaits_room = is_blocked(session);
    return PROXY_TROUBLE_NONE;
}

static bool is_finished(const proxy_h2_session *session)
{
    return !is_blocked(session) && !nghttp2_session_want_read(session->nghttp2) &&
           !nghttp2_session_want_write(session->nghttp2);
}

static void transmit(proxy_h2_session *session)
{
    proxy_trouble trouble = write_frames(session);
    if (trouble != PROXY_TROUBLE_NONE)
        end(session, trouble);
    else if (session->is_failing ||
             (session->has_complained && !nghttp2_session_want_read(session->nghttp2)))
        end(session, PROXY_TROUBLE_MALFORMED);
    else if (is_finished(session))
        end(session, PROXY_TROUBLE_NONE);
    else
        proxy_socket_watch(session->socket,
                           PROXY_READABLE | (is_blocked(session) ? PROXY_WRITABLE : 0));
}

static void flush(proxy_task *task)
{
    proxy_h2_session *session = PROXY_OWNER(task, proxy_h2_session, flush);
    bool is_outermost = enter(session);
    transmit(session);
    leave(session, is_outermost);
}

void proxy_h2_session_close(proxy_h2_session *session)
{
    bool is_outermost = enter(session);
    if (session->nghttp2 &&
        nghttp2_session_terminate_session(session->nghttp2, NGHTTP2_NO_ERROR) == 0)
        transmit(session);
    end(session, PROXY_TROUBLE_CANCELLED);
    leave(session, is_outermost);
}

void proxy_h2_session_abort(proxy_h2_session *session, proxy_trouble why)
{
    bool is_outermost = enter(session);
    end(session, why);
    leave(session, is_outermost);
}

/* ---- Reading ---- */

static void fail(proxy_h2_session *session, uint32_t error)
{
    session->is_failing = true;
    nghttp2_session_terminate_session(session->nghttp2, error);
}

static ssize_t feed(proxy_h2_session *session, rsp_text bytes)
{
    if (!proxy_h2_session_is_server(session))
        return nghttp2_session_mem_recv(session->nghttp2, (const uint8_t *)bytes.data, bytes.size);
    ssize_t result = 0;
    while (bytes.size > 0 && result >= 0) {
        rsp_text run = proxy_h2_screen_next(&session->screen, &bytes);
        result = nghttp2_session_mem_recv(session->nghttp2, (const uint8_t *)run.data, run.size);
    }
    return result;
}

/*
 * nghttp2 answers a malformed message with a frame, and closes its stream only as that is sent. So
 * what a read has caused is sent before any stream is settled.
 */
void proxy_h2_session_receive(proxy_h2_session *session, rsp_text bytes)
{
    bool is_outermost = enter(session);
    nghttp2_session *nghttp2 = session->nghttp2;
    size_t unsent = nghttp2_session_get_outbound_queue_size(nghttp2);
    session->heard_at = session->loop->now;
    ssize_t result = feed(session, bytes);
    if (result == NGHTTP2_ERR_NOMEM) {
        end(session, PROXY_TROUBLE_EXHAUSTED);
    } else {
        if (result == NGHTTP2_ERR_BAD_CLIENT_MAGIC)
            fail(session, NGHTTP2_PROTOCOL_ERROR);
        else if (result < 0 || unsent > MAX_UNSENT_FRAMES)
            fail(session, NGHTTP2_ENHANCE_YOUR_CALM);
        if (session->is_failing || nghttp2_session_get_outbound_queue_size(nghttp2) > unsent)
            transmit(session);
        proxy_h2_session_schedule(session);
    }
    leave(session, is_outermost);
}

/* Returns whether more may be waiting. */
static bool read_once(proxy_h2_session *session)
{
    ssize_t count = proxy_socket_read(session->socket);
    if (count > 0)
        proxy_h2_session_receive(session, (rsp_text){session->loop->scratch, (size_t)count});
    else if (count != PROXY_IO_AGAIN)
        end(session, PROXY_TROUBLE_BROKE);
    settle_due(session); /* before the next read overwrites their data */
    return session->nghttp2 && count >= FULL_READ;
}

static void on_ready(void *owner, int events)
{
    proxy_h2_session *session = owner;
    bool is_outermost = enter(session);
    if (events & PROXY_WRITABLE) {
        session->awaits_room = false;
        proxy_h2_session_schedule(session);
    }
    for (int i = 0; (events & PROXY_READABLE) && i < READS_PER_TURN && read_once(session); i++)
        continue;
    leave(session, is_outermost);
}

/* ---- Opening ---- */

static void set_options(nghttp2_option *options)
{
    nghttp2_option_set_no_auto_window_update(options, 1);
    nghttp2_option_set_no_closed_streams(options, 1);
    nghttp2_option_set_max_reserved_remote_streams(options, 0);
    nghttp2_option_set_max_send_header_block_length(options, MAX_ENCODED_HEAD);
    nghttp2_option_set_max_outbound_ack(options, MAX_UNSENT_ACKS);
    nghttp2_option_set_max_continuations(options, MAX_CONTINUATIONS);
    /* inbound.c limits resets itself, because it must know when a GOAWAY is queued. */
    nghttp2_option_set_stream_reset_rate_limit(options, UINT32_MAX, UINT32_MAX);
    /* gRPC's libraries send and accept values with blanks at their ends. We trim those. */
    nghttp2_option_set_no_rfc9113_leading_and_trailing_ws_validation(options, 1);
}

static nghttp2_session *new_nghttp2(proxy_h2_session *session)
{
    nghttp2_session *made = NULL;
    nghttp2_session_callbacks *callbacks = NULL;
    nghttp2_option *options = NULL;
    int status = NGHTTP2_ERR_NOMEM;
    if (nghttp2_session_callbacks_new(&callbacks) == 0 && nghttp2_option_new(&options) == 0) {
        set_options(options);
        nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, on_stream_close);
        proxy_h2_receive_with(callbacks);
        proxy_h2_send_with(callbacks);
        status = proxy_h2_session_is_server(session)
                     ? nghttp2_session_server_new2(&made, callbacks, session, options)
                     : nghttp2_session_client_new2(&made, callbacks, session, options);
    }
    nghttp2_option_del(options);
    nghttp2_session_callbacks_del(callbacks);
    return status == 0 ? made : NULL;
}

static bool greet(nghttp2_session *nghttp2, bool is_server)
{
    const nghttp2_settings_entry settings[] = {
        is_server ? (nghttp2_settings_entry){NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS,
                                             PROXY_H2_MAX_STREAMS}
                  : (nghttp2_settings_entry){NGHTTP2_SETTINGS_ENABLE_PUSH, 0},
        {NGHTTP2_SETTINGS_INITIAL_WINDOW_SIZE, PROXY_H2_WINDOW},
        {NGHTTP2_SETTINGS_MAX_HEADER_LIST_SIZE, RSP_MAX_HEAD},
    };
    return nghttp2_submit_settings(nghttp2, NGHTTP2_FLAG_NONE, settings, RSP_COUNT(settings)) ==
               0 &&
           nghttp2_session_set_local_window_size(nghttp2, NGHTTP2_FLAG_NONE, 0,
                                                 CONNECTION_WINDOW) == 0;
}

bool proxy_h2_session_open(proxy_h2_session *session, const proxy_h2_side *side, proxy_loop *loop,
                           proxy_socket *socket)
{
    *session = (proxy_h2_session){side,
                                  loop,
                                  socket,
                                  .output.memory = &loop->memory,
                                  .flush = {.run = flush, .writes = true},
                                  .heard_at = loop->now};
    TAILQ_INIT(&session->due);
    session->nghttp2 = new_nghttp2(session);
    if (!session->nghttp2 || !greet(session->nghttp2, proxy_h2_session_is_server(session))) {
        nghttp2_session_del(session->nghttp2);
        return false;
    }
    proxy_socket_own(socket, on_ready, session);
    proxy_h2_session_schedule(session);
    return true;
}
