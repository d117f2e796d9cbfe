/* A dependency's clusters, shared by all threads. It has no thread of its own. */
#ifndef RSP_CLIENT_POOL_POOL_H
#define RSP_CLIENT_POOL_POOL_H

#include "client/pool/cluster.h"

typedef struct rsp_pool rsp_pool;

/*
 * Made at the first call, kept when the dependency's policy changes, and freed with the dependency.
 * NULL on failure, as when a file that `policy` names under `tls` cannot be read.
 */
rsp_pool *rsp_pool_of(respite_dependency *dependency, const respite_policy *policy,
                      respite_error *error);

/* Each of these two holds a cluster until rsp_pool_release(), and returns NULL without memory. */
rsp_cluster *rsp_pool_hold(rsp_pool *pool, const rsp_origin *origin);

/* Has the engine choose from the call's `url` and `backup`; `address` is set if it chose one. */
rsp_cluster *rsp_pool_choose(rsp_pool *pool, respite_call *call, unsigned lane, rsp_ip *address,
                             respite_time now);

/*
 * After a request: keeps `idle`, a stopped connection or NULL, and lets the cluster go unless
 * `keep_hold`. Now and then it closes what has been idle too long.
 */
void rsp_pool_release(rsp_pool *pool, rsp_cluster *cluster, rsp_curl_connection *idle,
                      bool keep_hold, respite_time now);

/* Around calls of a held cluster's functions. */
void rsp_pool_lock(rsp_pool *pool);
void rsp_pool_unlock(rsp_pool *pool);

#endif
