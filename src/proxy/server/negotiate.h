/* Finds out which HTTP a new caller speaks, by ALPN or by its first bytes. */
#ifndef PROXY_SERVER_NEGOTIATE_H
#define PROXY_SERVER_NEGOTIATE_H

#include "proxy/connection/inbound.h"

/* No method of HTTP/1.1 begins as HTTP/2's preface does (RFC 9113, section 3.4). */
#define PROXY_H2_PREFACE_START "PRI * HTTP/2"

/*
 * Takes over an accepted descriptor, does the handshake unless `tls` is NULL, and hands the
 * connection to its codec. Set the server's members first; `ops` works from now on. It calls
 * nothing back before it has returned. False if memory ran out, which closes the descriptor.
 */
bool proxy_negotiate(proxy_inbound *connection, int fd, proxy_tls *tls);

#endif
