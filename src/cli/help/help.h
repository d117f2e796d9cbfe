/* Help, and the other texts that are made from the tables of flags and settings. All to stdout. */
#ifndef CLI_HELP_HELP_H
#define CLI_HELP_HELP_H

#include "cli/command.h"
#include "policy/settings.h"

#define CLI_TAGLINE "timeouts, retries and idempotency for service calls"

/* Every subcommand. Ends in NULL. */
extern const cli_command *const cli_commands[];

/* help.c: for a terminal. */
void cli_print_overview(void);
void cli_print_help(const cli_command *command);
void cli_print_settings(void);

/* man.c: a command's man page, or with NULL the program's. */
void cli_print_man(const cli_command *command);

/* markdown.c: the manual's reference page. */
void cli_print_settings_page(void);

/* bash.c */
void cli_print_completion(void);

/* words.c: the wording that they share. Each replaces what `out` held, and returns it. */
extern const char cli_settings_syntax[];
const char *cli_flag_synopsis(const cli_flag *flag, rsp_buffer *out);
const char *cli_setting_values(const rsp_setting *setting, rsp_buffer *out);
const char *cli_setting_default(const rsp_setting *setting, rsp_buffer *out);

/* A word for the value, such as DURATION. */
const char *cli_setting_placeholder(const rsp_setting *setting);

/* Takes a description's next paragraph, or its next line if that is kept as it is. */
rsp_text cli_next_block(const char **description, bool *is_verbatim);

#endif
