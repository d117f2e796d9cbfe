/*
 * Opening and closing dependencies, and carrying them over a fork.
 *
 * The list of open dependencies is the engine's only global state. Only public functions may live
 * in this file, so that the other shared libraries never link a second copy of it.
 */
#include "engine/dependency.h"
#include "policy/settings.h"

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
    dependency->random.state = rsp_random_next(&dependency->random) ^ seed;

    dependency->forks++;
    rsp_limit_forget(&dependency->limit);
    rsp_endpoint *endpoint = NULL;
    TAILQ_FOREACH (endpoint, &dependency->endpoints, link)
        endpoint->in_flight = 0;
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
    respite_policy_free(dependency->policy);
    pthread_mutex_destroy(&dependency->lock);
    free(dependency->name);
    free(dependency);
}

static respite_code fill(respite_dependency *dependency, const char *name,
                         const respite_policy *policy, respite_error *error)
{
    *dependency = (respite_dependency){.lock = PTHREAD_MUTEX_INITIALIZER};
    TAILQ_INIT(&dependency->endpoints);
    rsp_limit_init(&dependency->limit, &dependency->lock);
    dependency->name = strdup(name);
    dependency->policy = respite_policy_copy(policy, NULL);
    if (!dependency->name || !dependency->policy || !rsp_counters_init(&dependency->counters))
        return rsp_fail_memory(error);
    rsp_dependency_reconfigure(dependency, policy);
    return rsp_entropy(&dependency->random.state, sizeof dependency->random.state, error);
}

respite_dependency *respite_open_policy(const char *name, const respite_policy *policy,
                                        respite_error *error)
{
    if (!name || !*name || !policy) {
        rsp_fail(error, RESPITE_ERROR_INVALID, "a dependency needs a name and a policy");
        return NULL;
    }
    if (rsp_policy_check(policy, error) != RESPITE_OK)
        return NULL;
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
