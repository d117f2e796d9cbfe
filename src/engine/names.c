/* The words that stand for the engine's enumerations in metrics, headers and JSON. */
#include "engine/dependency.h"

#define INVALID "invalid"

static const char *name_at(const char *const *names, size_t count, unsigned index)
{
    return index < count ? names[index] : INVALID;
}

bool rsp_is_name(const char *name)
{
    return strcmp(name, INVALID) != 0;
}

const char *respite_version(void)
{
    return RESPITE_VERSION;
}

const char *respite_outcome_name(respite_outcome outcome)
{
    static const char *const names[] = {"failed", "succeeded", "unknown"};
    _Static_assert(RSP_COUNT(names) <= RSP_OUTCOME_ROOM, "the counters need more room");
    return name_at(names, RSP_COUNT(names), outcome);
}

const char *respite_reason_name(respite_reason reason)
{
    static const char *const names[] = {
        "ok",          "cancelled", "not_retryable", "unsafe", "told_not_to", "attempts",
        "retry_after", "deadline",  "breaker",       "budget", "overload",    "ledger",
    };
    _Static_assert(RSP_COUNT(names) <= RSP_REASON_ROOM, "the counters need more room");
    return name_at(names, RSP_COUNT(names), reason);
}

const char *respite_failure_name(respite_failure failure)
{
    static const char *const names[] = {"none",   "dns",  "connect", "tls",
                                        "status", "send", "headers", "body"};
    _Static_assert(RSP_COUNT(names) <= RSP_RESULT_CANCELLED, "the counters need more room");
    return name_at(names, RSP_COUNT(names), failure);
}

const char *respite_breaker_state_name(respite_breaker_state state)
{
    static const char *const names[] = {"closed", "open", "half_open"};
    return name_at(names, RSP_COUNT(names), state);
}

const char *respite_refusal_name(respite_refusal refusal)
{
    static const char *const names[] = {"none",     "breaker", "concurrency",
                                        "adaptive", "rate",    "retry_after"};
    _Static_assert(RSP_COUNT(names) <= RSP_REFUSAL_ROOM, "the counters need more room");
    return name_at(names, RSP_COUNT(names), refusal);
}

const char *rsp_refusal_text(respite_refusal refusal)
{
    static const char *const texts[] = {
        [RESPITE_REFUSAL_NONE] = "nothing is being refused",
        [RESPITE_REFUSAL_BREAKER] = "the breaker is open",
        [RESPITE_REFUSAL_CONCURRENCY] = "too many attempts are in flight (limit.concurrency)",
        [RESPITE_REFUSAL_ADAPTIVE] = "the dependency is overloaded (limit.adaptive)",
        [RESPITE_REFUSAL_RATE] = "calls are coming too fast (limit.rate)",
        [RESPITE_REFUSAL_RETRY_AFTER] = "the dependency asked every call to wait (limit.rate)",
    };
    return name_at(texts, RSP_COUNT(texts), refusal);
}
