/* From curl's flags to a policy. */
#include "policy/settings.h"

#include "cli/call/plan.h"
#include "cli/setting_flags.h"
#include "http/request.h"

#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

/* ---- Flags that stand for settings ---- */

/* curl's --connect-timeout covers the lookup and the handshake too. */
static respite_code set_connect_timeouts(const cli_arguments *arguments, respite_error *error)
{
    static const char *const covered[] = {"timeout.connect", "timeout.dns", "timeout.tls"};
    const char *value = cli_value(arguments, CALL_CONNECT_TIMEOUT);
    respite_code code = RESPITE_OK;
    for (size_t i = 0; i < RSP_COUNT(covered) && !code; i++) {
        if (i == 0 || !rsp_policy_is_given(arguments->settings, covered[i]))
            code =
                cli_set_seconds(arguments->settings, "connect-timeout", covered[i], value, error);
    }
    return code;
}

static respite_code set_cert(const cli_arguments *arguments, respite_error *error)
{
    const char *value = cli_value(arguments, CALL_CERT);
    if (!value)
        return RESPITE_OK;
    char *file = strndup(value, cli_call_cert_name_size(value));
    respite_code code = file
                            ? cli_set_for_flag(arguments->settings, "cert", "tls.cert", file, error)
                            : rsp_fail_memory(error);
    free(file);
    return code;
}

bool cli_call_uses(const char *setting)
{
    return !cli_setting_is_among(setting, "grpc.,health.,listen_tls.,fault.");
}

/* Only flags are checked, since a file also serves the proxy. */
static respite_code refuse_proxy_settings(const cli_arguments *arguments, respite_error *error)
{
    for (size_t i = 0; i < rsp_setting_count; i++) {
        const char *name = rsp_settings[i].name;
        if (!cli_call_uses(name) && rsp_policy_is_given(arguments->settings, name))
            return rsp_fail(error, RESPITE_ERROR_INVALID, "--%s is for the proxy, not call", name);
    }
    return RESPITE_OK;
}

respite_code cli_call_translate_flags(const cli_arguments *arguments, respite_error *error)
{
    respite_policy *settings = arguments->settings;
    cli_retry_flags retry = {.retry = cli_value(arguments, CALL_RETRY),
                             .retry_delay = cli_value(arguments, CALL_RETRY_DELAY),
                             .retry_max_time = cli_value(arguments, CALL_RETRY_MAX_TIME),
                             .max_time = cli_value(arguments, CALL_MAX_TIME)};
    if (cli_apply_retry_flags(settings, &retry, error) || set_connect_timeouts(arguments, error) ||
        cli_set_for_flag(settings, "cacert", "tls.ca", cli_value(arguments, CALL_CACERT), error) ||
        cli_set_for_flag(settings, "insecure", "tls.verify",
                         cli_has(arguments, CALL_INSECURE) ? "false" : NULL, error) ||
        set_cert(arguments, error))
        return error->code;
    return refuse_proxy_settings(arguments, error);
}

/* ---- Defaults that curl's users expect ---- */

/* To curl, a status is an error only under -f. A 416 will not pass, and under -C it is no error. */
static respite_code widen_retries(respite_policy *policy, const cli_arguments *arguments,
                                  respite_error *error)
{
    bool fails = cli_has(arguments, CALL_FAIL) || cli_has(arguments, CALL_FAIL_WITH_BODY);
    if (fails && cli_has(arguments, CALL_RETRY_ALL_ERRORS))
        return cli_set_default(policy, "retry.on", "400-415,417-499,5xx", error);
    if (!cli_has(arguments, CALL_RETRY))
        return RESPITE_OK;
    char statuses[128];
    snprintf(statuses, sizeof statuses, "%s,500", rsp_setting_find("retry.on", NULL)->initial);
    return cli_set_default(policy, "retry.on", statuses, error);
}

bool cli_call_only_reads(const cli_call_target *target)
{
    rsp_request_traits traits = {.method = rsp_text_of(target->method)};
    return rsp_classify_request(target->loaded.policy, &traits).flags & RESPITE_READ_ONLY;
}

static bool moves_a_file(const cli_call_target *target, const cli_arguments *arguments)
{
    struct stat file;
    if (target->upload || cli_call_has_form(arguments))
        return true;
    if (!cli_call_only_reads(target))
        return false;
    if (target->file)
        return stat(target->file, &file) != 0 || S_ISREG(file.st_mode);
    return fstat(STDOUT_FILENO, &file) == 0 && S_ISREG(file.st_mode);
}

/* Only the attempt grows. The waits for headers, in a stall and between attempts stay as short. */
static respite_code allow_for_a_file(cli_call_target *target, respite_error *error)
{
    respite_policy *policy = target->loaded.policy;
    const char *limit =
        rsp_setting_preset(rsp_setting_find("timeout.attempt", NULL), RSP_PRESET_STREAM);
    rsp_shown total = rsp_show_duration(policy->timeout.total);
    if (rsp_policy_is_given(policy, "timeout.total"))
        limit = total.text;
    else
        target->longest_sleep = policy->timeout.total;
    if (cli_set_default(policy, "timeout.headers", rsp_show_duration(policy->timeout.headers).text,
                        error))
        return error->code;
    return respite_policy_set(policy, "timeout.attempt", limit, error);
}

static respite_code fit_timeouts(cli_call_target *target, const cli_arguments *arguments,
                                 respite_error *error)
{
    respite_policy *policy = target->loaded.policy;
    if (cli_has(arguments, CALL_MAX_TIME))
        return cli_set_default(policy, "timeout.headers",
                               rsp_show_duration(policy->timeout.attempt).text, error);
    bool is_limited = cli_has(arguments, CALL_CONFIG) ||
                      rsp_policy_is_given(arguments->settings, "preset") ||
                      rsp_policy_is_given(policy, "timeout.attempt");
    return !is_limited && moves_a_file(target, arguments) ? allow_for_a_file(target, error)
                                                          : RESPITE_OK;
}

/* curl's -c names a cookie jar, which is seldom called as a configuration is. */
static bool looks_like_cookie_jar(const char *file)
{
    return file && (strcasestr(basename(file), "cookie") || strcasestr(basename(file), "jar"));
}

respite_code cli_call_load_policy(cli_call_target *target, const cli_arguments *arguments,
                                  respite_error *error)
{
    cli_policy_source source = {.preset = "internet",
                                .file = cli_value(arguments, CALL_CONFIG),
                                .dependency = cli_value(arguments, CALL_DEPENDENCY),
                                .method = target->method,
                                .target = target->path,
                                .is_from_url = target->url.data[0] != '/',
                                .flags = arguments->settings};
    if (cli_policy_load(&source, &target->loaded, error)) {
        if (looks_like_cookie_jar(source.file))
            rsp_error_context(error, "-c is Respite's configuration, not a cookie jar (use -D "
                                     "FILE, which -b FILE reads)");
        return error->code;
    }
    if (widen_retries(target->loaded.policy, arguments, error))
        return error->code;
    return fit_timeouts(target, arguments, error);
}
