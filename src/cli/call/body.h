/* The request's body, from -d and its kin. It can be read again, and never fills memory. */
#ifndef CLI_CALL_BODY_H
#define CLI_CALL_BODY_H

#include "cli/call/spill.h"
#include "cli/command.h"

#include <stdio.h>
#include <sys/stat.h>

/* Start from {0}. */
typedef struct cli_call_body {
    cli_spill spill;
    FILE *file; /* in place of `spill`: one large file, sent from where it lies */
    struct stat as_opened;
} cli_call_body;

bool cli_call_has_body(const cli_arguments *arguments);

respite_code cli_call_body_load(cli_call_body *body, const cli_arguments *arguments,
                                respite_error *error);
size_t cli_call_body_size(const cli_call_body *body);

/* The body, if it is in memory; else NULL. */
const char *cli_call_body_bytes(const cli_call_body *body);

/* Fails if the file has changed, since every attempt must send the same bytes. */
respite_code cli_call_body_read(cli_call_body *body, void *data, size_t size, size_t offset,
                                respite_error *error);

void cli_call_body_free(cli_call_body *body);

/* Reads a short text, such as a list of headers, from the FILE or - of an "@FILE". */
respite_code cli_call_read_text(const char *name, rsp_buffer *text, respite_error *error);

#endif
