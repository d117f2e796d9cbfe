/* Respite's own answers, as problem details (RFC 9457). */
#ifndef RSP_HTTP_PROBLEM_H
#define RSP_HTTP_PROBLEM_H

#include "base/buffer.h"

#define RSP_PROBLEM_TYPE "application/problem+json"

/* Its strings are UTF-8. */
typedef struct rsp_problem {
    int status;
    const char *detail; /* for a person */
    const char *note;   /* more of the same, or NULL */
    const char *dependency;
    respite_outcome outcome;
    respite_reason reason;
    respite_failure failure;
    int64_t attempts;
} rsp_problem;

/* The phrase of a status that Respite gives. A static string. */
const char *rsp_problem_title(int status);

/* Appends the body. */
void rsp_problem_write(rsp_buffer *out, const rsp_problem *problem);

#endif
