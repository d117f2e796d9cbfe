/* Gets an attempt a stream: an endpoint, its name's addresses in turn, and each phase's deadline.
 */
#ifndef PROXY_UPSTREAM_CONNECTOR_H
#define PROXY_UPSTREAM_CONNECTOR_H

#include "proxy/upstream/cluster.h"

/* As proxy_connector's connect(). */
void proxy_connect(proxy_cluster *cluster, proxy_caller *caller, const proxy_demand *demand);

#endif
