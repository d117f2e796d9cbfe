/*
 * An injected fault (fault.*): an upstream that stands between an attempt and the pool. It always
 * gets a real connection first, so that endpoints are chosen and blamed as for the real thing. It
 * answers for the dependency only if none of the request was sent, so no verdict turns false.
 */
#ifndef PROXY_EXCHANGE_FAULT_H
#define PROXY_EXCHANGE_FAULT_H

#include "base/random.h"
#include "io/loop.h"
#include "proxy/exchange/stream.h"

/*
 * As `connector`'s connect(), with a fault in the policy's share of attempts. Once one takes
 * effect, `*injected` names it.
 */
void proxy_fault_connect(proxy_loop *loop, rsp_random *random, proxy_connector *connector,
                         proxy_caller *caller, const proxy_demand *demand, const char **injected);

#endif
