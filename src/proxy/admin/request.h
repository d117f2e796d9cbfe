/* One request to the admin port, and its answer. */
#ifndef PROXY_ADMIN_REQUEST_H
#define PROXY_ADMIN_REQUEST_H

#include "proxy/admin/page.h"
#include "proxy/connection/inbound.h"

/* By this header a new proxy asks one that is draining to give up the port. */
#define PROXY_HEADER_SUCCESSOR "Respite-Successor"

/* How long a connection may stand still. */
#define PROXY_ADMIN_TIMEOUT (10 * RESPITE_SECOND)

/* What a port's requests share. Start from zero, set the first part, and TAILQ_INIT `waiting`. */
typedef struct proxy_admin_requests {
    proxy_loop *loop;
    proxy_view (*view)(struct proxy_admin_requests *requests);
    void (*yield)(struct proxy_admin_requests *requests);

    /* They take turns at one job, which leaves the loop's other threads to reloads and hashing. */
    TAILQ_HEAD(, proxy_admin_request) waiting;
    struct proxy_admin_request *writing;
    proxy_job job;
} proxy_admin_requests;

/* As proxy_handler's open(). `*active` is set to the time whenever the answer moves on. */
proxy_upstream *proxy_admin_request_open(proxy_admin_requests *requests, proxy_inbound *connection,
                                         respite_time *active, proxy_caller *caller);

#endif
