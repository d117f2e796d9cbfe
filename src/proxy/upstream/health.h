/*
 * Asks one address for health.path at each health.interval, and tells the engine how it went. It
 * has a connection of its own, so calls neither hide a failure from it nor wait behind it.
 */
#ifndef PROXY_UPSTREAM_HEALTH_H
#define PROXY_UPSTREAM_HEALTH_H

#include "proxy/upstream/pool.h"

typedef struct proxy_health_check proxy_health_check;

/* The first check is made at once. NULL if memory ran out. */
proxy_health_check *proxy_health_check_new(const proxy_peer *peer);

/* Accepts NULL. */
void proxy_health_check_free(proxy_health_check *check);

#endif
