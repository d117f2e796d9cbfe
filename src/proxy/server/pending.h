/* The slow half of a start or a reload: the file, its findings, certificates and the ledger. */
#ifndef PROXY_SERVER_PENDING_H
#define PROXY_SERVER_PENDING_H

#include "ledger/service/service.h"
#include "proxy/server/server.h"
#include "proxy/upstream/snapshot.h"

/* What can be made ready without touching the proxy that is running. */
typedef struct proxy_pending {
    proxy_snapshot *snapshot;
    proxy_tls **listen_tls;     /* for each of its dependencies, or NULL for a plain one */
    rsp_ledger_service *ledger; /* if this is the first configuration to name one */
} proxy_pending;

/* These may block, and may run on any thread. `current` is the snapshot in force, or NULL. */
respite_code proxy_pending_prepare(proxy_pending *pending, const proxy_snapshot *current,
                                   const proxy_options *options, respite_error *error);

/* The same, but for opening the ledger. */
respite_code proxy_pending_read(proxy_pending *pending, const proxy_snapshot *current,
                                const proxy_options *options, respite_error *error);

void proxy_pending_discard(proxy_pending *pending);

#endif
