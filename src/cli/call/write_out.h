/* --write-out, with curl's variables. */
#ifndef CLI_CALL_WRITE_OUT_H
#define CLI_CALL_WRITE_OUT_H

#include "base/error.h"

#include <respite/curl.h>

/* Start from {0}: libcurl's figures for the last transfer, by the names of their variables. */
typedef struct cli_transfer_figures {
    struct json_t *values;
} cli_transfer_figures;

void cli_transfer_figures_take(cli_transfer_figures *figures, CURL *easy);
void cli_transfer_figures_free(cli_transfer_figures *figures);

/* A call that has ended. */
typedef struct cli_call_summary {
    const respite_response *response;
    const cli_transfer_figures *figures;
    const char *url, *method;
    const char *file;    /* or NULL */
    const char *failure; /* in words; NULL after a success */
    size_t index;        /* among the URLs */
    int exit_status;
    int64_t received; /* bytes of body over all its transfers; -1 to go by the last one's */
    respite_time elapsed;
} cli_call_summary;

/* Fails on an unknown variable. */
respite_code cli_write_out_check(const char *format, respite_error *error);

/* Prints `format`, with its %{variables} and escapes filled in. */
respite_code cli_write_out(const char *format, const cli_call_summary *call, respite_error *error);

#endif
