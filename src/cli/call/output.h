/*
 * A place to write to that shows nothing until it is committed. A regular file is replaced by a
 * rename; anything else gets its bytes from a spill buffer.
 */
#ifndef CLI_CALL_OUTPUT_H
#define CLI_CALL_OUTPUT_H

#include "cli/spill.h"

#include <signal.h>

typedef enum cli_output_kind {
    CLI_OUTPUT_CLOSED,
    CLI_OUTPUT_REPLACED,
    CLI_OUTPUT_HELD,
    CLI_OUTPUT_DIRECT,    /* written at once, and so for good */
    CLI_OUTPUT_CONTINUED, /* a file that is added to, and keeps what came if the call fails */
    CLI_OUTPUT_NOWHERE
} cli_output_kind;

/* Start from {0}. */
typedef struct cli_output {
    cli_output_kind kind;
    const char *name;                  /* for messages */
    const volatile sig_atomic_t *stop; /* if set, it ends a long write once it is not 0 */
    int fd;
    char *path, *temporary; /* the file to replace, and the one that will replace it */
    bool is_stale;          /* a continued file must be emptied before the next write */
    cli_spill spill;
    respite_error error; /* why a function below returned false */
} cli_output;

/* `name` is borrowed; NULL and "-" are standard output. `direct` does without a spill buffer. */
bool cli_output_open(cli_output *output, const char *name, bool direct);

/* Has a file that would be replaced added to instead, as -C asks. Returns its size, or else 0. */
int64_t cli_output_continue(cli_output *output);

bool cli_output_write(cli_output *output, const void *data, size_t size);

/* Forgets what was written, and all that a continued file held. */
bool cli_output_rewind(cli_output *output);

bool cli_output_commit(cli_output *output);

/* Discards what was not committed. */
void cli_output_close(cli_output *output);

/* Makes the folders that lead to a file. */
respite_code cli_make_folders(const char *file, respite_error *error);

#endif
