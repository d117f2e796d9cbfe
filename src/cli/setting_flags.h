/* curl's names for settings, which `call` and `run` share, and settings that a command ignores. */
#ifndef CLI_SETTING_FLAGS_H
#define CLI_SETTING_FLAGS_H

#include "cli/command.h"

/* Rows for a command's table. cli_apply_retry_flags() reads them. */
#define CLI_FLAG_RETRY                                                                             \
    {                                                                                              \
        "retry", 0, "N", "Make up to N + 1 attempts"                                               \
    }
#define CLI_FLAG_RETRY_DELAY                                                                       \
    {                                                                                              \
        "retry-delay", 0, "SECONDS", "Sleep just this long between attempts"                       \
    }
#define CLI_FLAG_RETRY_MAX_TIME                                                                    \
    {                                                                                              \
        "retry-max-time", 0, "SECONDS", "The limit for all of them"                                \
    }
#define CLI_FLAG_MAX_TIME                                                                          \
    {                                                                                              \
        "max-time", 'm', "SECONDS", "The limit for one attempt; 0 is an hour"                      \
    }

/* The values of those flags, each NULL if it was not given. */
typedef struct cli_retry_flags {
    const char *retry, *retry_delay, *retry_max_time, *max_time;
} cli_retry_flags;

respite_code cli_apply_retry_flags(respite_policy *settings, const cli_retry_flags *flags,
                                   respite_error *error);

/* Sets what `flag` stands for, unless `value` is NULL. Fails if the setting was given as well. */
respite_code cli_set_for_flag(respite_policy *settings, const char *flag, const char *setting,
                              const char *value, respite_error *error);

/*
 * The same for curl's seconds. 0 is curl's "no limit", and since every wait must have one it
 * becomes the `stream` preset's value, or stays the default if that preset has none.
 */
respite_code cli_set_seconds(respite_policy *settings, const char *flag, const char *setting,
                             const char *value, respite_error *error);

/* Gives a setting a value, unless the user has. */
respite_code cli_set_default(respite_policy *policy, const char *setting, const char *value,
                             respite_error *error);

/* Whether a setting is in a list such as "url,tls.", in which a last dot stands for a group. */
bool cli_setting_is_among(const char *name, const char *list);

#endif
