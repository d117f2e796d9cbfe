#include "core/window.h"

#include "core/units.h"

#define MARKS (RSP_SLICES + 1)

void rsp_window_set_span(rsp_window *window, respite_time span)
{
    respite_time slice = span / RSP_SLICES;
    if (window->slice > 0)
        window->slice_ends += slice - window->slice;
    window->slice = slice;
}

void rsp_window_advance(rsp_window *window, rsp_tally totals, respite_time now)
{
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
                       .troubles = totals.troubles - mark.troubles};
}
