#include "http/grpc.h"

#include "engine/driver.h"
#include "policy/settings.h"

#include <inttypes.h>
#include <stdio.h>

#define MAX_TIMEOUT_COUNT 99999999 /* eight digits */
#define PREFIX_SIZE 5              /* a flag for compression, and a length */

/* ---- Requests ---- */

bool rsp_is_grpc(rsp_text content_type)
{
    size_t size = strlen(RSP_GRPC_CONTENT_TYPE);
    if (content_type.size < size ||
        !rsp_text_is_nocase((rsp_text){content_type.data, size}, RSP_GRPC_CONTENT_TYPE))
        return false;
    /* Servers take it with parameters too, and must not then be judged by their 200. */
    rsp_text rest = rsp_text_trim(rsp_text_skip(content_type, size));
    return rest.size == 0 || rest.data[0] == '+' || rest.data[0] == ';';
}

rsp_request_class rsp_grpc_classify(const respite_policy *policy, const rsp_request_traits *traits)
{
    rsp_request_traits unkeyed = *traits;
    unkeyed.has_key = false;
    rsp_request_class request = rsp_classify_request(policy, traits);
    if (rsp_classify_request(policy, &unkeyed).flags & RESPITE_REPEATABLE)
        request.flags |= RESPITE_HEDGEABLE;
    return request;
}

rsp_shown rsp_grpc_show_timeout(respite_time wait)
{
    static const struct {
        char letter;
        respite_time scale;
    } units[] = {
        {'m', RESPITE_MILLISECOND}, {'S', RESPITE_SECOND}, {'M', RSP_MINUTE}, {'H', RSP_HOUR}};
    size_t unit = 0;
    while (unit + 1 < RSP_COUNT(units) && wait / units[unit].scale > MAX_TIMEOUT_COUNT)
        unit++;
    rsp_shown shown;
    snprintf(shown.text, sizeof shown.text, "%" PRId64 "%c", rsp_max(wait / units[unit].scale, 1),
             units[unit].letter);
    return shown;
}

static void read_prefix_byte(rsp_grpc_messages *messages, unsigned char byte)
{
    if (messages->in_prefix == 0)
        messages->begun++;
    else
        messages->left = messages->left << 8 | byte;
    messages->in_prefix = (messages->in_prefix + 1) % PREFIX_SIZE;
}

void rsp_grpc_count_messages(rsp_grpc_messages *messages, rsp_text data)
{
    while (data.size > 0) {
        size_t size = 1;
        if (messages->in_prefix > 0 || messages->left == 0) {
            read_prefix_byte(messages, (unsigned char)data.data[0]);
        } else {
            size = data.size < messages->left ? data.size : messages->left;
            messages->left -= (uint32_t)size;
        }
        data = rsp_text_skip(data, size);
    }
}

/* ---- Answers ---- */

void rsp_grpc_answer_init(rsp_grpc_answer *answer, int status)
{
    rsp_answer_init(&answer->http, status);
    answer->code = RSP_GRPC_NO_CODE;
    answer->has_status = false;
}

static void read_status(rsp_grpc_answer *answer, rsp_text value)
{
    int64_t number = 0;
    rsp_grpc_code code = RSP_GRPC_NO_CODE;
    if (rsp_parse_count(value, &number))
        code = number <= RSP_GRPC_UNAUTHENTICATED ? (rsp_grpc_code)number : RSP_GRPC_UNKNOWN;
    answer->code = answer->has_status && code != answer->code ? RSP_GRPC_NO_CODE : code;
    answer->has_status = true;
}

/* One that is negative, or cannot be read, forbids a retry (A6, "Pushback"). */
static void read_pushback(rsp_answer *hints, rsp_text value)
{
    int64_t milliseconds = 0;
    if (!rsp_parse_count(value, &milliseconds)) {
        hints->retry_forbidden = true;
        return;
    }
    hints->has_delay = true;
    hints->delay = rsp_max(hints->delay, rsp_multiply(milliseconds, RESPITE_MILLISECOND));
}

void rsp_grpc_answer_read_field(rsp_grpc_answer *answer, rsp_text name, rsp_text value)
{
    if (rsp_text_is_nocase(name, RSP_HEADER_GRPC_STATUS))
        read_status(answer, value);
    else if (rsp_text_is_nocase(name, RSP_HEADER_GRPC_PUSHBACK))
        read_pushback(&answer->http, value);
    else
        rsp_answer_read_header(&answer->http, name, value);
}

rsp_grpc_code rsp_grpc_code_named(rsp_text name)
{
    for (int code = 0; rsp_grpc_codes[code]; code++) {
        if (rsp_text_is(name, rsp_grpc_codes[code]))
            return (rsp_grpc_code)code;
    }
    return RSP_GRPC_NO_CODE;
}

/* As in google.rpc.Code. */
int rsp_grpc_http_status(rsp_grpc_code code)
{
    static const int statuses[] = {
        [RSP_GRPC_OK] = 200,
        [RSP_GRPC_CANCELLED] = 499,
        [RSP_GRPC_UNKNOWN] = 500,
        [RSP_GRPC_INVALID_ARGUMENT] = 400,
        [RSP_GRPC_DEADLINE_EXCEEDED] = 504,
        [RSP_GRPC_NOT_FOUND] = 404,
        [RSP_GRPC_ALREADY_EXISTS] = 409,
        [RSP_GRPC_PERMISSION_DENIED] = 403,
        [RSP_GRPC_RESOURCE_EXHAUSTED] = 429,
        [RSP_GRPC_FAILED_PRECONDITION] = 400,
        [RSP_GRPC_ABORTED] = 409,
        [RSP_GRPC_OUT_OF_RANGE] = 400,
        [RSP_GRPC_UNIMPLEMENTED] = 404, /* not 501: a sound server has refused the method */
        [RSP_GRPC_INTERNAL] = 500,
        [RSP_GRPC_UNAVAILABLE] = 503,
        [RSP_GRPC_DATA_LOSS] = 500,
        [RSP_GRPC_UNAUTHENTICATED] = 401,
    };
    return code == RSP_GRPC_NO_CODE ? 502 : statuses[code];
}

/* gRPC's libraries make several of these codes themselves, after the handler has run. */
static unsigned code_facts(rsp_grpc_code code)
{
    if (code == RSP_GRPC_RESOURCE_EXHAUSTED)
        return RESPITE_FACT_PERHAPS | RESPITE_FACT_THROTTLED;
    if (code == RSP_GRPC_CANCELLED)
        return RESPITE_FACT_PERHAPS;
    if (code == RSP_GRPC_DEADLINE_EXCEEDED)
        return RESPITE_FACT_PERHAPS | RESPITE_FACT_ILL | RSP_FACT_DEADLINE_PASSED_ON;
    return rsp_grpc_http_status(code) < 500 ? RESPITE_FACT_WELL
                                            : RESPITE_FACT_PERHAPS | RESPITE_FACT_ILL;
}

/* As in gRPC's http-grpc-status-mapping.md. */
rsp_grpc_code rsp_grpc_code_seen(const rsp_grpc_answer *answer)
{
    if (answer->code != RSP_GRPC_NO_CODE)
        return answer->code;
    switch (answer->http.status) {
    case 400:
        return RSP_GRPC_INTERNAL;
    case 401:
        return RSP_GRPC_UNAUTHENTICATED;
    case 403:
        return RSP_GRPC_PERMISSION_DENIED;
    case 404:
        return RSP_GRPC_UNIMPLEMENTED;
    case 429:
    case 502:
    case 503:
    case 504:
        return RSP_GRPC_UNAVAILABLE;
    default:
        return RSP_GRPC_UNKNOWN;
    }
}

static unsigned answer_facts(const respite_policy *policy, const rsp_grpc_answer *answer)
{
    const rsp_answer *hints = &answer->http;
    unsigned facts = code_facts(answer->code);
    if (rsp_statuses_have(&policy->grpc.unapplied, answer->code) ||
        rsp_answer_is_trusted_failure(policy, hints))
        facts &= ~(unsigned)RESPITE_FACT_PERHAPS;
    if (hints->retry_invited ||
        rsp_statuses_have(&policy->grpc.retry_on, rsp_grpc_code_seen(answer)))
        facts |= RESPITE_FACT_TRANSIENT;
    if (hints->retry_forbidden)
        facts |= RESPITE_FACT_TOLD_NOT_TO;
    return facts;
}

/* A server that honours keys says ABORTED while an earlier attempt with that key is at work. */
static bool met_own_attempt(const respite_call *call, const rsp_grpc_attempt *attempt,
                            const rsp_grpc_answer *answer)
{
    return answer->code == RSP_GRPC_ABORTED && attempt->request.key_honoured &&
           (rsp_call_in_doubt(call) || answer->http.has_delay);
}

respite_ending rsp_grpc_judge(const respite_call *call, const rsp_grpc_attempt *attempt,
                              const rsp_grpc_answer *answer)
{
    respite_ending ending = {.status = rsp_grpc_http_status(answer->code),
                             .facts = RESPITE_FACT_WELL};
    if (answer->code == RSP_GRPC_OK && !answer->http.outcome_unknown)
        return ending;

    ending.failure = RESPITE_FAILURE_STATUS;
    ending.retry_after = rsp_max(rsp_answer_retry_after(&answer->http), 0);
    ending.facts = answer_facts(rsp_call_policy(call), answer);
    if (attempt->streamed || answer->http.outcome_unknown)
        ending.facts |= RESPITE_FACT_PERHAPS;
    if (met_own_attempt(call, attempt, answer))
        ending.facts |= RESPITE_FACT_PERHAPS | RESPITE_FACT_TRANSIENT;
    if (answer->code == RSP_GRPC_DEADLINE_EXCEEDED && attempt->time_left <= RSP_GRPC_TIMER_SLACK)
        ending.facts |= RESPITE_FACT_TIMED_OUT | RESPITE_FACT_TRANSIENT;
    return ending;
}

/* ---- A proxy's own answers ---- */

rsp_grpc_code rsp_grpc_code_of_refusal(int status)
{
    switch (status) {
    case 400:
    case 417:
        return RSP_GRPC_INVALID_ARGUMENT;
    case 408:
    case 504:
        return RSP_GRPC_DEADLINE_EXCEEDED;
    case 409:
        return RSP_GRPC_ABORTED;
    case 413:
    case 431:
        return RSP_GRPC_RESOURCE_EXHAUSTED;
    case 422:
        return RSP_GRPC_FAILED_PRECONDITION;
    case 501:
        return RSP_GRPC_UNIMPLEMENTED;
    case 503:
        return RSP_GRPC_UNAVAILABLE;
    default:
        return RSP_GRPC_UNKNOWN;
    }
}

rsp_grpc_message rsp_grpc_show_message(rsp_text text)
{
    rsp_grpc_message message;
    size_t size = 0;
    for (size_t i = 0; i < text.size && size + sizeof "%FF" <= sizeof message.text; i++) {
        unsigned char byte = (unsigned char)text.data[i];
        if (byte >= ' ' && byte <= '~' && byte != '%')
            message.text[size++] = (char)byte;
        else
            size += (size_t)snprintf(message.text + size, sizeof "%FF", "%%%02X", byte);
    }
    while (size > 0 && message.text[size - 1] == ' ') /* HTTP/2 lets no value end in one */
        size--;
    message.text[size] = '\0';
    return message;
}

/* ---- Health checks ---- */

bool rsp_grpc_is_serving(rsp_text body)
{
    static const char serving[] = {0, 0, 0, 0, 2, 0x08, 0x01}; /* field 1, status, is 1 */
    return body.size == sizeof serving && memcmp(body.data, serving, sizeof serving) == 0;
}
