/*
 * Brings into the cache what is about to be used. A large fleet's calls and dependencies come up
 * in random order, and waiting for memory would otherwise take half of the run. Nothing here
 * changes a result.
 */
#ifndef SIM_MODEL_WARM_H
#define SIM_MODEL_WARM_H

#include "sim/model/event_queue.h"

/* For events that are about to happen. */
void sim_warm_events(const sim_event *events, size_t count);

/* For the dependencies of a fleet's next call, and of the one after it. */
void sim_warm_dependencies(const respite_dependency *next, const respite_dependency *later);

#endif
