#include "proxy/exchange/request.h"

#include "http/grpc.h"

void proxy_request_init(proxy_request *request, const respite_policy *policy,
                        const proxy_arrival *arrival)
{
    memset(request, 0, offsetof(proxy_request, client));
    request->policy = policy;
    request->arrived = arrival->at;
    request->timeout = RESPITE_NEVER;
    request->is_tls = arrival->is_tls;
    size_t size = strnlen(arrival->client, sizeof request->client - 1);
    memcpy(request->client, arrival->client, size);
    request->client[size] = '\0';
}

static void read_field(proxy_request *request, rsp_header field)
{
    if (rsp_text_is_nocase(field.name, "Content-Type")) {
        request->is_grpc |= rsp_is_grpc(field.value);
    } else if (rsp_text_is_nocase(field.name, "traceparent")) {
        request->traceparent = field.value;
    } else if (rsp_text_is_nocase(field.name, "X-Request-Id")) {
        request->request_id = field.value;
    } else if (rsp_text_is_nocase(field.name, RSP_HEADER_BAGGAGE)) {
        request->is_within_retry |= rsp_header_marks_retry(field.name, field.value);
    } else if (!rsp_text_is_nocase(field.name, "Expect")) {
        request->timeout = rsp_min(request->timeout, rsp_header_timeout(field.name, field.value));
    } else if (rsp_text_is_nocase(field.value, "100-continue")) {
        request->expects_continue = true;
    } else {
        request->expects_unknown |= field.value.size > 0;
    }
}

bool proxy_request_read(proxy_request *request, proxy_memory *memory, const rsp_head *head)
{
    if (!proxy_head_keep(&request->kept, memory, head, &request->head))
        return false;
    request->route = rsp_route_find(request->policy, request->head.method, request->head.target);
    if (request->route)
        request->policy = request->route->policy;
    rsp_text key_name = rsp_text_of(request->policy->idempotency.source);
    for (size_t i = 0; i < request->kept.count; i++) {
        rsp_header field = request->kept.items[i];
        read_field(request, field);
        if (request->key.size == 0 && field.name.size == key_name.size &&
            rsp_text_same_nocase(field.name, key_name))
            request->key = field.value;
    }
    return true;
}

/* Without randomness the request goes unkeyed, and so is not repeated. */
void proxy_request_add_key(proxy_request *request)
{
    request->has_added_key = request->policy->idempotency.keys == RSP_KEYS_SEND &&
                             request->key.size == 0 &&
                             rsp_takes_key(request->policy, request->head.method) &&
                             respite_new_key(request->added_key, NULL) == RESPITE_OK;
    if (request->has_added_key)
        request->key = rsp_text_of(request->added_key);
}

bool proxy_request_relies_on_our_key(const proxy_request *request)
{
    rsp_request_traits unkeyed = {request->head.method};
    return request->has_added_key &&
           !(rsp_classify_request(request->policy, &unkeyed).flags & RESPITE_REPEATABLE);
}

/* gRPC's deadline is for the whole call; HTTP's, for its answer to begin. */
rsp_request_class proxy_request_classify(const proxy_request *request, bool is_claimed)
{
    bool has_key = request->key.size > 0 || is_claimed; /* A claim's may be in the body. */
    rsp_request_traits traits = {request->head.method, has_key, is_claimed};
    rsp_request_class class = request->is_grpc ? rsp_grpc_classify(request->policy, &traits)
                                               : rsp_classify_request(request->policy, &traits);
    if (!request->is_grpc)
        class.flags |= RESPITE_DEADLINE_ENDS_AT_ANSWER;
    if (request->is_within_retry)
        class.flags |= RESPITE_WITHIN_RETRY;
    return class;
}

void proxy_request_clear(proxy_request *request)
{
    proxy_field_list_close(&request->kept);
}
