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
#define SWITCH(member) ROW(member, RSP_TYPE_BOOL)

static const char *const presets[] = {"service", "internet", "stream", "job", NULL};
static const char *const jitters[] = {"full", "equal", "decorrelated", "none", NULL};
static const char *const key_modes[] = {"none", "send", "enforce", NULL};

/* clang-format off */
const rsp_setting rsp_settings[] = {
    {CHOICE(preset, presets), .initial = "service",
     .help = "A set of defaults. Any setting that is given overrides it"},
    {ROW(url, RSP_TYPE_URLS), .shared = true, .initial = "",
     .help = "Where the dependency is: one or more of http://HOST, https://HOST and unix:PATH"},
    {SWITCH(preserve_host), .initial = "false",
     .help = "The proxy forwards the caller's Host header instead of the endpoint's"},

    {TIMEOUT(timeout.queue), .initial = "100ms",
     .help = "Longest wait for a slot under limit.concurrency"},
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

    {PAUSE(backoff.base), .initial = "100ms", .help = "Ceiling of the first sleep"},
    {PAUSE(backoff.cap), .initial = "20s", .help = "Ceiling of every sleep"},
    {ROW(backoff.multiplier, RSP_TYPE_FACTOR), .min = RSP_ONE, .max = 100 * RSP_ONE, .initial = "2",
     .help = "How much the ceiling grows from one sleep to the next"},
    {CHOICE(backoff.jitter, jitters), .initial = "full", .help = "How a sleep is drawn"},

    {SWITCH(budget.enabled), .shared = true, .initial = "true",
     .help = "Whether retries are rationed"},
    {RATIO(budget.ratio, 0), .shared = true, .initial = "10%",
     .help = "Retries earned by each healthy answer"},
    {TIMEOUT(budget.window), .shared = true, .initial = "10s",
     .help = "How long answers and retries count"},
    {COUNT(budget.min, 0, MOST), .shared = true, .initial = "10",
     .help = "Retries in a window that need not be earned"},

    {SWITCH(breaker.enabled), .shared = true, .initial = "true",
     .help = "Whether calls stop while the dependency is failing"},
    {RATIO(breaker.failure_ratio, 1), .shared = true, .initial = "50%",
     .help = "Share of failed attempts at which the breaker opens"},
    {COUNT(breaker.min_attempts, 1, MOST), .shared = true, .initial = "20",
     .help = "Fewest attempts in the window that it will judge by"},
    {TIMEOUT(breaker.window), .shared = true, .initial = "10s",
     .help = "How long an attempt counts"},
    {TIMEOUT(breaker.open), .shared = true, .initial = "5s",
     .help = "How long it stays open, give or take 20%"},
    {COUNT(breaker.probes, 1, RSP_MAX_PROBES), .shared = true, .initial = "3",
     .help = "Trial attempts that must all succeed before it closes"},

    {COUNT(limit.concurrency, 1, MOST), .shared = true, .initial = "1024",
     .help = "Most attempts in flight at once"},
    {COUNT(limit.queue, 0, MOST), .shared = true, .initial = "1024",
     .help = "Most calls that wait for a slot at once"},
    {COUNT(limit.idle_connections, 0, MOST), .shared = true, .initial = "32",
     .help = "Unused connections kept for each endpoint. Any more close after a second"},

    {ROW(hedge.after, RSP_TYPE_HEDGE), .min = RESPITE_MILLISECOND, .max = LONGEST, .initial = "off",
     .help = "When a GET or HEAD with no answer gets a second attempt: a duration, or a percentile "
             "of recent answers such as p95, once there are 100"},

    {ROW(tls.ca, RSP_TYPE_PATH), .shared = true, .initial = "",
     .help = "PEM file of the authorities to trust instead of the system's"},
    {ROW(tls.cert, RSP_TYPE_PATH), .shared = true, .initial = "",
     .help = "PEM file of the client certificate"},
    {ROW(tls.key, RSP_TYPE_PATH), .shared = true, .initial = "",
     .help = "PEM file of its private key, if that is not in tls.cert"},
    {SWITCH(tls.verify), .shared = true, .initial = "true",
     .help = "Whether the dependency's certificate and name are checked"},

    {CHOICE(idempotency.keys, key_modes), .initial = "none",
     .help = "Who honours Idempotency-Key: no one, the dependency (send) or Respite (enforce)"},
    {SWITCH(idempotency.required), .initial = "true",
     .help = "Under enforce, whether a POST or PATCH without a key is refused"},
    {TIMEOUT(idempotency.ttl), .initial = "24h", .help = "How long a stored answer is replayed"},
    {PAUSE(idempotency.wait), .initial = "0s",
     .help = "How long a duplicate waits for the answer to a key in flight before it gets 409"},
    {ROW(idempotency.scope, RSP_TYPE_HEADER_NAMES), .initial = "",
     .help = "Headers that name a tenant. Each tenant has keys of its own"},
    {ROW(idempotency.bind, RSP_TYPE_HEADER_NAMES), .initial = "Authorization,Cookie,X-Api-Key",
     .help = "Headers that must be as they were the first time for an answer to be replayed"},
    {SIZE(idempotency.max_body, 1), .initial = "10MiB",
     .help = "Under enforce, the largest request body accepted, and the largest answer stored"},

    {ROW(reconcile.url, RSP_TYPE_URL_TEMPLATE), .initial = "",
     .help = "Where to ask whether an unknown operation was applied, with {id} in its path or query"},
    {ROW(reconcile.id, RSP_TYPE_POINTER), .initial = "",
     .help = "JSON pointer to the {id} in the request's body. Without one, {id} is the key"},
    {ROW(reconcile.headers, RSP_TYPE_HEADERS), .initial = "",
     .help = "Headers to ask with, as \"Name: value\". They are never stored or shown"},
    {SWITCH(reconcile.replay), .initial = "false",
     .help = "Whether the query's own answer is what later duplicates get"},
    {STATUSES(reconcile.absent, 499), .initial = "",
     .help = "Statuses by which the query says that it was not applied"},
    {PAUSE(reconcile.settle), .initial = "1m",
     .help = "How long after the attempt an absent status is first believed"},
    {TIMEOUT(reconcile.interval), .initial = "1s",
     .help = "First pause between queries, which then back off to 10m"},
};
/* clang-format on */

const size_t rsp_setting_count = RSP_COUNT(rsp_settings);

_Static_assert(RSP_COUNT(rsp_settings) <= RSP_MAX_SETTINGS, "widen a policy's `given`");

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
        rsp_fail(error, RESPITE_ERROR_INVALID, "unknown setting %s; did you mean %s?",
                 rsp_quote(rsp_text_of(name)).text, nearest.best);
    }
    return NULL;
}
