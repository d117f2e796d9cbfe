/* Makes status queries, each with the timeouts, TLS settings and headers of its record's route. */
#ifndef PROXY_KEEPER_INQUIRER_H
#define PROXY_KEEPER_INQUIRER_H

#include <respite/curl.h>
#include <respite/ledger.h>

typedef struct proxy_inquirer proxy_inquirer;

/* `canceller` is borrowed, and may be NULL. NULL if memory ran out. */
proxy_inquirer *proxy_inquirer_new(respite_canceller *canceller);

/* Accepts NULL. */
void proxy_inquirer_free(proxy_inquirer *inquirer);

/* Whether a policy has anything to do with reconciliation. */
bool proxy_inquirer_wants(const respite_policy *policy);

/* Copies a policy. `prefix` may be NULL; with `dependency` NULL it serves where no other does. */
respite_code proxy_inquirer_add(proxy_inquirer *inquirer, const char *dependency,
                                const char *prefix, const respite_policy *policy,
                                respite_error *error);

/* The policy that suits a record best, or NULL if none was added for it. */
const respite_policy *proxy_inquirer_policy(const proxy_inquirer *inquirer,
                                            const respite_record *record);

/* A respite_reconciler's `fetch`, whose context is an inquirer. Thread-safe. */
void proxy_inquirer_fetch(const respite_record *record, respite_inquiry *inquiry, void *context);

#endif
