/* What `calls` implies for each dependency, in time linear in the graph. */
#ifndef CHECK_GRAPH_H
#define CHECK_GRAPH_H

#include "config/config.h"

#define CHECK_NOBODY SIZE_MAX

/* A chain never takes the call that would close a cycle. Indexes are the configuration's. */
typedef struct check_node {
    int64_t attempts;         /* the most check_arrivals() of it and its routes */
    bool is_nested;           /* one of them has retry.nested */
    int64_t above;            /* the largest product of attempts over it; it stops at INT64_MAX */
    int64_t unmarked, marked; /* that chain's requests, if all pass the retry baggage on */
    size_t via;               /* its caller on that chain */
    size_t retrier;           /* the nearest layer on that chain that retries */

    respite_time patience;  /* the shortest wait for headers among its callers, or RESPITE_NEVER */
    size_t impatient;       /* whose that is, */
    const rsp_route *hasty; /* and on which route, or NULL */

    size_t component; /* two that lead to each other have the same */
} check_node;

typedef struct check_graph {
    size_t count;
    check_node nodes[];
} check_graph;

/* The caller free()s it. NULL if memory ran out. */
check_graph *check_graph_new(const respite_config *config);

/* How many of a call's attempts can reach the dependency. */
int64_t check_arrivals(const respite_policy *policy);

/* How many requests come through a layer, where the retry baggage is passed on above it. */
int64_t check_amplification_with_baggage(const check_node *node, int64_t attempts, bool is_nested);

/* How many requests one call at the top of a chain can become here. */
int64_t check_amplification(const check_node *node);

#endif
