/* HTTP/1.1 as a codec, towards callers and towards dependencies. A connection has one stream. */
#ifndef PROXY_H1_H1_H
#define PROXY_H1_H1_H

#include "proxy/connection/inbound.h"
#include "proxy/connection/outbound.h"

proxy_inbound_open proxy_h1_inbound_open;
proxy_outbound_open proxy_h1_outbound_open;

#endif
