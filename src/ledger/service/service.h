/*
 * The ledger as a long-running server uses it. Claims and settlements are handed over without
 * waiting, and its own threads commit them in groups, reconcile, purge and count. It knows no event
 * loop: whoever hands over a ticket is woken through it, and keeps the time. Thread-safe.
 */
#ifndef RSP_LEDGER_SERVICE_SERVICE_H
#define RSP_LEDGER_SERVICE_SERVICE_H

#include "ledger/batcher.h"

struct json_t;

typedef struct rsp_ledger_service rsp_ledger_service;

/* Takes one line, without a newline. It runs on any thread. */
typedef void (*rsp_ledger_service_log)(void *context, const char *line);

/* Whether `location` has the form of a ledger's. It touches neither file nor server. */
respite_code rsp_ledger_service_check(const char *location, respite_error *error);

/*
 * Opens the ledger, creating it if need be, and starts the threads. NULL on failure. A PostgreSQL
 * server that cannot be reached is no failure: the service is down until it can be.
 */
rsp_ledger_service *rsp_ledger_service_open(const char *location, rsp_ledger_service_log log,
                                            void *context, respite_error *error);

/* A policy in force. List each dependency's own, with no prefix, and that of each route. */
typedef struct rsp_ledger_service_route {
    respite_dependency *dependency;
    const char *prefix;
    const respite_policy *policy;
} rsp_ledger_service_route;

/*
 * Says whose records to reconcile and count: at start, and at each reload. Prefixes and policies
 * are copied; the dependencies are borrowed until the next success, or until closing. It does not
 * wait for the ledger. A failure keeps the old set.
 */
respite_code rsp_ledger_service_configure(rsp_ledger_service *service,
                                          const rsp_ledger_service_route *routes, size_t count,
                                          respite_error *error);

/* Whether the ledger has been reached, and nothing has failed since. It does not wait. */
bool rsp_ledger_service_is_up(rsp_ledger_service *service);

/*
 * For /status, from any thread, without waiting for the ledger. A new reference, or NULL:
 *   {"name", "reachable", "error", "unwritten", "unknown",
 *    "oldest_unknown": [{"dependency", "scope", "key", "age_ms", "queries"}]}
 */
struct json_t *rsp_ledger_service_status(rsp_ledger_service *service);

/* Where claims are submitted. It lives as long as the service. */
rsp_batcher *rsp_ledger_service_batcher(rsp_ledger_service *service);

/* Takes note of what a ticket came back with: a failure is logged, and shows in the status. */
void rsp_ledger_service_observe(rsp_ledger_service *service, const rsp_admission *admission);

/*
 * Once no ticket is out and no replay is held: tries for a few seconds at most to write what is
 * still owed, logs what it could not, and frees the service. Accepts NULL.
 */
void rsp_ledger_service_close(rsp_ledger_service *service);

#endif
