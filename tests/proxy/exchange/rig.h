/*
 * Exchanges in virtual time, between a scripted caller and scripted streams of a pool. Both sides
 * check the rules of stream.h at every call, and that each byte of a body arrives in its place.
 */
#ifndef TESTS_PROXY_EXCHANGE_RIG_H
#define TESTS_PROXY_EXCHANGE_RIG_H

#include "engine/driver.h"
#include "proxy/exchange/exchange.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

#define MS RESPITE_MILLISECOND
#define MAX_STREAMS 16
#define MAX_BODY ((size_t)400 * 1000)
#define MESSAGE ((size_t)1000) /* Every body is a run of gRPC messages of this size. */
#define GRPC "content-type: application/grpc\n"

/* What one side has been sent. Fields are "name: value\n", with names in lower case. */
typedef struct received {
    char head[2048], trailers[512];
    int status;
    bool has_head, has_body, is_whole, was_reset;
    size_t size, unconsumed;
} received;

typedef struct scripted_caller {
    proxy_caller caller;
    proxy_upstream *exchange; /* NULL once the stream has ended */
    size_t sent, unconsumed;
    bool sent_last, is_calling, was_asked_to_continue;
    received answer;
} scripted_caller;

typedef struct scripted_stream {
    proxy_upstream upstream;
    proxy_caller *attempt; /* NULL once the stream has ended */
    proxy_stage stage;
    int status; /* that it has answered, or 0 */
    size_t sent, unconsumed;
    bool is_calling, is_undelivered;
    char target[256];
    received request;
} scripted_stream;

extern struct rig {
    proxy_loop loop;
    proxy_meter meter;
    proxy_exchanges exchanges;
    proxy_target target;
    respite_config *config;
    rsp_endpoint *endpoint;
    atomic_uint warned;
    _Atomic int64_t refused;
    int holds;

    bool connects_at_once, writes_at_once, reads_at_once; /* all true at first */
    scripted_caller caller;
    scripted_stream streams[MAX_STREAMS];
    size_t stream_count;

    /* What the doubles have seen. */
    proxy_attempt_event attempts[MAX_STREAMS];
    unsigned attempt_count, calls_ended, lines_logged, locks;
    proxy_call_event call;
    char logged[512];
    rsp_ticket *ticket; /* that waits for the ledger, or NULL */
    bool is_granted, is_settled;
    rsp_next_state next;
    bool kept_answer;
} rig;

/* `settings` are a dependency's, in YAML's flow style. Closing checks that nothing is left. */
void rig_open(const char *settings);
void rig_close(void);

/* ---- doubles.c ---- */

/* Runs the tasks, and lets so much time pass. */
void run(void);
void pass(respite_time duration);

/* Answers the ticket: grants a claim or commits a settlement; or gives a decision. */
void ledger_agrees(void);
void ledger_decides(rsp_reply reply);

/* ---- The caller. None of these runs the tasks. ---- */

/* Opens an exchange, and sends the head and so much body. False if it could not be opened. */
bool request(const char *method, const char *fields, size_t size, bool last);
void request_more(size_t size, bool last);
void caller_reads(size_t count);
void caller_leaves(void);
void caller_errs(int status);

/* ---- A stream of the pool. Nor do these. ---- */

void stream_connects(scripted_stream *stream);
void stream_writes(scripted_stream *stream);
void answer(scripted_stream *stream, int status, const char *fields, size_t size, bool last);
void answer_more(scripted_stream *stream, size_t size, const char *trailers);
void stream_breaks(scripted_stream *stream, proxy_trouble trouble);

/* Whether the head or the trailers have this line, or a field with this "name:". */
bool says(const received *message, const char *line);

#endif
