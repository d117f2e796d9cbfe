/* The admin port: /metrics, /healthz and /status. It lives on the main thread's loop. */
#ifndef PROXY_SERVER_ADMIN_H
#define PROXY_SERVER_ADMIN_H

#include "proxy/server/listener.h"
#include "proxy/server/status.h"

typedef struct proxy_admin proxy_admin;

/* Called for each request. */
typedef proxy_view (*proxy_viewer)(void *context);

/* NULL if memory ran out. */
proxy_admin *proxy_admin_new(proxy_loop *loop, proxy_viewer viewer, void *context);

/* Closes the listener that it had, and owns this one, which is listening. That may be NULL. */
void proxy_admin_listen(proxy_admin *admin, proxy_listener *listener);

/* Closes all its sockets. free() it once the loop has finished. */
void proxy_admin_close(proxy_admin *admin);

#endif
