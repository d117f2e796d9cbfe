/* How the commands that read files and write a report hand it over. */
#ifndef CLI_DELIVER_H
#define CLI_DELIVER_H

#include "cli/command.h"
#include "sim/report/report.h"

sim_palette cli_palette_of_stdout(void);

/* Whether `output`, which may be NULL, is the same file as an operand or as `config`. */
bool cli_would_overwrite_input(const cli_arguments *arguments, const char *config,
                               const char *output);

/* Writes `text` to a file, or with no `path` to stdout, and frees it. It reports a failure. */
bool cli_deliver(rsp_buffer *text, const char *path);

/* Says why there is no report, and returns the exit status. */
int cli_fail_to_report(const respite_error *error);

#endif
