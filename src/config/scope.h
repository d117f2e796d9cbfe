/* Scopes in layers: defaults, then a dependency, then a route, with flags over each. */
#ifndef RSP_CONFIG_SCOPE_H
#define RSP_CONFIG_SCOPE_H

#include "config/config.h"

#define RSP_FACT_KEYS                                                                              \
    "caller_deadline", "server_timeout", "server_idle", "rate", "workers", "capacity", "latency",  \
        "accept"

/* What the reading of one file's scopes shares. */
typedef struct rsp_layering {
    const respite_policy *flags; /* or NULL */
    respite_error *error;
    size_t count;  /* of scopes so far */
    size_t copied; /* bytes that they hold */
} rsp_layering;

/*
 * Makes `scope` of `parent`, the settings and facts in `entry`, and the flags. `parent` is NULL for
 * the outermost. The caller frees scope->policy and scope->accept, after a failure too.
 */
respite_code rsp_scope_read(rsp_layering *layering, const rsp_scope *parent, const rsp_entry *entry,
                            rsp_apply_options options, rsp_scope *scope);

#endif
