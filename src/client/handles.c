/* Calls on easy handles that are driven by someone else: begin, prepare and finish. */
#include "base/clock.h"
#include "base/error.h"
#include "base/units.h"
#include "client/header_line.h"
#include "client/transfer.h"

_Static_assert(sizeof(rsp_curl_call) <= sizeof(respite_curl_call), "the public type is too small");

static respite_code take_key(rsp_curl_call *call, rsp_text key, respite_error *error)
{
    if (call->key[0])
        return rsp_fail(error, RESPITE_ERROR_INVALID, "the request has two idempotency keys");
    if (key.size == 0 || key.size >= RESPITE_KEY_SIZE)
        return rsp_fail(error, RESPITE_ERROR_INVALID,
                        "an idempotency key has 1 to %d bytes, not %zu", RESPITE_KEY_SIZE - 1,
                        key.size);
    if (!rsp_text_is_field_value(key) || rsp_text_trim(key).size != key.size)
        return rsp_fail(error, RESPITE_ERROR_INVALID,
                        "an idempotency key cannot hold a control character, or start or end "
                        "with a space");
    memcpy(call->key, key.data, key.size);
    call->key[key.size] = '\0';
    return RESPITE_OK;
}

static respite_code find_key(rsp_curl_call *call, respite_error *error)
{
    call->key[0] = '\0';
    for (const struct curl_slist *line = call->options.headers; line; line = line->next) {
        rsp_header header = rsp_header_of_line(rsp_text_of(line->data));
        if (rsp_text_is_nocase(header.name, RSP_HEADER_KEY) && take_key(call, header.value, error))
            return RESPITE_ERROR_INVALID;
    }
    call->key_in_headers = call->key[0] != '\0';
    return call->options.key ? take_key(call, rsp_text_of(call->options.key), error) : RESPITE_OK;
}

/* Some servers take "post" for POST, and it would reach them without a record. */
static bool is_miscased(rsp_text method)
{
    return !rsp_method_takes_key(method) &&
           (rsp_text_is_nocase(method, "POST") || rsp_text_is_nocase(method, "PATCH"));
}

static respite_code settle_key(rsp_curl_call *call, const respite_policy *policy,
                               respite_error *error)
{
    const respite_curl_options *options = &call->options;
    if (policy->idempotency.keys == RSP_KEYS_ENFORCE && is_miscased(rsp_text_of(options->method)))
        return rsp_fail(error, RESPITE_ERROR_INVALID,
                        "under idempotency.keys enforce, the method %s must be in capitals",
                        options->method);
    respite_code code = find_key(call, error);
    if (code || !rsp_method_takes_key(rsp_text_of(options->method)))
        return code;
    if (policy->idempotency.keys == RSP_KEYS_ENFORCE && !(options->flags & RSP_CURL_LEDGER) &&
        (call->key[0] || policy->idempotency.required))
        return rsp_fail(error, RESPITE_ERROR_INVALID,
                        "under idempotency.keys enforce, a %s needs respite_perform() and a ledger",
                        options->method);
    /* A new key would make the second sending of a doubtful request look safe. */
    if (policy->idempotency.keys == RSP_KEYS_SEND && !call->key[0] &&
        !(options->flags & RESPITE_IN_DOUBT))
        return respite_new_key(call->key, error);
    return RESPITE_OK;
}

respite_code rsp_curl_begin(rsp_curl_call *call, respite_dependency *dependency,
                            const respite_curl_options *options, respite_error *error)
{
    if (!options->method || !rsp_text_is_token(rsp_text_of(options->method)))
        return rsp_fail(error, RESPITE_ERROR_INVALID, "the method must be one word, such as GET");
    const respite_policy *policy =
        options->policy ? options->policy : respite_dependency_policy(dependency);
    call->options = *options;
    respite_code code = settle_key(call, policy, error);
    if (code)
        return code;

    rsp_request_traits traits = {.method = rsp_text_of(options->method),
                                 .has_key = call->key[0] != '\0',
                                 .claimed = call->key[0] && (options->flags & RSP_CURL_LEDGER)};
    call->request = rsp_classify_request(policy, &traits);
    call->request.flags &= options->flags | ~(unsigned)RESPITE_HEDGEABLE;
    call->request.flags |= options->flags & RESPITE_IN_DOUBT;
    respite_begin(&call->call, dependency, call->request.flags);
    if (options->policy)
        respite_set_policy(&call->call, options->policy);
    for (unsigned lane = 0; lane < RSP_LANES; lane++)
        call->transfers[lane].easy = NULL;
    return RESPITE_OK;
}

respite_code respite_curl_begin(respite_curl_call *call, respite_dependency *dependency,
                                const respite_curl_options *options, respite_error *error)
{
    respite_curl_options allowed = *options;
    allowed.flags &= RESPITE_IN_DOUBT | RESPITE_HEDGEABLE;
    return rsp_curl_begin((rsp_curl_call *)call, dependency, &allowed, error);
}

const char *respite_curl_key(const respite_curl_call *call)
{
    return ((const rsp_curl_call *)call)->key;
}

/* libcurl reuses a connection while its whole seconds of idleness are at most MAXAGE_CONN. */
static void limit_idleness(const rsp_curl_call *call, CURL *easy)
{
    respite_time limit =
        rsp_idle_limit(rsp_call_policy(&call->call), call->request.flags, RESPITE_NEVER);
    long seconds = (long)rsp_min(limit / RESPITE_SECOND, INT32_MAX);
    curl_easy_setopt(easy, CURLOPT_FRESH_CONNECT, seconds == 0 ? 1L : 0L);
    curl_easy_setopt(easy, CURLOPT_MAXAGE_CONN, seconds == 0 ? 0L : seconds - 1);
}

/* One more, because 0 means "for ever" to libcurl, whose rounding can also end a wait early. */
static long timeout_ms(respite_time until, respite_time now)
{
    return (long)rsp_min(rsp_ms_until(until, now), INT32_MAX - 1) + 1;
}

static void set_timeouts(const rsp_transfer *transfer, respite_time now)
{
    const respite_call *call = &transfer->owner->call;
    respite_time connected = now;
    for (rsp_phase phase = RSP_PHASE_DNS; phase <= RSP_PHASE_TLS; phase++)
        connected = rsp_phase_deadline(call, transfer->lane, phase, connected);
    curl_easy_setopt(transfer->easy, CURLOPT_CONNECTTIMEOUT_MS, timeout_ms(connected, now));
    curl_easy_setopt(transfer->easy, CURLOPT_TIMEOUT_MS,
                     timeout_ms(respite_attempt_deadline(call, transfer->lane), now));
}

void respite_curl_prepare(respite_curl_call *call, unsigned lane, CURL *easy)
{
    rsp_curl_call *self = (rsp_curl_call *)call;
    respite_time now = respite_now();
    rsp_transfer_prepare(rsp_transfer_start(self, lane, now), easy, self->options.headers, now);
    set_timeouts(&self->transfers[lane], now);
    limit_idleness(self, easy);
}

respite_time respite_curl_deadline(const respite_curl_call *call, unsigned lane)
{
    const rsp_transfer *transfer = &((const rsp_curl_call *)call)->transfers[lane];
    if (!transfer->easy || !respite_curl_is_wanted(call, lane))
        return RESPITE_NEVER;
    return rsp_transfer_deadline(transfer);
}

bool respite_curl_is_wanted(const respite_curl_call *call, unsigned lane)
{
    return rsp_lane_is_open(&call->call, lane);
}

/* The handle may outlive the call, and be used without Respite. */
static void release_handle(rsp_transfer *transfer)
{
    CURL *easy = transfer->easy;
    transfer->easy = NULL;
    curl_easy_setopt(easy, CURLOPT_HTTPHEADER, NULL);
    curl_easy_setopt(easy, CURLOPT_NOPROGRESS, 1L);
    curl_easy_setopt(easy, CURLOPT_XFERINFOFUNCTION, NULL);
    curl_easy_setopt(easy, CURLOPT_SOCKOPTFUNCTION, NULL);
    curl_easy_setopt(easy, CURLOPT_PREREQFUNCTION, NULL);
    curl_easy_setopt(easy, CURLOPT_HEADERFUNCTION, NULL);
    curl_easy_setopt(easy, CURLOPT_HEADERDATA, NULL);
}

void respite_curl_finish(respite_curl_call *call, unsigned lane, CURLcode result)
{
    rsp_transfer *transfer = &((rsp_curl_call *)call)->transfers[lane];
    if (!transfer->easy)
        return;
    respite_ending ending =
        rsp_transfer_is_answered(transfer, result)
            ? rsp_transfer_judge_answer(transfer)
            : rsp_transfer_judge_failure(transfer, rsp_transfer_diagnose(transfer, result));
    release_handle(transfer);
    respite_finish(&call->call, lane, &ending, respite_now());
}
