/* Calls on easy handles that are driven by someone else: begin, prepare and finish. */
#include "base/clock.h"
#include "base/error.h"
#include "base/units.h"
#include "client/header_line.h"
#include "client/pool/connection.h"
#include "client/transfer.h"
#include "policy/settings.h"

#include <netinet/in.h>

_Static_assert(sizeof(rsp_curl_call) <= sizeof(respite_curl_call), "the public type is too small");

/* ---- Keys ---- */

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
    if (strlen(call->key_name) > RSP_MAX_KEY_NAME)
        return rsp_fail(error, RESPITE_ERROR_INVALID,
                        "idempotency.source: a header's name may have %d bytes", RSP_MAX_KEY_NAME);
    char *value = stpcpy(stpcpy(call->key_line, call->key_name), ": ");
    memcpy(value, key.data, key.size);
    value[key.size] = '\0';
    call->key = value;
    return RESPITE_OK;
}

static respite_code find_key(rsp_curl_call *call, respite_error *error)
{
    call->key = "";
    for (const struct curl_slist *line = call->options.headers; line; line = line->next) {
        rsp_header header = rsp_header_of_line(rsp_text_of(line->data));
        if (rsp_text_is_nocase(header.name, call->key_name) && take_key(call, header.value, error))
            return RESPITE_ERROR_INVALID;
    }
    call->key_in_headers = call->key[0] != '\0';
    return call->options.key ? take_key(call, rsp_text_of(call->options.key), error) : RESPITE_OK;
}

/* Some servers take "post" for POST, and it would reach them without a record. */
static bool is_miscased(const respite_policy *policy, rsp_text method)
{
    const rsp_list *methods = &policy->idempotency.methods;
    for (size_t i = 0; i < methods->count; i++) {
        if (rsp_text_is_nocase(method, methods->items[i]))
            return !rsp_takes_key(policy, method);
    }
    return false;
}

/* Whether a request may be sent only under a claim in the ledger. */
static bool needs_ledger(const respite_policy *policy, rsp_text method, bool has_key)
{
    return policy->idempotency.keys == RSP_KEYS_ENFORCE &&
           (rsp_takes_key(policy, method) || is_miscased(policy, method)) &&
           (has_key || policy->idempotency.required || rsp_key_is_in_body(policy));
}

static respite_code check_enforceable(const rsp_curl_call *call, const respite_policy *policy,
                                      respite_error *error)
{
    const char *method = call->options.method;
    if (is_miscased(policy, rsp_text_of(method)))
        return rsp_fail(error, RESPITE_ERROR_INVALID,
                        "under idempotency.keys enforce, the method %s must be in capitals",
                        method);
    if (!needs_ledger(policy, rsp_text_of(method), call->key[0] != '\0'))
        return RESPITE_OK;
    if (!(call->options.flags & RSP_CURL_LEDGER))
        return rsp_fail(error, RESPITE_ERROR_INVALID,
                        "under idempotency.keys enforce, a %s needs respite_perform() and a ledger",
                        method);
    if (call->options.key && rsp_key_is_in_body(policy))
        return rsp_fail(
            error, RESPITE_ERROR_INVALID,
            "the request is given a key, but idempotency.source takes it from the body");
    return RESPITE_OK;
}

static respite_code settle_key(rsp_curl_call *call, const respite_policy *policy,
                               respite_error *error)
{
    call->key_name = rsp_key_is_in_body(policy) ? RSP_HEADER_KEY : policy->idempotency.source;
    respite_code code = find_key(call, error);
    if (code || policy->idempotency.keys == RSP_KEYS_NONE)
        return code;
    if (policy->idempotency.keys == RSP_KEYS_ENFORCE)
        return check_enforceable(call, policy, error);
    /* A new key would make the second sending of a doubtful request look safe. */
    if (call->key[0] || (call->options.flags & RESPITE_IN_DOUBT) ||
        !rsp_takes_key(policy, rsp_text_of(call->options.method)))
        return RESPITE_OK;
    char key[RESPITE_KEY_SIZE];
    code = respite_new_key(key, error);
    return code ? code : take_key(call, rsp_text_of(key), error);
}

/* ---- Beginning ---- */

void rsp_curl_choose_policy(rsp_request_policy *chosen, const respite_policy *dependency,
                            const respite_policy *per_call, const char *method, const char *url)
{
    rsp_text name = rsp_text_of(method), target = rsp_text_of(url);
    const respite_policy *routed = per_call && dependency->route_count == 0 ? per_call : dependency;
    if (routed->route_count > 0 && url[0] != '/')
        target = rsp_routed_path(routed, name, rsp_target_path(target));
    rsp_request_policy_choose(chosen, dependency, per_call, name, target);
}

respite_code rsp_curl_begin(rsp_curl_call *call, respite_dependency *dependency,
                            const respite_policy *policy, const respite_curl_options *options,
                            respite_error *error)
{
    if (!options->method || !rsp_text_is_token(rsp_text_of(options->method)))
        return rsp_fail(error, RESPITE_ERROR_INVALID, "the method must be one word, such as GET");
    call->options = *options;
    call->own_handles = call->is_judged = false;
    call->unrouted = NULL;
    respite_code code = settle_key(call, policy, error);
    if (code)
        return code;

    bool has_ledger = options->flags & RSP_CURL_LEDGER;
    bool has_key = call->key[0] || (has_ledger && rsp_key_is_in_body(policy));
    rsp_request_traits traits = {.method = rsp_text_of(options->method),
                                 .has_key = has_key,
                                 .claimed = has_key && has_ledger};
    call->request = rsp_classify_request(policy, &traits);
    call->request.flags &= options->flags | ~(unsigned)RESPITE_HEDGEABLE;
    call->request.flags |= options->flags & (RESPITE_IN_DOUBT | RESPITE_WITHIN_RETRY);
    if (rsp_lines_mark_retry(options->headers))
        call->request.flags |= RESPITE_WITHIN_RETRY;
    /* In this order, a pause between the two readings can only make the deadline earlier. */
    respite_time boot = call->request.flags & RESPITE_READ_ONLY ? 0 : rsp_boot_clock();
    respite_time now = respite_now();
    call->boot_offset = boot - now;
    respite_begin_at(&call->call, dependency, call->request.flags, now);
    if (policy != rsp_call_policy(&call->call))
        respite_set_policy(&call->call, policy);
    for (unsigned lane = 0; lane < RSP_LANES; lane++)
        call->transfers[lane].easy = NULL;
    return RESPITE_OK;
}

respite_code respite_curl_begin(respite_curl_call *call, respite_dependency *dependency,
                                const respite_curl_options *options, respite_error *error)
{
    rsp_curl_call *self = (rsp_curl_call *)call;
    const respite_policy *own = respite_dependency_policy(dependency);
    respite_curl_options allowed = *options;
    allowed.flags &= RESPITE_IN_DOUBT | RESPITE_HEDGEABLE | RESPITE_WITHIN_RETRY;
    const respite_policy *per_call = options->policy;
    rsp_request_policy chosen;
    chosen.policy = own;
    chosen.per_call = per_call;
    if (options->method && options->url) {
        rsp_curl_choose_policy(&chosen, own, per_call, options->method, options->url);
    } else if (options->method && per_call) {
        rsp_policy_merge(&chosen.merged, own, per_call, rsp_text_of(options->method));
        chosen.policy = &chosen.merged;
    }
    respite_code code = rsp_curl_begin(self, dependency, chosen.policy, &allowed, error);
    if (code)
        return code;
    /* The call has no room for the merged policy, whose guards have done their work by now. */
    if (per_call && options->url)
        rsp_call_replace_policy(&call->call, chosen.per_call);
    else if (per_call)
        respite_set_policy(&call->call, per_call);
    bool has_routes = own->route_count > 0 || (per_call && per_call->route_count > 0);
    self->unrouted = !options->url && has_routes ? own : NULL;
    self->protocol = chosen.policy->protocol;
    self->own_handles = true;
    return RESPITE_OK;
}

const char *respite_curl_key(const respite_curl_call *call)
{
    return ((const rsp_curl_call *)call)->key;
}

/* ---- Before each request leaves ---- */

static uint64_t hash_origin(CURL *easy)
{
    const char *url = NULL;
    curl_easy_getinfo(easy, CURLINFO_EFFECTIVE_URL, &url);
    uint64_t hash = 0;
    for (int slashes = 0; url && *url && (slashes += *url == '/') < 3; url++)
        hash = (hash ^ (unsigned char)*url) * UINT64_C(0x100000001b3);
    return hash;
}

/* When libcurl follows a redirect by itself, it takes all of our headers along. */
static void keep_key_at_origin(rsp_transfer *transfer)
{
    if (transfer->round == 0)
        transfer->first_origin = hash_origin(transfer->easy);
    else if (transfer->first_origin != hash_origin(transfer->easy))
        rsp_transfer_drop_key(transfer);
}

/* After a redirect that libcurl has followed by itself, which may or may not change the method. */
static bool write_goes_astray(rsp_transfer *transfer)
{
    const char *method = NULL;
    if (transfer->keyless && rsp_call_in_doubt(&transfer->owner->call) && !transfer->redirected)
        return true;
    if (transfer->round == 0 ||
        curl_easy_getinfo(transfer->easy, CURLINFO_EFFECTIVE_METHOD, &method) || !method)
        return false;
    return strcmp(method, transfer->redirected ? "GET" : transfer->owner->options.method) != 0;
}

/* The user did not say where the handle goes, so its route is found only now. */
static bool route_forbids(rsp_transfer *transfer)
{
    const rsp_curl_call *owner = transfer->owner;
    const char *url = NULL;
    if (!owner->unrouted || transfer->round > 0 ||
        curl_easy_getinfo(transfer->easy, CURLINFO_EFFECTIVE_URL, &url) || !url)
        return false;
    rsp_request_policy chosen;
    rsp_curl_choose_policy(&chosen, owner->unrouted, owner->options.policy, owner->options.method,
                           url);
    const respite_policy *policy = chosen.policy;
    rsp_request_traits traits = {.method = rsp_text_of(owner->options.method),
                                 .has_key = owner->key[0] != '\0'};
    transfer->spent = !(rsp_classify_request(policy, &traits).flags & RESPITE_REPEATABLE);
    return needs_ledger(policy, traits.method, traits.has_key);
}

static bool has_local_port(curl_socket_t socket, int port)
{
    struct sockaddr_in6 own = {0}; /* the port stands at the same place for IPv4 */
    socklen_t size = sizeof own;
    return socket != CURL_SOCKET_BAD && getsockname(socket, (struct sockaddr *)&own, &size) == 0 &&
           own.sin6_family != AF_UNIX && ntohs(own.sin6_port) == port;
}

/* We are not told when the user's handle closes its socket, so that is prepared for beforehand. */
static void guard_socket(rsp_transfer *transfer, int local_port)
{
    curl_socket_t candidates[] = {transfer->sockets[0], transfer->sockets[1], transfer->guarded,
                                  CURL_SOCKET_BAD};
    curl_easy_getinfo(transfer->easy, CURLINFO_ACTIVESOCKET, &candidates[3]);
    for (size_t i = 0; i < RSP_COUNT(candidates); i++) {
        if (has_local_port(candidates[i], local_port)) {
            transfer->guarded = candidates[i];
            rsp_socket_reset_on_close(transfer->guarded, true);
            return;
        }
    }
    transfer->guarded = CURL_SOCKET_BAD;
}

static bool may_send(rsp_transfer *transfer, int local_port)
{
    const rsp_curl_call *owner = transfer->owner;
    if (owner->key[0] && !owner->key_in_headers)
        keep_key_at_origin(transfer);
    if (owner->request.flags & RESPITE_READ_ONLY)
        return true;
    if (write_goes_astray(transfer) || route_forbids(transfer))
        return false;
    guard_socket(transfer, local_port);
    return true;
}

/* ---- Attempts ---- */

static void limit_reuse(const rsp_curl_call *call, unsigned lane, CURL *easy)
{
    respite_time limit =
        rsp_idle_limit(rsp_call_policy(&call->call), call->request.flags, RESPITE_NEVER);
    long seconds = (long)rsp_min(limit / RESPITE_SECOND, INT32_MAX);
    bool fresh = seconds == 0 || rsp_lane_wants_new_connection(&call->call, lane, false);
    /* Before 8.15 libcurl rounds idleness down to whole seconds. From then on, 0 means no limit. */
    if (seconds > 0 && rsp_curl_version() < CURL_VERSION_BITS(8, 15, 0))
        seconds--;
    curl_easy_setopt(easy, CURLOPT_FRESH_CONNECT, fresh ? 1L : 0L);
    curl_easy_setopt(easy, CURLOPT_MAXAGE_CONN, seconds);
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
    rsp_transfer *transfer = rsp_transfer_start(self, lane, now);
    transfer->may_send = may_send;
    rsp_transfer_prepare(transfer, easy, self->options.headers, now);
    rsp_transfer_set_callbacks(transfer, easy);
    set_timeouts(transfer, now);
    limit_reuse(self, lane, easy);
    rsp_curl_set_protocol(easy, self->protocol, false);
    if (rsp_method_follows_move(self->options.method)) /* or libcurl sends it on with no body */
        curl_easy_setopt(easy, CURLOPT_POSTREDIR, (long)CURL_REDIR_POST_301);
    /* The connection that it may reuse. Older versions do not tell during the transfer. */
    if (!(self->request.flags & RESPITE_READ_ONLY))
        curl_easy_getinfo(easy, CURLINFO_ACTIVESOCKET, &transfer->guarded);
}

/* From 8.20 libcurl runs no callback while it connects, so this must do a callback's work. */
respite_time respite_curl_deadline(const respite_curl_call *call, unsigned lane)
{
    rsp_transfer *transfer = &((rsp_curl_call *)call)->transfers[lane];
    if (!transfer->easy || !respite_curl_is_wanted(call, lane))
        return RESPITE_NEVER;
    if (!rsp_stage_has_sent(transfer->stage)) {
        respite_time now = respite_now();
        rsp_transfer_notice_connection(transfer, now);
        if (now >= rsp_transfer_deadline(transfer))
            curl_easy_setopt(transfer->easy, CURLOPT_CONNECTTIMEOUT_MS, 1L);
    }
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
