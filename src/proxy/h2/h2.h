/* HTTP/2 from callers and to dependencies, on nghttp2. */
#ifndef PROXY_H2_H2_H
#define PROXY_H2_H2_H

#include "proxy/connection/inbound.h"
#include "proxy/connection/outbound.h"

proxy_inbound_open proxy_h2_inbound_open;
proxy_outbound_open proxy_h2_outbound_open;

#endif
