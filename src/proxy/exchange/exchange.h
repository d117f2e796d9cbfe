/*
 * An exchange takes one request through its policy: the ledger, attempts, and the reply with its
 * verdict. It is an upstream to its caller, and its attempts are callers of a pool (stream.h). It
 * knows no socket, parser or version of HTTP. Under a claim it can outlive its caller.
 *
 *   caller ─► request, upload ─► (claim) ─► call ─► attempt ─► (fault) ─► pool
 *   caller ◄─ reply ◄─ an attempt's answer, a claim's replay, or a problem
 *
 * Each part owns its struct, and only exchange.c has them all. An event changes one part's state
 * and defers the exchange's task, which does all that has become possible and alone frees anything.
 * The one shortcut: an answer that is going to the caller is passed straight on.
 */
#ifndef PROXY_EXCHANGE_EXCHANGE_H
#define PROXY_EXCHANGE_EXCHANGE_H

#include "base/random.h"
#include "io/loop.h"
#include "ledger/service/service.h"
#include "proxy/exchange/target.h"
#include "proxy/telemetry/telemetry.h"

/* One thread's exchanges, and what they need of it. Start from zero, and fill in the first part. */
typedef struct proxy_exchanges {
    proxy_loop *loop;
    proxy_telemetry *telemetry;
    _Atomic int64_t *refused; /* counts requests that the proxy had no room for */
    /* NULL if there is none. */
    rsp_ledger_service *(*ledger)(struct proxy_exchanges *exchanges);
    /* An exchange has left the list, and has dropped its target. */
    void (*ended)(struct proxy_exchanges *exchanges);

    LIST_HEAD(, proxy_exchange) live;
    rsp_random random; /* for injected faults; seeded at its first use unless it is set */
} proxy_exchanges;

/* As proxy_handler's open(). NULL if memory ran out. */
proxy_upstream *proxy_exchange_open(proxy_exchanges *exchanges, proxy_target *target,
                                    proxy_caller *caller, const proxy_arrival *arrival);

/*
 * For the end of a drain: ends every stream at once, with a 503 where no answer has begun. An
 * exchange whose body is being hashed ends when that is done.
 */
void proxy_exchanges_abort(proxy_exchanges *exchanges);

static inline bool proxy_exchanges_are_done(const proxy_exchanges *exchanges)
{
    return LIST_EMPTY(&exchanges->live);
}

#endif
