#include "engine/admission/budget.h"

#include "base/units.h"

static rsp_tally totals_of(const rsp_budget *budget, const rsp_counters *counters)
{
    uint64_t healthy = rsp_counters_sum(counters, RSP_TOTAL_HEALTHY_FOR_BREAKER) +
                       rsp_counters_sum(counters, RSP_TOTAL_HEALTHY_OTHERS);
    return (rsp_tally){.calls = (uint32_t)rsp_counters_sum(counters, RSP_TOTAL_BEGUN),
                       .healthy = (uint32_t)healthy,
                       .charges = budget->retries};
}

void rsp_budget_configure(rsp_budget *budget, const rsp_budget_policy *policy)
{
    budget->policy = *policy;
    rsp_window_set_span(&budget->window, policy->window);
}

void rsp_budget_advance(rsp_budget *budget, const rsp_counters *counters, respite_time now)
{
    rsp_window_advance(&budget->window, totals_of(budget, counters), now);
}

/* The number of whole n for which spent + n < ratio × earners + min. */
static int64_t allowance(const rsp_budget_policy *policy, uint32_t earners, uint32_t spent)
{
    int64_t earned = (policy->ratio * earners + RSP_ONE - 1) / RSP_ONE;
    return rsp_max(0, earned + policy->min - spent);
}

/* The slice on a span's edge counts for what it spent and not for what it earned: never over. */
static rsp_tally count_over(const rsp_budget *budget, rsp_tally totals, unsigned slices)
{
    rsp_tally tally = rsp_window_count(&budget->window, totals, slices - 1);
    tally.charges = rsp_window_count(&budget->window, totals, slices).charges;
    return tally;
}

/*
 * Over the window, healthy answers earn retries, so an outage drains the budget to its floor. Over
 * the last tenth, new calls do, so the savings of a calm spell cannot be spent in one wave.
 */
int64_t rsp_budget_left(const rsp_budget *budget, const rsp_counters *counters)
{
    rsp_tally totals = totals_of(budget, counters);
    rsp_tally whole = count_over(budget, totals, RSP_SLICES);
    rsp_tally tenth = count_over(budget, totals, RSP_SLICES / 10);
    return rsp_min(allowance(&budget->policy, whole.healthy, whole.charges),
                   allowance(&budget->policy, tenth.calls, tenth.charges));
}

bool rsp_budget_take(rsp_budget *budget, const rsp_counters *counters)
{
    if (budget->policy.enabled && rsp_budget_left(budget, counters) == 0)
        return false;
    budget->retries++;
    return true;
}
