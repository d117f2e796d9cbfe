#include "sim/model/warm.h"

#include "sim/model/world.h"

static void fetch(const void *start, size_t size)
{
    for (size_t at = 0; at < size; at += SIM_CACHE_LINE)
        __builtin_prefetch((const char *)start + at);
    /* GCC takes a function that only prefetches for one that does nothing, and drops its calls. */
    __asm__ volatile("");
}

static bool is_about_call(const sim_event *event)
{
    return event->kind == SIM_CALL_WAKES || event->kind == SIM_ATTEMPT_TIMES_OUT;
}

static bool is_about_job(const sim_event *event)
{
    return event->kind == SIM_JOB_HAS_WORKED || event->kind == SIM_JOB_RETURNS;
}

/* The call that the event will probably advance, or NULL. A job must have been fetched. */
static const sim_call *call_of(const sim_event *event)
{
    if (!is_about_job(event))
        return is_about_call(event) ? event->subject : NULL;
    const sim_job *job = event->subject;
    return event->time <= job->request.deadline ? job->request.call : NULL;
}

/* Each pass follows pointers in what the pass before has fetched. */
void sim_warm_events(const sim_event *events, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (is_about_job(&events[i]))
            fetch(events[i].subject, sizeof(sim_job) + SIM_CACHE_LINE / 2);
    for (size_t i = 0; i < count; i++) {
        const sim_call *call = call_of(&events[i]);
        if (call) {
            fetch(call, offsetof(sim_call, engine));
            rsp_call_prefetch(&call->engine);
        }
    }
    for (size_t i = 0; i < count; i++) {
        const sim_call *call = call_of(&events[i]);
        if (call)
            rsp_call_prefetch_shared(&call->engine);
    }
}

void sim_warm_dependencies(const respite_dependency *next, const respite_dependency *later)
{
    rsp_dependency_prefetch_counters(next);
    rsp_dependency_prefetch(later);
}
