/* How a call ended, and the fields that say so. */
#ifndef PROXY_EXCHANGE_VERDICT_H
#define PROXY_EXCHANGE_VERDICT_H

#include "http/grpc.h"
#include "proxy/message/fields.h"

#define PROXY_VERDICT_FIELDS 5 /* at most; one of them is a count */

typedef struct proxy_verdict {
    respite_outcome outcome;
    respite_reason reason;
    unsigned attempts;
    bool forbids_retry;
    bool is_unrepeatable; /* a caller that sent it again could have it applied twice */
} proxy_verdict;

/* Ends the call, which has stopped. `flags` are those that it began with. */
proxy_verdict proxy_verdict_of(respite_call *call, unsigned flags);

/* gRPC clients retry UNAVAILABLE by themselves, so it is never said of what must not repeat. */
static inline rsp_grpc_code proxy_verdict_grpc_code(const proxy_verdict *verdict,
                                                    rsp_grpc_code code)
{
    return code == RSP_GRPC_UNAVAILABLE && verdict->is_unrepeatable ? RSP_GRPC_UNKNOWN : code;
}

/* Whether a field of the dependency's gives way to the verdict. */
bool proxy_verdict_replaces(const proxy_verdict *verdict, rsp_text name, bool is_grpc);

/* A success at the first attempt adds nothing. */
void proxy_verdict_put(const proxy_verdict *verdict, proxy_field_list *list, bool is_grpc);

#endif
