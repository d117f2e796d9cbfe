/* Puts a configuration in force, at start and at each reload: all of it, or none. */
#ifndef PROXY_SERVER_DEPLOYMENT_H
#define PROXY_SERVER_DEPLOYMENT_H

#include "proxy/server/acceptor.h"
#include "proxy/server/admin.h"
#include "proxy/server/pending.h"
#include "proxy/server/upgrade.h"

/* Set the first part, which it borrows. */
typedef struct proxy_deployment {
    proxy_loop *loop;
    proxy_shared *shared;
    proxy_acceptor *acceptor;
    proxy_inherited *inherited;
    proxy_admin *admin;

    proxy_snapshot *snapshot;   /* in force; NULL before the first */
    proxy_listener **listeners; /* one or NULL for each of its dependencies; NULL once closed */
} proxy_deployment;

/* Uses `pending` up, whether or not it succeeds. The first also starts the workers. */
respite_code proxy_deploy(proxy_deployment *deployment, proxy_pending *pending,
                          respite_error *error);

/* All but the admin port's. */
void proxy_deployment_close_listeners(proxy_deployment *deployment);

/* Offers every listening socket to a successor. */
void proxy_deployment_offer(const proxy_deployment *deployment, proxy_upgrade *upgrade);

/* Says whether another proxy serves them too, and so will once they are closed here. */
void proxy_deployment_share(proxy_deployment *deployment, bool is_shared);

#endif
