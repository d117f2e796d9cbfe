/* The words that stand for the engine's enumerations in metrics, headers and JSON. */
#include "base/text.h"

#include <respite/respite.h>

static const char *name_at(const char *const *names, size_t count, unsigned index)
{
    return index < count ? names[index] : "invalid";
}

const char *respite_version(void)
{
    return RESPITE_VERSION;
}

const char *respite_outcome_name(respite_outcome outcome)
{
    static const char *const names[] = {"failed", "succeeded", "unknown"};
    return name_at(names, RSP_COUNT(names), outcome);
}

const char *respite_reason_name(respite_reason reason)
{
    static const char *const names[] = {
        "ok",          "cancelled", "not_retryable", "unsafe", "told_not_to", "attempts",
        "retry_after", "deadline",  "breaker",       "budget", "overload",    "ledger",
    };
    return name_at(names, RSP_COUNT(names), reason);
}

const char *respite_failure_name(respite_failure failure)
{
    static const char *const names[] = {"none",   "dns",  "connect", "tls",
                                        "status", "send", "headers", "body"};
    return name_at(names, RSP_COUNT(names), failure);
}

const char *respite_breaker_state_name(respite_breaker_state state)
{
    static const char *const names[] = {"closed", "open", "half_open"};
    return name_at(names, RSP_COUNT(names), state);
}
