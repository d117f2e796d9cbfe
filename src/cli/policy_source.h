/* Where a command that makes one call gets its policy, and its caller's deadline. */
#ifndef CLI_POLICY_SOURCE_H
#define CLI_POLICY_SOURCE_H

#include <respite/respite.h>

/* How many milliseconds our caller will wait. `run` sets it, and `call` and `run` read it. */
#define CLI_TIMEOUT_VARIABLE "RESPITE_TIMEOUT_MS"

typedef struct cli_policy_source {
    const char *preset;          /* the command's default, for when there is no file */
    const char *file;            /* -c, or NULL */
    const char *dependency;      /* --dependency, or NULL: enough for a file that has only one */
    const char *method, *target; /* to choose among the file's routes; both NULL to ignore them */
    bool is_from_url; /* the target is a whole URL's path, so it includes any path in `url` */
    const respite_policy *flags; /* laid over the rest */
} cli_policy_source;

typedef struct cli_policy {
    respite_policy *policy; /* checked, with budget and breaker off: one call shares nothing */
    char *dependency;       /* its name, from the flag or the file; or NULL */
    char *ledger;           /* the file's ledger, or NULL */
} cli_policy;

/* A failure is the user's to mend (CLI_EXIT_USAGE), and leaves nothing to free. */
respite_code cli_policy_load(const cli_policy_source *source, cli_policy *loaded,
                             respite_error *error);
void cli_policy_free(cli_policy *loaded);

/* For respite_set_deadline(): RESPITE_NEVER if CLI_TIMEOUT_VARIABLE is unset or junk. */
respite_time cli_callers_deadline(respite_time now);

#endif
