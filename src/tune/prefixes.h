/* The traffic under each of a dependency's busier path prefixes, in bounded memory. */
#ifndef TUNE_PREFIXES_H
#define TUNE_PREFIXES_H

#include "tune/traffic.h"

#define TUNE_PREFIX_SIZE 128

/* The root of a tree. It stands for "/", and keeps no traffic of its own. Start from NULL. */
typedef struct tune_prefix tune_prefix;

/*
 * `room` is how many more prefixes may be followed, which all trees share. False if memory ran
 * out.
 */
bool tune_prefixes_add(tune_prefix **root, const tune_call *call, const respite_policy *policy,
                       size_t *room);

/*
 * Finds the prefix whose latency stands furthest apart from the rest of `traffic`, and moves its
 * share of `traffic` to `apart`. False if none does.
 */
bool tune_prefixes_split(tune_prefix *root, tune_traffic *traffic, char prefix[TUNE_PREFIX_SIZE],
                         tune_traffic *apart);

/*
 * The longest that it takes to answer a prefix which has not been split off, and whose median is
 * over `time`; or 0. Such a prefix may be too rare to show in any percentile of the whole.
 */
respite_time tune_prefixes_slowest(const tune_prefix *root, respite_time time,
                                   char prefix[TUNE_PREFIX_SIZE]);

void tune_prefixes_free(tune_prefix *root);

#endif
