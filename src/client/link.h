/*
 * One connection, as an easy handle in a multi handle of its own. libcurl's connection cache cannot
 * be shared by threads and counts whole seconds, so each holds one, and the pool does the rest.
 */
#ifndef RSP_CLIENT_LINK_H
#define RSP_CLIENT_LINK_H

#include "client/lookup.h"
#include "client/url.h"

typedef struct rsp_link {
    struct rsp_link *next;
    rsp_address address; /* where its name leads; "" if that is left to libcurl */
    respite_time idle_since, server_idle;

    CURL *easy;
    CURLM *multi;
    struct curl_slist *names; /* for CURLOPT_RESOLVE, until libcurl has read them */
    int fd;                   /* the open connection, or -1 */
    bool secure;
    bool has_defaults; /* the options that are the same for all its transfers */

    /* Of the present transfer. */
    bool running, opened;
    bool customised; /* a hook has set options that we know nothing of */
    rsp_sockets sockets;
    respite_time due; /* when to drive it though no socket is ready */
    int socket_errno; /* why it could not make a socket, or 0 */
    char message[CURL_ERROR_SIZE];
} rsp_link;

/* NULL if memory or descriptors ran out. */
rsp_link *rsp_link_new(const rsp_origin *origin, const rsp_address *address);

/* Tells libcurl, from the next transfer on, what a name means. A proxy's is forgotten in time. */
bool rsp_link_teach(rsp_link *link, const rsp_origin *origin, const rsp_address *addresses,
                    size_t count, bool for_good);

/* Starts the transfer that `easy` is set up for. */
bool rsp_link_start(rsp_link *link);

/* `polled` is a copy of its sockets, with poll()'s results. True once the transfer has ended. */
bool rsp_link_drive(rsp_link *link, const struct pollfd *polled, size_t count, respite_time now,
                    CURLcode *result);

/* Ends the transfer, if it has not ended, and forgets a hook's options. */
void rsp_link_stop(rsp_link *link);

/* Ends the connection. The handles stay, with their TLS sessions and parsed certificates. */
void rsp_link_hang_up(rsp_link *link);

/* Whether an idle connection has bytes or an end waiting, which no request asked for. */
bool rsp_link_has_spoken(const rsp_link *link);

/* In a forked child: lets go of the connection, which is the parent's, without a word on it. */
void rsp_link_disown(rsp_link *link);

/* Frees it and all that follow it. Accepts NULL. */
void rsp_links_free(rsp_link *link);

#endif
