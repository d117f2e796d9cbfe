/*
 * One depth-first walk finds the cycles (Tarjan's algorithm) and an order with callers first. The
 * walk keeps its own stack, since a chain may be as long as the file.
 */
#include "check/graph.h"

#include "base/units.h"

#include <stdlib.h>

typedef struct visit {
    bool called;
    size_t entered; /* from 1 */
    size_t low;     /* the earliest `entered` that it leads back to */
    size_t rank;    /* its place in `order` */
    size_t parent, next_call;
    size_t below; /* on the stack of those that have no component yet */
} visit;

typedef struct walk {
    const respite_config *config;
    check_node *nodes;
    visit *visits;
    size_t *order; /* filled from its end */
    size_t clock, unranked, top;
} walk;

static void enter(walk *w, size_t index, size_t parent)
{
    visit *v = &w->visits[index];
    v->entered = v->low = ++w->clock;
    v->parent = parent;
    v->below = w->top;
    w->top = index;
}

static void lower(visit *v, size_t low)
{
    if (low < v->low)
        v->low = low;
}

/* Returns where the walk goes on. */
static size_t leave(walk *w, size_t index)
{
    visit *v = &w->visits[index];
    v->rank = --w->unranked;
    w->order[v->rank] = index;
    if (v->low != v->entered)
        lower(&w->visits[v->parent], v->low);
    else
        for (; w->top != v->below; w->top = w->visits[w->top].below)
            w->nodes[w->top].component = index;
    return v->parent;
}

static void walk_from(walk *w, size_t index)
{
    if (w->visits[index].entered)
        return;
    enter(w, index, CHECK_NOBODY);
    while (index != CHECK_NOBODY) {
        const rsp_config_dependency *dependency = &w->config->dependencies[index];
        visit *v = &w->visits[index];
        if (v->next_call == dependency->call_count) {
            index = leave(w, index);
            continue;
        }
        size_t callee = dependency->calls[v->next_call++].index;
        if (!w->visits[callee].entered) {
            enter(w, callee, index);
            index = callee;
        } else if (w->nodes[callee].component == CHECK_NOBODY) {
            lower(v, w->visits[callee].entered);
        }
    }
}

/* Those that no one calls go first, so that a cycle is entered where its traffic enters. */
static void walk_all(walk *w)
{
    size_t count = w->config->dependency_count;
    for (size_t i = 0; i < count; i++)
        for (size_t j = 0; j < w->config->dependencies[i].call_count; j++)
            w->visits[w->config->dependencies[i].calls[j].index].called = true;
    for (size_t i = 0; i < count; i++)
        if (!w->visits[i].called)
            walk_from(w, i);
    for (size_t i = 0; i < count; i++)
        walk_from(w, i);
}

static bool is_empty(const rsp_statuses *statuses)
{
    return memcmp(statuses, &(rsp_statuses){0}, sizeof *statuses) == 0;
}

/* With nothing repeatable and no answer that is retried, only what never arrived is sent again. */
int64_t check_arrivals(const respite_policy *policy)
{
    bool repeats = policy->retry.methods.count > 0 || policy->idempotency.keys == RSP_KEYS_SEND ||
                   !is_empty(&policy->retry.on) ||
                   (!is_empty(&policy->grpc.retry_on) && !is_empty(&policy->grpc.unapplied));
    return repeats ? policy->retry.attempts : 1;
}

/* Only an unmarked request is retried, unless the layer disregards the mark. */
int64_t check_amplification_with_baggage(const check_node *node, int64_t attempts, bool is_nested)
{
    return rsp_add(rsp_multiply(node->unmarked, attempts),
                   rsp_multiply(node->marked, is_nested ? attempts : 1));
}

int64_t check_amplification(const check_node *node)
{
    return rsp_multiply(node->above, node->attempts);
}

/* The file does not say which routes make the calls, so any of them may. */
static void pass_down(const walk *w, size_t index)
{
    const rsp_config_dependency *dependency = &w->config->dependencies[index];
    check_node *node = &w->nodes[index];
    const rsp_route *hasty = NULL;
    respite_time patience = rsp_policy_headers_wait(dependency->scope.policy);
    node->attempts = check_arrivals(dependency->scope.policy);
    node->is_nested = dependency->scope.policy->retry.nested;
    for (size_t i = 0; i < dependency->route_count; i++) {
        const respite_policy *policy = dependency->routes[i].scope.policy;
        node->attempts = rsp_max(node->attempts, check_arrivals(policy));
        node->is_nested |= policy->retry.nested;
        if (rsp_policy_headers_wait(policy) < patience) {
            patience = rsp_policy_headers_wait(policy);
            hasty = &dependency->routes[i];
        }
    }
    for (size_t i = 0; i < dependency->call_count; i++) {
        check_node *callee = &w->nodes[dependency->calls[i].index];
        if (w->visits[dependency->calls[i].index].rank <= w->visits[index].rank)
            continue;
        if (callee->via == CHECK_NOBODY || check_amplification(node) > callee->above) {
            callee->above = check_amplification(node);
            callee->unmarked = rsp_multiply(node->unmarked, node->is_nested ? node->attempts : 1);
            callee->marked =
                check_amplification_with_baggage(node, node->attempts, node->is_nested) -
                callee->unmarked;
            callee->via = index;
            callee->retrier = node->attempts > 1 ? index : node->retrier;
        }
        if (patience < callee->patience) {
            callee->patience = patience;
            callee->impatient = index;
            callee->hasty = hasty;
        }
    }
}

check_graph *check_graph_new(const respite_config *config)
{
    size_t count = config->dependency_count;
    check_graph *graph = malloc(sizeof *graph + count * sizeof(check_node));
    walk w = {.config = config, .unranked = count, .top = CHECK_NOBODY};
    w.visits = calloc(count, sizeof *w.visits);
    w.order = calloc(count, sizeof *w.order);
    if (graph && w.visits && w.order) {
        graph->count = count;
        w.nodes = graph->nodes;
        for (size_t i = 0; i < count; i++)
            w.nodes[i] = (check_node){.above = 1,
                                      .unmarked = 1,
                                      .via = CHECK_NOBODY,
                                      .retrier = CHECK_NOBODY,
                                      .patience = RESPITE_NEVER,
                                      .impatient = CHECK_NOBODY,
                                      .component = CHECK_NOBODY};
        walk_all(&w);
        for (size_t i = 0; i < count; i++)
            pass_down(&w, w.order[i]);
    } else {
        free(graph);
        graph = NULL;
    }
    free(w.visits);
    free(w.order);
    return graph;
}
