/* The headers that Respite reads and writes. */
#ifndef RSP_HTTP_NAMES_H
#define RSP_HTTP_NAMES_H

#include "base/text.h"

#define RSP_HEADER_TIMEOUT "Respite-Timeout-Ms"
#define RSP_HEADER_GRPC_TIMEOUT "grpc-timeout"
#define RSP_HEADER_ENVOY_TIMEOUT "x-envoy-expected-rq-timeout-ms"
#define RSP_HEADER_ATTEMPT "Respite-Attempt"
#define RSP_HEADER_KEY "Idempotency-Key"
#define RSP_HEADER_OUTCOME "Respite-Outcome"
#define RSP_HEADER_REASON "Respite-Reason"
#define RSP_HEADER_ATTEMPTS "Respite-Attempts"
#define RSP_HEADER_SHOULD_RETRY "X-Should-Retry"
#define RSP_HEADER_STRIPE_SHOULD_RETRY "Stripe-Should-Retry"
#define RSP_HEADER_REPLAYED "Idempotent-Replayed"
#define RSP_HEADER_BAGGAGE "baggage"

/* The member of W3C baggage that marks a retry or a hedge. */
#define RSP_BAGGAGE_RETRY "respite.retry=1"

typedef struct rsp_header {
    rsp_text name, value;
} rsp_header;

/* Whether a header always speaks of one connection only (RFC 9110, section 7.6.1). */
bool rsp_header_is_hop_by_hop(rsp_text name);

#endif
