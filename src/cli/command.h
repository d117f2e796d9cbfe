/* A subcommand: a table of flags, and a function. Parsing, help and completion follow. */
#ifndef CLI_COMMAND_H
#define CLI_COMMAND_H

#include "base/error.h"

enum { CLI_EXIT_OK, CLI_EXIT_FAILED, CLI_EXIT_USAGE, CLI_EXIT_UNKNOWN };

typedef struct cli_flag {
    const char *name;  /* without its dashes */
    char letter;       /* or 0 */
    const char *value; /* as help shows it: "FILE", or "[=VALUE]" if optional; NULL for none */
    const char *help;
    const void *meaning; /* for the command's own use */
} cli_flag;

static inline bool cli_flag_needs_value(const cli_flag *flag)
{
    return flag->value && flag->value[0] != '[';
}

/* One use of a flag. */
typedef struct cli_option {
    size_t flag;       /* its index in the command's table */
    const char *value; /* NULL if it had none */
    size_t operands_before;
} cli_option;

typedef struct cli_arguments {
    cli_option *options; /* in the order typed */
    size_t option_count;
    char **operands; /* ends in NULL */
    size_t operand_count;
    respite_policy *settings; /* those given as flags, for rsp_policy_overlay(); may be changed */
    char **command_line;      /* as main() got it */
} cli_arguments;

typedef struct cli_command {
    const char *name;
    const char *summary;     /* one line, no full stop */
    const char *usage;       /* what follows "respite NAME"; one form a line */
    const char *description; /* paragraphs; a line that starts with two spaces is kept as it is */
    const cli_flag *flags;
    size_t flag_count;
    bool takes_settings;                        /* every setting is a flag too */
    bool operands_end_flags;                    /* what follows the first operand is not ours */
    int (*run)(const cli_arguments *arguments); /* returns the exit status */

    /* If set: whether a setting bears on it. Help lists only those that do. */
    bool (*uses)(const char *setting);

    /* If set: explains a flag that it does not take, such as "-K" or "--ntlm", or returns false. */
    bool (*explain)(const char *flag);
} cli_command;

extern const cli_command cli_call, cli_run, cli_proxy, cli_ledger, cli_check, cli_sim, cli_tune;

/* Whether the flag with this index was given; and its last value, or NULL. */
bool cli_has(const cli_arguments *arguments, size_t flag);
const char *cli_value(const cli_arguments *arguments, size_t flag);

/* Prints "respite: ..." on stderr, and returns `status`. */
RSP_PRINTF(2) int cli_fail(int status, const char *format, ...);

#endif
