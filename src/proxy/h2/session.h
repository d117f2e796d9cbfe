/*
 * What both sides of HTTP/2 share: an nghttp2 session on a socket, and its streams. It ties
 * session.c, which reads and writes, to receive.c and send.c, which keep each half of a stream.
 *
 * nghttp2's callbacks mostly take notes, and mark a stream as due. Its side then settles it, after
 * the read or write: so a small message is one part, one that is reset in the same read reaches no
 * one, and nothing is freed under nghttp2. Frames leave in one write for each turn of the loop.
 */
#ifndef PROXY_H2_SESSION_H
#define PROXY_H2_SESSION_H

#include "io/socket.h"
#include "proxy/exchange/stream.h"
#include "proxy/h2/fields.h"
#include "proxy/h2/screen.h"

/* On one connection, at once. */
#define PROXY_H2_MAX_STREAMS 1024

/* nghttp2 gives credit by halves, so a peer that has none has PROXY_WINDOW bytes outstanding. */
#define PROXY_H2_WINDOW ((int32_t)(2 * PROXY_WINDOW))

/* Any status below this is interim. */
#define PROXY_H2_FINAL_STATUS 200

typedef struct proxy_h2_session proxy_h2_session;

/* The message that the peer sends. */
typedef struct proxy_h2_receiver {
    proxy_h2_block head, trailers;
    rsp_text data;    /* in the loop's scratch space */
    bool has_begun;   /* perhaps only with an interim answer */
    bool is_rejected; /* as malformed, where nghttp2 would have let it pass */
    bool has_head, ended;
    bool head_taken, end_taken;
    size_t unconsumed;
    int32_t window;
    size_t consumed; /* since `measured_from` */
    respite_time measured_from;
} proxy_h2_receiver;

typedef enum proxy_h2_ending {
    PROXY_H2_OPEN,
    PROXY_H2_WHOLE,  /* END_STREAM or trailers follow the data */
    PROXY_H2_BROKEN, /* RST_STREAM does */
    PROXY_H2_DONE    /* nghttp2 has been given its last frame */
} proxy_h2_ending;

/* The message that we send. */
typedef struct proxy_h2_sender {
    proxy_bytes data;
    proxy_h2_block trailers;
    proxy_h2_ending ending;
    bool has_head, head_framed;
    bool paused;   /* nghttp2 asks for no data until it is told to */
    size_t framed; /* data that has left the queue. The side reports it, and zeroes this */
} proxy_h2_sender;

/* A side embeds it. */
typedef struct proxy_h2_stream {
    proxy_h2_session *session;
    int32_t id;     /* 0 until a request's head is given to nghttp2 */
    bool closed;    /* nghttp2 is done with it, so the side may remove it */
    bool was_reset; /* by the peer */
    bool is_due;
    uint32_t error; /* that closed it */
    proxy_h2_receiver in;
    proxy_h2_sender out;
    LIST_ENTRY(proxy_h2_stream) entry;
    TAILQ_ENTRY(proxy_h2_stream) due_entry;
} proxy_h2_stream;

typedef struct proxy_h2_side {
    /* ---- From inside nghttp2 ---- */

    /* A request begins. NULL refuses it. A client has no such function. */
    proxy_h2_stream *(*accept)(proxy_h2_session *session, int32_t id);

    /* Hands on what has been received of a stream, since more is coming. */
    void (*deliver)(proxy_h2_stream *stream);

    /* A frame of any kind has been received. */
    void (*notice)(proxy_h2_session *session, const nghttp2_frame *frame);

    /* Whether a DATA frame may be made now. If not, the side resets the stream. Or NULL. */
    bool (*may_frame)(proxy_h2_stream *stream);

    /* A frame of a message is in `output`, for good. */
    void (*framed)(proxy_h2_stream *stream, bool is_last);

    /* ---- From outside it ---- */

    /* Something has happened to a stream. Once the session has ended, this must remove it. */
    void (*settle)(proxy_h2_stream *stream);

    /*
     * Frames are about to be made: the last chance to reset a stream ahead of its head or trailers.
     * Once nghttp2 has encoded those they must be sent, or HPACK's tables would differ. Or NULL.
     */
    void (*prepare)(proxy_h2_session *session);

    /* Writes from `output`, as proxy_socket_flush() does. */
    ssize_t (*write)(proxy_h2_session *session);

    /* No stream can go on. Takes the socket back; streams are settled next. */
    void (*ended)(proxy_h2_session *session, proxy_trouble why);

    /* After that, once nothing uses the session. */
    void (*release)(proxy_h2_session *session);
} proxy_h2_side;

/* A side embeds it, and may read all of it. */
struct proxy_h2_session {
    const proxy_h2_side *side;
    proxy_loop *loop;
    proxy_socket *socket;
    nghttp2_session *nghttp2; /* NULL once it has ended */
    proxy_bytes output;       /* frames that the socket has yet to take */
    proxy_task flush;
    proxy_h2_screen screen; /* of a server */
    LIST_HEAD(, proxy_h2_stream) streams;
    TAILQ_HEAD(, proxy_h2_stream) due;
    proxy_h2_stream *latest; /* that was found, or NULL */
    size_t held;             /* data that its streams have queued, or received and not consumed */
    int32_t extra_window;    /* what its streams have been given beyond PROXY_H2_WINDOW */
    respite_time heard_at;   /* of the last read */
    bool is_failing;         /* the peer broke the protocol, and is about to be told */
    bool has_complained;     /* a GOAWAY with an error has been made, perhaps by nghttp2 itself */
    bool awaits_room;        /* the socket has not been writable since it took less than all */
    bool is_entered;
};

/* ---- session.c ---- */

/* Takes over the socket, and queues our SETTINGS. False if memory ran out. */
bool proxy_h2_session_open(proxy_h2_session *session, const proxy_h2_side *side, proxy_loop *loop,
                           proxy_socket *socket);

static inline bool proxy_h2_session_is_server(const proxy_h2_session *session)
{
    return session->side->accept != NULL;
}

/* Has what nghttp2 was given written at the end of this turn. */
static inline void proxy_h2_session_schedule(proxy_h2_session *session)
{
    proxy_loop_defer(session->loop, &session->flush);
}

/* These three may release the session. None is for use inside nghttp2's callbacks. */
void proxy_h2_session_receive(proxy_h2_session *session, rsp_text bytes);
void proxy_h2_session_close(proxy_h2_session *session); /* after a GOAWAY, if that fits */
void proxy_h2_session_abort(proxy_h2_session *session, proxy_trouble why);

void proxy_h2_stream_add(proxy_h2_session *session, proxy_h2_stream *stream, int32_t id);
void proxy_h2_stream_remove(proxy_h2_stream *stream);

/* For callbacks. NULL unless nghttp2 has it open, and it is one of ours. */
proxy_h2_stream *proxy_h2_stream_find(proxy_h2_session *session, int32_t id);

/* Has it settled after the current read or write. */
void proxy_h2_stream_mark(proxy_h2_stream *stream);

/* Drops what is queued either way, and tells the peer. It is settled once it is closed. */
void proxy_h2_stream_reset(proxy_h2_stream *stream, uint32_t error);

/* ---- receive.c ---- */

void proxy_h2_receive_with(nghttp2_session_callbacks *callbacks);

/* A part, and what it borrows from, so that it outlasts any change to its stream. */
typedef struct proxy_h2_part {
    rsp_part part;
    proxy_h2_block head_block, trailers_block;
    proxy_h2_view head, trailers;
    bool has_trailers;
    bool is_too_large, is_exhausted; /* so it lacks fields */
} proxy_h2_part;

/* Takes all that has been received and not yet taken. If there was any, close the part. */
bool proxy_h2_take(proxy_h2_stream *stream, proxy_h2_part *taken);
void proxy_h2_part_close(proxy_h2_part *taken);

/* Lets the peer send that much more. */
void proxy_h2_consume(proxy_h2_stream *stream, size_t count);

/* Drops what has been received, and all that is yet to come. */
void proxy_h2_receiver_stop(proxy_h2_stream *stream);

/* ---- send.c ---- */

void proxy_h2_send_with(nghttp2_session_callbacks *callbacks);

/* Both are false if memory ran out. Reset the stream then. */
bool proxy_h2_send_request(proxy_h2_stream *stream, const rsp_part *part, bool is_https);
bool proxy_h2_send_answer(proxy_h2_stream *stream, const rsp_part *part);

/* Sends what is queued, and then resets the stream. */
void proxy_h2_send_break(proxy_h2_stream *stream);

/* Drops what is queued. */
void proxy_h2_sender_stop(proxy_h2_stream *stream);

#endif
