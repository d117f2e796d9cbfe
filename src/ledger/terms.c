/* Turns a request and its policy into what a claim writes. */
#include "ledger/rows.h"

#include "ledger/tools.h"

#include <stdlib.h>

static respite_code take_absent(rsp_terms *terms, const rsp_statuses *absent, respite_error *error)
{
    rsp_buffer list = {0};
    for (int status = 0; status < RSP_STATUS_LIMIT; status++) {
        if (rsp_statuses_have(absent, status))
            rsp_buffer_printf(&list, "%s%d", list.size > 0 ? "," : "", status);
    }
    if (list.size == 0 && !list.failed)
        return RESPITE_OK;
    terms->absent = rsp_buffer_take(&list);
    return terms->absent ? RESPITE_OK : rsp_fail_memory(error);
}

rsp_ruling rsp_terms_draw(rsp_terms *terms, const char *dependency, const char *route,
                          const respite_policy *policy, const rsp_keyed_request *request,
                          respite_error *error)
{
    *terms = (rsp_terms){.dependency = dependency,
                         .route = route ? route : "",
                         .lease = rsp_lease(policy),
                         .ttl = policy->idempotency.ttl,
                         .replay = policy->reconcile.replay,
                         .settle = policy->reconcile.settle};
    rsp_ruling ruling = rsp_identify(policy, request, &rsp_ledger_tools, &terms->identity);
    if (ruling == RSP_RULING_UNREACHABLE)
        rsp_fail_memory(error);
    if (ruling != RSP_RULING_CLAIM)
        return ruling;

    respite_code code = rsp_entropy(&terms->token, sizeof terms->token, error);
    if (code == RESPITE_OK && policy->reconcile.url)
        code = take_absent(terms, &policy->reconcile.absent, error);
    if (code == RESPITE_OK)
        return RSP_RULING_CLAIM;
    rsp_terms_free(terms);
    return RSP_RULING_UNREACHABLE;
}

void rsp_terms_free(rsp_terms *terms)
{
    free(terms->identity.reconcile_url);
    free(terms->absent);
    terms->identity.reconcile_url = terms->absent = NULL;
}
