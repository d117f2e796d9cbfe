/* A connection from a caller. Between requests this small struct is all that it costs. */
#ifndef PROXY_H1_CALLER_H
#define PROXY_H1_CALLER_H

#include "proxy/server/worker.h"

/* How long a caller may take over a request's head. */
#define PROXY_HEAD_TIMEOUT (10 * RESPITE_SECOND)

typedef struct proxy_caller {
    proxy_socket socket;
    proxy_worker *worker;
    proxy_cluster *site;             /* NULL once a reload has closed the address that it came to */
    struct proxy_exchange *exchange; /* the request being served, or NULL */
    proxy_bytes unread;              /* what has come after that request */
    proxy_timer timer;
    bool is_new;    /* it has sent nothing yet */
    bool dismissed; /* no request follows the one that is being served */
    bool lingering; /* we have said all, and discard what still comes */
    char address[INET6_ADDRSTRLEN];
    size_t site_index; /* until it arrives */
    proxy_mail arrival;
    LIST_ENTRY(proxy_caller) entry;
} proxy_caller;

/* From the accepting thread: gives the worker a connection. False if memory ran out. */
bool proxy_caller_send(proxy_worker *worker, int fd, const proxy_address *from, size_t site_index);

/* What becomes of a connection when its exchange is done with it. */
typedef enum proxy_parting {
    PROXY_PARTING_KEEP,
    PROXY_PARTING_LINGER, /* closing with input unread would reset it, and could lose the answer */
    PROXY_PARTING_CLOSE,
    PROXY_PARTING_RESET
} proxy_parting;

void proxy_caller_release(proxy_caller *caller, proxy_parting parting);

/* Has it closed soon if it is idle, and otherwise after its answer. */
void proxy_caller_dismiss(proxy_caller *caller);

/* It must have no exchange. */
void proxy_caller_close(proxy_caller *caller);

#endif
