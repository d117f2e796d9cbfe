/* Finds out which HTTP a new caller speaks, by ALPN or by its first bytes. */
#ifndef PROXY_SERVER_NEGOTIATE_H
#define PROXY_SERVER_NEGOTIATE_H

#include "proxy/connection/inbound.h"

/*
 * Takes over an accepted descriptor, does the handshake unless `tls` is NULL, and hands the
 * connection to its codec. Set the server's members first; `ops` works from now on. It calls
 * nothing back before it has returned. False if memory ran out, which closes the descriptor.
 */
bool proxy_negotiate(proxy_inbound *connection, int fd, proxy_tls *tls);

#endif
