/* The retry budget. Every function needs the dependency's lock. */
#ifndef RSP_ENGINE_ADMISSION_BUDGET_H
#define RSP_ENGINE_ADMISSION_BUDGET_H

#include "engine/admission/counters.h"
#include "engine/admission/window.h"
#include "policy/policy.h"

typedef struct rsp_budget {
    rsp_budget_policy policy;
    uint32_t retries;
    rsp_window window;
} rsp_budget;

void rsp_budget_configure(rsp_budget *budget, const rsp_budget_policy *policy);
void rsp_budget_advance(rsp_budget *budget, const rsp_counters *counters, respite_time now);

/* How many retries would be granted one after another, if the budget is enabled. */
int64_t rsp_budget_left(const rsp_budget *budget, const rsp_counters *counters);

/* Grants and charges one retry, or refuses it. */
bool rsp_budget_take(rsp_budget *budget, const rsp_counters *counters);

#endif
