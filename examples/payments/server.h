/* The HTTP server: it gathers each request, finds its handler, and keeps to its deadline. */
#ifndef PAYMENTS_SERVER_H
#define PAYMENTS_SERVER_H

#include "faults.h"
#include "pool.h"

#include <microhttpd.h>

typedef struct service {
    pool *pool;
    faults faults;
} service;

/* Takes over the listening socket. NULL on failure; MHD_stop_daemon() ends it. */
struct MHD_Daemon *server_start(service *app, int listener);

#endif
