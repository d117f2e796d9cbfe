/*
 * The proxy's own answers, for when it has none from the dependency: problem details (RFC 9457)
 * with a Proxy-Status (RFC 9209), or a gRPC status.
 */
#ifndef PROXY_EXCHANGE_PROBLEM_H
#define PROXY_EXCHANGE_PROBLEM_H

#include "http/problem.h"
#include "proxy/exchange/call.h"

typedef struct proxy_problem {
    int status;
    const char *error;  /* one of RFC 9209's error types */
    const char *detail; /* for a person */
    const char *note;   /* more of the same, or NULL */
    const char *dependency;
    proxy_verdict verdict;
    respite_failure failure;
    respite_time retry_after; /* or 0 */
    rsp_grpc_code grpc_code;
    rsp_text body; /* if another has written it already */
} proxy_problem;

/* For a call that has ended with no answer. */
proxy_problem proxy_problem_of_call(const proxy_call *call);

/* For a request that the proxy or the ledger has turned down, which has ended its call. */
proxy_problem proxy_problem_of_refusal(const proxy_call *call, int status, const char *detail);
proxy_problem proxy_problem_of_denial(const proxy_call *call, const rsp_reply *denial,
                                      rsp_text body);

/*
 * Opens `fields` with those of its head, and room for a verdict's, and appends its body. False if
 * memory ran out.
 */
bool proxy_problem_render(const proxy_problem *problem, proxy_memory *memory,
                          proxy_field_list *fields, rsp_buffer *body);

/* Ends the reply with it. One that has begun is reset, unless a gRPC status can follow. */
void proxy_problem_send(const proxy_problem *problem, proxy_reply *reply);

#endif
