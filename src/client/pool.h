/* A dependency's sites and idle connections, shared by all threads. It has no thread of its own. */
#ifndef RSP_CLIENT_POOL_H
#define RSP_CLIENT_POOL_H

#include "client/site.h"

typedef struct rsp_pool rsp_pool;

/* Made at the first call, and freed with the dependency. NULL on failure. */
rsp_pool *rsp_pool_of(respite_dependency *dependency, respite_error *error);

/* Each of these two holds a site until rsp_pool_release(), and returns NULL without memory. */
rsp_site *rsp_pool_hold(rsp_pool *pool, const rsp_origin *origin);

/* Has the engine choose among the endpoints in the call's `url`; `address` is set if it is one. */
rsp_site *rsp_pool_choose(rsp_pool *pool, respite_call *call, unsigned lane, rsp_address *address,
                          respite_time now);

/* Also closes, now and then, what has been idle too long. */
void rsp_pool_release(rsp_pool *pool, rsp_site *site, respite_time now);

/* Whether the caller should look the site's name up. Others use the old addresses meanwhile. */
bool rsp_pool_needs_lookup(rsp_pool *pool, rsp_site *site, respite_time patience, respite_time now);

/* As rsp_site_learn() and rsp_site_choose(). */
bool rsp_pool_learn(rsp_pool *pool, rsp_site *site, const rsp_query *lookup, respite_time now);
size_t rsp_pool_choose_address(rsp_pool *pool, rsp_site *site, respite_call *call, unsigned lane,
                               const rsp_addresses *tried, rsp_address *address, respite_time now);

/* A link that is fit for a request with these flags, new if need be. NULL on failure. */
rsp_link *rsp_pool_take(rsp_pool *pool, rsp_site *site, const rsp_address *address,
                        const respite_policy *policy, unsigned flags, respite_time now);

/* Keeps a stopped link. */
void rsp_pool_put(rsp_pool *pool, rsp_site *site, rsp_link *link, respite_time now);

#endif
