/*
 * Policies from the YAML file that `respite proxy` and `respite check` read. Link with
 * `pkg-config --libs respite-config`.
 *
 *   respite_config *config = respite_config_load("respite.yaml", &error);
 *   const respite_policy *policy = respite_config_policy(config, "payments", &error);
 *   respite_dependency *payments = respite_open_policy("payments", policy, &error);
 *   respite_config_free(config);
 *
 * A configuration never changes, so any number of threads may read it. The names and policies that
 * it returns are its own, and last until respite_config_free().
 */
#ifndef RESPITE_CONFIG_H
#define RESPITE_CONFIG_H

#include <respite/respite.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct respite_config respite_config;

/*
 * Returns NULL on failure, with an error that starts "file:line: " if the file has a mistake. It
 * reads the environment for ${NAME}, so no other thread may be changing that.
 */
RESPITE_API RESPITE_MUST_USE respite_config *respite_config_load(const char *path,
                                                                 respite_error *error);

/* Accepts NULL. */
RESPITE_API void respite_config_free(respite_config *config);

/* The name of the dependency at `index` in the file, from 0; NULL past the last. */
RESPITE_API const char *respite_config_name(const respite_config *config, size_t index);

/* A dependency's own policy. NULL if the file has none of that name. */
RESPITE_API RESPITE_MUST_USE const respite_policy *
respite_config_policy(const respite_config *config, const char *name, respite_error *error);

/*
 * The policy for one request, to give to respite_set_policy(): that of the first route that
 * matches, or else the dependency's. `target` is a path or a URL. NULL as above.
 */
RESPITE_API RESPITE_MUST_USE const respite_policy *
respite_config_route(const respite_config *config, const char *name, const char *method,
                     const char *target, respite_error *error);

#ifdef __cplusplus
}
#endif

#endif
