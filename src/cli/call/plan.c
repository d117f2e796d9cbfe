#include "cli/call/plan.h"

#include "cli/call/write_out.h"
#include "http/request.h"
#include "policy/settings.h"

#include <stdlib.h>
#include <unistd.h>

#define INVALID RESPITE_ERROR_INVALID

/* ---- Flags that do not go together ---- */

static const char *key_conflict(const cli_call_plan *plan, const cli_arguments *arguments)
{
    const char *key = cli_value(arguments, CALL_KEY);
    bool is_bare = cli_has(arguments, CALL_KEY) && !key;
    bool is_file = key && access(key, F_OK) == 0;
    /* In curl's `--key FILE`, the file would pass for a URL, and be sent the request. */
    if (cli_has(arguments, CALL_CERT) ? is_bare || is_file : is_bare && plan->target_count > 1)
        return "--key is the idempotency key, whose value follows an equals sign, as in "
               "--key=VALUE; a certificate's private key is --tls.key FILE";
    if (cli_has(arguments, CALL_KEY) && plan->target_count > 1)
        return "--key=VALUE names one operation, so give one URL";
    return NULL;
}

static const char *conflict(const cli_call_plan *plan, const cli_arguments *arguments)
{
    bool sends_data = cli_call_has_data(arguments) && !cli_has(arguments, CALL_GET);
    int bodies = sends_data + cli_call_has_form(arguments) + cli_has(arguments, CALL_UPLOAD_FILE);
    bool continues = cli_has(arguments, CALL_CONTINUE_AT);
    if (bodies > 1)
        return "give only one of -d, -F and -T";
    if (bodies > 0 && (continues || cli_has(arguments, CALL_RANGE)))
        return "-C and -r are for downloads; to send part of a file, cut it and give -H "
               "'Content-Range: ...'";
    if (continues && cli_has(arguments, CALL_RANGE))
        return "give -C or -r, not both";
    if (cli_has(arguments, CALL_FAIL) && cli_has(arguments, CALL_FAIL_WITH_BODY))
        return "give -f or --fail-with-body, not both";
    return key_conflict(plan, arguments);
}

static bool is_same_output(const char *file, const char *other)
{
    return file && other && strcmp(file, other) == 0 && strncmp(file, "/dev/", 5) != 0;
}

/* The same, once the headers and the target's method and file are known. */
static const char *target_conflict(const cli_call_plan *plan, const cli_call_target *target,
                                   const cli_arguments *arguments)
{
    if (is_same_output(target->file, cli_value(arguments, CALL_DUMP_HEADER)) ||
        is_same_output(target->file, cli_value(arguments, CALL_REPORT)))
        return "-D or --report would replace the answer: give each a file of its own";
    if (plan->continue_at == 0)
        return NULL;
    if (strcmp(target->method, "GET") != 0 || cli_call_find_header(&plan->headers, "Range") ||
        cli_call_find_header(&plan->headers, "If-Range"))
        return "-C goes on with a GET that has no Range or If-Range header";
    if (target->file && (cli_has(arguments, CALL_INCLUDE) || cli_has(arguments, CALL_HEAD)))
        return "with -C, headers would land in the middle of the file: use -D FILE";
    return NULL;
}

/* ---- What all the targets share ---- */

static respite_code read_continue_at(cli_call_plan *plan, const char *value, respite_error *error)
{
    if (value && strcmp(value, "-") == 0)
        plan->continue_at = CLI_CALL_AT_END;
    else if (value && !rsp_parse_count(rsp_text_of(value), &plan->continue_at))
        return rsp_fail(error, INVALID, "-C takes a number of bytes or -, not %s",
                        rsp_quote(rsp_text_of(value)).text);
    return RESPITE_OK;
}

static respite_code read_write_out(cli_call_plan *plan, const char *format, respite_error *error)
{
    if (!format)
        return RESPITE_OK;
    rsp_buffer *text = &plan->write_out;
    if (format[0] != '@') {
        rsp_buffer_puts(text, format);
    } else if (cli_call_read_text(format + 1, text, error)) {
        return error->code;
    } else if (text->data) {
        text->size = cli_call_strip_line_ends(text->data, text->size);
        text->data[text->size] = '\0';
    }
    return cli_write_out_check(rsp_buffer_text(&plan->write_out).data, error);
}

static respite_code move_to_query(cli_call_plan *plan, respite_error *error)
{
    const char *data = cli_call_body_bytes(&plan->body);
    if (!data || strlen(data) < plan->body.size)
        return rsp_fail(error, INVALID, "-G: the data is not a text of up to 1MiB");
    rsp_buffer_puts(&plan->query, data);
    return plan->query.failed ? rsp_fail_memory(error) : RESPITE_OK;
}

static respite_code read_body(cli_call_plan *plan, const cli_arguments *arguments,
                              respite_error *error)
{
    if (cli_call_read_data(&plan->body, arguments, error))
        return error->code;
    plan->has_body = cli_call_has_data(arguments) && !cli_has(arguments, CALL_GET);
    if (cli_has(arguments, CALL_GET)) {
        if (move_to_query(plan, error))
            return error->code;
        cli_call_body_free(&plan->body);
    }
    if (!cli_call_has_form(arguments))
        return RESPITE_OK;
    char **type = cli_call_find_header(&plan->headers, "Content-Type");
    plan->has_body = true;
    return cli_call_read_form(&plan->body, arguments,
                              !type || strcasestr(*type, "multipart/form-data"), error);
}

/* ---- Keys ---- */

/* Whether the request brings its key, in a header or in its body. */
static bool brings_key(const cli_call_plan *plan, const respite_policy *policy)
{
    const char *source = policy->idempotency.source;
    return source[0] == '/' || cli_call_find_header(&plan->headers, source);
}

static respite_code check_enforcement(const cli_call_plan *plan, cli_call_target *target,
                                      const cli_arguments *arguments, respite_error *error)
{
    const respite_policy *policy = target->loaded.policy;
    const char *flag = cli_value(arguments, CALL_LEDGER);
    bool needs_key =
        policy->idempotency.required && rsp_takes_key(policy, rsp_text_of(target->method));
    char key[RESPITE_KEY_SIZE];
    target->ledger = flag ? flag : target->loaded.ledger;
    if (!target->ledger)
        return rsp_fail(error, INVALID, "idempotency.keys enforce needs a ledger: give --ledger");
    if (target->key)
        return respite_read_key(target->key, strlen(target->key), key, error);
    if (cli_has(arguments, CALL_KEY) || (needs_key && !brings_key(plan, policy)))
        return rsp_fail(error, INVALID,
                        "idempotency.keys enforce needs --key=VALUE, with a value that names this "
                        "operation and is the same on every run");
    return RESPITE_OK;
}

static respite_code read_key(const cli_call_plan *plan, cli_call_target *target,
                             const cli_arguments *arguments, respite_error *error)
{
    respite_policy *policy = target->loaded.policy;
    target->key = cli_value(arguments, CALL_KEY);
    if (policy->idempotency.keys == RSP_KEYS_ENFORCE)
        return check_enforcement(plan, target, arguments, error);
    if (cli_has(arguments, CALL_LEDGER) && !cli_has(arguments, CALL_CONFIG))
        return rsp_fail(error, INVALID, "--ledger is only used under --idempotency.keys enforce");
    if (!cli_has(arguments, CALL_KEY))
        return RESPITE_OK;
    if (!rsp_policy_is_given(policy, "idempotency.keys") &&
        (respite_policy_set(policy, "idempotency.keys", "send", error) ||
         rsp_policy_check(policy, error)))
        return error->code;
    if (target->key || brings_key(plan, policy))
        return RESPITE_OK;
    if (cli_has(arguments, CALL_IN_DOUBT))
        return rsp_fail(error, INVALID, "--in-doubt needs the earlier call's key, as --key=VALUE");
    target->key = target->new_key;
    return respite_new_key(target->new_key, error);
}

/* ---- The whole ---- */

respite_code cli_call_plan_read(cli_call_plan *plan, const cli_arguments *arguments,
                                respite_error *error)
{
    if (cli_call_list_targets(plan, arguments, error))
        return error->code;
    const char *refusal = conflict(plan, arguments);
    if (refusal)
        return rsp_fail(error, INVALID, "%s", refusal);
    if (cli_call_translate_flags(arguments, error) ||
        cli_call_options_read(&plan->options, arguments, error) ||
        read_continue_at(plan, cli_value(arguments, CALL_CONTINUE_AT), error) ||
        read_write_out(plan, cli_value(arguments, CALL_WRITE_OUT), error) ||
        cli_call_read_headers(&plan->headers, arguments, error) ||
        read_body(plan, arguments, error) || cli_call_imply_headers(plan, arguments, error))
        return error->code;
    for (size_t i = 0; i < plan->target_count; i++) {
        cli_call_target *target = &plan->targets[i];
        if (cli_call_locate(plan, target, arguments, error) ||
            cli_call_load_policy(target, arguments, error) ||
            cli_call_name_dependency(target, arguments, error) ||
            read_key(plan, target, arguments, error))
            return error->code;
        if ((refusal = target_conflict(plan, target, arguments)))
            return rsp_fail(error, INVALID, "%s", refusal);
    }
    return RESPITE_OK;
}

void cli_call_plan_free(cli_call_plan *plan)
{
    for (size_t i = 0; i < plan->target_count; i++) {
        cli_call_target *target = &plan->targets[i];
        free(target->path);
        free(target->file);
        rsp_buffer_free(&target->url);
        rsp_buffer_free(&target->name);
        cli_policy_free(&target->loaded);
    }
    free(plan->targets);
    for (size_t i = 0; i < plan->headers.count; i++)
        free(plan->headers.lines[i]);
    free(plan->headers.lines);
    cli_call_body_free(&plan->body);
    cli_call_options_free(&plan->options);
    rsp_buffer_free(&plan->query);
    rsp_buffer_free(&plan->write_out);
}
