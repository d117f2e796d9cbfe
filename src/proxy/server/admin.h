/* The admin port: /metrics, /healthz and /status. It lives on the main thread's loop. */
#ifndef PROXY_SERVER_ADMIN_H
#define PROXY_SERVER_ADMIN_H

#include "proxy/admin/page.h"
#include "proxy/server/listener.h"

typedef struct proxy_admin proxy_admin;

/* Called for each request. */
typedef proxy_view (*proxy_viewer)(void *context);

/* NULL if memory ran out. */
proxy_admin *proxy_admin_new(proxy_loop *loop, proxy_viewer viewer, void *context);

/* Closes the listener that it had, and owns this one, which is listening. That may be NULL. */
void proxy_admin_listen(proxy_admin *admin, proxy_listener *listener);

/* NULL if it has none. */
proxy_listener *proxy_admin_listener(const proxy_admin *admin);

/*
 * Closes its listener, gives its connections a second to end, and then breaks the loop. free() it
 * once that has finished.
 */
void proxy_admin_finish(proxy_admin *admin);

/* At start: a proxy that is draining gives the address up when asked. Blocks for a second or two.
 */
void proxy_admin_ask_for_port(const rsp_address *address);

#endif
