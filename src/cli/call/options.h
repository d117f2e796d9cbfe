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
    char *referer;                   /* -e's, less any ";auto"; or NULL */
    bool refers_to_last;             /* ";auto" */
    bool keeps_cookies;
    struct curl_slist *cookies; /* as the last transfer left them; or NULL */
    int max_redirects;          /* these two as in respite_request */
    unsigned char ip_version;

    bool is_redirected;
    char *redirected_from; /* under ";auto" */
} cli_call_options;

respite_code cli_call_options_read(cli_call_options *options, const cli_arguments *arguments,
                                   respite_error *error);

/* For the client's `configure` hook. */
bool cli_call_options_apply(const cli_call_options *options, const respite_policy *policy,
                            CURL *easy);

/* For its `inspect` hook: the next transfer needs this one's cookies, and its URL if it moved. */
void cli_call_options_learn(cli_call_options *options, CURL *easy);

/* Says that the next transfer starts an attempt, and follows no redirect. */
void cli_call_options_restart(cli_call_options *options);

void cli_call_options_free(cli_call_options *options);

/* Where the file's name ends in --cert's FILE[:PASSWORD]. */
size_t cli_call_cert_name_size(const char *value);

#endif
