/* A connection to a dependency: says what became of each request, and keeps it to its deadline. */
#include "base/units.h"
#include "proxy/h2/h2.h"
#include "proxy/h2/liveness.h"
#include "proxy/h2/session.h"

#include <stdlib.h>

#define INSPECTION (250 * RESPITE_MILLISECOND)

/* A frame that misses its cutoff costs the whole connection, so none is made this close to it. */
#define WRITE_MARGIN RESPITE_MILLISECOND

/* How long after its cutoff a request's bytes may still be on their way. Peers delay ACKs. */
#define GRACE (250 * RESPITE_MILLISECOND)

/* A connection is moving if the server has sent anything in this time. */
#define MOVING (100 * RESPITE_MILLISECOND)

/* The kernel's limit for stuck bytes ends every stream, so one short deadline must not set it. */
#define LEAST_DELIVERY_LIMIT RESPITE_SECOND

#define NOT_TAKEN "the dependency did not take the stream"

#define LAST_STREAM_ID (INT32_MAX - 4 * PROXY_H2_MAX_STREAMS)

typedef struct request {
    proxy_h2_stream stream;
    proxy_upstream upstream;
    proxy_caller *caller; /* NULL once it has ended for the caller */
    bool is_https, is_head;
    bool is_framed_whole;
    proxy_trouble trouble; /* found where the caller could not be told */
    const char *note;

    /* While its head or trailers may be waiting in nghttp2. */
    bool has_trailers, is_watched;
    LIST_ENTRY(request) watched_entry;

    /* Where its frames lie among the connection's bytes, to the nearest write. */
    uint64_t begins, ends;
    bool in_output;
    LIST_ENTRY(request) output_entry;

    /* Once it is given up with bytes on their way, and until those have arrived. */
    respite_time cutoff;
    proxy_timer recheck;
} request;

typedef struct connection {
    proxy_h2_session session;
    proxy_outbound outbound;
    proxy_h2_liveness liveness;
    proxy_timer timer;
    LIST_HEAD(, request) watched;
    LIST_HEAD(, request) in_output; /* requests with frames that have yet to be written */
    uint64_t written;
    respite_time limited_for; /* the cutoff that the kernel's limit was set by */
    bool has_served, is_retired, is_in_pool, is_inspected;
} connection;

static connection *connection_of(proxy_h2_session *session)
{
    return PROXY_OWNER(session, connection, session);
}

static request *request_of(proxy_h2_stream *stream)
{
    return PROXY_OWNER(stream, request, stream);
}

/* On the clock of cutoffs. */
static respite_time time_now(const proxy_loop *loop)
{
    return loop->now + loop->suspended;
}

static void tell_pool(connection *self)
{
    if (self->is_in_pool)
        self->outbound.changed(&self->outbound);
}

static void leave_pool(connection *self)
{
    bool was_in_pool = self->is_in_pool;
    self->is_in_pool = false;
    if (was_in_pool)
        self->outbound.closed(&self->outbound);
}

static void retire(connection *self)
{
    self->is_retired = true;
    self->outbound.max_streams = 0;
    tell_pool(self);
}

static void fail_later(request *self, proxy_trouble trouble, const char *note)
{
    self->trouble = trouble;
    self->note = note;
    proxy_h2_receiver_stop(&self->stream);
    proxy_h2_stream_mark(&self->stream);
    proxy_h2_session_schedule(self->stream.session);
}

/* ---- Cutoffs ---- */

/*
 * When those of its frames that have been made must have left. Stopping them takes a reset, so they
 * get the grace where that would cost other calls on a connection that is only busy.
 */
static respite_time last_moment(const request *self)
{
    const connection *owner = connection_of(self->stream.session);
    respite_time cutoff = self->caller ? self->caller->send_by : self->cutoff;
    bool is_shared = owner->outbound.streams > (self->caller ? 1 : 0);
    bool is_moving = owner->session.heard_at + owner->session.loop->suspended > cutoff - MOVING;
    return is_shared && is_moving ? rsp_add(cutoff, GRACE) : cutoff;
}

/* Whether any of its bytes is in `output`, or among the last `queued` that the socket has taken. */
static bool is_within(const request *self, size_t queued)
{
    return self->in_output || connection_of(self->stream.session)->written - self->ends < queued;
}

static bool is_on_its_way(const request *self)
{
    return self->stream.out.head_framed &&
           is_within(self, proxy_socket_unacknowledged(self->stream.session->socket));
}

/*
 * Frames cannot be taken back out of a connection. Those of a request that was given up may still
 * go until its cutoff; from then on only a reset of the whole connection can stop them.
 */
static void recheck(proxy_timer *timer)
{
    request *self = PROXY_OWNER(timer, request, recheck);
    proxy_h2_session *session = self->stream.session;
    respite_time now = time_now(session->loop);
    bool is_unsent = is_within(self, proxy_socket_unsent(session->socket));
    respite_time left = (is_unsent ? last_moment(self) : rsp_add(self->cutoff, GRACE)) - now;
    if (!is_on_its_way(self)) {
        self->recheck.fire = NULL;
        proxy_h2_stream_mark(&self->stream);
        proxy_h2_session_schedule(session);
    } else if (left <= 0) {
        proxy_h2_session_abort(session, PROXY_TROUBLE_TIMED_OUT);
    } else {
        proxy_loop_set_timer(session->loop, timer, session->loop->now + rsp_min(left, GRACE));
    }
}

static bool may_frame(proxy_h2_stream *stream)
{
    request *self = request_of(stream);
    if (self->caller && self->trouble == PROXY_TROUBLE_NONE &&
        proxy_cutoff_has_passed(self->caller->send_by - WRITE_MARGIN))
        fail_later(self, PROXY_TROUBLE_TIMED_OUT, NULL);
    return self->caller && self->trouble == PROXY_TROUBLE_NONE;
}

static void stop_watching(request *self)
{
    if (self->is_watched)
        LIST_REMOVE(self, watched_entry);
    self->is_watched = false;
}

static void watch(request *self)
{
    if (!self->is_watched)
        LIST_INSERT_HEAD(&connection_of(self->stream.session)->watched, self, watched_entry);
    self->is_watched = true;
}

static void prepare(proxy_h2_session *session)
{
    request *next = NULL;
    for (request *each = LIST_FIRST(&connection_of(session)->watched); each; each = next) {
        next = LIST_NEXT(each, watched_entry);
        if (each->is_framed_whole || (each->stream.out.head_framed && !each->has_trailers)) {
            stop_watching(each);
        } else if (!may_frame(&each->stream)) {
            stop_watching(each);
            proxy_h2_stream_reset(&each->stream, NGHTTP2_CANCEL);
        }
    }
}

static void framed(proxy_h2_stream *stream, bool is_last)
{
    request *self = request_of(stream);
    connection *owner = connection_of(stream->session);
    if (!self->in_output)
        LIST_INSERT_HEAD(&owner->in_output, self, output_entry);
    self->in_output = true;
    self->is_framed_whole = is_last;
    if (self->begins != UINT64_MAX)
        return;
    self->begins = proxy_socket_sent(stream->session->socket);
    if (self->caller)
        self->caller->ops->progress(self->caller, PROXY_SENDING);
}

static void take_from_output(request *self)
{
    if (self->in_output)
        LIST_REMOVE(self, output_entry);
    self->in_output = false;
}

/* So that stuck bytes are dropped even while we are stopped. */
static void limit_delivery(connection *self, respite_time cutoff)
{
    respite_time now = time_now(self->session.loop);
    if (cutoff == RESPITE_NEVER || (cutoff >= self->limited_for && now < self->limited_for))
        return;
    self->limited_for = cutoff;
    proxy_socket_limit_delivery(self->session.socket, rsp_max(cutoff - now, LEAST_DELIVERY_LIMIT));
}

static ssize_t write_output(proxy_h2_session *session)
{
    connection *self = connection_of(session);
    respite_time cutoff = RESPITE_NEVER;
    request *each = NULL;
    LIST_FOREACH (each, &self->in_output, output_entry)
        cutoff = rsp_min(cutoff, last_moment(each));
    if (!LIST_EMPTY(&self->in_output))
        proxy_h2_liveness_asked(&self->liveness, session->loop->now);
    limit_delivery(self, cutoff);
    proxy_socket_set_cutoff(session->socket, cutoff);
    ssize_t count = proxy_socket_flush(session->socket, &session->output);
    self->written = proxy_socket_sent(session->socket);
    while (proxy_bytes_size(&session->output) == 0 && (each = LIST_FIRST(&self->in_output))) {
        take_from_output(each);
        each->ends = self->written;
        if (each->caller && each->is_framed_whole)
            each->caller->ops->progress(each->caller, PROXY_SENT);
    }
    return count;
}

/* ---- Requests ---- */

static proxy_caller *detach(request *self)
{
    connection *owner = connection_of(self->stream.session);
    proxy_caller *caller = self->caller;
    self->caller = NULL;
    stop_watching(self);
    proxy_h2_stream_reset(&self->stream, NGHTTP2_CANCEL);
    owner->outbound.streams--;
    tell_pool(owner);
    return caller;
}

static proxy_caller *abandon(request *self, bool timed_out)
{
    connection *owner = connection_of(self->stream.session);
    proxy_loop *loop = owner->session.loop;
    if (!self->stream.out.head_framed || !owner->session.nghttp2)
        return detach(self);
    self->cutoff = rsp_min(self->caller->send_by, timed_out ? time_now(loop) : RESPITE_NEVER);
    self->recheck.fire = recheck;
    proxy_loop_set_timer(loop, &self->recheck, loop->now);
    if (!self->stream.in.has_begun &&
        proxy_h2_liveness_is_doubted(&owner->liveness, timed_out, loop->now))
        retire(owner);
    return detach(self);
}

static void send_request(proxy_upstream *upstream, const rsp_part *part)
{
    request *self = PROXY_OWNER(upstream, request, upstream);
    if (part->head)
        self->is_head = rsp_text_is(part->head->method, "HEAD");
    self->has_trailers = part->trailers.count > 0;
    if (part->head || self->has_trailers)
        watch(self);
    if (!proxy_h2_send_request(&self->stream, part, self->is_https))
        fail_later(self, PROXY_TROUBLE_EXHAUSTED, NULL);
}

static void answer_consumed(proxy_upstream *upstream, size_t count)
{
    proxy_h2_consume(&PROXY_OWNER(upstream, request, upstream)->stream, count);
}

static void reset_request(proxy_upstream *upstream, proxy_trouble why)
{
    abandon(PROXY_OWNER(upstream, request, upstream), why == PROXY_TROUBLE_TIMED_OUT);
}

static bool is_delivered(proxy_upstream *upstream)
{
    request *self = PROXY_OWNER(upstream, request, upstream);
    return self->stream.session->nghttp2 && !is_on_its_way(self);
}

static bool open_stream(proxy_outbound *outbound, proxy_caller *caller,
                        const proxy_destination *destination)
{
    static const proxy_upstream_ops ops = {send_request, answer_consumed, reset_request,
                                           .is_delivered = is_delivered};
    connection *owner = PROXY_OWNER(outbound, connection, outbound);
    proxy_loop *loop = owner->session.loop;
    request *self = proxy_memory_take(&loop->memory, sizeof *self);
    if (!self)
        return false;
    *self = (request){.upstream.ops = &ops,
                      .caller = caller,
                      .is_https = destination->is_https,
                      .begins = UINT64_MAX,
                      .cutoff = RESPITE_NEVER};
    proxy_h2_stream_add(&owner->session, &self->stream, 0);
    outbound->streams++;
    if (nghttp2_session_get_next_stream_id(owner->session.nghttp2) >= LAST_STREAM_ID)
        retire(owner);
    if (!owner->is_inspected)
        proxy_loop_set_timer(loop, &owner->timer, loop->now + INSPECTION);
    owner->is_inspected = true;
    caller->ops->attach(caller, &self->upstream, destination, owner->has_served);
    if (self->caller)
        caller->ops->progress(caller, PROXY_READY);
    return true;
}

/* ---- Answers ---- */

static void fail(request *self, proxy_trouble trouble, const char *note)
{
    proxy_caller *caller = abandon(self, trouble == PROXY_TROUBLE_TIMED_OUT);
    caller->ops->reset(caller, trouble, note);
}

/* Such an answer's head waits for the end of its stream, which may come in a frame of its own. */
static bool awaits_empty_end(const request *self)
{
    const proxy_h2_receiver *in = &self->stream.in;
    if (in->head_taken || in->ended)
        return false;
    int status = proxy_h2_block_status(&in->head);
    return self->is_head || status == 204 || status == 304;
}

static void deliver(proxy_h2_stream *stream)
{
    request *self = request_of(stream);
    proxy_h2_part taken;
    if (!self->caller || awaits_empty_end(self) || !proxy_h2_take(stream, &taken))
        return;
    connection_of(stream->session)->has_served = true;
    if (taken.is_too_large) {
        fail_later(self, PROXY_TROUBLE_MALFORMED,
                   "the answer's headers or trailers are over 64 KiB");
    } else if (taken.is_exhausted) {
        fail_later(self, PROXY_TROUBLE_EXHAUSTED, NULL);
    } else {
        proxy_caller *caller = taken.part.last ? detach(self) : self->caller;
        caller->ops->send(caller, &taken.part);
    }
    proxy_h2_part_close(&taken);
}

/* nghttp2 also closes with REFUSED_STREAM what a GOAWAY leaves out (RFC 9113, section 8.7). */
static bool was_refused(const request *self)
{
    return self->stream.error == NGHTTP2_REFUSED_STREAM && !self->stream.in.has_begun;
}

/* We closed it ourselves, over a frame that we or nghttp2 would not accept. */
static bool was_malformed(const request *self)
{
    const proxy_h2_stream *stream = &self->stream;
    if (stream->in.is_rejected)
        return true;
    return stream->closed && !stream->was_reset &&
           (stream->error == NGHTTP2_PROTOCOL_ERROR || stream->error == NGHTTP2_FLOW_CONTROL_ERROR);
}

static void explain_close(request *self)
{
    connection *owner = connection_of(self->stream.session);
    bool never_left = self->begins >= owner->written;
    if (was_refused(self) || (never_left && owner->has_served))
        fail(self, PROXY_TROUBLE_UNPROCESSED, NOT_TAKEN);
    else if (was_malformed(self))
        fail(self, PROXY_TROUBLE_MALFORMED, "the answer broke the rules of HTTP/2");
    else if (self->stream.was_reset || owner->session.nghttp2)
        fail(self, PROXY_TROUBLE_BROKE, "the dependency reset the stream");
    else
        fail(self, owner->outbound.trouble, owner->outbound.note);
}

static void remove_request(request *self)
{
    proxy_loop *loop = self->stream.session->loop;
    take_from_output(self);
    proxy_timers_remove(&loop->timers, &self->recheck);
    proxy_h2_stream_remove(&self->stream);
    proxy_memory_give(&loop->memory, self, sizeof *self);
}

static void settle(proxy_h2_stream *stream)
{
    request *self = request_of(stream);
    size_t written = stream->out.framed;
    stream->out.framed = 0;
    if (self->caller && written > 0)
        self->caller->ops->consumed(self->caller, written);
    if (!was_malformed(self))
        deliver(stream);
    if (self->caller && self->trouble != PROXY_TROUBLE_NONE)
        fail(self, self->trouble, self->note);
    else if (self->caller && stream->closed)
        explain_close(self);
    if (stream->closed && (!self->recheck.fire || !stream->session->nghttp2))
        remove_request(self);
}

/* ---- The connection ---- */

static void take_limit(connection *self)
{
    size_t limit = nghttp2_session_get_remote_settings(self->session.nghttp2,
                                                       NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS);
    if (!self->is_retired)
        self->outbound.max_streams = limit < PROXY_H2_MAX_STREAMS ? limit : PROXY_H2_MAX_STREAMS;
    self->outbound.settling = false;
    tell_pool(self);
}

/* nghttp2 would keep a head that waits for the server's limit, though it can never leave now. */
static void take_goaway(connection *self)
{
    retire(self);
    proxy_h2_stream *stream = NULL;
    LIST_FOREACH (stream, &self->session.streams, entry) {
        if (!stream->out.head_framed && !stream->closed)
            fail_later(request_of(stream), PROXY_TROUBLE_UNPROCESSED, NOT_TAKEN);
    }
}

static void notice(proxy_h2_session *session, const nghttp2_frame *frame)
{
    connection *self = connection_of(session);
    bool is_ack = frame->hd.flags & NGHTTP2_FLAG_ACK;
    proxy_h2_liveness_heard(&self->liveness, session->loop->now);
    if (frame->hd.type == NGHTTP2_HEADERS || frame->hd.type == NGHTTP2_DATA)
        proxy_h2_liveness_answered(&self->liveness);
    else if (frame->hd.type == NGHTTP2_PING && is_ack)
        proxy_h2_liveness_acknowledged(&self->liveness, session->loop->now);
    else if (frame->hd.type == NGHTTP2_SETTINGS && !is_ack)
        take_limit(self);
    else if (frame->hd.type == NGHTTP2_GOAWAY)
        take_goaway(self);
}

static void inspect(proxy_timer *timer)
{
    connection *self = PROXY_OWNER(timer, connection, timer);
    proxy_h2_session *session = &self->session;
    self->is_inspected = self->outbound.streams > 0 || proxy_h2_liveness_is_pinged(&self->liveness);
    if (!self->is_inspected)
        return;
    proxy_loop_set_timer(session->loop, timer, session->loop->now + INSPECTION);
    proxy_h2_advice advice = proxy_h2_liveness_advise(&self->liveness, session->loop->now);
    if (advice == PROXY_H2_PING) {
        nghttp2_submit_ping(session->nghttp2, NGHTTP2_FLAG_NONE, NULL);
        proxy_h2_session_schedule(session);
    } else if (advice == PROXY_H2_RETIRE && !self->is_retired) {
        retire(self);
    } else if (advice == PROXY_H2_DROP) {
        self->outbound.note = "the connection went silent";
        proxy_h2_session_abort(session, PROXY_TROUBLE_BROKE);
    }
}

static void name_trouble(connection *self, proxy_trouble why)
{
    proxy_outbound *outbound = &self->outbound;
    const char *refusal =
        proxy_tls_stream_certificate_error(proxy_socket_tls(self->session.socket));
    bool is_own_cause = why == PROXY_TROUBLE_MALFORMED || why == PROXY_TROUBLE_EXHAUSTED;
    outbound->trouble = is_own_cause ? why : PROXY_TROUBLE_BROKE;
    if (refusal && outbound->settling) {
        outbound->trouble = PROXY_TROUBLE_CERTIFICATE;
        outbound->note = refusal;
    } else if (outbound->settling && why != PROXY_TROUBLE_EXHAUSTED) {
        outbound->note = "the dependency did not answer in HTTP/2";
    } else if (why == PROXY_TROUBLE_MALFORMED) {
        outbound->note = "the dependency broke the rules of HTTP/2";
    } else if (why == PROXY_TROUBLE_TIMED_OUT) {
        outbound->note = "the connection was reset, so that a request would not leave late";
    }
}

static bool leaves_bytes_behind(connection *self)
{
    proxy_h2_stream *stream = NULL;
    LIST_FOREACH (stream, &self->session.streams, entry) {
        const request *each = request_of(stream);
        if ((each->caller || each->recheck.fire) && is_on_its_way(each))
            return true;
    }
    return false;
}

static void ended(proxy_h2_session *session, proxy_trouble why)
{
    connection *self = connection_of(session);
    name_trouble(self, why);
    self->written = proxy_socket_sent(session->socket);
    if (leaves_bytes_behind(self))
        proxy_socket_reset(session->socket);
    else
        proxy_socket_close(session->socket);
    leave_pool(self);
}

static void release(proxy_h2_session *session)
{
    connection *self = connection_of(session);
    proxy_timers_remove(&session->loop->timers, &self->timer);
    free(self);
}

static void close_now(proxy_outbound *outbound)
{
    proxy_h2_session_close(&PROXY_OWNER(outbound, connection, outbound)->session);
}

proxy_outbound *proxy_h2_outbound_open(proxy_loop *loop, proxy_socket *socket)
{
    static const proxy_outbound_ops ops = {open_stream, close_now};
    static const proxy_h2_side side = {.deliver = deliver,
                                       .notice = notice,
                                       .may_frame = may_frame,
                                       .framed = framed,
                                       .settle = settle,
                                       .prepare = prepare,
                                       .write = write_output,
                                       .ended = ended,
                                       .release = release};
    connection *self = malloc(sizeof *self);
    if (!self)
        return NULL;
    *self = (connection){
        .outbound = {&ops, .settling = true, .server_idle = RESPITE_NEVER},
        .liveness = proxy_h2_liveness_start(loop->now),
        .timer.fire = inspect,
        .is_in_pool = true,
    };
    if (proxy_h2_session_open(&self->session, &side, loop, socket))
        return &self->outbound;
    free(self);
    return NULL;
}
