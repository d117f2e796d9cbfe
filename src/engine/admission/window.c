#include "engine/admission/window.h"

#include "base/units.h"

#define MARKS (RSP_SLICES + 1)
#define NOT_STARTED INT64_MIN

void rsp_window_set_span(rsp_window *window, respite_time span)
{
    if (window->slice != span / RSP_SLICES)
        window->slice_ends = NOT_STARTED;
    window->slice = span / RSP_SLICES;
}

void rsp_window_advance(rsp_window *window, rsp_tally totals, respite_time now)
{
    if (window->slice_ends == NOT_STARTED)
        window->slice_ends = now + window->slice;
    if (now < window->slice_ends)
        return;
    int64_t passed = (now - window->slice_ends) / window->slice + 1;
    window->slice_ends += passed * window->slice;
    for (int64_t i = rsp_min(passed, MARKS); i > 0; i--) {
        window->current = (window->current + 1) % MARKS;
        window->marks[window->current] = totals;
    }
}

void rsp_window_forget(rsp_window *window, rsp_tally totals)
{
    for (unsigned i = 0; i < MARKS; i++)
        window->marks[i] = totals;
}

rsp_tally rsp_window_count(const rsp_window *window, rsp_tally totals, unsigned slices)
{
    rsp_tally mark = window->marks[(window->current + MARKS - slices) % MARKS];
    return (rsp_tally){.calls = totals.calls - mark.calls,
                       .healthy = totals.healthy - mark.healthy,
                       .charges = totals.charges - mark.charges};
}
