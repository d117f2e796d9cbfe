/* `respite call`: its flags, and what they ask for. */
#ifndef CLI_CALL_CALL_H
#define CLI_CALL_CALL_H

#include "cli/call/body.h"
#include "cli/command.h"
#include "cli/policy_source.h"

#include <respite/curl.h>

typedef enum cli_call_flag {
    CALL_REQUEST,
    CALL_HEADER,
    CALL_DATA,
    CALL_DATA_BINARY,
    CALL_DATA_RAW,
    CALL_JSON,
    CALL_USER,
    CALL_USER_AGENT,
    CALL_HEAD,
    CALL_LOCATION,
    CALL_COMPRESSED,
    CALL_KEY,
    CALL_IN_DOUBT,
    CALL_LEDGER,
    CALL_OUTPUT,
    CALL_REMOTE_NAME,
    CALL_INCLUDE,
    CALL_FAIL,
    CALL_NO_BUFFER,
    CALL_WRITE_OUT,
    CALL_REPORT,
    CALL_SILENT,
    CALL_SHOW_ERROR,
    CALL_VERBOSE,
    CALL_INSECURE,
    CALL_CACERT,
    CALL_RETRY,
    CALL_MAX_TIME,
    CALL_RETRY_MAX_TIME,
    CALL_CONNECT_TIMEOUT,
    CALL_CONFIG,
    CALL_DEPENDENCY,
    CALL_FLAG_COUNT
} cli_call_flag;

/* Start from {0}, and free it whether or not reading it went well. */
typedef struct cli_call_plan {
    const char *method;
    rsp_buffer url;
    char *path;      /* the URL's */
    rsp_buffer name; /* of the dependency */
    cli_policy loaded;
    const char *ledger; /* its location, under `enforce` */
    const char *key;    /* or NULL */
    char new_key[RESPITE_KEY_SIZE];
    char **headers; /* ends in NULL */
    size_t header_count;
    cli_call_body body;
} cli_call_plan;

/* plan.c. A failure is the user's to mend. */
respite_code cli_call_plan_read(cli_call_plan *plan, const cli_arguments *arguments,
                                respite_error *error);
void cli_call_plan_free(cli_call_plan *plan);

/* headers.c: -H, and the headers that other flags imply. */
respite_code cli_call_read_headers(cli_call_plan *plan, const cli_arguments *arguments,
                                   respite_error *error);
bool cli_call_has_header(const cli_call_plan *plan, const char *name);

#endif
