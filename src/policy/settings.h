/* The one table of settings. YAML, flags, the C API, help and the reference page all read it. */
#ifndef RSP_POLICY_SETTINGS_H
#define RSP_POLICY_SETTINGS_H

#include "base/buffer.h"
#include "base/units.h"
#include "policy/policy.h"

typedef enum rsp_setting_type {
    RSP_TYPE_DURATION,
    RSP_TYPE_COUNT,
    RSP_TYPE_RATIO,
    RSP_TYPE_FACTOR,
    RSP_TYPE_SIZE,
    RSP_TYPE_BOOL,
    RSP_TYPE_CHOICE,
    RSP_TYPE_RATE,
    RSP_TYPE_HEDGE,
    RSP_TYPE_PATH, /* in a file, a relative one starts at that file */
    RSP_TYPE_URL_TEMPLATE,
    RSP_TYPE_POINTER,
    RSP_TYPE_KEY_SOURCE, /* a header's name or a JSON pointer */
    RSP_TYPE_TARGET,     /* a request's path and query */
    /* The rest are lists. */
    RSP_TYPE_STATUSES, /* numbers, or with `choices` their names */
    RSP_TYPE_METHODS,
    RSP_TYPE_HEADER_NAMES,
    RSP_TYPE_HEADERS, /* secret */
    RSP_TYPE_URLS
} rsp_setting_type;

/* What it means for a route to set it. */
typedef enum rsp_sharing {
    RSP_PER_CALL,
    RSP_SHARED,      /* it belongs to the dependency, and a route cannot set it */
    RSP_OWN_BREAKER, /* the route gets a breaker of its own */
    RSP_OWN_LIMITS
} rsp_sharing;

typedef struct rsp_setting {
    const char *name;
    size_t offset; /* of its member in respite_policy */
    rsp_setting_type type;
    rsp_sharing sharing;
    bool kept; /* a per-call policy that does not set it keeps what the request would have had */
    const char *zero;           /* for a number, a word that stands for 0; or NULL */
    const char *initial;        /* the default, as a user would write it; or NULL and `derived` */
    const char *derived;        /* in words, how the default follows from other settings */
    int64_t min, max;           /* for numbers and statuses */
    const char *const *choices; /* ends in NULL */
    const char *help;
} rsp_setting;

extern const rsp_setting rsp_settings[];
extern const size_t rsp_setting_count;

/* The name of each gRPC code, by its number. It ends in NULL. */
extern const char *const rsp_grpc_codes[];

/* Returns NULL for an unknown name, with an error that suggests a close one. */
const rsp_setting *rsp_setting_find(const char *name, respite_error *error);

/* The default that a preset gives to a setting, or NULL if it leaves it alone. */
const char *rsp_setting_preset(const rsp_setting *setting, rsp_preset preset);

/* A number of this setting's type, such as its `min`, as a user would write it. */
rsp_shown rsp_setting_show_number(const rsp_setting *setting, int64_t number);

static inline bool rsp_setting_is_list(const rsp_setting *setting)
{
    return setting->type >= RSP_TYPE_STATUSES;
}

/* Sets a list from separate items, in which commas are not special. Errors name the setting. */
respite_code rsp_policy_set_items(respite_policy *policy, const rsp_setting *setting,
                                  const char *const *items, size_t count, respite_error *error);

/* Whether someone set this setting, rather than leaving it to a default or preset. */
bool rsp_policy_is_given(const respite_policy *policy, const char *name);

/* As respite_policy_copy(), but without the routes. */
respite_policy *rsp_policy_copy_values(const respite_policy *policy, respite_error *error);

/* Sets in `policy` and its routes all that was given in `overrides`, as flags do over a file. */
respite_code rsp_policy_overlay(respite_policy *policy, const respite_policy *overrides,
                                respite_error *error);

/*
 * Fills `merged` with `per_call`, and with the `kept` settings of `usual` that it does not set.
 * Nor does its default retry.methods make a request of this `method` repeatable where `usual` would
 * not. `merged` borrows from both, so it is never freed or changed, and lasts only as long as they
 * do.
 */
void rsp_policy_merge(respite_policy *merged, const respite_policy *usual,
                      const respite_policy *per_call, rsp_text method);

/* Whether they have the same routes, and the same values, given or not alike. */
bool rsp_policy_equal(const respite_policy *a, const respite_policy *b);

/* Refuses settings that contradict each other. For a policy that is complete. */
respite_code rsp_policy_check(const respite_policy *policy, respite_error *error);

/* Appends the value in force as a user would write it. Secrets are masked. */
void rsp_policy_show(const respite_policy *policy, const rsp_setting *setting, rsp_buffer *out);

#endif
