/* Reading a subcommand's flags and operands. */
#ifndef CLI_ARGUMENTS_H
#define CLI_ARGUMENTS_H

#include "cli/command.h"

typedef enum cli_parsed { CLI_PARSED, CLI_HELP_WANTED, CLI_MISUSED } cli_parsed;

/* `argv` starts with the subcommand's name. It reports misuse itself. Free `arguments` always. */
cli_parsed cli_parse(const cli_command *command, int argc, char **argv, cli_arguments *arguments);

void cli_arguments_free(cli_arguments *arguments);

#endif
