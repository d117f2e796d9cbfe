/* `respite proxy --test`. It may run beside a proxy that is serving, so it leaves no trace. */
#include "proxy/server/server.h"

#include "proxy/server/bind.h"
#include "proxy/server/pending.h"
#include "proxy/telemetry/access_log.h"
#include "proxy/telemetry/tracer.h"

#include <errno.h>
#include <libgen.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

/* Why no socket could be made there, or NULL. One that is there may be a running proxy's. */
static const char *try_path(struct sockaddr_un local)
{
    struct stat file;
    if (lstat(local.sun_path, &file) == 0)
        return S_ISSOCK(file.st_mode) ? NULL : "a file that is no socket is there";
    return errno == ENOENT && access(dirname(local.sun_path), X_OK) == 0 ? NULL : strerror(errno);
}

static bool clash(const proxy_address *a, const proxy_address *b)
{
    return a->any.sa_family == b->any.sa_family && proxy_address_port(a) != 0 &&
           proxy_address_port(a) == proxy_address_port(b) &&
           (proxy_address_same_host(a, b) || proxy_address_is_wildcard(a) ||
            proxy_address_is_wildcard(b));
}

/* Fills in `tried[index]`, and compares it with those before it. */
static respite_code try_address(const rsp_address *address, const char *owner, proxy_address *tried,
                                size_t index, respite_error *error)
{
    if (address->kind == RSP_ADDRESS_NONE)
        return RESPITE_OK;
    respite_code code = proxy_resolve_listen(address, &tried[index], error);
    const char *why = address->kind == RSP_ADDRESS_UNIX ? try_path(tried[index].local) : NULL;
    for (size_t i = 0; code == RESPITE_OK && address->kind == RSP_ADDRESS_TCP && i < index; i++) {
        if (clash(&tried[index], &tried[i]))
            why = "`admin` or another `listen` has that port";
    }
    if (why)
        code = proxy_cannot_listen(error, address->shown, why);
    if (code != RESPITE_OK)
        rsp_error_context(error, "%s", owner);
    return code;
}

static respite_code try_config(const respite_config *config, respite_error *error)
{
    proxy_address *tried = calloc(config->dependency_count + 1, sizeof *tried);
    respite_code code =
        tried ? try_address(&config->admin, "admin", tried, 0, error) : rsp_fail_memory(error);
    for (size_t i = 0; tried && code == RESPITE_OK && i < config->dependency_count; i++) {
        const rsp_config_dependency *each = &config->dependencies[i];
        code = try_address(&each->listen, each->name, tried, i + 1, error);
    }
    free(tried);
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
