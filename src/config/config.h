/* A whole configuration. Once loaded it is only read, so threads may share it. */
#ifndef RSP_CONFIG_CONFIG_H
#define RSP_CONFIG_CONFIG_H

#include "config/address.h"
#include "config/delay.h"

#include <respite/config.h>

#define RSP_MAX_POLICIES 200000 /* dependencies and routes together */
#define RSP_MAX_ROUTES 1000     /* of one dependency */
#define RSP_MAX_NAME 255

/* Something that the file states for `check` or `sim`. */
typedef struct rsp_fact {
    int64_t value; /* 0 if it is not stated */
    unsigned line;
} rsp_fact;

typedef struct rsp_facts {
    rsp_fact caller_deadline, server_timeout, server_idle; /* durations */
    rsp_fact rate, capacity;                               /* calls a second, in millionths */
    rsp_fact workers;
    rsp_delay latency;
    unsigned latency_line; /* 0 if it is not stated */
} rsp_facts;

/* What holds for a dependency or a route, with all that it inherits. */
typedef struct rsp_scope {
    respite_policy *policy;
    rsp_origins origins;
    rsp_facts facts;
    rsp_list accept;      /* the rules of `check` that it waives; `check` knows which exist */
    unsigned accept_line; /* where the innermost `accept` is */
    unsigned line;        /* where the dependency or route begins; 0 with no file */
    size_t weight;        /* roughly the bytes that it holds from the file */
} rsp_scope;

/* The rule, its strings and its policy belong to the dependency's policy. */
typedef struct rsp_route {
    rsp_scope scope;
    const rsp_route_rule *rule;
    const char *prefix, *shown; /* the rule's prefix and name */
} rsp_route;

/* One name under `calls`. */
typedef struct rsp_callee {
    size_t index; /* among the configuration's dependencies */
    unsigned line;
} rsp_callee;

typedef struct rsp_config_dependency {
    char *name; /* UTF-8, with no control characters */
    rsp_scope scope;
    rsp_address listen; /* with none, the proxy does not serve it */
    rsp_route *routes;
    size_t route_count;
    rsp_callee *calls;
    size_t call_count;
    bool enforces; /* it or one of its routes has `keys: enforce` */
} rsp_config_dependency;

struct respite_config {
    char *path; /* as it was given; NULL with no file */
    rsp_address admin;
    char *ledger;                        /* a path or a URL, which may hold a password; or NULL */
    int64_t threads;                     /* 0: one for each CPU that the process may use */
    respite_time drain;                  /* 30s */
    int64_t max_connections;             /* from callers, over all listeners: 20,000 */
    int64_t max_buffered;                /* bytes of bodies held at once, over all calls: 256MiB */
    rsp_config_dependency *dependencies; /* in the file's order; at least one */
    size_t dependency_count;
    rsp_config_dependency **by_name;
};

/*
 * Each returns NULL on failure; respite_config_free() frees the result. `flags` may be NULL. What
 * was given in it is laid over every dependency and route.
 */
respite_config *rsp_config_load(const char *path, const respite_policy *flags,
                                respite_error *error);
respite_config *rsp_config_parse(const char *name, rsp_text text, const respite_policy *flags,
                                 respite_error *error);
respite_config *rsp_config_read(const rsp_entry *root, const respite_policy *flags,
                                respite_error *error);

/* One dependency and no file, for --listen and --to. `to` is a URL, or several joined by commas. */
respite_config *rsp_config_single(const char *name, const char *listen, const char *to,
                                  const respite_policy *flags, respite_error *error);

/*
 * Sets admin, ledger, threads, drain, max_connections or max_buffered from a flag, before the
 * configuration is shared. A NULL value changes nothing.
 */
respite_code rsp_config_set(respite_config *config, const char *key, const char *value,
                            respite_error *error);

/*
 * Refuses what the proxy could not serve: nothing to listen on, `listen` without `url`, one address
 * used twice, a `url` that is its own `listen`, or `enforce` without a ledger.
 */
respite_code rsp_config_check_servable(const respite_config *config, respite_error *error);

/* Why the proxy would refuse a dependency. `dependency` is NULL if it would refuse none. */
typedef struct rsp_unservable {
    const rsp_config_dependency *dependency;
    unsigned line;
    respite_error why;
} rsp_unservable;

/* Fails only if memory runs out. */
respite_code rsp_config_find_unservable(const respite_config *config, rsp_unservable *found);

/* Returns NULL for an unknown name, with an error that suggests a close one. */
const rsp_config_dependency *rsp_config_find(const respite_config *config, const char *name,
                                             respite_error *error);

/* The end of a message about a dependency that is not there: a close name, or nothing. */
typedef struct rsp_suggestion {
    char text[RSP_MAX_NAME + sizeof "; did you mean \"\"?"];
} rsp_suggestion;

rsp_suggestion rsp_config_suggest(const respite_config *config, const char *typed);

/* The line that set a setting for this scope, or 0 if it is a default or came from a flag. */
unsigned rsp_scope_line(const rsp_scope *scope, const char *setting);

#endif
