/*
 * The exchange's side of `keys: enforce`: it claims the key before a byte is sent, settles it
 * before the answer ends, and gives the ledger's own reply to a request that is not sent.
 */
#ifndef PROXY_EXCHANGE_CLAIM_H
#define PROXY_EXCHANGE_CLAIM_H

#include "ledger/service/service.h"
#include "proxy/exchange/reply.h"
#include "proxy/exchange/target.h"

typedef enum proxy_claim_state {
    PROXY_CLAIM_NEEDED, /* it waits for the whole body */
    PROXY_CLAIM_HASHING,
    PROXY_CLAIM_ASKED,
    PROXY_CLAIM_PASSED, /* the request has no key after all, and needs none */
    PROXY_CLAIM_DENIED, /* it is not to be sent, and has a reply */
    PROXY_CLAIM_OWNED,
    PROXY_CLAIM_SETTLING,
    PROXY_CLAIM_SETTLED,
    PROXY_CLAIM_OWED /* the ledger goes on trying to settle it, and until then it is in flight */
} proxy_claim_state;

typedef struct proxy_claim proxy_claim;

/*
 * Decides on a request's head. `*claim` stays NULL if the ledger has no part in it. `task` is
 * deferred when the claim's state changes by itself. False if memory ran out.
 */
bool proxy_claim_open(proxy_claim **claim, proxy_loop *loop, proxy_task *task,
                      const proxy_target *target, const proxy_request *request);

/* Only while it is not busy. Accepts NULL. */
void proxy_claim_free(proxy_claim *claim);

proxy_claim_state proxy_claim_state_of(const proxy_claim *claim);

/* Whether the ledger still has to answer, or to be told the end. Accepts NULL. */
bool proxy_claim_is_busy(const proxy_claim *claim);

/* Denies it if a body of this size is too large. */
void proxy_claim_weigh(proxy_claim *claim, int64_t size);

/* `service` may be NULL. `body` is borrowed until the ledger has answered. */
void proxy_claim_ask(proxy_claim *claim, rsp_ledger_service *service, rsp_text body,
                     respite_time deadline);

void proxy_claim_settle(proxy_claim *claim, const rsp_claim_ending *ending);

/* Ends any wait for the ledger now, and begins no other. */
void proxy_claim_hurry(proxy_claim *claim);

/* The request's key, once the ledger has read it; or "". */
const char *proxy_claim_key(const proxy_claim *claim);

/* Once it is denied: why, and the body of a reply that is no replay. */
const rsp_reply *proxy_claim_denial(const proxy_claim *claim);
rsp_text proxy_claim_problem(const proxy_claim *claim);

/* Sends as much of a replay as the caller has room for. */
void proxy_claim_replay(proxy_claim *claim, proxy_reply *reply, const proxy_verdict *verdict);

#endif
