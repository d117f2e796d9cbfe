/* Turns a request and its policy into what a claim writes. */
#include "ledger/sql/rows.h"

#include "ledger/tools.h"

#include <stdlib.h>

static respite_code take_absent(rsp_claim_row *row, const rsp_statuses *absent,
                                respite_error *error)
{
    rsp_buffer list = {0};
    for (int status = 0; status < RSP_STATUS_LIMIT; status++) {
        if (rsp_statuses_have(absent, status))
            rsp_buffer_printf(&list, "%s%d", list.size > 0 ? "," : "", status);
    }
    if (list.size == 0 && !list.failed)
        return RESPITE_OK;
    row->absent = rsp_buffer_take(&list);
    return row->absent ? RESPITE_OK : rsp_fail_memory(error);
}

rsp_decision rsp_claim_row_init(rsp_claim_row *row, const char *dependency, const char *route,
                                const respite_policy *policy, const rsp_keyed_request *request,
                                respite_error *error)
{
    *row = (rsp_claim_row){.dependency = dependency,
                           .route = route ? route : "",
                           .lease = rsp_lease(policy),
                           .ttl = policy->idempotency.ttl,
                           .replay = policy->reconcile.replay,
                           .settle = policy->reconcile.settle};
    rsp_decision decision = rsp_identify(policy, request, &rsp_ledger_tools, &row->identity);
    if (decision == RSP_DECISION_UNREACHABLE)
        rsp_fail_memory(error);
    if (decision != RSP_DECISION_CLAIM)
        return decision;

    respite_code code = rsp_entropy(&row->token, sizeof row->token, error);
    if (code == RESPITE_OK && policy->reconcile.url)
        code = take_absent(row, &policy->reconcile.absent, error);
    if (code == RESPITE_OK)
        return RSP_DECISION_CLAIM;
    rsp_claim_row_free(row);
    return RSP_DECISION_UNREACHABLE;
}

void rsp_claim_row_free(rsp_claim_row *row)
{
    free(row->identity.reconcile_url);
    free(row->absent);
    row->identity.reconcile_url = row->absent = NULL;
}
