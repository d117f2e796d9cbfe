#include "proxy/exchange/verdict.h"

proxy_verdict proxy_verdict_of(respite_call *call, unsigned flags)
{
    respite_outcome outcome = respite_end(call);
    return (proxy_verdict){outcome, respite_call_reason(call), respite_call_attempts(call),
                           rsp_forbids_retry(call, outcome),
                           outcome == RESPITE_UNKNOWN && !(flags & RESPITE_REPEATABLE)};
}

bool proxy_verdict_replaces(const proxy_verdict *verdict, rsp_text name, bool is_grpc)
{
    if (rsp_text_is_nocase(name, RSP_HEADER_SHOULD_RETRY) ||
        rsp_text_is_nocase(name, RSP_HEADER_STRIPE_SHOULD_RETRY) ||
        (is_grpc && rsp_text_is_nocase(name, RSP_HEADER_GRPC_PUSHBACK)))
        return verdict->forbids_retry;
    return rsp_text_is_nocase(name, RSP_HEADER_OUTCOME) ||
           rsp_text_is_nocase(name, RSP_HEADER_REASON) ||
           rsp_text_is_nocase(name, RSP_HEADER_ATTEMPTS);
}

void proxy_verdict_put(const proxy_verdict *verdict, proxy_field_list *list, bool is_grpc)
{
    if (verdict->outcome == RESPITE_SUCCEEDED && verdict->attempts == 1)
        return;
    proxy_field_list_put(list, RSP_HEADER_OUTCOME, respite_outcome_name(verdict->outcome));
    proxy_field_list_put(list, RSP_HEADER_REASON, respite_reason_name(verdict->reason));
    proxy_field_list_put_count(list, RSP_HEADER_ATTEMPTS, verdict->attempts);
    if (verdict->forbids_retry && is_grpc) {
        proxy_field_list_put(list, RSP_HEADER_GRPC_PUSHBACK, "-1");
    } else if (verdict->forbids_retry) {
        proxy_field_list_put(list, RSP_HEADER_SHOULD_RETRY, "false");
        proxy_field_list_put(list, RSP_HEADER_STRIPE_SHOULD_RETRY, "false");
    }
}
