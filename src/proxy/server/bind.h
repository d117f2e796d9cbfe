/* A socket bound to an address of the configuration. */
#ifndef PROXY_SERVER_BIND_H
#define PROXY_SERVER_BIND_H

#include "config/address.h"

#include <sys/types.h>

typedef struct proxy_bound {
    int fd;
    char shown[160]; /* with the port that the system chose, if it did */
    char *path;      /* of a Unix socket's file */
    ino_t inode;     /* of that file, which a successor may have replaced */
} proxy_bound;

/* It does not listen yet. A failure leaves nothing to free. */
respite_code proxy_bind(proxy_bound *bound, const rsp_address *address, respite_error *error);

respite_code proxy_bound_listen(const proxy_bound *bound, respite_error *error);

/* Removes a Unix socket's file. Closing `fd` is for whoever took it. */
void proxy_bound_forget(proxy_bound *bound);

#endif
