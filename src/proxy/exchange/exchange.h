/*
 * One request and its reply.
 *
 *   caller ──► intake.c ──► (claim.c) ──► call.c ──► attempts ──► dependency
 *   caller ◄── reply.c  ◄── (claim.c) ◄── the answer that stands, or explain.c's
 *
 * An event only changes state, and then calls proxy_exchange_advance(). That does all that has
 * become possible, sets what to wait for, and alone frees the exchange. Under a claim an exchange
 * can outlive its caller.
 */
#ifndef PROXY_EXCHANGE_EXCHANGE_H
#define PROXY_EXCHANGE_EXCHANGE_H

#include "proxy/exchange/attempt.h"
#include "proxy/exchange/request.h"
#include "proxy/h1/caller.h"
#include "proxy/h1/wire.h"

#define PROXY_MAX_HISTORY 10 /* attempts that the access log tells of */

#define PROXY_NO_ROOM "the proxy holds as many bytes as max_buffered allows"

/* The request's body on its way to the dependency. */
typedef struct proxy_upload {
    enum {
        PROXY_UPLOAD_UNKNOWN, /* the head is still coming */
        PROXY_UPLOAD_OPEN,
        PROXY_UPLOAD_WHOLE,
        PROXY_UPLOAD_BROKEN /* nothing more from this caller can be understood */
    } state;
    proxy_framing framing; /* towards the dependency */
    int64_t length;        /* likewise; or -1 */
    proxy_bytes bytes;     /* framed */
    int64_t received;
    respite_time since; /* the last progress */
    bool streamed;      /* it is not being kept for another attempt */
    bool spent;         /* and some of it has gone */
} proxy_upload;

/* What the caller gets. */
typedef struct proxy_reply {
    enum { PROXY_REPLY_NONE, PROXY_REPLY_OPEN, PROXY_REPLY_WHOLE, PROXY_REPLY_BROKEN } state;
    proxy_framing framing;
    proxy_bytes bytes;
    rsp_text lent;      /* content that follows them, still in the loop's scratch */
    respite_time since; /* the last progress */
    int status;
    int64_t content_size;
    bool keep_alive;
    bool replayed;
} proxy_reply;

/* The exchange's side of `keys: enforce`. */
typedef struct proxy_claim {
    enum {
        PROXY_CLAIM_NONE,
        PROXY_CLAIM_NEEDED,
        PROXY_CLAIM_ASKED,
        PROXY_CLAIM_OWNED,
        PROXY_CLAIM_SETTLING,
        PROXY_CLAIM_OVER
    } state;
    rsp_decision decision; /* on the head alone, or on the body's size */
    rsp_claim_request applicant;
    rsp_claim *right;
    rsp_claim_ending ending; /* of the last attempt that has been dropped */
} proxy_claim;

struct proxy_exchange {
    proxy_worker *worker;
    proxy_caller *caller; /* NULL once it has left, or has had its reply */
    proxy_cluster *site;
    const rsp_route *route;
    const respite_policy *policy;
    respite_time arrived;
    proxy_timer timer;
    proxy_task task;
    LIST_ENTRY(proxy_exchange) entry;

    proxy_request request;
    proxy_refusal refusal;
    proxy_upload upload;
    proxy_claim claim;
    proxy_reply reply;
    bool is_tunnel;

    enum { PROXY_CALL_NONE, PROXY_CALL_BEGUN, PROXY_CALL_RUNNING, PROXY_CALL_ENDED } call_state;
    rsp_request_class class;
    bool poll_due;
    respite_time poll_at;
    proxy_mail slot_free; /* from the thread that freed it */
    proxy_verdict verdict;

    proxy_attempt *lanes[RSP_LANES]; /* attempts that the engine knows to be open */
    proxy_attempt *answer;           /* one that it is done with, whose answer may stand */
    struct {
        respite_ending ending;
        proxy_trouble trouble;
        const char *note;
        const char *endpoint;
    } last; /* the attempt that ended last */

    char client[INET6_ADDRSTRLEN];

    /* From here on, nothing is cleared for a new exchange. */
    char added_key[RESPITE_KEY_SIZE];
    proxy_parser parser;
    respite_call call;
    proxy_access_attempt history[PROXY_MAX_HISTORY];
};

static inline respite_time proxy_now(const proxy_exchange *exchange)
{
    return exchange->worker->loop.now;
}

/* ---- exchange.c ---- */

/* NULL if memory ran out. */
proxy_exchange *proxy_exchange_begin(proxy_caller *caller);

/* The last thing that any event does. */
void proxy_exchange_advance(proxy_exchange *exchange);

/*
 * The same for a socket's event, but once the other ready sockets have been read. Writes that go
 * out together wake their readers less often, and links that were just freed or closed are known.
 */
static inline void proxy_exchange_defer(proxy_exchange *exchange)
{
    proxy_loop_defer(&exchange->worker->loop, &exchange->task);
}

/* Closes the caller's connection, because it has left or is of no more use. */
void proxy_exchange_lose_caller(proxy_exchange *exchange);

/* Cancels any call, and has the caller told why. */
void proxy_exchange_refuse(proxy_exchange *exchange, int status, const char *detail);

/* For the end of a drain: stops at once. The caller is gone when this returns. */
void proxy_exchange_abort(proxy_exchange *exchange);

/* ---- intake.c ---- */

/* Takes what belongs to this request off the front of `input`. */
void proxy_intake_feed(proxy_exchange *exchange, proxy_input *input);

/* The caller will send no more. False if that means that it has left. */
bool proxy_intake_close(proxy_exchange *exchange);

/* The events to watch the caller for, apart from room to write. */
int proxy_intake_events(const proxy_exchange *exchange);

/* Before the call has begun, the caller's time is limited here. */
respite_time proxy_intake_deadline(const proxy_exchange *exchange);
void proxy_intake_expire(proxy_exchange *exchange);

/* From now on the caller's bytes pass unread. */
void proxy_intake_tunnel(proxy_exchange *exchange);

/* ---- call.c ---- */

void proxy_call_begin(proxy_exchange *exchange);
void proxy_call_run(proxy_exchange *exchange);

/* Does as the engine says, if it may have something new to say. */
void proxy_call_drive(proxy_exchange *exchange);

/* Ends the call, cancelling it unless it has stopped, and fills in the verdict. */
void proxy_call_end(proxy_exchange *exchange);

/* ---- claim.c ---- */

/* At the head: finds out whether the request needs a claim. */
void proxy_claim_screen(proxy_exchange *exchange);

/* Ends a request whose caller's deadline came before all of its body, and so before its claim. */
void proxy_claim_miss_deadline(proxy_exchange *exchange);

/* Remembers how far an attempt came, in case it is the last. */
void proxy_claim_note(const proxy_attempt *attempt);

/* Asks for the claim, or settles it, when the time for that has come. */
void proxy_claim_advance(proxy_exchange *exchange);

/* ---- reply.c ---- */

/* Starts the reply with a head from the dependency. */
void proxy_reply_relay(proxy_exchange *exchange, const proxy_message *answer);
void proxy_reply_add(proxy_exchange *exchange, rsp_text content);
void proxy_reply_end(proxy_exchange *exchange, const proxy_section *trailers);

/*
 * Adds content that has just been read, and may put off copying it. The loan must be spent before
 * the next read, which writes what the caller will take and copies only the rest.
 */
void proxy_reply_lend(proxy_exchange *exchange, rsp_text content);
void proxy_reply_spend_loan(proxy_exchange *exchange);

/* A reply of our own: its status, then any fields straight into `reply.bytes`, then the rest. */
void proxy_reply_start(proxy_exchange *exchange, int status, rsp_text phrase);
void proxy_reply_finish(proxy_exchange *exchange, rsp_text content);

/* Adds a field of the dependency's to the head, unless ours replaces it. */
void proxy_reply_put_field(proxy_exchange *exchange, rsp_header field);

/* Asks for the body, if the caller is waiting to be asked. */
void proxy_reply_continue(proxy_exchange *exchange);

/* Writes to the caller, and lets it go after the last byte. */
void proxy_reply_flush(proxy_exchange *exchange);

/* Whether bytes are waiting for the caller to take them. */
bool proxy_reply_is_blocked(const proxy_exchange *exchange);

/* ---- explain.c ---- */

/* Replies for a refusal, or for a call that has ended with no answer. */
void proxy_explain_call(proxy_exchange *exchange);

/* Replies as the ledger has ruled. */
void proxy_explain_decision(proxy_exchange *exchange, const rsp_reply *decision);

#endif
