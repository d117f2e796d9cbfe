/* The admin port: a small, bounded HTTP server for /metrics, /healthz and /status. */
#ifndef PROXY_SERVER_ADMIN_H
#define PROXY_SERVER_ADMIN_H

#include "proxy/server/status.h"

#include <uv.h>

typedef struct proxy_admin proxy_admin;

/* Runs on the loop's thread for each request. What it returns is not used after that callback. */
typedef proxy_view (*proxy_viewer)(void *context);

/*
 * Serves `listener`, a bound TCP or Unix socket, which it owns from now on, even if it fails and
 * returns NULL. Call this and proxy_admin_stop() on the loop's thread. SIGPIPE must be ignored.
 */
proxy_admin *proxy_admin_start(uv_loop_t *loop, int listener, proxy_viewer viewer, void *context,
                               respite_error *error);

/* Closes all its sockets, and views no more. It is freed as the loop runs on. Accepts NULL. */
void proxy_admin_stop(proxy_admin *admin);

#endif
