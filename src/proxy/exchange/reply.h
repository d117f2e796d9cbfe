/* The caller's end of an exchange: sends it an answer with the verdict, as fast as it reads. */
#ifndef PROXY_EXCHANGE_REPLY_H
#define PROXY_EXCHANGE_REPLY_H

#include "http/grpc.h"
#include "io/loop.h"
#include "proxy/exchange/request.h"
#include "proxy/exchange/verdict.h"

/* Start from zero, and fill in the first part. Others only read the rest. */
typedef struct proxy_reply {
    proxy_loop *loop;
    const proxy_request *request;
    proxy_caller *caller; /* NULL once the stream has ended */

    int status; /* 0 until the head has been sent */
    rsp_grpc_code grpc_code;
    bool has_grpc_code;
    bool verdict_trails;        /* a gRPC call's is known only at its end */
    rsp_grpc_messages messages; /* of such a call */
    int64_t sent;
    size_t unconsumed;
    respite_time since; /* the caller last took something, began to owe it, or had the end */
} proxy_reply;

/* Does nothing once the stream has ended. If memory runs out, it ends with a reset. */
void proxy_reply_send(proxy_reply *reply, const rsp_part *part, const proxy_verdict *verdict);

/* Asks for the body, with a 100. */
void proxy_reply_continue(proxy_reply *reply);

/* Ends the stream so that it does not look whole, unless it has ended. */
void proxy_reply_reset(proxy_reply *reply, proxy_trouble trouble);

/* What the caller has done. */
void proxy_reply_consumed(proxy_reply *reply, size_t count);
void proxy_reply_lose_caller(proxy_reply *reply);

/* How much data the caller has room for. */
static inline size_t proxy_reply_room(const proxy_reply *reply)
{
    return reply->unconsumed < PROXY_WINDOW ? PROXY_WINDOW - reply->unconsumed : 0;
}

/* Whether it lags by so much that a dependency may be waiting for it. */
static inline bool proxy_reply_is_blocked(const proxy_reply *reply)
{
    return reply->unconsumed >= PROXY_WINDOW / 2;
}

/* Whether a gRPC status could follow what has been sent. */
static inline bool proxy_reply_is_between_messages(const proxy_reply *reply)
{
    return reply->verdict_trails && reply->messages.left == 0 && reply->messages.in_prefix == 0;
}

#endif
