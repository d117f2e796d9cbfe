/* Settings that are each valid, but not together. A message starts with the setting at fault. */
#include "base/libraries.h"
#include "policy/settings.h"

static bool backup_is_in_url(const respite_policy *policy)
{
    for (size_t i = 0; i < policy->backup.count; i++) {
        if (rsp_list_has(&policy->url, rsp_text_of(policy->backup.items[i])))
            return true;
    }
    return false;
}

static const char *connection_conflict(const respite_policy *policy)
{
    if (policy->tls.key && !policy->tls.cert)
        return "tls.key: needs tls.cert";
    if (policy->listen_tls.key && !policy->listen_tls.cert)
        return "listen_tls.key: needs listen_tls.cert";
    if (policy->listen_tls.client_ca && !policy->listen_tls.cert)
        return "listen_tls.client_ca: needs listen_tls.cert";
    if (policy->backup.count > 0 && policy->url.count == 0)
        return "backup: needs url";
    return backup_is_in_url(policy) ? "backup: an endpoint cannot also be in url" : NULL;
}

static const char *key_conflict(const respite_policy *policy)
{
    if (policy->idempotency.keys == RSP_KEYS_SEND && policy->idempotency.source[0] == '/')
        return "idempotency.source: under `keys: send` it must be the name of a header";
    if (policy->idempotency.keys != RSP_KEYS_NONE && policy->idempotency.methods.count == 0)
        return "idempotency.methods: with no method, keys would apply to nothing";
    return NULL;
}

static const char *fault_conflict(const respite_policy *policy)
{
    int64_t status = policy->fault.status;
    bool loses = policy->fault.lose != RSP_LOSE_NONE;
    if (status != 0 && status != 408 && status != 429 && status < 500)
        return "fault.status: must be 408, 429 or a 5xx";
    if (status != 0 && loses)
        return "fault.lose: an attempt cannot also have fault.status; set one of them to none";
    if (policy->fault.share > 0 && policy->fault.delay == 0 && status == 0 && !loses)
        return "fault.share: needs fault.delay, fault.status or fault.lose";
    return NULL;
}

static respite_code check_values(const respite_policy *policy, respite_error *error)
{
    const char *conflict = connection_conflict(policy);
    if (!conflict)
        conflict = key_conflict(policy);
    if (!conflict)
        conflict = fault_conflict(policy);
    if (conflict)
        return rsp_fail(error, RESPITE_ERROR_INVALID, "%s", conflict);
    if (policy->min_time_given && policy->retry.min_time >= policy->timeout.total)
        return rsp_fail(error, RESPITE_ERROR_INVALID,
                        "retry.min_time: %s would let no attempt start within timeout.total, %s",
                        rsp_show_duration(policy->retry.min_time).text,
                        rsp_show_duration(policy->timeout.total).text);
    return RESPITE_OK;
}

respite_code rsp_policy_check(const respite_policy *policy, respite_error *error)
{
    /* A policy that an outdated library made cannot even be read. */
    respite_code code = rsp_libraries_check(error);
    if (!code)
        code = check_values(policy, error);
    for (size_t i = 0; !code && i < policy->route_count; i++) {
        code = check_values(policy->routes[i].policy, error);
        if (code)
            rsp_error_context(error, "route %s", policy->routes[i].name);
    }
    return code;
}
