/* From the arguments to a URL, a policy and a key. Nothing is sent until all of it makes sense. */
#include "base/units.h"
#include "cli/call/call.h"
#include "client/url.h"
#include "http/names.h"
#include "http/request.h"
#include "policy/settings.h"

#include <inttypes.h>
#include <stdlib.h>

#define INVALID RESPITE_ERROR_INVALID

/* ---- curl's names for settings ---- */

static respite_code set_for_flag(const cli_arguments *arguments, cli_call_flag flag,
                                 const char *setting, const char *value, respite_error *error)
{
    const char *name = cli_call.flags[flag].name;
    if (rsp_policy_is_given(arguments->settings, setting))
        return rsp_fail(error, INVALID, "--%s sets %s: give only one of the two", name, setting);
    respite_code code = respite_policy_set(arguments->settings, setting, value, error);
    if (code)
        rsp_error_context(error, "--%s", name);
    return code;
}

static respite_code set_seconds(const cli_arguments *arguments, cli_call_flag flag,
                                const char *setting, respite_error *error)
{
    const char *value = cli_value(arguments, flag);
    respite_time time = 0;
    if (!value)
        return RESPITE_OK;
    if (!rsp_parse_decimal(rsp_text_of(value), RESPITE_SECOND, &time) &&
        !rsp_parse_duration(rsp_text_of(value), &time))
        return rsp_fail(error, INVALID, "--%s takes seconds, such as 2.5, not \"%s\"",
                        cli_call.flags[flag].name, value);
    return set_for_flag(arguments, flag, setting, rsp_show_duration(time).text, error);
}

static respite_code set_retries(const cli_arguments *arguments, respite_error *error)
{
    const char *value = cli_value(arguments, CALL_RETRY);
    int64_t retries = 0;
    char attempts[24];
    if (!value)
        return RESPITE_OK;
    if (!rsp_parse_count(rsp_text_of(value), &retries))
        return rsp_fail(error, INVALID, "--retry takes a whole number, not \"%s\"", value);
    snprintf(attempts, sizeof attempts, "%" PRId64, rsp_add(retries, 1));
    return set_for_flag(arguments, CALL_RETRY, "retry.attempts", attempts, error);
}

/* curl's --connect-timeout covers the lookup and the handshake too. */
static respite_code set_connect_timeouts(const cli_arguments *arguments, respite_error *error)
{
    static const char *const covered[] = {"timeout.dns", "timeout.tls"};
    respite_code code = set_seconds(arguments, CALL_CONNECT_TIMEOUT, "timeout.connect", error);
    for (size_t i = 0; i < RSP_COUNT(covered) && !code; i++) {
        if (!rsp_policy_is_given(arguments->settings, covered[i]))
            code = set_seconds(arguments, CALL_CONNECT_TIMEOUT, covered[i], error);
    }
    return code;
}

static bool translate_flags(const cli_arguments *arguments, respite_error *error)
{
    const char *ca = cli_value(arguments, CALL_CACERT);
    return !(set_retries(arguments, error) ||
             set_seconds(arguments, CALL_MAX_TIME, "timeout.attempt", error) ||
             set_seconds(arguments, CALL_RETRY_MAX_TIME, "timeout.total", error) ||
             set_connect_timeouts(arguments, error) ||
             (ca && set_for_flag(arguments, CALL_CACERT, "tls.ca", ca, error)) ||
             (cli_has(arguments, CALL_INSECURE) &&
              set_for_flag(arguments, CALL_INSECURE, "tls.verify", "false", error)));
}

/* ---- The URL ---- */

/* As with curl, "example.com/a" and "localhost:8080" mean HTTP. A bare word is likelier a slip. */
static bool wants_scheme(const char *url)
{
    rsp_text host = {url, strcspn(url, "/?#")};
    if (host.size == 0 || host.data[host.size - 1] == ':')
        return false;
    return strcspn(url, ".:") < host.size || rsp_text_is(host, "localhost");
}

static respite_code check_operands(const cli_arguments *arguments, respite_error *error)
{
    bool bare_key = cli_has(arguments, CALL_KEY) && !cli_value(arguments, CALL_KEY);
    if (arguments->operand_count == 1)
        return RESPITE_OK;
    if (arguments->operand_count == 0)
        return rsp_fail(error, INVALID, "give a URL to call (see `respite call --help`)");
    return rsp_fail(error, INVALID, "give one URL, not %zu%s", arguments->operand_count,
                    bare_key ? "; a key's value follows an equals sign, as in --key=VALUE" : "");
}

static respite_code parse_url(const cli_call_plan *plan, const char *endpoint, rsp_url *url,
                              respite_error *error)
{
    const char *text = plan->url.data;
    return text[0] == '/' ? rsp_url_join(url, endpoint, text, error)
                          : rsp_url_parse(url, text, error);
}

static respite_code read_url(cli_call_plan *plan, const char *typed, respite_error *error)
{
    rsp_url url;
    rsp_buffer_printf(&plan->url, "%s%s", wants_scheme(typed) ? "http://" : "", typed);
    if (plan->url.failed)
        return rsp_fail_memory(error);
    respite_code code = parse_url(plan, "http://localhost", &url, error);
    if (code)
        return code;
    rsp_buffer path = {0};
    rsp_url_append_part(&url, CURLUPART_PATH, "", &path);
    plan->path = rsp_buffer_take(&path);
    rsp_url_free(&url);
    return plan->path ? RESPITE_OK : rsp_fail_memory(error);
}

/* A ledger files its keys under this name, so one host must always give the same. */
static respite_code name_dependency(cli_call_plan *plan, respite_error *error)
{
    const rsp_list *endpoints = &plan->loaded.policy->url;
    bool is_path = plan->url.data[0] == '/';
    rsp_url url;
    if (is_path && endpoints->count == 0)
        return rsp_fail(error, INVALID, "%s is only a path: give a whole URL, or --url, or -c FILE",
                        plan->path);
    if (plan->loaded.dependency) {
        rsp_buffer_puts(&plan->name, plan->loaded.dependency);
    } else if (is_path && rsp_endpoint_socket(endpoints->items[0])) {
        rsp_buffer_puts(&plan->name, endpoints->items[0]);
    } else if (parse_url(plan, is_path ? endpoints->items[0] : NULL, &url, error) == RESPITE_OK) {
        for (const char *c = url.origin.host; *c; c++)
            rsp_buffer_printf(&plan->name, "%c", *c >= 'A' && *c <= 'Z' ? *c - 'A' + 'a' : *c);
        rsp_buffer_printf(&plan->name, ":%d", url.origin.port);
        rsp_url_free(&url);
    } else {
        return error->code;
    }
    return plan->name.failed ? rsp_fail_memory(error) : RESPITE_OK;
}

/* ---- Keys ---- */

static respite_code check_enforcement(cli_call_plan *plan, const cli_arguments *arguments,
                                      respite_error *error)
{
    const char *flag = cli_value(arguments, CALL_LEDGER);
    bool needs_key = plan->loaded.policy->idempotency.required &&
                     rsp_method_takes_key(rsp_text_of(plan->method));
    char key[RESPITE_KEY_SIZE];
    plan->ledger = flag ? flag : plan->loaded.ledger;
    if (!plan->ledger)
        return rsp_fail(error, INVALID, "idempotency.keys enforce needs a ledger: give --ledger");
    if (plan->key)
        return respite_read_key(plan->key, strlen(plan->key), key, error);
    if (cli_has(arguments, CALL_KEY) || (needs_key && !cli_call_has_header(plan, RSP_HEADER_KEY)))
        return rsp_fail(error, INVALID,
                        "idempotency.keys enforce needs --key=VALUE, with a value that names this "
                        "operation and is the same on every run");
    return RESPITE_OK;
}

static respite_code read_key(cli_call_plan *plan, const cli_arguments *arguments,
                             respite_error *error)
{
    respite_policy *policy = plan->loaded.policy;
    plan->key = cli_value(arguments, CALL_KEY);
    if (policy->idempotency.keys == RSP_KEYS_ENFORCE)
        return check_enforcement(plan, arguments, error);
    if (cli_has(arguments, CALL_LEDGER) && !cli_has(arguments, CALL_CONFIG))
        return rsp_fail(error, INVALID, "--ledger is only used under --idempotency.keys enforce");
    if (!cli_has(arguments, CALL_KEY))
        return RESPITE_OK;
    if (!rsp_policy_is_given(policy, "idempotency.keys") &&
        respite_policy_set(policy, "idempotency.keys", "send", error))
        return error->code;
    if (plan->key || cli_call_has_header(plan, RSP_HEADER_KEY))
        return RESPITE_OK;
    if (cli_has(arguments, CALL_IN_DOUBT))
        return rsp_fail(error, INVALID, "--in-doubt needs the earlier call's key, as --key=VALUE");
    plan->key = plan->new_key;
    return respite_new_key(plan->new_key, error);
}

/* ---- The whole ---- */

static const char *method_of(const cli_arguments *arguments)
{
    if (cli_has(arguments, CALL_REQUEST))
        return cli_value(arguments, CALL_REQUEST);
    if (cli_has(arguments, CALL_HEAD))
        return "HEAD";
    return cli_call_has_body(arguments) ? "POST" : "GET";
}

static respite_code load_policy(cli_call_plan *plan, const cli_arguments *arguments,
                                respite_error *error)
{
    cli_policy_source source = {.preset = "internet",
                                .file = cli_value(arguments, CALL_CONFIG),
                                .dependency = cli_value(arguments, CALL_DEPENDENCY),
                                .method = plan->method,
                                .target = plan->path,
                                .flags = arguments->settings};
    cli_policy loaded;
    respite_code code = cli_policy_load(&source, &loaded, error);
    if (!code)
        plan->loaded = loaded;
    return code;
}

respite_code cli_call_plan_read(cli_call_plan *plan, const cli_arguments *arguments,
                                respite_error *error)
{
    plan->method = method_of(arguments);
    if (check_operands(arguments, error) || !translate_flags(arguments, error) ||
        read_url(plan, arguments->operands[0], error) || load_policy(plan, arguments, error) ||
        name_dependency(plan, error) || cli_call_read_headers(plan, arguments, error) ||
        read_key(plan, arguments, error))
        return error->code;
    return cli_call_body_load(&plan->body, arguments, error);
}

void cli_call_plan_free(cli_call_plan *plan)
{
    for (size_t i = 0; i < plan->header_count; i++)
        free(plan->headers[i]);
    free(plan->headers);
    free(plan->path);
    rsp_buffer_free(&plan->url);
    rsp_buffer_free(&plan->name);
    cli_policy_free(&plan->loaded);
    cli_call_body_free(&plan->body);
}
