/* What rate-limit headers say is left, and when there will be more. */
#ifndef RSP_HTTP_QUOTA_H
#define RSP_HTTP_QUOTA_H

#include "base/text.h"

#include <respite/respite.h>

/* The families of headers. An answer may have several, each for a limit of its own. */
typedef enum rsp_quota_family {
    RSP_QUOTA_STRUCTURED, /* RateLimit: "name";r=0;t=30 */
    RSP_QUOTA_PLAIN,      /* RateLimit-Remaining, RateLimit-Reset */
    RSP_QUOTA_X,          /* X-RateLimit-Remaining, X-RateLimit-Reset */
    RSP_QUOTA_REQUESTS,   /* X-RateLimit-Remaining-Requests, X-RateLimit-Reset-Requests */
    RSP_QUOTA_FAMILIES
} rsp_quota_family;

/* Each member is -1 if it was not stated. */
typedef struct rsp_quota {
    int64_t remaining;
    respite_time reset; /* a wait; or as it came, a time since 1970 */
} rsp_quota;

typedef struct rsp_quotas {
    rsp_quota of[RSP_QUOTA_FAMILIES];
    bool any;
} rsp_quotas;

/* All zeros is an answer with none. Other headers, and junk, change nothing. */
void rsp_quotas_read_header(rsp_quotas *quotas, rsp_text name, rsp_text value);

/*
 * The limit with the least left, with its reset as a wait from `now`, in Unix seconds. One that
 * does not say what is left counts only if no other does.
 */
rsp_quota rsp_quotas_tightest(const rsp_quotas *quotas, int64_t now);

#endif
