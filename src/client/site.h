/* One origin of a dependency: its addresses and idle links. The pool's lock guards all of it. */
#ifndef RSP_CLIENT_SITE_H
#define RSP_CLIENT_SITE_H

#include "client/link.h"
#include "engine/driver.h"

typedef struct rsp_site {
    /* These never change. */
    rsp_origin origin;
    char *configured; /* its entry in the `url` setting, or NULL */
    bool named;       /* it has a name to look up */

    struct rsp_site *next;
    unsigned holders;
    respite_time used;
    rsp_addresses addresses;
    /* One for each of several addresses; or else one for a configured site, and none for others. */
    rsp_endpoint *endpoints[RSP_MAX_KNOWN];
    respite_time expires;
    rsp_link *idle; /* the last used comes first */
} rsp_site;

/* NULL without memory. */
rsp_site *rsp_site_new(respite_dependency *dependency, const rsp_origin *origin,
                       const char *configured);

/* Its idle links must be gone. */
void rsp_site_free(respite_dependency *dependency, rsp_site *site);

/* Takes a lookup's addresses. Those that it had before keep their health. */
bool rsp_site_learn(respite_dependency *dependency, rsp_site *site, const rsp_query *lookup,
                    respite_time now);

/* How many endpoints stand for a configured site. */
static inline size_t rsp_site_endpoint_count(const rsp_site *site)
{
    return site->addresses.count > 1 ? site->addresses.count : 1;
}

/*
 * Has the engine choose an address that is not in `tried`, unless `address` holds such a one
 * already. Returns how many there were to choose from, which may be none.
 */
size_t rsp_site_choose(rsp_site *site, respite_call *call, unsigned lane,
                       const rsp_addresses *tried, rsp_address *address, respite_time now);

/* Takes out the freshest idle link to `address`, or returns NULL. */
rsp_link *rsp_site_take(rsp_site *site, const rsp_address *address);

/* Moves to `spent` the links that are too old or too many. */
void rsp_site_sweep(rsp_site *site, const respite_policy *policy, respite_time now,
                    rsp_link **spent);

#endif
