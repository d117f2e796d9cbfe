/* `keys: enforce`: the claim before the first attempt, and its record after the last. */
#ifndef RSP_CLIENT_ENFORCE_H
#define RSP_CLIENT_ENFORCE_H

#include "client/request.h"
#include "idempotency/store.h"

/* Start from the first four members, which it borrows. */
typedef struct rsp_enforcer {
    respite_dependency *dependency;
    rsp_request *request;
    rsp_curl_call *call;
    respite_response *response;

    rsp_claim_ending ending; /* its owner sets this as each attempt ends */
    rsp_claim *claim;
} rsp_enforcer;

bool rsp_enforce_applies(const rsp_request *request);

/* Returns whether it got a claim. It may instead stop the call, with an answer in the response. */
bool rsp_enforce_admit(rsp_enforcer *enforcer);

/* Records how the claim's attempts ended, if any. `has_body` if the response has it all. */
void rsp_enforce_settle(rsp_enforcer *enforcer, bool has_body);

#endif
