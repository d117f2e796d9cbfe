/* Puts a configuration in force, at start and at each reload: all of it, or none. */
#ifndef PROXY_SERVER_DEPLOYMENT_H
#define PROXY_SERVER_DEPLOYMENT_H

#include "proxy/server/acceptor.h"
#include "proxy/server/admin.h"
#include "proxy/server/server.h"

typedef struct proxy_deployment {
    proxy_loop loop;
    proxy_shared commons;
    proxy_acceptor porch;
    proxy_registry registry;
    proxy_generation *generation; /* in force; NULL before the first */
    proxy_door **doors;           /* one for each of its dependencies, or NULL */
    proxy_admin *admin;
    proxy_listener admin_listener;
    proxy_viewer viewer; /* gets the deployment as its context */
} proxy_deployment;

/* What can be made ready without touching the proxy that is running. */
typedef struct proxy_pending {
    proxy_generation *generation;
    rsp_ledger_service *keeper; /* if this is the first configuration to name a ledger */
} proxy_pending;

/* Reads files and may reach the ledger, so it may block. One draft at a time, on any thread. */
respite_code proxy_pending_prepare(proxy_pending *draft, proxy_deployment *deployment,
                                   const proxy_options *options, respite_error *error);
void proxy_pending_discard(proxy_pending *draft);

/* Uses the draft up, whether or not it succeeds. */
respite_code proxy_deploy(proxy_deployment *deployment, proxy_pending *draft, respite_error *error);

void proxy_deployment_close_doors(proxy_deployment *deployment);
void proxy_deployment_close_admin(proxy_deployment *deployment);

#endif
