/* Opening and closing dependencies, and carrying them over a fork. */
#include "engine/dependency.h"

#include "base/error.h"

#include <stdlib.h>
#include <unistd.h>

static pthread_mutex_t registry_lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, respite_dependency) registry = LIST_HEAD_INITIALIZER(registry);
static pthread_mutex_t handlers_lock = PTHREAD_MUTEX_INITIALIZER;
static atomic_bool handlers_are_set;

/* Holding every lock over the fork gives the child state that no thread was halfway through. */
static void before_fork(void)
{
    pthread_mutex_lock(&registry_lock);
    respite_dependency *each = NULL;
    LIST_FOREACH (each, &registry, link)
        rsp_dependency_lock(each);
}

static void after_fork_in_parent(void)
{
    respite_dependency *each = NULL;
    LIST_FOREACH (each, &registry, link)
        rsp_dependency_unlock(each);
    pthread_mutex_unlock(&registry_lock);
}

static void start_afresh(respite_dependency *dependency)
{
    /* Siblings must not sleep in step, even if the system has no randomness left to give. */
    uint64_t seed = (uint64_t)getpid();
    rsp_entropy(&seed, sizeof seed, NULL);
    rsp_dependency_seed(dependency, rsp_random_next(&dependency->random) ^ seed);

    dependency->forks++;
    rsp_limits_forget(&dependency->limits);
    for (rsp_route_state *route = dependency->routes.first; route; route = route->next)
        rsp_limits_forget(&route->limits);
    rsp_endpoints_forget_attempts(&dependency->endpoints);
}

static void after_fork_in_child(void)
{
    handlers_are_set = true;
    respite_dependency *each = NULL;
    LIST_FOREACH (each, &registry, link) {
        start_afresh(each);
        rsp_dependency_unlock(each);
        rsp_attachment *attachment = each->attachment;
        if (attachment && attachment->after_fork)
            attachment->after_fork(attachment);
    }
    pthread_mutex_unlock(&registry_lock);
}

/* Not pthread_once(), because pthread_atfork() can run out of memory and deserves another try. */
static bool set_fork_handlers(void)
{
    if (handlers_are_set)
        return true;
    pthread_mutex_lock(&handlers_lock);
    if (!handlers_are_set)
        handlers_are_set =
            pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child) == 0;
    pthread_mutex_unlock(&handlers_lock);
    return handlers_are_set;
}

static void destroy(respite_dependency *dependency)
{
    /* Only a forked child has any left: those that its parent's other threads were using. */
    rsp_endpoint *endpoint = TAILQ_FIRST(&dependency->endpoints);
    while (endpoint) {
        rsp_endpoint *next = TAILQ_NEXT(endpoint, link);
        free(endpoint);
        endpoint = next;
    }
    rsp_counters_free(&dependency->counters);
    rsp_routes_free(&dependency->routes);
    for (rsp_kept_policy *kept = dependency->policies, *older = NULL; kept; kept = older) {
        older = kept->older;
        respite_policy_free(kept->policy);
        free(kept);
    }
    pthread_mutex_destroy(&dependency->lock);
    free(dependency->name);
    free(dependency);
}

static respite_code fill(respite_dependency *dependency, const char *name,
                         const respite_policy *policy, respite_error *error)
{
    *dependency = (respite_dependency){.lock = PTHREAD_MUTEX_INITIALIZER};
    TAILQ_INIT(&dependency->endpoints);
    rsp_limits_init(&dependency->limits, &dependency->lock);
    dependency->breaker.counters = &dependency->counters;
    dependency->name = strdup(name);
    if (!dependency->name || !rsp_counters_init(&dependency->counters))
        return rsp_fail_memory(error);
    uint64_t seed = 0;
    respite_code code = rsp_entropy(&seed, sizeof seed, error);
    rsp_dependency_seed(dependency, seed);
    return code ? code : respite_reconfigure(dependency, policy, error);
}

respite_dependency *respite_open_policy(const char *name, const respite_policy *policy,
                                        respite_error *error)
{
    if (!name || !*name || !policy) {
        rsp_fail(error, RESPITE_ERROR_INVALID, "a dependency needs a name and a policy");
        return NULL;
    }
    respite_dependency *dependency =
        set_fork_handlers() ? aligned_alloc(RSP_CACHE_LINE, sizeof *dependency) : NULL;
    if (!dependency) {
        rsp_fail_memory(error);
        return NULL;
    }
    if (fill(dependency, name, policy, error) != RESPITE_OK) {
        destroy(dependency);
        return NULL;
    }
    pthread_mutex_lock(&registry_lock);
    LIST_INSERT_HEAD(&registry, dependency, link);
    pthread_mutex_unlock(&registry_lock);
    return dependency;
}

respite_dependency *respite_open(const char *name, const char *settings, respite_error *error)
{
    respite_policy *policy = respite_policy_new(settings, error);
    respite_dependency *dependency = policy ? respite_open_policy(name, policy, error) : NULL;
    respite_policy_free(policy);
    return dependency;
}

void respite_close(respite_dependency *dependency)
{
    if (!dependency)
        return;
    pthread_mutex_lock(&registry_lock);
    LIST_REMOVE(dependency, link);
    pthread_mutex_unlock(&registry_lock);
    rsp_attachment *attachment = dependency->attachment;
    if (attachment)
        attachment->destroy(attachment);
    destroy(dependency);
}
