/* The flags that libcurl carries out, and how they are put on each transfer's handle. */
#ifndef CLI_CALL_OPTIONS_H
#define CLI_CALL_OPTIONS_H

#include "cli/call/flags.h"

/* One of libcurl's options, with a value of the type that its number implies. */
typedef struct cli_curl_value {
    CURLoption option;
    int64_t number;
    const char *text;
    struct curl_slist *list;
} cli_curl_value;

/* Start from {0}, and free it whether or not reading it went well. */
typedef struct cli_call_options {
    cli_curl_value *values;
    size_t count;
    long schemes, redirect_schemes;  /* CURLPROTO_ bits */
    const char *ca_file, *ca_folder; /* from the environment */
    bool keeps_cookies;
    struct curl_slist *cookies; /* as the last transfer left them; or NULL */
    int max_redirects;          /* these two as in respite_request */
    unsigned char ip_version;
} cli_call_options;

respite_code cli_call_options_read(cli_call_options *options, const cli_arguments *arguments,
                                   respite_error *error);

/* For the client's `configure` hook. `is_redirect` is for --proto-redir. */
bool cli_call_options_apply(const cli_call_options *options, const respite_policy *policy,
                            bool is_redirect, CURL *easy);

/* After a transfer: the next may use another handle, and must get the cookies that were set. */
void cli_call_options_keep_cookies(cli_call_options *options, CURL *easy);

void cli_call_options_free(cli_call_options *options);

/* Where the file's name ends in --cert's FILE[:PASSWORD]. */
size_t cli_call_cert_name_size(const char *value);

#endif
