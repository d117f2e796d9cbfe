/* What gRPC's codes, timeouts and pushback mean, after its PROTOCOL-HTTP2.md and proposal A6. */
#ifndef RSP_HTTP_GRPC_H
#define RSP_HTTP_GRPC_H

#include "base/units.h"
#include "http/answer.h"

#define RSP_GRPC_CONTENT_TYPE "application/grpc"
#define RSP_HEADER_GRPC_STATUS "grpc-status"
#define RSP_HEADER_GRPC_MESSAGE "grpc-message"
#define RSP_HEADER_GRPC_PUSHBACK "grpc-retry-pushback-ms"
#define RSP_HEADER_GRPC_PREVIOUS_ATTEMPTS "grpc-previous-rpc-attempts"

typedef enum rsp_grpc_code {
    RSP_GRPC_NO_CODE = -1, /* grpc-status was missing, unreadable or contradictory */
    RSP_GRPC_OK,
    RSP_GRPC_CANCELLED,
    RSP_GRPC_UNKNOWN,
    RSP_GRPC_INVALID_ARGUMENT,
    RSP_GRPC_DEADLINE_EXCEEDED,
    RSP_GRPC_NOT_FOUND,
    RSP_GRPC_ALREADY_EXISTS,
    RSP_GRPC_PERMISSION_DENIED,
    RSP_GRPC_RESOURCE_EXHAUSTED,
    RSP_GRPC_FAILED_PRECONDITION,
    RSP_GRPC_ABORTED,
    RSP_GRPC_OUT_OF_RANGE,
    RSP_GRPC_UNIMPLEMENTED,
    RSP_GRPC_INTERNAL,
    RSP_GRPC_UNAVAILABLE,
    RSP_GRPC_DATA_LOSS,
    RSP_GRPC_UNAUTHENTICATED
} rsp_grpc_code;

/* ---- Requests ---- */

/* Whether this Content-Type is gRPC's. That of gRPC-Web, another protocol, is not. */
bool rsp_is_grpc(rsp_text content_type);

/* Makes a request's class that of a gRPC call: one that is repeatable by method may be hedged. */
rsp_request_class rsp_grpc_classify(const respite_policy *policy, const rsp_request_traits *traits);

/* The value of grpc-timeout for this wait: rounded down, but never to zero. */
rsp_shown rsp_grpc_show_timeout(respite_time wait);

/* Counts the length-prefixed messages of a body as it passes. Start from {0}. */
typedef struct rsp_grpc_messages {
    uint64_t begun;     /* a message counts from its first byte */
    uint32_t left;      /* of the current message */
    unsigned in_prefix; /* how much of a prefix has passed, while in one */
} rsp_grpc_messages;

void rsp_grpc_count_messages(rsp_grpc_messages *messages, rsp_text data);

/* ---- Answers ---- */

/* What an answer's head and trailers say. */
typedef struct rsp_grpc_answer {
    rsp_answer http; /* the status and hints, with the pushback among them */
    rsp_grpc_code code;
    bool has_status; /* a grpc-status came, readable or not */
} rsp_grpc_answer;

/* Start with the HTTP status, then pass every field of the head and of the trailers. */
void rsp_grpc_answer_init(rsp_grpc_answer *answer, int status);
void rsp_grpc_answer_read_field(rsp_grpc_answer *answer, rsp_text name, rsp_text value);

/* The code that a client would report: with no grpc-status, one that it derives from HTTP's. */
rsp_grpc_code rsp_grpc_code_seen(const rsp_grpc_answer *answer);

/* The code with a name such as UNAVAILABLE, or RSP_GRPC_NO_CODE. */
rsp_grpc_code rsp_grpc_code_named(rsp_text name);

/* The HTTP status that a code counts as, for endings, records and logs. */
int rsp_grpc_http_status(rsp_grpc_code code);

/* The attempt that got an answer. */
typedef struct rsp_grpc_attempt {
    rsp_request_class request;
    bool streamed;          /* a second request message, or any answer message, has passed */
    respite_time time_left; /* of what its grpc-timeout gave the dependency */
} rsp_grpc_attempt;

/* The ending of an attempt whose answer is whole. Call it before respite_finish(). */
respite_ending rsp_grpc_judge(const respite_call *call, const rsp_grpc_attempt *attempt,
                              const rsp_grpc_answer *answer);

/*
 * The dependency times the attempt too, and may give up just before we do, with DEADLINE_EXCEEDED
 * or a reset. With no more than this left, either one is our own timeout.
 */
#define RSP_GRPC_TIMER_SLACK (5 * RESPITE_MILLISECOND)

/* ---- A proxy's own answers ---- */

/* For a refusal, or a reply that a record implies, with this HTTP status. */
rsp_grpc_code rsp_grpc_code_of_refusal(int status);

/* The value of grpc-message for this text: percent-encoded, and cut short if need be. */
typedef struct rsp_grpc_message {
    char text[512];
} rsp_grpc_message;

rsp_grpc_message rsp_grpc_show_message(rsp_text text);

/* ---- Health checks ---- */

#define RSP_GRPC_HEALTH_PATH "/grpc.health.v1.Health/Check"

/* The body that asks about the server as a whole: one empty message. */
#define RSP_GRPC_HEALTH_REQUEST ((rsp_text){"\0\0\0\0\0", 5})

/* Whether this whole body, of an answer with the code OK, says SERVING. */
bool rsp_grpc_is_serving(rsp_text body);

#endif
