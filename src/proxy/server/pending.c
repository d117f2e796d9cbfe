#include "proxy/server/pending.h"

#include "base/units.h"
#include "check/check.h"
#include "proxy/telemetry/log.h"

#include <stdlib.h>

static void warn_of_fault(const char *name, const rsp_route *route, int64_t share)
{
    proxy_log(
        "warning: %s%s%s: injecting a fault into %s of attempts, on purpose [" CHECK_FAULT_RULE "]",
        name, route ? ", route " : "", route ? route->shown : "", rsp_show_ratio(share).text);
}

/* `accept` can keep this from failing a check, but not from the log. */
static void warn_of_faults(const rsp_config_dependency *dependency)
{
    int64_t share = dependency->scope.policy->fault.share;
    if (share > 0)
        warn_of_fault(dependency->name, NULL, share);
    for (size_t i = 0; i < dependency->route_count; i++) {
        int64_t own = dependency->routes[i].scope.policy->fault.share;
        if (own > 0 && own != share)
            warn_of_fault(dependency->name, &dependency->routes[i], own);
    }
}

static respite_code log_findings(const respite_config *config, respite_error *error)
{
    check_report report;
    rsp_buffer line = {0};
    respite_code code = check_run(config, &report, error);
    for (size_t i = 0; code == RESPITE_OK && i < report.finding_count; i++) {
        if (strcmp(report.findings[i].rule, CHECK_FAULT_RULE) == 0)
            continue;
        rsp_buffer_clear(&line);
        check_describe(&report, &report.findings[i], &line);
        proxy_log("warning: %s", rsp_buffer_text(&line).data);
    }
    for (size_t i = 0; code == RESPITE_OK && i < config->dependency_count; i++) {
        if (config->dependencies[i].listen.kind != RSP_ADDRESS_NONE)
            warn_of_faults(&config->dependencies[i]);
    }
    rsp_buffer_free(&line);
    check_report_free(&report);
    return code;
}

/* Claims in flight belong to the ledger that is open, and keys must not be forgotten unawares. */
static respite_code vet_change(const respite_config *old, const respite_config *config,
                               respite_error *error)
{
    if (old->ledger && (!config->ledger || strcmp(old->ledger, config->ledger) != 0))
        return rsp_fail(error, RESPITE_ERROR_INVALID, "a change of `ledger` needs a restart");
    if (old->threads != config->threads)
        proxy_log("warning: the change of `threads` takes effect at the next start");
    return RESPITE_OK;
}

static void log_for_ledger(void *context, const char *line)
{
    (void)context;
    proxy_log("%s", line);
}

/* Each has a context of its own, so that no session resumes at a listener with other rules. */
static respite_code read_certificates(proxy_pending *pending, respite_error *error)
{
    const respite_config *config = pending->snapshot->config;
    pending->listen_tls = calloc(config->dependency_count, sizeof(proxy_tls *));
    if (!pending->listen_tls)
        return rsp_fail_memory(error);
    for (size_t i = 0; i < config->dependency_count; i++) {
        const rsp_config_dependency *dependency = &config->dependencies[i];
        const respite_policy *policy = dependency->scope.policy;
        if (dependency->listen.kind == RSP_ADDRESS_NONE || !policy->listen_tls.cert)
            continue;
        pending->listen_tls[i] = proxy_tls_for_listener(
            policy->listen_tls.cert, policy->listen_tls.key, policy->listen_tls.client_ca, error);
        if (!pending->listen_tls[i]) {
            rsp_error_context(error, "%s", dependency->name);
            return error->code;
        }
    }
    return RESPITE_OK;
}

respite_code proxy_pending_read(proxy_pending *pending, const proxy_snapshot *current,
                                const proxy_options *options, respite_error *error)
{
    *pending = (proxy_pending){0};
    respite_config *config = options->load(options->context, error);
    if (!config || rsp_config_check_servable(config, error) != RESPITE_OK ||
        (current && vet_change(current->config, config, error) != RESPITE_OK)) {
        respite_config_free(config);
        return error->code;
    }
    pending->snapshot = proxy_snapshot_new(config, current, error);
    if (!pending->snapshot)
        return error->code;
    if (read_certificates(pending, error) == RESPITE_OK &&
        log_findings(config, error) == RESPITE_OK)
        return RESPITE_OK;
    proxy_pending_discard(pending);
    return error->code;
}

respite_code proxy_pending_prepare(proxy_pending *pending, const proxy_snapshot *current,
                                   const proxy_options *options, respite_error *error)
{
    if (proxy_pending_read(pending, current, options, error) != RESPITE_OK)
        return error->code;
    const char *location = pending->snapshot->config->ledger;
    if (!location || (current && current->config->ledger) ||
        (pending->ledger = rsp_ledger_service_open(location, log_for_ledger, NULL, error)))
        return RESPITE_OK;
    proxy_pending_discard(pending);
    return error->code;
}

void proxy_pending_discard(proxy_pending *pending)
{
    for (size_t i = 0; pending->listen_tls && i < pending->snapshot->config->dependency_count; i++)
        proxy_tls_drop(pending->listen_tls[i]);
    free(pending->listen_tls);
    rsp_ledger_service_close(pending->ledger);
    proxy_snapshot_drop(pending->snapshot);
    *pending = (proxy_pending){0};
}
