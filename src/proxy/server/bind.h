/* A socket bound to an address of the configuration. */
#ifndef PROXY_SERVER_BIND_H
#define PROXY_SERVER_BIND_H

#include "config/address.h"
#include "proxy/server/inherited.h"

#include <sys/types.h>

typedef struct proxy_bound {
    int fd;
    proxy_socket_kind kind;
    bool is_shared;  /* with another process, which its file and waiting callers are left to */
    char shown[160]; /* with the port that the system chose, if it did */
    char *path;      /* of a Unix socket's file */
    ino_t inode;     /* of that file, which a successor may have replaced */
} proxy_bound;

/* It may look a name up, and so block. */
respite_code proxy_resolve_listen(const rsp_address *address, proxy_address *resolved,
                                  respite_error *error);

/*
 * Takes an inherited socket or else binds one, which does not listen yet. `owner` is as for
 * proxy_inherited_take(). A failure leaves nothing to free.
 */
respite_code proxy_bind(proxy_bound *bound, const rsp_address *address, const char *owner,
                        proxy_inherited *inherited, respite_error *error);

respite_code proxy_bound_listen(const proxy_bound *bound, respite_error *error);

/* Removes a Unix socket's file, unless it is shared. Closing `fd` is for whoever took it. */
void proxy_bound_forget(proxy_bound *bound);

/* Fills in `error`, and returns its code. */
respite_code proxy_cannot_listen(respite_error *error, const char *shown, const char *why);

#endif
