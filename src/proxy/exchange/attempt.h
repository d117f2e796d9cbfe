/*
 * One attempt: finding a link (dial.c), sending the request (attempt.c), reading the answer
 * (answer.c), and its timeouts and its report to the engine (ending.c).
 */
#ifndef PROXY_EXCHANGE_ATTEMPT_H
#define PROXY_EXCHANGE_ATTEMPT_H

#include "http/answer.h"
#include "proxy/h1/parser.h"
#include "proxy/upstream/directory.h"

#define PROXY_OUR_CERTIFICATE_REFUSED "the dependency wants another tls.cert"

typedef struct proxy_exchange proxy_exchange;

typedef enum proxy_stage {
    PROXY_RESOLVING,
    PROXY_CONNECTING,
    PROXY_SHAKING_HANDS,
    PROXY_AWAITING, /* the request is leaving, or has left; the answer's head is not here */
    PROXY_READING,
    PROXY_DONE /* the whole answer is here, and the link is gone */
} proxy_stage;

/* Why an attempt got no whole answer. */
typedef enum proxy_trouble {
    PROXY_TROUBLE_NONE,
    PROXY_TROUBLE_BROKE, /* not found, refused, reset or closed */
    PROXY_TROUBLE_MALFORMED,
    PROXY_TROUBLE_CERTIFICATE,
    PROXY_TROUBLE_TIMED_OUT,
    PROXY_TROUBLE_SLOW_CALLER, /* it timed out too, but the caller was why */
    PROXY_TROUBLE_CANCELLED,
    PROXY_TROUBLE_EXHAUSTED /* we ran out of memory or descriptors */
} proxy_trouble;

typedef struct proxy_attempt {
    proxy_exchange *exchange;
    unsigned lane, number;
    proxy_stage stage;
    respite_time started;
    respite_time since; /* the start of this stage, or the last progress in a body */

    proxy_origin *origin;
    proxy_name_waiter name;
    uint64_t peers_tried;       /* a bit for each of the origin's */
    respite_time connect_until; /* this address's part of timeout.connect */
    proxy_link *link;

    proxy_bytes head; /* what is unsent of the request's head */
    size_t body_sent; /* of the bytes that the upload holds */
    bool has_left;    /* a byte of the request may have */
    bool sent_all;
    bool cannot_send; /* the dependency has stopped reading, and may have answered */

    respite_time held_up_since, held_up_for; /* by the caller; `since` is 0 unless it is now */

    respite_ending ending; /* what the answer's head implies */
    proxy_bytes held;      /* content that is not yet handed on */
    bool too_long_to_hold;
    bool relaying; /* its answer is going to the caller */

    /* It may go on after the engine has been told how it ended, and then keeps a slot. */
    bool reported;
    bool holds_slot;
    bool is_late; /* under a claim: its caller was told "unknown", and we listen on */

    /* From here on, nothing is cleared for a new attempt. */
    proxy_parser parser;
    rsp_answer hints;
} proxy_attempt;

/* ---- dial.c ---- */

/* Chooses an endpoint, and starts towards it. Any of these may end the attempt and free it. */
void proxy_dial(proxy_attempt *attempt);
void proxy_dial_resolved(proxy_attempt *attempt);
void proxy_dial_ready(proxy_attempt *attempt);

/* At a timeout: tries an old address, or the name's next. False if there is none to try. */
bool proxy_dial_move_on(proxy_attempt *attempt);

/* ---- attempt.c ---- */

/* Starts the attempt that the engine has opened in `lane`. */
void proxy_attempt_start(proxy_exchange *exchange, unsigned lane);

/* Makes the link its own. */
void proxy_attempt_attach(proxy_attempt *attempt, proxy_link *link);

/* The link is ready to carry the request. */
void proxy_attempt_connected(proxy_attempt *attempt);

/* Sends what can be sent now. */
void proxy_attempt_send(proxy_attempt *attempt);

/* Watches the link for what the attempt can use. */
void proxy_attempt_watch(proxy_attempt *attempt);

/* Whether it is waiting for the caller: to send more, or to take what it has been sent. */
bool proxy_attempt_is_held_up(const proxy_attempt *attempt);

void proxy_attempt_free_slot(proxy_attempt *attempt);

/* Frees it, without a word to the engine. Accepts NULL. */
void proxy_attempt_drop(proxy_attempt *attempt);

/* ---- answer.c ---- */

/* Makes the parser ready for a head. */
void proxy_answer_expect(proxy_attempt *attempt);

/* Reads once from the link. It may end the attempt. */
void proxy_answer_receive(proxy_attempt *attempt);

/* Whether there is nowhere to put more of it for now. */
bool proxy_answer_is_paused(const proxy_attempt *attempt);

/* Starts to give it to the caller. */
void proxy_answer_relay(proxy_attempt *attempt);

/* ---- ending.c ---- */

/* Frees the loser of a hedge, whose lane the engine has closed. Accepts NULL. */
void proxy_attempt_call_off(proxy_attempt *attempt);

/* Tells the engine of its answer. The attempt becomes the exchange's `answer`. */
void proxy_attempt_report_answer(proxy_attempt *attempt);

/* Ends it, and frees it unless it goes on listening. `note` is static, or NULL. */
void proxy_attempt_fail(proxy_attempt *attempt, proxy_trouble trouble, const char *note);

respite_time proxy_attempt_deadline(const proxy_attempt *attempt);

/* That deadline has come. */
void proxy_attempt_expire(proxy_attempt *attempt);

#endif
