/*
 * An exchange takes one request through its policy: the ledger, attempts, and the reply with its
 * verdict. It is an upstream to its caller, and its attempts are callers of a pool (stream.h). It
 * knows no socket, parser or version of HTTP. Under a claim it can outlive its caller.
 */
#ifndef PROXY_EXCHANGE_EXCHANGE_H
#define PROXY_EXCHANGE_EXCHANGE_H

#include "config/config.h"
#include "io/loop.h"
#include "ledger/service/service.h"
#include "proxy/exchange/stream.h"
#include "proxy/telemetry/access_log.h"

/* One thread's exchanges, and what they need of it. Start from zero, and fill in the first part. */
typedef struct proxy_exchanges {
    proxy_loop *loop;
    _Atomic int64_t *refused; /* counts requests that the proxy had no room for */
    /* NULL if there is no ledger, or no memory. */
    rsp_ledger_client *(*ledger)(struct proxy_exchanges *exchanges);
    /* Tells of an exchange that has left the list. Its target is still held. */
    void (*ended)(struct proxy_exchanges *exchanges, const proxy_access *access);

    LIST_HEAD(, proxy_exchange) live;
    bool aborting;
} proxy_exchanges;

/* One dependency, as one thread reaches it. */
typedef struct proxy_target {
    proxy_connector connector;
    const rsp_config_dependency *config;
    respite_dependency *dependency;
    atomic_uint *warned; /* shared by all threads, from 0: the advice that has been logged */
    /* Each exchange holds it, and so all of the above, from its start to its end. */
    void (*hold)(struct proxy_target *target);
    void (*drop)(struct proxy_target *target);
} proxy_target;

/* As proxy_handler's open(). NULL if memory ran out. */
proxy_upstream *proxy_exchange_open(proxy_exchanges *exchanges, proxy_target *target,
                                    proxy_caller *caller, const proxy_arrival *arrival);

/*
 * For the end of a drain, after rsp_ledger_client_hurry(): ends every stream at once, with a 503
 * where no answer has begun. Exchanges that wait for the ledger end when it has called back.
 */
void proxy_exchanges_abort(proxy_exchanges *exchanges);

static inline bool proxy_exchanges_are_done(const proxy_exchanges *exchanges)
{
    return LIST_EMPTY(&exchanges->live);
}

#endif
