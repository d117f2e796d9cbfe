/* A caller's head, kept for all its attempts, and what it asks for. */
#ifndef PROXY_EXCHANGE_REQUEST_H
#define PROXY_EXCHANGE_REQUEST_H

#include "http/request.h"
#include "http/route.h"
#include "proxy/exchange/stream.h"
#include "proxy/message/fields.h"

#include <netinet/in.h>
#include <respite/http.h>

/* Others only read it. */
typedef struct proxy_request {
    rsp_head head; /* empty until it has come */
    proxy_field_list kept;
    const rsp_route_rule *route; /* or NULL */
    const respite_policy *policy;
    respite_time arrived;
    respite_time timeout; /* how long the caller will wait, or RESPITE_NEVER */
    rsp_text key;         /* the first in the key's header that is not empty, or one that we made */
    rsp_text traceparent, request_id;
    bool is_tls, is_grpc;
    bool is_within_retry; /* its baggage says so */
    bool has_added_key;
    bool expects_continue, expects_unknown;

    /* From here on, nothing is cleared. */
    char client[INET6_ADDRSTRLEN];
    char added_key[RESPITE_KEY_SIZE];
} proxy_request;

/* `policy` is the dependency's. */
void proxy_request_init(proxy_request *request, const respite_policy *policy,
                        const proxy_arrival *arrival);

/* Copies and reads the head, and finds its route. False if memory ran out. */
bool proxy_request_read(proxy_request *request, proxy_memory *memory, const rsp_head *head);

/* Gives it a key, if its policy sends keys and it has none. */
void proxy_request_add_key(proxy_request *request);

/* Whether `name` is the header of a key that we made. */
static inline bool proxy_request_replaces_key(const proxy_request *request, rsp_text name)
{
    return request->has_added_key && rsp_text_is_nocase(name, request->policy->idempotency.source);
}

/* Whether only a key that we made lets it be repeated. A caller's own retry would get another. */
bool proxy_request_relies_on_our_key(const proxy_request *request);

rsp_request_class proxy_request_classify(const proxy_request *request, bool is_claimed);

void proxy_request_clear(proxy_request *request);

#endif
