/* Queues the parts of a stream, and gives them to nghttp2 as the peer's windows allow. */
#include "proxy/h2/session.h"

/* With one more frame, a write's frames still fit the largest block that is reused. */
#define FULL_WRITE ((size_t)104 * 1024)
#define FULL_WRITE_BLOCK ((size_t)128 * 1024)

/* ---- The end of a message ---- */

static bool submit_trailers(proxy_h2_stream *stream)
{
    proxy_h2_list list = {.items.memory = stream->out.data.memory};
    proxy_h2_list_block(&list, &stream->out.trailers);
    bool submitted =
        !list.items.failed &&
        nghttp2_submit_trailer(stream->session->nghttp2, stream->id, PROXY_H2_LIST_ARGS(list)) == 0;
    proxy_bytes_clear(&list.items);
    proxy_h2_sender_stop(stream);
    return submitted;
}

static bool ends_with_data(const proxy_h2_sender *out)
{
    return out->ending == PROXY_H2_WHOLE && out->trailers.count == 0;
}

/* Trailers and resets are not sent from read_data(), since they must not wait for a window. */
static void go_on(proxy_h2_stream *stream)
{
    proxy_h2_sender *out = &stream->out;
    if (!out->head_framed || out->ending == PROXY_H2_DONE)
        return;
    if (proxy_bytes_size(&out->data) > 0 || ends_with_data(out)) {
        if (out->paused &&
            nghttp2_session_resume_data(stream->session->nghttp2, stream->id) == NGHTTP2_ERR_NOMEM)
            stream->session->output.failed = true;
        out->paused = false;
    } else if (out->ending == PROXY_H2_BROKEN ||
               (out->ending == PROXY_H2_WHOLE && !submit_trailers(stream))) {
        proxy_h2_stream_reset(stream, NGHTTP2_INTERNAL_ERROR);
    }
}

void proxy_h2_send_break(proxy_h2_stream *stream)
{
    stream->out.ending = PROXY_H2_BROKEN;
    if (stream->out.has_head && !stream->closed)
        go_on(stream);
    else
        proxy_h2_stream_reset(stream, NGHTTP2_INTERNAL_ERROR);
    proxy_h2_session_schedule(stream->session);
}

void proxy_h2_sender_stop(proxy_h2_stream *stream)
{
    stream->session->held -= proxy_bytes_size(&stream->out.data);
    proxy_bytes_clear(&stream->out.data);
    proxy_h2_block_clear(&stream->out.trailers);
    stream->out.ending = PROXY_H2_DONE;
}

/* ---- Frames ---- */

static bool may_frame(proxy_h2_stream *stream)
{
    const proxy_h2_side *side = stream->session->side;
    return !side->may_frame || side->may_frame(stream);
}

static ssize_t read_data(nghttp2_session *nghttp2, int32_t id, uint8_t *buffer, size_t room,
                         uint32_t *flags, nghttp2_data_source *source, void *session)
{
    (void)nghttp2, (void)buffer, (void)source;
    proxy_h2_stream *stream = proxy_h2_stream_find(session, id);
    proxy_h2_sender *out = &stream->out;
    size_t size = proxy_bytes_size(&out->data);
    out->paused = (size == 0 && !ends_with_data(out)) || !may_frame(stream);
    if (out->paused)
        return NGHTTP2_ERR_DEFERRED;
    *flags |= NGHTTP2_DATA_FLAG_NO_COPY;
    if (size <= room && ends_with_data(out))
        *flags |= NGHTTP2_DATA_FLAG_EOF;
    return (ssize_t)(size < room ? size : room);
}

static int write_data(nghttp2_session *nghttp2, nghttp2_frame *frame, const uint8_t *header,
                      size_t size, nghttp2_data_source *source, void *context)
{
    (void)nghttp2, (void)source;
    proxy_h2_session *session = context;
    proxy_h2_stream *stream = proxy_h2_stream_find(session, frame->hd.stream_id);
    proxy_bytes *output = &session->output;
    if (size > FULL_WRITE / 8 && output->capacity < FULL_WRITE_BLOCK) /* rather than by doubling */
        proxy_bytes_reserve(output, FULL_WRITE_BLOCK - proxy_bytes_size(output));
    proxy_bytes_append(output, (rsp_text){(const char *)header, PROXY_H2_FRAME_HEADER_SIZE});
    proxy_bytes_append(output, (rsp_text){proxy_bytes_text(&stream->out.data).data, size});
    proxy_bytes_consume(&stream->out.data, size);
    stream->out.framed += size;
    session->held -= size;
    return proxy_bytes_size(output) < FULL_WRITE ? 0 : NGHTTP2_ERR_PAUSE;
}

static int after_frame(nghttp2_session *nghttp2, const nghttp2_frame *frame, void *context)
{
    (void)nghttp2;
    proxy_h2_session *session = context;
    if (frame->hd.type == NGHTTP2_GOAWAY && frame->goaway.error_code != NGHTTP2_NO_ERROR)
        session->has_complained = true;
    if (frame->hd.type != NGHTTP2_HEADERS && frame->hd.type != NGHTTP2_DATA)
        return 0;
    proxy_h2_stream *stream = proxy_h2_stream_find(session, frame->hd.stream_id);
    bool is_last = frame->hd.flags & NGHTTP2_FLAG_END_STREAM;
    stream->out.head_framed = stream->out.has_head;
    if (is_last)
        stream->out.ending = PROXY_H2_DONE;
    session->side->framed(stream, is_last);
    proxy_h2_stream_mark(stream);
    go_on(stream);
    return 0;
}

void proxy_h2_send_with(nghttp2_session_callbacks *callbacks)
{
    nghttp2_session_callbacks_set_send_data_callback(callbacks, write_data);
    nghttp2_session_callbacks_set_on_frame_send_callback(callbacks, after_frame);
}

/* ---- Parts ---- */

static const nghttp2_data_provider *provider_for(const rsp_part *part)
{
    static const nghttp2_data_provider provider = {.read_callback = read_data};
    return part->last && part->data.size == 0 && part->trailers.count == 0 ? NULL : &provider;
}

static bool queue_rest(proxy_h2_stream *stream, const rsp_part *part)
{
    proxy_h2_sender *out = &stream->out;
    proxy_h2_session_schedule(stream->session);
    proxy_bytes_append(&out->data, part->data);
    if (out->data.failed)
        return false;
    stream->session->held += part->data.size;
    out->has_head = true;
    if (part->last) {
        proxy_h2_block_copy(&out->trailers, part->trailers);
        if (out->trailers.records.failed)
            return false;
        out->ending = PROXY_H2_WHOLE;
    }
    go_on(stream);
    return true;
}

static bool takes_more(const proxy_h2_stream *stream)
{
    return !stream->closed && stream->out.ending == PROXY_H2_OPEN;
}

static bool submit_request(proxy_h2_stream *stream, const rsp_part *part, bool is_https)
{
    proxy_h2_list list = {.items.memory = stream->out.data.memory};
    proxy_h2_list_request(&list, part->head, is_https);
    int32_t id = list.items.failed
                     ? 0
                     : nghttp2_submit_request(stream->session->nghttp2, NULL,
                                              PROXY_H2_LIST_ARGS(list), provider_for(part), stream);
    proxy_bytes_clear(&list.items);
    stream->id = id > 0 ? id : 0;
    return id > 0;
}

bool proxy_h2_send_request(proxy_h2_stream *stream, const rsp_part *part, bool is_https)
{
    if (!takes_more(stream))
        return true;
    return (!part->head || submit_request(stream, part, is_https)) && queue_rest(stream, part);
}

static bool submit_answer(proxy_h2_stream *stream, const rsp_part *part)
{
    nghttp2_session *nghttp2 = stream->session->nghttp2;
    proxy_h2_list list = {.items.memory = stream->out.data.memory};
    proxy_h2_list_answer(&list, part->head);
    int status = NGHTTP2_ERR_NOMEM;
    if (!list.items.failed && part->head->status < PROXY_H2_FINAL_STATUS)
        status = nghttp2_submit_headers(nghttp2, NGHTTP2_FLAG_NONE, stream->id, NULL,
                                        PROXY_H2_LIST_ARGS(list), NULL);
    else if (!list.items.failed)
        status = nghttp2_submit_response(nghttp2, stream->id, PROXY_H2_LIST_ARGS(list),
                                         provider_for(part));
    proxy_bytes_clear(&list.items);
    proxy_h2_session_schedule(stream->session);
    return status == 0;
}

bool proxy_h2_send_answer(proxy_h2_stream *stream, const rsp_part *part)
{
    if (!takes_more(stream))
        return true;
    if (part->head && !submit_answer(stream, part))
        return false;
    return (part->head && part->head->status < PROXY_H2_FINAL_STATUS) || queue_rest(stream, part);
}
