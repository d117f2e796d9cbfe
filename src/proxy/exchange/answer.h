/* One attempt's answer: what it says of the attempt, and as much of it as cannot go on yet. */
#ifndef PROXY_EXCHANGE_ANSWER_H
#define PROXY_EXCHANGE_ANSWER_H

#include "idempotency/record.h"
#include "proxy/exchange/reply.h"
#include "proxy/message/spool.h"

/* Others only read it. */
typedef struct proxy_answer {
    int status; /* 0 until the head has come */
    bool is_whole;
    bool has_data;
    bool is_grpc_stream; /* its status comes at its end */
    bool is_event_stream;
    bool is_too_long;      /* to be held whole */
    respite_ending ending; /* what it implies so far */
    size_t owed;           /* bytes that the upstream has not been told are consumed */
    proxy_spool spool;
    rsp_grpc_answer hints; /* once the head has come */
} proxy_answer;

/* Under a claim it is recorded, for the ledger. */
void proxy_answer_init(proxy_answer *answer, proxy_memory *memory, bool is_recorded);

/* Reads a part. One with a redirect's head is given a corrected copy. False if memory ran out. */
bool proxy_answer_read(proxy_answer *answer, rsp_part *part, const proxy_request *request,
                       const proxy_destination *destination);

/* Works out `ending`, after a part with the head, or any of a gRPC stream. */
void proxy_answer_judge(proxy_answer *answer, const respite_call *call,
                        const proxy_request *request, const rsp_grpc_attempt *attempt,
                        bool is_last);

/* Holds a part that has been read. False if memory ran out. */
bool proxy_answer_hold(proxy_answer *answer, const rsp_part *part, const respite_policy *policy,
                       bool is_claimed);

/* Passes it straight on instead. Only while nothing but the head is held. */
void proxy_answer_pass(proxy_answer *answer, const rsp_part *part, proxy_reply *reply,
                       const proxy_verdict *verdict);

/* Sends what it holds, as far as the caller has room. */
void proxy_answer_pour(proxy_answer *answer, proxy_reply *reply, const proxy_verdict *verdict);

/* Nobody will read what it holds, so only a recording is kept. */
void proxy_answer_discard(proxy_answer *answer);

/* How many more bytes are consumed, if the last `backlog` are not. */
size_t proxy_answer_take_credit(proxy_answer *answer, size_t backlog);

/* Adds what it says to a claim's ending, which may then point to `whole`, unless that is NULL. */
void proxy_answer_tell_ledger(const proxy_answer *answer, const proxy_request *request,
                              rsp_claim_ending *ending, rsp_whole_answer *whole);

void proxy_answer_clear(proxy_answer *answer);

#endif
