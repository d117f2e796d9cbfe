/*
 * Whether a dependency's connection still works, asked with as few PINGs as a gRPC server allows:
 * one after any HEADERS or DATA of its own, and otherwise one in five minutes. It does no I/O.
 */
#ifndef PROXY_H2_LIVENESS_H
#define PROXY_H2_LIVENESS_H

#include <respite/respite.h>

/* Start from proxy_h2_liveness_start(). */
typedef struct proxy_h2_liveness {
    respite_time heard_at;
    respite_time asked_at;  /* of the first request bytes since then, or RESPITE_NEVER */
    respite_time pinged_at; /* of a PING since then, or RESPITE_NEVER */
    respite_time may_ping_at;
    bool awaits_ack;
} proxy_h2_liveness;

typedef enum proxy_h2_advice {
    PROXY_H2_WAIT,
    PROXY_H2_PING,   /* which is taken as sent */
    PROXY_H2_RETIRE, /* give it no more streams */
    PROXY_H2_DROP
} proxy_h2_advice;

proxy_h2_liveness proxy_h2_liveness_start(respite_time now);

/* Any bytes have come; HEADERS or DATA has; a PING has been answered; request bytes have left. */
void proxy_h2_liveness_heard(proxy_h2_liveness *liveness, respite_time now);
void proxy_h2_liveness_answered(proxy_h2_liveness *liveness);
void proxy_h2_liveness_acknowledged(proxy_h2_liveness *liveness, respite_time now);
void proxy_h2_liveness_asked(proxy_h2_liveness *liveness, respite_time now);

/* Whether a PING has met nothing but silence. No other is advised until that ends. */
static inline bool proxy_h2_liveness_is_pinged(const proxy_h2_liveness *liveness)
{
    return liveness->pinged_at != RESPITE_NEVER;
}

/* Call it now and then while the connection has streams, or is pinged. */
proxy_h2_advice proxy_h2_liveness_advise(proxy_h2_liveness *liveness, respite_time now);

/* Whether to retire the connection, now that a request on it has been given up. */
bool proxy_h2_liveness_is_doubted(const proxy_h2_liveness *liveness, bool timed_out,
                                  respite_time now);

#endif
