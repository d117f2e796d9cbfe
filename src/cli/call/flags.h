/* The flags of `respite call`. */
#ifndef CLI_CALL_FLAGS_H
#define CLI_CALL_FLAGS_H

#include "cli/command.h"

#include <respite/curl.h>

/* The first rows of the table, which code asks for by name. The rest have a `meaning`, or none. */
typedef enum cli_call_flag {
    CALL_URL,
    CALL_REQUEST,
    CALL_HEAD,
    CALL_GET,
    CALL_HEADER,
    CALL_USER,
    CALL_BEARER,
    CALL_USER_AGENT,
    CALL_REFERER,
    CALL_COOKIE,
    CALL_RANGE,
    CALL_DATA,
    CALL_DATA_ASCII,
    CALL_DATA_BINARY,
    CALL_DATA_RAW,
    CALL_DATA_URLENCODE,
    CALL_JSON,
    CALL_FORM,
    CALL_FORM_STRING,
    CALL_UPLOAD_FILE,
    CALL_LOCATION,
    CALL_MAX_REDIRS,
    CALL_GLOBOFF,
    CALL_KEY,
    CALL_IN_DOUBT,
    CALL_LEDGER,
    CALL_OUTPUT,
    CALL_REMOTE_NAME,
    CALL_REMOTE_NAME_ALL,
    CALL_OUTPUT_DIR,
    CALL_CREATE_DIRS,
    CALL_CONTINUE_AT,
    CALL_INCLUDE,
    CALL_DUMP_HEADER,
    CALL_FAIL,
    CALL_FAIL_WITH_BODY,
    CALL_FAIL_EARLY,
    CALL_NO_BUFFER,
    CALL_WRITE_OUT,
    CALL_REPORT,
    CALL_SILENT,
    CALL_SHOW_ERROR,
    CALL_NO_PROGRESS,
    CALL_VERBOSE,
    CALL_RETRY,
    CALL_RETRY_DELAY,
    CALL_RETRY_ALL_ERRORS,
    CALL_RETRY_MAX_TIME,
    CALL_MAX_TIME,
    CALL_CONNECT_TIMEOUT,
    CALL_CONFIG,
    CALL_DEPENDENCY,
    CALL_INSECURE,
    CALL_CACERT,
    CALL_CERT,
    CALL_PROXY,
    CALL_IPV4,
    CALL_IPV6,
    CALL_PROTO,
    CALL_PROTO_REDIR,
    CALL_UNIX_SOCKET,
    CALL_COMPRESSED
} cli_call_flag;

/* The `meaning` of a flag that stands for one of libcurl's options. */
typedef struct cli_curl_option {
    enum {
        CLI_CURL_CONSTANT, /* the flag has no value, and the option gets `constant` */
        CLI_CURL_TEXT,     /* the flag's value, or "" if it takes none */
        CLI_CURL_NUMBER,
        CLI_CURL_BYTES, /* a number, and perhaps K, M or G */
        CLI_CURL_LIST   /* the values of all its uses */
    } kind;
    CURLoption option;
    long constant;
} cli_curl_option;

static inline bool cli_call_shows_errors(const cli_arguments *arguments)
{
    return !cli_has(arguments, CALL_SILENT) || cli_has(arguments, CALL_SHOW_ERROR);
}

/* call.c */
int cli_call_run(const cli_arguments *arguments);

/* settings.c: false for one that only the proxy has. */
bool cli_call_uses(const char *setting);

/* unsupported.c: says what to use in place of one of curl's flags. False if it is not one. */
bool cli_call_explain(const char *flag);

#endif
