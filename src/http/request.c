#include "http/request.h"

#include "base/units.h"
#include "engine/driver.h"
#include "http/names.h"

#include <respite/http.h>

/*
 * A write that meets a connection which the server is just closing ends unknown. Servers seldom
 * close one this young.
 */
#define FRESH_ENOUGH RESPITE_SECOND

#define GRPC_MAX_DIGITS 8

static bool is_post_or_patch(rsp_text method)
{
    return rsp_text_is(method, "POST") || rsp_text_is(method, "PATCH");
}

/* With any method but a POST or PATCH that idempotency.methods leaves out. */
static bool honours_key(const respite_policy *policy, rsp_text method)
{
    return policy->idempotency.keys == RSP_KEYS_SEND &&
           (rsp_takes_key(policy, method) || !is_post_or_patch(method));
}

rsp_request_class rsp_classify_request(const respite_policy *policy,
                                       const rsp_request_traits *traits)
{
    rsp_text method = traits->method;
    rsp_request_class request = {.key_honoured = traits->has_key && honours_key(policy, method)};
    if (!traits->claimed && (request.key_honoured || rsp_list_has(&policy->retry.methods, method)))
        request.flags |= RESPITE_REPEATABLE;
    /* The safe methods of RFC 9110, section 9.2.1. */
    if (rsp_text_is(method, "GET") || rsp_text_is(method, "HEAD"))
        request.flags |= RESPITE_READ_ONLY | RESPITE_HEDGEABLE;
    else if (rsp_text_is(method, "OPTIONS") || rsp_text_is(method, "TRACE"))
        request.flags |= RESPITE_READ_ONLY;
    else if (traits->has_key)
        request.flags |= RSP_KEYED;
    return request;
}

static respite_time milliseconds_timeout(rsp_text value)
{
    respite_time timeout = 0;
    return rsp_parse_decimal(value, RESPITE_MILLISECOND, &timeout) ? timeout : RESPITE_NEVER;
}

/* Up to eight digits and a letter for the unit, as in gRPC's PROTOCOL-HTTP2. */
static respite_time grpc_timeout(rsp_text value)
{
    static const struct {
        char letter;
        respite_time scale;
    } units[] = {{'H', RSP_HOUR},        {'M', RSP_MINUTE},
                 {'S', RESPITE_SECOND},  {'m', RESPITE_MILLISECOND},
                 {'u', RSP_MICROSECOND}, {'n', 1}};
    int64_t count = 0;
    if (value.size < 2 || value.size > GRPC_MAX_DIGITS + 1 ||
        !rsp_parse_count((rsp_text){value.data, value.size - 1}, &count))
        return RESPITE_NEVER;
    for (size_t i = 0; i < RSP_COUNT(units); i++) {
        if (value.data[value.size - 1] == units[i].letter)
            return rsp_multiply(count, units[i].scale);
    }
    return RESPITE_NEVER;
}

/* A hop before us may have joined repeated headers with commas. */
static respite_time least_timeout(rsp_text list, respite_time (*read)(rsp_text))
{
    respite_time least = RESPITE_NEVER;
    if (!memmem(list.data, list.size, ", ", 2))
        return read(rsp_text_trim(list));
    while (list.size > 0)
        least = rsp_min(least, read(rsp_text_split(&list, ',')));
    return least;
}

respite_time rsp_header_timeout(rsp_text name, rsp_text value)
{
    if (rsp_text_is_nocase(name, RSP_HEADER_TIMEOUT) ||
        rsp_text_is_nocase(name, RSP_HEADER_ENVOY_TIMEOUT))
        return least_timeout(value, milliseconds_timeout);
    if (rsp_text_is_nocase(name, RSP_HEADER_GRPC_TIMEOUT))
        return least_timeout(value, grpc_timeout);
    return RESPITE_NEVER;
}

bool rsp_header_marks_retry(rsp_text name, rsp_text value)
{
    if (!rsp_text_is_nocase(name, RSP_HEADER_BAGGAGE))
        return false;
    while (value.size > 0) {
        rsp_text properties = rsp_text_split(&value, ',');
        rsp_text member = rsp_text_split(&properties, ';');
        if (rsp_text_is(rsp_text_split(&member, '='), "respite.retry") &&
            rsp_text_is(rsp_text_trim(member), "1"))
            return true;
    }
    return false;
}

respite_time respite_read_deadline(respite_time deadline, const char *name, const char *value,
                                   respite_time arrived)
{
    if (!name || !value)
        return deadline;
    respite_time timeout = rsp_header_timeout(rsp_text_of(name), rsp_text_of(value));
    return rsp_min(deadline, rsp_add(arrived, timeout));
}

int64_t rsp_advertised_timeout_ms(const respite_call *call, unsigned lane, respite_time now)
{
    respite_time wait = rsp_phase_deadline(call, lane, RSP_PHASE_HEADERS, now) - now;
    return rsp_max(wait / RESPITE_MILLISECOND, 1);
}

respite_time rsp_idle_limit(const respite_policy *policy, unsigned flags, respite_time server_idle)
{
    /* Our request still has to travel, and the server's timer started before ours did. */
    respite_time allowed = server_idle - rsp_min(server_idle / 4, RESPITE_SECOND);
    respite_time limit = rsp_min(policy->timeout.idle, allowed);
    return flags & RESPITE_REPEATABLE ? limit : rsp_min(limit, FRESH_ENOUGH);
}
