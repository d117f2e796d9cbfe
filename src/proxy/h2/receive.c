/* Gathers the frames of a stream into parts, and gives the peer credit as they are consumed. */
#include "proxy/h2/session.h"

/* A stream moves one window in a round trip, so the window of a busy one grows. */
#define MAX_WINDOW (8 * PROXY_H2_WINDOW)
#define MAX_EXTRA_WINDOW (8 * MAX_WINDOW) /* for all of a connection's streams */
#define BUSY RESPITE_SECOND               /* it has moved a whole window in this time */

#define FIRST_STATUS 100

/* ---- Frames ---- */

/* NULL if nothing more of it is wanted. */
static proxy_h2_stream *receiving(proxy_h2_session *session, int32_t id)
{
    proxy_h2_stream *stream = proxy_h2_stream_find(session, id);
    return stream && !stream->in.end_taken ? stream : NULL;
}

static int on_begin_headers(nghttp2_session *nghttp2, const nghttp2_frame *frame, void *context)
{
    proxy_h2_session *session = context;
    if (frame->hd.type != NGHTTP2_HEADERS || frame->headers.cat != NGHTTP2_HCAT_REQUEST)
        return 0;
    int32_t id = frame->hd.stream_id;
    proxy_h2_stream *stream = session->side->accept(session, id);
    if (stream)
        return nghttp2_session_set_stream_user_data(nghttp2, id, stream);
    return nghttp2_submit_rst_stream(nghttp2, NGHTTP2_FLAG_NONE, id, NGHTTP2_REFUSED_STREAM);
}

static int on_header(nghttp2_session *nghttp2, const nghttp2_frame *frame, const uint8_t *name,
                     size_t name_size, const uint8_t *value, size_t value_size, uint8_t flags,
                     void *session)
{
    (void)nghttp2, (void)flags;
    proxy_h2_stream *stream = receiving(session, frame->hd.stream_id);
    rsp_header field = {{(const char *)name, name_size}, {(const char *)value, value_size}};
    if (!stream || frame->hd.type != NGHTTP2_HEADERS)
        return 0;
    stream->in.has_begun = true;
    proxy_h2_block_receive(stream->in.has_head ? &stream->in.trailers : &stream->in.head, field);
    return 0;
}

static void reject(proxy_h2_stream *stream)
{
    stream->in.has_begun = stream->in.is_rejected = true;
    proxy_h2_stream_reset(stream, NGHTTP2_PROTOCOL_ERROR);
}

/*
 * Left to itself, nghttp2 1.67 and later would drop the field, which may be a key, and pass on the
 * rest. A failure from here would end the connection.
 */
static int on_invalid_header(nghttp2_session *nghttp2, const nghttp2_frame *frame,
                             const uint8_t *name, size_t name_size, const uint8_t *value,
                             size_t value_size, uint8_t flags, void *session)
{
    (void)nghttp2, (void)name, (void)name_size, (void)value, (void)value_size, (void)flags;
    proxy_h2_stream *stream = receiving(session, frame->hd.stream_id);
    if (stream)
        reject(stream);
    return 0;
}

/* The connection is credited at once, so that neither a slow stream nor a lost one holds it up. */
static int on_data(nghttp2_session *nghttp2, uint8_t flags, int32_t id, const uint8_t *data,
                   size_t size, void *context)
{
    (void)flags;
    proxy_h2_session *session = context;
    proxy_h2_stream *stream = receiving(session, id);
    if (stream && stream->in.data.size > 0)
        session->side->deliver(stream);
    if (stream && !stream->in.end_taken) {
        stream->in.data = (rsp_text){(const char *)data, size};
        proxy_h2_stream_mark(stream);
    }
    return nghttp2_session_consume_connection(nghttp2, size);
}

/* An interim answer is dropped. nghttp2 would take a status below 100 for a final one. */
static void end_answers_head(proxy_h2_stream *stream)
{
    int status = proxy_h2_block_status(&stream->in.head);
    if (status >= PROXY_H2_FINAL_STATUS || stream->in.head.records.failed)
        stream->in.has_head = true;
    else if (status >= FIRST_STATUS)
        proxy_h2_block_clear(&stream->in.head);
    else
        reject(stream);
}

static void end_message_frame(proxy_h2_stream *stream, const nghttp2_frame *frame)
{
    if (stream->in.has_head || proxy_h2_session_is_server(stream->session))
        stream->in.has_head = true;
    else
        end_answers_head(stream);
    stream->in.ended = frame->hd.flags & NGHTTP2_FLAG_END_STREAM;
    proxy_h2_stream_mark(stream);
}

static int on_frame(nghttp2_session *nghttp2, const nghttp2_frame *frame, void *context)
{
    (void)nghttp2;
    proxy_h2_session *session = context;
    session->side->notice(session, frame);
    proxy_h2_stream *stream = proxy_h2_stream_find(session, frame->hd.stream_id);
    if (frame->hd.type == NGHTTP2_HEADERS || frame->hd.type == NGHTTP2_DATA) {
        if (stream && !stream->in.end_taken)
            end_message_frame(stream, frame);
    } else if (stream && frame->hd.type == NGHTTP2_RST_STREAM) {
        stream->was_reset = true;
    }
    return 0;
}

void proxy_h2_receive_with(nghttp2_session_callbacks *callbacks)
{
    nghttp2_session_callbacks_set_on_begin_headers_callback(callbacks, on_begin_headers);
    nghttp2_session_callbacks_set_on_header_callback(callbacks, on_header);
    nghttp2_session_callbacks_set_on_invalid_header_callback(callbacks, on_invalid_header);
    nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, on_data);
    nghttp2_session_callbacks_set_on_frame_recv_callback(callbacks, on_frame);
}

/* ---- Parts ---- */

static void take_block(proxy_h2_part *taken, proxy_h2_block *from, proxy_h2_block *to,
                       proxy_h2_view *view)
{
    *to = *from;
    *from = (proxy_h2_block){.records.memory = to->records.memory};
    taken->is_too_large |= proxy_h2_block_is_too_large(to);
    taken->is_exhausted |= !proxy_h2_view_open(view, to);
}

bool proxy_h2_take(proxy_h2_stream *stream, proxy_h2_part *taken)
{
    proxy_h2_receiver *in = &stream->in;
    if (!in->has_head || in->end_taken || (in->head_taken && in->data.size == 0 && !in->ended))
        return false;
    rsp_part *part = &taken->part;
    *part = (rsp_part){.data = in->data.size > 0 ? in->data : rsp_text_of(""), .last = in->ended};
    taken->is_too_large = taken->is_exhausted = false;
    taken->has_trailers = part->last && in->trailers.size > 0;
    if (taken->has_trailers) {
        take_block(taken, &in->trailers, &taken->trailers_block, &taken->trailers);
        part->trailers = taken->trailers.head.fields;
    }
    if (!in->head_taken) {
        take_block(taken, &in->head, &taken->head_block, &taken->head);
        taken->head.head.has_body = !part->last || part->data.size + part->trailers.count > 0;
        part->head = &taken->head.head;
    }
    in->head_taken = true;
    in->end_taken = in->ended;
    in->unconsumed += in->data.size;
    stream->session->held += in->data.size;
    in->data.size = 0;
    return true;
}

void proxy_h2_part_close(proxy_h2_part *taken)
{
    if (taken->part.head) {
        proxy_h2_view_close(&taken->head);
        proxy_h2_block_clear(&taken->head_block);
    }
    if (taken->has_trailers) {
        proxy_h2_view_close(&taken->trailers);
        proxy_h2_block_clear(&taken->trailers_block);
    }
}

/* ---- Windows ---- */

static bool may_widen(const proxy_h2_stream *stream)
{
    const proxy_h2_session *session = stream->session;
    return stream->in.window < MAX_WINDOW &&
           session->extra_window + stream->in.window <= MAX_EXTRA_WINDOW &&
           proxy_memory_has_room(&session->loop->memory, 0, (int64_t)MAX_EXTRA_WINDOW);
}

static void widen_if_busy(proxy_h2_stream *stream, size_t count)
{
    proxy_h2_session *session = stream->session;
    proxy_h2_receiver *in = &stream->in;
    if (session->loop->now - in->measured_from > BUSY) {
        in->measured_from = session->loop->now;
        in->consumed = 0;
    }
    in->consumed += count;
    if (in->consumed < (size_t)in->window || !may_widen(stream) ||
        nghttp2_session_set_local_window_size(session->nghttp2, NGHTTP2_FLAG_NONE, stream->id,
                                              2 * in->window) != 0)
        return;
    session->extra_window += in->window;
    in->window *= 2;
    in->consumed = 0;
}

void proxy_h2_consume(proxy_h2_stream *stream, size_t count)
{
    proxy_h2_session *session = stream->session;
    count = count < stream->in.unconsumed ? count : stream->in.unconsumed;
    stream->in.unconsumed -= count;
    session->held -= count;
    if (count == 0 || stream->closed || stream->in.ended)
        return;
    if (nghttp2_session_consume_stream(session->nghttp2, stream->id, count) != 0)
        session->output.failed = true;
    widen_if_busy(stream, count);
    proxy_h2_session_schedule(session);
}

void proxy_h2_receiver_stop(proxy_h2_stream *stream)
{
    proxy_h2_receiver *in = &stream->in;
    proxy_h2_block_clear(&in->head);
    proxy_h2_block_clear(&in->trailers);
    stream->session->held -= in->unconsumed;
    stream->session->extra_window -= in->window - PROXY_H2_WINDOW;
    in->window = PROXY_H2_WINDOW;
    in->unconsumed = in->data.size = 0;
    in->end_taken = true;
}
