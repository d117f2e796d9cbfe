/* The proxy's own answers, as problem details (RFC 9457) with a Proxy-Status (RFC 9209). */
#ifndef PROXY_EXCHANGE_PROBLEM_H
#define PROXY_EXCHANGE_PROBLEM_H

#include "proxy/h1/wire.h"

typedef struct proxy_problem {
    int status;
    const char *error;  /* one of RFC 9209's error types */
    const char *detail; /* for a person */
    const char *note;   /* more of the same, or NULL */
    const char *dependency;
    proxy_verdict verdict;
    respite_failure failure;
} proxy_problem;

/* The phrase of a status that the proxy gives. */
const char *proxy_problem_title(int status);

/* Appends the fields that every problem has. */
void proxy_problem_put_fields(proxy_bytes *out, const char *error);

/* The body, to free(). NULL if memory ran out. */
char *proxy_problem_json(const proxy_problem *problem);

#endif
