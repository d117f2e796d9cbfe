/* Holding advice, and turning it into settings. rules.c makes it. */
#include "tune/advice.h"

#include "policy/backoff.h"
#include "policy/settings.h"

const char *const tune_setting_names[] = {[TUNE_TIMEOUT] = "timeout.attempt",
                                          [TUNE_ATTEMPTS] = "retry.attempts",
                                          [TUNE_HEDGE] = "hedge.after"};

void tune_advice_free(tune_advice *advice)
{
    respite_policy_free(advice->present);
    rsp_buffer_free(&advice->notes);
}

unsigned tune_advice_settings(const tune_advice *advice)
{
    unsigned settings = 0;
    for (unsigned i = 0; i < TUNE_SETTING_COUNT; i++)
        settings |= (unsigned)advice->changes[i].is_advised << i;
    return settings;
}

void tune_advice_withhold(tune_advice *advice, tune_setting setting, const char *why)
{
    tune_change *change = &advice->changes[setting];
    change->is_advised = false;
    rsp_buffer_printf(&advice->notes, "The log suggests %s: %s, but %s.\n",
                      tune_setting_names[setting], change->value.text, why);
}

rsp_shown tune_advice_present(const tune_advice *advice, const char *name)
{
    rsp_shown value = {{0}};
    respite_policy_get(advice->present, name, value.text, sizeof value.text);
    return value;
}

static void assign(tune_assignments *all, const char *name, rsp_shown value)
{
    all->items[all->count++] = (tune_assignment){name, value};
}

static void keep(tune_assignments *all, const tune_advice *advice, const char *name)
{
    all->items[all->count++] = (tune_assignment){name, tune_advice_present(advice, name), true};
}

/* Without the configuration, nothing says what a route of the log sets for itself. */
static bool inherits(const tune_advice *route, const char *name)
{
    const rsp_scope *scope = route->group->scope;
    return route->group->is_new || (scope && rsp_scope_line(scope, name) ==
                                                 rsp_scope_line(route->parent->group->scope, name));
}

bool tune_assignments_have(const tune_assignments *all, const char *name)
{
    for (size_t i = 0; i < all->count; i++) {
        if (strcmp(all->items[i].name, name) == 0)
            return true;
    }
    return false;
}

/* The wait for headers and the total follow the attempt's timeout, unless they are set. */
static void assign_related_timeouts(tune_assignments *all, const tune_advice *advice)
{
    respite_time attempt = advice->changes[TUNE_TIMEOUT].number;
    if (rsp_policy_is_given(advice->present, "timeout.headers"))
        assign(all, "timeout.headers", rsp_show_duration(attempt * 3 / 4));
    /* Calls slept for longer than any backoff, so for a Retry-After, which must still fit. */
    if (attempt < advice->present->timeout.attempt &&
        !rsp_policy_is_given(advice->present, "timeout.total") &&
        advice->group->traffic.longest_sleep >
            rsp_backoff_sum(&advice->present->backoff, advice->present->retry.attempts - 1))
        keep(all, advice, "timeout.total");
}

static tune_assignments own_assignments(const tune_advice *advice, unsigned settings)
{
    tune_assignments all = {0};
    for (size_t i = 0; i < TUNE_SETTING_COUNT; i++) {
        if (!advice->changes[i].is_advised || !(settings >> i & 1))
            continue;
        assign(&all, tune_setting_names[i], advice->changes[i].value);
        if (i == TUNE_TIMEOUT)
            assign_related_timeouts(&all, advice);
    }
    return all;
}

tune_assignments tune_advice_assignments(const tune_advice *advice, unsigned settings)
{
    tune_assignments all = own_assignments(advice, settings);
    if (!advice->parent)
        return all;
    /* The dependency's advice rests on calls that are not this route's. */
    tune_assignments above = own_assignments(advice->parent, settings);
    for (size_t i = 0; i < above.count; i++) {
        const char *name = above.items[i].name;
        if (!tune_assignments_have(&all, name) && inherits(advice, name))
            keep(&all, advice, name);
    }
    return all;
}
