/* respite ledger: looking into a ledger, and settling its unknown records. */
#include "cli/command.h"
#include "cli/descriptors.h"
#include "cli/ledger/actions.h"
#include "policy/settings.h"

#include <errno.h>
#include <stdio.h>
#include <unistd.h>

enum {
    FLAG_LEDGER,
    FLAG_CONFIG,
    FLAG_DEPENDENCY,
    FLAG_SCOPE,
    FLAG_STATE,
    FLAG_JSON,
    FLAG_APPLIED,
    FLAG_NOT_APPLIED,
    FLAG_WHY
};

static const cli_flag flags[] = {
    [FLAG_LEDGER] = {"ledger", 0, "LEDGER", "A SQLite file, or a postgresql:// URL"},
    [FLAG_CONFIG] = {"config", 'c', "FILE", "Take the ledger, and what queries need, from FILE"},
    [FLAG_DEPENDENCY] = {"dependency", 0, "NAME", "Only this dependency's records"},
    [FLAG_SCOPE] = {"scope", 0, "SCOPE", "Only this scope's: as listed, or its header's value"},
    [FLAG_STATE] = {"state", 0, "STATE", "list: only in_flight, done or unknown"},
    [FLAG_JSON] = {"json", 0, NULL, "list, show: print an array of objects"},
    [FLAG_APPLIED] = {"applied", 0, NULL, "resolve: it happened; the key replays a 200"},
    [FLAG_NOT_APPLIED] = {"not-applied", 0, NULL, "resolve: it did not; the key is free again"},
    [FLAG_WHY] = {"why", 0, "TEXT", "resolve: how you know, for the key's history"},
};

#define WHERE (1U << FLAG_LEDGER | 1U << FLAG_CONFIG)
#define WHICH (WHERE | 1U << FLAG_DEPENDENCY | 1U << FLAG_SCOPE)

typedef struct action {
    const char *name;
    int (*run)(const cli_ledger_job *job);
    size_t fewest_keys, most_keys;
    unsigned flags;
} action;

static const action actions[] = {
    {"list", cli_ledger_list, 0, 0, WHICH | 1U << FLAG_STATE | 1U << FLAG_JSON},
    {"show", cli_ledger_show, 1, 1, WHICH | 1U << FLAG_JSON},
    {"resolve", cli_ledger_resolve, 1, 1,
     WHICH | 1U << FLAG_APPLIED | 1U << FLAG_NOT_APPLIED | 1U << FLAG_WHY},
    {"reconcile", cli_ledger_reconcile, 0, 1, WHICH},
    {"purge", cli_ledger_purge, 0, 0, WHERE},
};

static const action *find_action(const char *name)
{
    for (size_t i = 0; name && i < RSP_COUNT(actions); i++) {
        if (strcmp(name, actions[i].name) == 0)
            return &actions[i];
    }
    cli_fail(CLI_EXIT_USAGE, "%s%s: choose list, show, resolve, reconcile or purge",
             name ? "ledger has no action " : "ledger needs an action", name ? name : "");
    return NULL;
}

static int check_usage(const action *chosen, const cli_arguments *arguments)
{
    size_t keys = arguments->operand_count - 1;
    if (keys < chosen->fewest_keys || keys > chosen->most_keys)
        return cli_fail(CLI_EXIT_USAGE, "ledger %s takes %s key", chosen->name,
                        chosen->most_keys == 0 ? "no" : "one");
    for (size_t flag = 0; flag < RSP_COUNT(flags); flag++) {
        if (cli_has(arguments, flag) && !(chosen->flags & 1U << flag))
            return cli_fail(CLI_EXIT_USAGE, "ledger %s does not take --%s", chosen->name,
                            flags[flag].name);
    }
    if (chosen->flags & 1U << FLAG_APPLIED &&
        cli_has(arguments, FLAG_APPLIED) == cli_has(arguments, FLAG_NOT_APPLIED))
        return cli_fail(CLI_EXIT_USAGE, "ledger resolve needs either --applied or --not-applied");
    if (arguments->settings->reconcile.headers.count > 0 && !cli_has(arguments, FLAG_DEPENDENCY))
        return cli_fail(CLI_EXIT_USAGE, "--reconcile.headers needs --dependency, so that its "
                                        "credentials reach no other service");
    return CLI_EXIT_OK;
}

static int read_state(const char *name, unsigned *states)
{
    for (unsigned state = 1; name && state <= RESPITE_RECORD_UNKNOWN; state <<= 1) {
        if (strcmp(name, respite_record_state_name(state)) == 0)
            *states = state;
    }
    if (name && *states == 0)
        return cli_fail(CLI_EXIT_USAGE, "--state: expected in_flight, done or unknown, not %s",
                        name);
    return CLI_EXIT_OK;
}

static int open_and_run(const action *chosen, const char *location, cli_ledger_job *job)
{
    respite_ledger_options options = {.flags = RESPITE_LEDGER_EXISTING};
    if (rsp_policy_is_given(job->settings, "timeout.ledger"))
        options.timeout = job->settings->timeout.ledger;
    respite_error error;
    cli_reserve_standard_descriptors();
    job->ledger = respite_ledger_open(location, &options, &error);
    if (!job->ledger) {
        bool mistyped = error.code == RESPITE_ERROR_INVALID ||
                        (!strstr(location, "://") && access(location, F_OK) != 0);
        return cli_fail(mistyped ? CLI_EXIT_USAGE : CLI_EXIT_FAILED, "%s", error.message);
    }
    int status = chosen->run(job);
    respite_ledger_close(job->ledger, NULL);
    if (fflush(stdout) == EOF || ferror(stdout))
        return cli_fail(CLI_EXIT_FAILED, "cannot write the output: %s", strerror(errno));
    return status;
}

static int locate_and_run(const action *chosen, const cli_arguments *arguments, cli_ledger_job *job)
{
    respite_error error;
    const char *file = cli_value(arguments, FLAG_CONFIG);
    respite_config *config = file ? rsp_config_load(file, arguments->settings, &error) : NULL;
    if (file && !config)
        return cli_fail(CLI_EXIT_USAGE, "%s", error.message);
    job->config = config;

    const char *location = cli_value(arguments, FLAG_LEDGER);
    location = location || !config ? location : config->ledger;
    int status = location ? open_and_run(chosen, location, job)
                          : cli_fail(CLI_EXIT_USAGE, "which ledger? Give --ledger, or -c with a "
                                                     "file that has `ledger:`");
    respite_config_free(config);
    return status;
}

static int run(const cli_arguments *arguments)
{
    const action *chosen = find_action(arguments->operands[0]);
    if (!chosen)
        return CLI_EXIT_USAGE;
    cli_ledger_job job = {
        .settings = arguments->settings,
        .filter = {.key = arguments->operands[1],
                   .dependency = cli_value(arguments, FLAG_DEPENDENCY)},
        .scope = cli_value(arguments, FLAG_SCOPE),
        .json = cli_has(arguments, FLAG_JSON),
        .applied = cli_has(arguments, FLAG_APPLIED),
        .why = cli_value(arguments, FLAG_WHY),
    };
    int status = check_usage(chosen, arguments);
    if (status == CLI_EXIT_OK)
        status = read_state(cli_value(arguments, FLAG_STATE), &job.filter.states);
    return status == CLI_EXIT_OK ? locate_and_run(chosen, arguments, &job) : status;
}

const cli_command cli_ledger = {
    .name = "ledger",
    .summary = "Look into a ledger of keys, and settle unknown outcomes",
    .usage = "list [--state STATE] [--json] [options]\n"
             "show KEY [--json] [options]\n"
             "resolve KEY --applied|--not-applied [--why TEXT] [options]\n"
             "reconcile [KEY] [options]\n"
             "purge [options]",
    .description =
        "Works on the ledger named by --ledger or -c, also while proxies are using it. It never "
        "creates one. A key is typed as `list` prints it.\n"
        "\n"
        "  list        the records, in order of key\n"
        "  show        all that is known of one key, and who has resolved it\n"
        "  resolve     settles an unknown record on your word\n"
        "  reconcile   asks once about each unknown record, at the reconcile.url it was made with\n"
        "  purge       deletes done records whose idempotency.ttl has passed\n"
        "\n"
        "Queries take their timeouts, tls settings and reconcile.headers from -c, or from flags.\n"
        "\n"
        "Exits 0 when done, 1 if the ledger or the record would not allow it, 2 for a mistake in "
        "the command, and 3 if `reconcile` leaves a record unknown.",
    .flags = flags,
    .flag_count = RSP_COUNT(flags),
    .takes_settings = true,
    .run = run,
};
