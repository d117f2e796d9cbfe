/* What HTTP/1.1 asks of a request's head, beyond its syntax. */
#ifndef PROXY_H1_REQUEST_H
#define PROXY_H1_REQUEST_H

#include "proxy/h1/parser.h"

typedef struct proxy_h1_refusal {
    int status; /* 0 if the request is taken */
    const char *detail;
} proxy_h1_refusal;

/* Checks the head, and brings its target, authority and upgrade into the form of http/message.h. */
proxy_h1_refusal proxy_h1_check_request(proxy_message *message, bool needs_host);

#endif
