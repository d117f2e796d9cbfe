/* The pairing heap behind the timers. */
#include "io/timers.h"

/* Joins two heaps, of which either may be empty. */
static proxy_timer *meld(proxy_timer *a, proxy_timer *b)
{
    if (!a || !b)
        return a ? a : b;
    proxy_timer *parent = b->rank < a->rank ? b : a;
    proxy_timer *child = parent == a ? b : a;
    child->previous = parent;
    child->next = parent->child;
    if (child->next)
        child->next->previous = child;
    parent->child = child;
    return parent;
}

static proxy_timer *pop_sibling(proxy_timer **siblings)
{
    proxy_timer *first = *siblings;
    if (first) {
        *siblings = first->next;
        first->next = first->previous = NULL;
    }
    return first;
}

/* Melds them in pairs, and then the pairs from the last to the first. */
static proxy_timer *meld_siblings(proxy_timer *siblings)
{
    proxy_timer *pairs = NULL;
    while (siblings) {
        proxy_timer *first = pop_sibling(&siblings);
        proxy_timer *pair = meld(first, pop_sibling(&siblings));
        pair->next = pairs;
        pairs = pair;
    }
    proxy_timer *heap = NULL;
    while (pairs)
        heap = meld(heap, pop_sibling(&pairs));
    return heap;
}

static void cut_from_parent(proxy_timer *timer)
{
    if (timer->previous->child == timer)
        timer->previous->child = timer->next;
    else
        timer->previous->next = timer->next;
    if (timer->next)
        timer->next->previous = timer->previous;
}

void proxy_timers_remove(proxy_timers *timers, proxy_timer *timer)
{
    if (timer->rank == 0)
        return;
    if (timer == timers->root)
        timers->root = NULL;
    else
        cut_from_parent(timer);
    timers->root = meld(timers->root, meld_siblings(timer->child));
    *timer = (proxy_timer){.fire = timer->fire, .due = timer->due};
}

void proxy_timers_set(proxy_timers *timers, proxy_timer *timer, respite_time due)
{
    timer->due = due;
    if (due == RESPITE_NEVER || (timer->rank != 0 && timer->rank <= due))
        return;
    proxy_timers_remove(timers, timer);
    timer->rank = due > 0 ? due : 1;
    timers->root = meld(timers->root, timer);
}

void proxy_timers_run(proxy_timers *timers, respite_time now)
{
    while (proxy_timers_next(timers) <= now) {
        proxy_timer *timer = timers->root;
        proxy_timers_remove(timers, timer);
        if (timer->due <= now)
            timer->fire(timer);
        else
            proxy_timers_set(timers, timer, timer->due);
    }
}
