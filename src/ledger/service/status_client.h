/*
 * Makes status queries through the engine, each with the timeouts, TLS settings and headers of its
 * record's route, and as under `limit.rate: auto`.
 */
#ifndef RSP_LEDGER_SERVICE_STATUS_CLIENT_H
#define RSP_LEDGER_SERVICE_STATUS_CLIENT_H

#include <respite/curl.h>
#include <respite/ledger.h>

typedef struct rsp_status_client rsp_status_client;

/* `canceller` is borrowed, and may be NULL. NULL if memory ran out. */
rsp_status_client *rsp_status_client_new(respite_canceller *canceller);

/* Accepts NULL. */
void rsp_status_client_free(rsp_status_client *client);

/* Whether a policy has anything to do with reconciliation. */
bool rsp_status_client_wants(const respite_policy *policy);

/* Copies a policy. `prefix` may be NULL. */
respite_code rsp_status_client_add(rsp_status_client *client, const char *dependency,
                                   const char *prefix, const respite_policy *policy,
                                   respite_error *error);

/* The policy that suits a record best, or NULL if none was added for it. */
const respite_policy *rsp_status_client_policy(const rsp_status_client *client,
                                               const respite_record *record);

/* A respite_reconciler's `fetch`, whose context is a client. Thread-safe. */
void rsp_status_client_fetch(const respite_record *record, respite_inquiry *inquiry, void *context);

#endif
