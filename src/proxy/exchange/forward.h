/* What the proxy changes in heads: in the request that an attempt sends, and in a redirect. */
#ifndef PROXY_EXCHANGE_FORWARD_H
#define PROXY_EXCHANGE_FORWARD_H

#include "proxy/exchange/request.h"

/* What differs from one attempt to the next. */
typedef struct proxy_forwarding {
    const proxy_destination *destination;
    unsigned attempt;        /* from 1 */
    int64_t timeout_ms;      /* how long the dependency has */
    bool marks_retry;        /* in its baggage */
    const char *traceparent; /* replaces the caller's; or NULL */
    bool drops_tracestate;
} proxy_forwarding;

/*
 * Opens `list`, and fills in `head`, which borrows from it and from both other arguments. False if
 * memory ran out.
 */
bool proxy_forward_head(const proxy_request *request, const proxy_forwarding *forwarding,
                        proxy_memory *memory, proxy_field_list *list, rsp_head *head);

/*
 * In the kept head of a 3xx, turns a Location that leads to the endpoint into a path, which leads
 * back through the proxy. Otherwise a caller that followed it would pass by policy and ledger.
 */
void proxy_turn_location_back(proxy_field_list *kept, const proxy_request *request,
                              const proxy_destination *destination);

#endif
