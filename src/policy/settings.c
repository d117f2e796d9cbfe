/* The table of settings, and the presets. A new setting is a row here and a member in policy.h. */
#include "policy/settings.h"

#include "base/units.h"

/* Ten years. Sums of a few such durations and a clock's reading cannot overflow. */
#define LONGEST (3650 * RSP_DAY)
#define MOST 1000000
#define LARGEST (INT64_C(1) << 29)

#define ROW(member, kind)                                                                          \
    .name = #member, .offset = offsetof(respite_policy, member), .type = (kind)
#define TIMEOUT(member) ROW(member, RSP_TYPE_DURATION), .min = RESPITE_MILLISECOND, .max = LONGEST
#define PAUSE(member) ROW(member, RSP_TYPE_DURATION), .min = 0, .max = LONGEST
#define COUNT(member, low, high) ROW(member, RSP_TYPE_COUNT), .min = (low), .max = (high)
#define RATIO(member, low) ROW(member, RSP_TYPE_RATIO), .min = (low), .max = RSP_ONE
#define SIZE(member, low) ROW(member, RSP_TYPE_SIZE), .min = (low), .max = LARGEST
#define STATUSES(member, high) ROW(member, RSP_TYPE_STATUSES), .min = 400, .max = (high)
#define CHOICE(member, names) ROW(member, RSP_TYPE_CHOICE), .choices = (names)
#define CODES(member) ROW(member, RSP_TYPE_STATUSES), .min = 1, .choices = rsp_grpc_codes
#define SWITCH(member) ROW(member, RSP_TYPE_BOOL)

static const char *const presets[] = {"service", "internet", "stream", "job", NULL};
static const char *const jitters[] = {"full", "equal", "decorrelated", "none", NULL};
static const char *const key_modes[] = {"none", "send", "enforce", NULL};
static const char *const matches[] = {"content", "bytes", "key", NULL};
static const char *const priorities[] = {"low", "normal", "high", NULL};
static const char *const protocols[] = {"auto", "http1", "http2", NULL};
static const char *const losses[] = {"none", "request", "answer", NULL};

/* clang-format off */
const char *const rsp_grpc_codes[] = {
    "OK", "CANCELLED", "UNKNOWN", "INVALID_ARGUMENT", "DEADLINE_EXCEEDED", "NOT_FOUND",
    "ALREADY_EXISTS", "PERMISSION_DENIED", "RESOURCE_EXHAUSTED", "FAILED_PRECONDITION", "ABORTED",
    "OUT_OF_RANGE", "UNIMPLEMENTED", "INTERNAL", "UNAVAILABLE", "DATA_LOSS", "UNAUTHENTICATED", NULL,
};

const rsp_setting rsp_settings[] = {
    {CHOICE(preset, presets), .initial = "service",
     .help = "A set of defaults. Any setting that is given overrides it"},
    {ROW(url, RSP_TYPE_URLS), .sharing = RSP_SHARED, .kept = true, .initial = "",
     .help = "Where the dependency is: one or more of http://HOST, https://HOST and unix:PATH"},
    {ROW(backup, RSP_TYPE_URLS), .sharing = RSP_SHARED, .kept = true, .initial = "",
     .help = "Endpoints for when every one of url is out, or a call has tried them all. A keyed "
             "write never goes to one"},
    {CHOICE(protocol, protocols), .kept = true, .initial = "auto",
     .help = "The HTTP version towards the dependency. With auto the proxy takes HTTP/2 for gRPC "
             "alone, and the client where TLS offers it"},
    {SWITCH(preserve_host), .initial = "false",
     .help = "The proxy forwards the caller's Host header instead of the endpoint's"},

    {TIMEOUT(timeout.queue), .initial = "100ms",
     .help = "Longest wait for a slot, or for a turn under limit.rate"},
    {TIMEOUT(timeout.dns), .initial = "1s", .help = "Longest lookup of a name"},
    {TIMEOUT(timeout.connect), .initial = "300ms",
     .help = "Longest TCP connect, over all the addresses of a name"},
    {TIMEOUT(timeout.tls), .initial = "1s", .help = "Longest TLS handshake"},
    {TIMEOUT(timeout.headers), .derived = "3/4 of timeout.attempt",
     .help = "Longest wait between sending a whole request and having the answer's headers"},
    {TIMEOUT(timeout.stall), .derived = "timeout.headers",
     .help = "Longest that a request's or an answer's body may stand still"},
    {TIMEOUT(timeout.attempt), .initial = "2s",
     .help = "Longest attempt, with its bodies and redirects. A shorter timeout.total lowers the "
             "default"},
    {TIMEOUT(timeout.total), .derived = "room for every attempt and sleep",
     .help = "Longest call"},
    {TIMEOUT(timeout.idle), .initial = "90s",
     .help = "How long an unused connection is kept, unless the server's Keep-Alive says less. A "
             "request that is not repeatable only takes one that has been idle under 1s"},
    {TIMEOUT(timeout.ledger), .initial = "1s", .help = "Longest step at the ledger"},
    {PAUSE(timeout.margin), .initial = "50ms",
     .help = "How far ahead of its caller's deadline a call ends, up to a tenth of the time given"},

    {COUNT(retry.attempts, 1, MOST), .initial = "3",
     .help = "Most attempts in a call, counting the first and any hedge. 1 means no retries"},
    {STATUSES(retry.on, 599), .initial = "408,425,429,502,503,504",
     .help = "Statuses that are retried, where that is safe"},
    {STATUSES(retry.unapplied, 599), .initial = "408,425,429",
     .help = "Statuses that prove that the dependency did nothing"},
    {ROW(retry.methods, RSP_TYPE_METHODS), .initial = "GET,HEAD,OPTIONS,TRACE,PUT,DELETE",
     .help = "Methods that the dependency may receive twice without harm"},
    {PAUSE(retry.min_time), .derived = "1/4 of timeout.attempt, or of the call's time if less",
     .help = "Least time that must be left for a retry to start; when given, for a first attempt too"},
    {SIZE(retry.buffer, 0), .initial = "1MiB",
     .help = "Largest request body that the proxy holds on to, so that it can send it again"},
    {SWITCH(retry.nested), .initial = "false",
     .help = "Whether to retry within a request that is itself a retry, and leave retries unmarked"},
    {SWITCH(retry.trust_failed), .initial = "false",
     .help = "Whether Respite-Outcome: failed in an answer proves that nothing was applied. Only "
             "for a dependency that is itself a Respite proxy"},

    {CODES(grpc.retry_on), .initial = "UNAVAILABLE",
     .help = "gRPC codes that are retried, where that is safe"},
    {CODES(grpc.unapplied), .initial = "",
     .help = "gRPC codes that prove that the dependency did nothing"},

    {PAUSE(backoff.base), .initial = "100ms", .help = "Ceiling of the first sleep"},
    {PAUSE(backoff.cap), .initial = "20s", .help = "Ceiling of every sleep"},
    {ROW(backoff.multiplier, RSP_TYPE_FACTOR), .min = RSP_ONE, .max = 100 * RSP_ONE, .initial = "2",
     .help = "How much the ceiling grows from one sleep to the next"},
    {CHOICE(backoff.jitter, jitters), .initial = "full", .help = "How a sleep is drawn"},

    {SWITCH(budget.enabled), .sharing = RSP_SHARED, .initial = "true",
     .help = "Whether retries are rationed"},
    {RATIO(budget.ratio, 0), .sharing = RSP_SHARED, .initial = "10%",
     .help = "Retries earned by each healthy answer"},
    {TIMEOUT(budget.window), .sharing = RSP_SHARED, .initial = "10s",
     .help = "How long answers and retries count"},
    {COUNT(budget.min, 0, MOST), .sharing = RSP_SHARED, .initial = "10",
     .help = "Retries in a window that need not be earned"},

    {SWITCH(breaker.enabled), .sharing = RSP_OWN_BREAKER, .initial = "true",
     .help = "Whether calls stop while the dependency is failing"},
    {RATIO(breaker.failure_ratio, 1), .sharing = RSP_OWN_BREAKER, .zero = "auto", .initial = "auto",
     .help = "Share of failed attempts at which the breaker opens. With auto, it opens for a "
             "dependency that is all but dead"},
    {COUNT(breaker.min_attempts, 1, MOST), .sharing = RSP_OWN_BREAKER, .initial = "20",
     .help = "Fewest attempts in the window that it will judge by"},
    {TIMEOUT(breaker.window), .sharing = RSP_OWN_BREAKER, .initial = "10s",
     .help = "How long an attempt counts"},
    {TIMEOUT(breaker.open), .sharing = RSP_OWN_BREAKER, .initial = "5s",
     .help = "How long it stays open, give or take 20%"},
    {COUNT(breaker.probes, 1, RSP_MAX_PROBES), .sharing = RSP_OWN_BREAKER, .initial = "3",
     .help = "Trial attempts that must all succeed before it closes"},

    {COUNT(limit.concurrency, 1, MOST), .sharing = RSP_OWN_LIMITS, .initial = "1024",
     .help = "Most attempts in flight at once"},
    {SWITCH(limit.adaptive), .sharing = RSP_OWN_LIMITS, .initial = "true",
     .help = "Whether, under overload, attempts are held to what the dependency can serve in time"},
    {ROW(limit.rate, RSP_TYPE_RATE), .min = 1, .max = 1000 * MOST, .sharing = RSP_OWN_LIMITS,
     .initial = "off",
     .help = "Most attempts in a second, minute or hour, evenly spread; auto learns it from 429s "
             "and rate-limit headers"},
    {CHOICE(limit.priority, priorities), .initial = "normal",
     .help = "At a limit, lower priorities wait longer and are refused first"},
    {COUNT(limit.queue, 0, MOST), .sharing = RSP_OWN_LIMITS, .initial = "1024",
     .help = "Most calls that wait for a slot at once"},
    {COUNT(limit.idle_connections, 0, MOST), .sharing = RSP_SHARED, .initial = "32",
     .help = "Unused connections kept for each endpoint. Any more close after a second"},

    {ROW(health.path, RSP_TYPE_TARGET), .sharing = RSP_SHARED, .initial = "",
     .help = "What the proxy GETs at each endpoint. Two failures in a row take it out, and two 2xx "
             "bring it back"},
    {TIMEOUT(health.interval), .sharing = RSP_SHARED, .initial = "1s",
     .help = "Time between those checks"},

    {ROW(hedge.after, RSP_TYPE_HEDGE), .min = RESPITE_MILLISECOND, .max = LONGEST, .initial = "off",
     .help = "When a GET or HEAD with no answer gets a second attempt: a duration, or a percentile "
             "of recent answers such as p95, once there are 100"},

    {ROW(tls.ca, RSP_TYPE_PATH), .sharing = RSP_SHARED, .initial = "",
     .help = "PEM file of the authorities to trust instead of the system's"},
    {ROW(tls.cert, RSP_TYPE_PATH), .sharing = RSP_SHARED, .initial = "",
     .help = "PEM file of the client certificate"},
    {ROW(tls.key, RSP_TYPE_PATH), .sharing = RSP_SHARED, .initial = "",
     .help = "PEM file of its private key, if that is not in tls.cert"},
    {SWITCH(tls.verify), .sharing = RSP_SHARED, .initial = "true",
     .help = "Whether the dependency's certificate and name are checked"},

    {ROW(listen_tls.cert, RSP_TYPE_PATH), .sharing = RSP_SHARED, .initial = "",
     .help = "PEM file of the certificate with which the proxy takes TLS from callers"},
    {ROW(listen_tls.key, RSP_TYPE_PATH), .sharing = RSP_SHARED, .initial = "",
     .help = "PEM file of its private key, if that is not in listen_tls.cert"},
    {ROW(listen_tls.client_ca, RSP_TYPE_PATH), .sharing = RSP_SHARED, .initial = "",
     .help = "PEM file of authorities. Callers then need a certificate from one of them"},

    {CHOICE(idempotency.keys, key_modes), .kept = true, .initial = "none",
     .help = "Who honours Idempotency-Key: no one, the dependency (send) or Respite (enforce)"},
    {ROW(idempotency.source, RSP_TYPE_KEY_SOURCE), .kept = true, .initial = "Idempotency-Key",
     .help = "The header that carries the key or, under enforce, a JSON pointer into the body"},
    {ROW(idempotency.methods, RSP_TYPE_METHODS), .kept = true, .initial = "POST,PATCH",
     .help = "The methods that keys apply to"},
    {CHOICE(idempotency.match, matches), .kept = true, .initial = "content",
     .help = "When a key's second request is the same: content ignores JSON's order and spacing "
             "and a multipart boundary, bytes does not, and key ignores the body"},
    {SWITCH(idempotency.required), .kept = true, .initial = "true",
     .help = "Under enforce, whether a request with one of those methods and no key is refused"},
    {TIMEOUT(idempotency.ttl), .kept = true, .initial = "24h", .help = "How long a stored answer is replayed"},
    {PAUSE(idempotency.wait), .kept = true, .initial = "0s",
     .help = "How long a duplicate waits for the answer to a key in flight before it gets 409"},
    {ROW(idempotency.scope, RSP_TYPE_HEADER_NAMES), .kept = true, .initial = "",
     .help = "Headers that name a tenant. Each tenant has keys of its own"},
    {ROW(idempotency.bind, RSP_TYPE_HEADER_NAMES), .kept = true, .initial = "Authorization,Cookie,X-Api-Key",
     .help = "Headers that must be as they were the first time for an answer to be replayed"},
    {SIZE(idempotency.max_body, 1), .kept = true, .initial = "10MiB",
     .help = "Under enforce, the largest request body accepted, and the largest answer stored"},

    {ROW(reconcile.url, RSP_TYPE_URL_TEMPLATE), .kept = true, .initial = "",
     .help = "Where to ask whether an unknown operation was applied, with {id} in its path or query"},
    {ROW(reconcile.id, RSP_TYPE_POINTER), .kept = true, .initial = "",
     .help = "JSON pointer to the {id} in the request's body. Without one, {id} is the key"},
    {ROW(reconcile.headers, RSP_TYPE_HEADERS), .kept = true, .initial = "",
     .help = "Headers to ask with, as \"Name: value\". They are never stored or shown"},
    {SWITCH(reconcile.replay), .kept = true, .initial = "false",
     .help = "Whether the query's own answer is what later duplicates get"},
    {STATUSES(reconcile.absent, 499), .kept = true, .initial = "",
     .help = "Statuses by which the query says that it was not applied"},
    {PAUSE(reconcile.settle), .kept = true, .initial = "1m",
     .help = "How long after the attempt an absent status is first believed"},
    {TIMEOUT(reconcile.interval), .kept = true, .initial = "1s",
     .help = "First pause between queries, which then back off to 10m"},

    {RATIO(fault.share, 0), .initial = "0%",
     .help = "Share of attempts into which the proxy injects a fault, for a rehearsal"},
    {PAUSE(fault.delay), .initial = "0s", .help = "How slow the dependency then seems to be"},
    {COUNT(fault.status, 408, 599), .zero = "none", .initial = "none",
     .help = "What it then seems to answer: 408, 429 or a 5xx"},
    {CHOICE(fault.lose, losses), .initial = "none",
     .help = "What a broken connection then loses: the request, or the answer to one that arrived"},
};
/* clang-format on */

const size_t rsp_setting_count = RSP_COUNT(rsp_settings);

_Static_assert(RSP_COUNT(rsp_settings) <= RSP_MAX_SETTINGS, "raise RSP_MAX_SETTINGS");

/* The columns are internet, stream and job; service is the table above. */
static const struct {
    const char *name;
    const char *values[3];
} preset_rows[] = {
    {"timeout.dns", {"5s", "5s", NULL}},    {"timeout.connect", {"5s", "5s", NULL}},
    {"timeout.tls", {"5s", "5s", NULL}},    {"timeout.headers", {NULL, "60s", NULL}},
    {"timeout.stall", {NULL, "60s", NULL}}, {"timeout.attempt", {"30s", "1h", "10m"}},
    {"backoff.base", {"1s", "1s", "1s"}},
};

const char *rsp_setting_preset(const rsp_setting *setting, rsp_preset preset)
{
    if (preset == RSP_PRESET_SERVICE)
        return NULL;
    for (size_t i = 0; i < RSP_COUNT(preset_rows); i++) {
        if (strcmp(preset_rows[i].name, setting->name) == 0)
            return preset_rows[i].values[preset - RSP_PRESET_INTERNET];
    }
    return NULL;
}

const rsp_setting *rsp_setting_find(const char *name, respite_error *error)
{
    for (size_t i = 0; i < rsp_setting_count; i++) {
        if (strcmp(rsp_settings[i].name, name) == 0)
            return &rsp_settings[i];
    }
    if (error) {
        rsp_nearest nearest = {.typed = name};
        for (size_t i = 0; i < rsp_setting_count; i++)
            rsp_nearest_offer(&nearest, rsp_settings[i].name);
        const char *close = rsp_nearest_if_close(&nearest);
        rsp_fail(error, RESPITE_ERROR_INVALID, "unknown setting %s%s%s%s",
                 rsp_quote(rsp_text_of(name)).text, close ? "; did you mean " : "",
                 close ? close : "", close ? "?" : "");
    }
    return NULL;
}
