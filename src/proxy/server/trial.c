/* `respite proxy --test`. It may run beside a proxy that is serving, so it leaves no trace. */
#include "proxy/server/server.h"

#include "proxy/server/bind.h"
#include "proxy/server/pending.h"
#include "proxy/telemetry/access_log.h"
#include "proxy/telemetry/tracer.h"

#include <errno.h>
#include <libgen.h>
#include <unistd.h>

static respite_code try_address(const rsp_address *address, const char *owner, respite_error *error)
{
    proxy_address resolved;
    if (address->kind == RSP_ADDRESS_NONE)
        return RESPITE_OK;
    respite_code code = proxy_resolve_listen(address, &resolved, error);
    if (code == RESPITE_OK && address->kind == RSP_ADDRESS_UNIX &&
        access(dirname(resolved.local.sun_path), X_OK) != 0)
        code = rsp_fail(error, RESPITE_ERROR_SYSTEM, "cannot listen on %s: %s", address->shown,
                        strerror(errno));
    if (code != RESPITE_OK)
        rsp_error_context(error, "%s", owner);
    return code;
}

static respite_code try_config(const respite_config *config, respite_error *error)
{
    respite_code code = try_address(&config->admin, "admin", error);
    for (size_t i = 0; code == RESPITE_OK && i < config->dependency_count; i++)
        code = try_address(&config->dependencies[i].listen, config->dependencies[i].name, error);
    if (code == RESPITE_OK && config->ledger)
        code = rsp_ledger_service_check(config->ledger, error);
    return code;
}

respite_code proxy_try(const proxy_options *options, respite_error *error)
{
    proxy_tracer *tracer = NULL;
    proxy_pending pending;
    if ((options->access_log && proxy_access_log_try(options->access_log, error) != RESPITE_OK) ||
        proxy_tracer_open(&tracer, error) != RESPITE_OK)
        return error->code;
    proxy_tracer_close(tracer);
    if (proxy_pending_read(&pending, NULL, options, error) != RESPITE_OK)
        return error->code;
    respite_code code = try_config(pending.snapshot->config, error);
    proxy_pending_discard(&pending);
    return code;
}
