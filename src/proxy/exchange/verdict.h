/* How a call ended, and the fields that say so. */
#ifndef PROXY_EXCHANGE_VERDICT_H
#define PROXY_EXCHANGE_VERDICT_H

#include "proxy/exchange/fields.h"

#include <respite/respite.h>

#define PROXY_VERDICT_FIELDS 5 /* at most; one of them is a count */

typedef struct proxy_verdict {
    respite_outcome outcome;
    respite_reason reason;
    unsigned attempts;
    bool forbids_retry;
} proxy_verdict;

/* Ends the call, which has stopped. */
proxy_verdict proxy_verdict_of(respite_call *call);

/* Whether a field of the dependency's gives way to the verdict. */
bool proxy_verdict_replaces(const proxy_verdict *verdict, rsp_text name, bool is_grpc);

/* A success at the first attempt adds nothing. */
void proxy_verdict_put(const proxy_verdict *verdict, proxy_field_list *list, bool is_grpc);

#endif
