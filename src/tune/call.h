/* One line of an access log. */
#ifndef TUNE_CALL_H
#define TUNE_CALL_H

#include "config/config.h"
#include "http/route.h"

#define TUNE_MAX_ATTEMPTS 16 /* as many as a line has */

typedef enum tune_result {
    TUNE_HEALTHY,   /* a whole answer that is no fault of the dependency's, so a 404 too */
    TUNE_ERROR,     /* any other answer, or a connection that failed */
    TUNE_TIMED_OUT, /* its duration is only a lower bound on the answer's */
    TUNE_CANCELLED, /* the same, for a lost hedge or a caller that left */
    TUNE_INJECTED   /* a fault on purpose, which says nothing of the dependency */
} tune_result;

typedef struct tune_attempt {
    tune_result result;
    int status; /* or 0; for gRPC, the one that its code counts as */
    bool is_hedge;
    respite_time duration, sleep;
} tune_attempt;

typedef struct tune_call {
    char dependency[RSP_MAX_NAME + 1];
    char route[2 * RSP_MAX_PREFIX]; /* "" for none */
    char method[32];
    char path[RSP_MAX_PREFIX]; /* cut short if need be */
    respite_time ended;        /* since 1970, in whole milliseconds */
    respite_time duration;
    bool is_grpc, succeeded, ran_out_of_attempts;
    tune_attempt attempts[TUNE_MAX_ATTEMPTS];
    size_t attempt_count;
} tune_call;

/* False for any other program's line, and for one that was cut short. */
bool tune_call_parse(rsp_text line, tune_call *call);

#endif
