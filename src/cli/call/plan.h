/* What a command line asks of `respite call`. Nothing is sent until all of it makes sense. */
#ifndef CLI_CALL_PLAN_H
#define CLI_CALL_PLAN_H

#include "cli/call/body.h"
#include "cli/call/options.h"
#include "cli/policy_source.h"

/* For `continue_at`: from the end of the file. */
#define CLI_CALL_AT_END (-1)

/* The call to one URL. */
typedef struct cli_call_target {
    const char *typed; /* the URL as it was given */
    rsp_buffer url;
    char *path;      /* the URL's */
    rsp_buffer name; /* of the dependency */
    const char *method;
    const char *upload;       /* -T's file, or NULL */
    const cli_option *output; /* its -o or -O, or NULL */
    char *file;               /* for the answer; NULL for standard output */
    cli_policy loaded;
    respite_time longest_sleep; /* where timeout.total grew only for a long transfer; else 0 */
    const char *ledger;         /* its location, under `enforce` */
    const char *key;            /* or NULL */
    char new_key[RESPITE_KEY_SIZE];
} cli_call_target;

typedef struct cli_call_headers {
    char **lines; /* ends in NULL */
    size_t count;
} cli_call_headers;

/* Start from {0}, and free it whether or not reading it went well. */
typedef struct cli_call_plan {
    cli_call_target *targets;
    size_t target_count;
    cli_call_headers headers;
    bool has_body; /* from -d or -F, for every target */
    cli_call_body body;
    rsp_buffer query; /* from -G */
    cli_call_options options;
    int64_t continue_at;
    rsp_buffer write_out; /* its format */
} cli_call_plan;

/* plan.c. A failure is the user's to mend. */
respite_code cli_call_plan_read(cli_call_plan *plan, const cli_arguments *arguments,
                                respite_error *error);
void cli_call_plan_free(cli_call_plan *plan);

/* targets.c: lists the URLs with their files; and later gives each its whole URL and method. */
respite_code cli_call_list_targets(cli_call_plan *plan, const cli_arguments *arguments,
                                   respite_error *error);
respite_code cli_call_locate(const cli_call_plan *plan, cli_call_target *target,
                             const cli_arguments *arguments, respite_error *error);
respite_code cli_call_name_dependency(cli_call_target *target, const cli_arguments *arguments,
                                      respite_error *error);

/* settings.c: turns curl's flags into settings; and then gives a located target its policy. */
respite_code cli_call_translate_flags(const cli_arguments *arguments, respite_error *error);
respite_code cli_call_load_policy(cli_call_target *target, const cli_arguments *arguments,
                                  respite_error *error);

/* Whether its method only reads. */
bool cli_call_only_reads(const cli_call_target *target);

/* headers.c: -H; and, once the body is known, the headers that other flags imply. */
respite_code cli_call_read_headers(cli_call_headers *headers, const cli_arguments *arguments,
                                   respite_error *error);
respite_code cli_call_imply_headers(cli_call_plan *plan, const cli_arguments *arguments,
                                    respite_error *error);

/* The line's place in the list, or NULL. */
char **cli_call_find_header(const cli_call_headers *headers, const char *name);

#endif
