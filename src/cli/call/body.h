/* A request's body, joined from texts and files. It can be read again, and never fills memory. */
#ifndef CLI_CALL_BODY_H
#define CLI_CALL_BODY_H

#include "cli/command.h"
#include "cli/spill.h"

#define CLI_CALL_BOUNDARY_SIZE 40

/* Start from {0}. */
typedef struct cli_call_body {
    struct cli_body_piece *pieces;
    size_t piece_count, piece_room;
    size_t size;
    cli_spill spill; /* all but large files, which are sent from where they lie */
    char boundary[CLI_CALL_BOUNDARY_SIZE + 1];
} cli_call_body;

typedef enum cli_body_filter {
    CLI_BODY_AS_IS,
    CLI_BODY_ONE_LINE, /* less its line ends, as curl's -d takes a file */
    CLI_BODY_URL_ENCODED
} cli_body_filter;

respite_code cli_call_body_add(cli_call_body *body, rsp_text text, cli_body_filter filter,
                               respite_error *error);

/* "-" is standard input. */
respite_code cli_call_body_add_file(cli_call_body *body, const char *name, cli_body_filter filter,
                                    respite_error *error);

/* Adds whatever `boundary` will hold when the body is read. */
respite_code cli_call_body_add_boundary(cli_call_body *body, respite_error *error);

/* The body, if it is in memory; else NULL. */
const char *cli_call_body_bytes(const cli_call_body *body);

/* Fails if a file has changed, since every attempt must send the same bytes. */
respite_code cli_call_body_read(const cli_call_body *body, void *data, size_t size, size_t offset,
                                respite_error *error);

/* Leaves {0}. */
void cli_call_body_free(cli_call_body *body);

/* Reads a short text, such as a list of headers, from the FILE or - of an "@FILE". */
respite_code cli_call_read_text(const char *name, rsp_buffer *text, respite_error *error);

/* As curl does with the file of -d or -w. Returns the size that is left. */
size_t cli_call_strip_line_ends(char *data, size_t size);

/* data.c: -d and its kin. */
bool cli_call_has_data(const cli_arguments *arguments);
respite_code cli_call_read_data(cli_call_body *body, const cli_arguments *arguments,
                                respite_error *error);

/* form.c: -F and --form-string. `is_form_data` is false under another multipart type. */
bool cli_call_has_form(const cli_arguments *arguments);
respite_code cli_call_read_form(cli_call_body *body, const cli_arguments *arguments,
                                bool is_form_data, respite_error *error);

#endif
