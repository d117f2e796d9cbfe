#include "proxy/server/pending.h"

#include "check/check.h"
#include "proxy/telemetry/log.h"

static void log_findings(const respite_config *config)
{
    check_report report;
    rsp_buffer line = {0};
    if (check_run(config, &report, NULL) == RESPITE_OK) {
        for (size_t i = 0; i < report.finding_count; i++) {
            rsp_buffer_clear(&line);
            check_describe(&report, &report.findings[i], &line);
            proxy_log("warning: %s", rsp_buffer_text(&line).data);
        }
    }
    rsp_buffer_free(&line);
    check_report_free(&report);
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

respite_code proxy_pending_prepare(proxy_pending *pending, const proxy_snapshot *current,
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
    log_findings(config);
    if (config->ledger && !(current && current->config->ledger) &&
        !(pending->ledger = rsp_ledger_service_open(config->ledger, log_for_ledger, NULL, error))) {
        proxy_pending_discard(pending);
        return error->code;
    }
    return RESPITE_OK;
}

void proxy_pending_discard(proxy_pending *pending)
{
    rsp_ledger_service_close(pending->ledger);
    proxy_snapshot_drop(pending->snapshot);
    *pending = (proxy_pending){0};
}
