/* The URLs of a command line, and the files that go with each. */
#include "cli/call/plan.h"
#include "cli/setting_flags.h"
#include "cli/terminal.h"
#include "client/pool/url.h"
#include "policy/policy.h"

#include <errno.h>
#include <fnmatch.h>
#include <stdlib.h>
#include <unistd.h>

#define INVALID RESPITE_ERROR_INVALID

/* ---- Listing ---- */

/* --url is curl's flag, and also a setting: it is the setting where an operand could follow it. */
static bool is_url_setting(const cli_arguments *arguments)
{
    const char *url = cli_value(arguments, CALL_URL);
    if (!url || !url[0] || arguments->operand_count == 0)
        return false;
    const char *scheme_end = strstr(url, "://");
    const char *path = strchr(scheme_end ? scheme_end + 3 : url, '/');
    bool is_endpoint = !path || !path[1] || rsp_endpoint_socket(url) || strchr(url, ',');
    const char *operand = arguments->operands[0];
    size_t size = strlen(url);
    return operand[0] == '/' || (is_endpoint && strstr(operand, "://")) ||
           (strncmp(operand, url, size) == 0 && (operand[size] == '/' || url[size - 1] == '/'));
}

static void list_urls(cli_call_plan *plan, const cli_arguments *arguments, bool with_flags)
{
    size_t operands = 0;
    for (size_t i = 0; i < arguments->option_count && with_flags; i++) {
        const cli_option *use = &arguments->options[i];
        if (use->flag != CALL_URL)
            continue;
        while (operands < use->operands_before)
            plan->targets[plan->target_count++].typed = arguments->operands[operands++];
        plan->targets[plan->target_count++].typed = use->value;
    }
    while (operands < arguments->operand_count)
        plan->targets[plan->target_count++].typed = arguments->operands[operands++];
}

/* As in curl, the nth -T goes with the nth URL. */
static respite_code pair_uploads(cli_call_plan *plan, const cli_arguments *arguments,
                                 respite_error *error)
{
    size_t paired = 0;
    for (size_t i = 0; i < arguments->option_count; i++) {
        const cli_option *use = &arguments->options[i];
        if (use->flag != CALL_UPLOAD_FILE)
            continue;
        if (paired == plan->target_count)
            return rsp_fail(error, INVALID, "each -T needs a URL of its own");
        const char *name = strcmp(use->value, ".") == 0 ? "-" : use->value;
        if (strcmp(name, "-") != 0 && access(name, R_OK) != 0)
            return rsp_fail(error, INVALID, "cannot read %s: %s", name, strerror(errno));
        plan->targets[paired++].upload = name;
    }
    return RESPITE_OK;
}

/* So does the nth -o or -O. Of several -o for one URL the last counts, as in 0.1.0. */
static respite_code pair_outputs(cli_call_plan *plan, const cli_arguments *arguments,
                                 respite_error *error)
{
    size_t paired = 0;
    for (size_t i = 0; i < arguments->option_count; i++) {
        const cli_option *use = &arguments->options[i];
        if (use->flag != CALL_OUTPUT && use->flag != CALL_REMOTE_NAME)
            continue;
        if (paired < plan->target_count)
            plan->targets[paired++].output = use;
        else if (plan->target_count > 1)
            return rsp_fail(error, INVALID, "each -o or -O needs a URL of its own");
        else if (use->flag == plan->targets->output->flag)
            plan->targets->output = use;
        else if (cli_call_shows_errors(arguments))
            cli_say(CLI_YELLOW, "one URL has both -o and -O: as in curl, the first counts");
    }
    return RESPITE_OK;
}

respite_code cli_call_list_targets(cli_call_plan *plan, const cli_arguments *arguments,
                                   respite_error *error)
{
    bool is_setting = is_url_setting(arguments);
    size_t most = arguments->operand_count;
    for (size_t i = 0; i < arguments->option_count; i++)
        most += arguments->options[i].flag == CALL_URL;
    if (most == 0)
        return rsp_fail(error, INVALID, "give a URL to call (see `respite call --help`)");
    if (is_setting &&
        cli_set_for_flag(arguments->settings, "url", "url", cli_value(arguments, CALL_URL), error))
        return error->code;
    plan->targets = calloc(most, sizeof *plan->targets);
    if (!plan->targets)
        return rsp_fail_memory(error);
    list_urls(plan, arguments, !is_setting);
    return pair_uploads(plan, arguments, error) ? error->code
                                                : pair_outputs(plan, arguments, error);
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

/* A URL that names no file, and has no query, gets the name of the one that is uploaded. */
static void append_upload_name(rsp_buffer *url, const char *upload)
{
    const char *text = rsp_buffer_text(url).data;
    const char *scheme_end = strstr(text, "://");
    const char *slash = strrchr(scheme_end ? scheme_end + 3 : text, '/');
    if (strcmp(upload, "-") == 0 || strchr(text, '?') || (slash && slash[1]))
        return;
    char *name = curl_easy_escape(NULL, basename(upload), 0);
    if (name)
        rsp_buffer_printf(url, "%s%s", slash ? "" : "/", name);
    url->failed |= !name;
    curl_free(name);
}

/* Unless -g is given, curl needs a backslash before each bracket and brace, and leaves it out. */
static void append_unescaped(rsp_buffer *url, rsp_text text, bool has_escapes)
{
    for (const char *c = text.data; c < text.data + text.size; c++) {
        if (!has_escapes || *c != '\\' || !c[1] || !strchr("[]{}", c[1]))
            rsp_buffer_append(url, c, 1);
    }
}

static void compose_url(const cli_call_plan *plan, cli_call_target *target, bool has_escapes)
{
    const char *typed = target->typed;
    rsp_text before_fragment = {typed, strcspn(typed, "#")};
    rsp_buffer *url = &target->url;
    rsp_buffer_puts(url, wants_scheme(typed) ? "http://" : "");
    append_unescaped(url, before_fragment, has_escapes);
    if (target->upload)
        append_upload_name(url, target->upload);
    if (plan->query.size > 0 && !url->failed) {
        const char *query = strchr(url->data, '?');
        if (!query || (query[1] && url->data[url->size - 1] != '&'))
            rsp_buffer_puts(url, query ? "&" : "?");
        rsp_buffer_puts(url, plan->query.data);
    }
    rsp_buffer_puts(url, typed + before_fragment.size);
}

static respite_code parse_url(const cli_call_target *target, const char *endpoint, rsp_url *url,
                              respite_error *error)
{
    const char *text = target->url.data;
    return text[0] == '/' ? rsp_url_join(url, endpoint, text, error)
                          : rsp_url_parse(url, text, error);
}

static respite_code read_path(cli_call_target *target, respite_error *error)
{
    rsp_url url;
    if (target->url.failed)
        return rsp_fail_memory(error);
    respite_code code = parse_url(target, "http://localhost", &url, error);
    if (code)
        return code;
    rsp_buffer path = {0};
    rsp_url_append_part(&url, CURLUPART_PATH, "", &path);
    target->path = rsp_buffer_take(&path);
    rsp_url_free(&url);
    return target->path ? RESPITE_OK : rsp_fail_memory(error);
}

static void warn_of_globs(const cli_call_target *target, const cli_arguments *arguments)
{
    if (cli_call_shows_errors(arguments) && !cli_has(arguments, CALL_GLOBOFF) &&
        !strchr(target->typed, '\\') &&
        (fnmatch("*{*,*}*", target->typed, 0) == 0 ||
         fnmatch("*\\[*[0-9a-zA-Z]-[0-9a-zA-Z]*]*", target->typed, 0) == 0))
        cli_say(CLI_YELLOW, "the URL's {} and [] are sent as they are, where curl would expand "
                            "them: let the shell do that, or give -g");
}

static respite_code name_file(cli_call_target *target, const cli_arguments *arguments,
                              respite_error *error)
{
    const char *name = target->output ? target->output->value : NULL;
    const char *folder = cli_value(arguments, CALL_OUTPUT_DIR);
    if (!name && (target->output || cli_has(arguments, CALL_REMOTE_NAME_ALL))) {
        name = basename(target->path);
        if (!name[0] || strcmp(name, "-") == 0)
            return rsp_fail(error, INVALID, "-O: the URL names no file; use -o FILE");
    }
    if (!name || strcmp(name, "-") == 0)
        return RESPITE_OK;
    rsp_buffer file = {0};
    rsp_buffer_printf(&file, "%s%s%s", folder ? folder : "", folder && *folder ? "/" : "", name);
    target->file = rsp_buffer_take(&file);
    return target->file ? RESPITE_OK : rsp_fail_memory(error);
}

static const char *method_of(const cli_call_plan *plan, const cli_call_target *target,
                             const cli_arguments *arguments)
{
    if (cli_has(arguments, CALL_REQUEST))
        return cli_value(arguments, CALL_REQUEST);
    if (cli_has(arguments, CALL_HEAD))
        return "HEAD";
    if (target->upload)
        return "PUT";
    return plan->has_body ? "POST" : "GET";
}

respite_code cli_call_locate(const cli_call_plan *plan, cli_call_target *target,
                             const cli_arguments *arguments, respite_error *error)
{
    target->method = method_of(plan, target, arguments);
    compose_url(plan, target, !cli_has(arguments, CALL_GLOBOFF));
    warn_of_globs(target, arguments);
    return read_path(target, error) ? error->code : name_file(target, arguments, error);
}

/* A ledger files its keys under this name, so one host must always give the same. */
respite_code cli_call_name_dependency(cli_call_target *target, const cli_arguments *arguments,
                                      respite_error *error)
{
    const rsp_list *endpoints = &target->loaded.policy->url;
    bool is_path = target->url.data[0] == '/';
    rsp_url url;
    if (is_path && endpoints->count == 0)
        return rsp_fail(error, INVALID, "%s is only a path: give a whole URL, or --url, or -c FILE",
                        target->path);
    if (target->loaded.dependency) {
        rsp_buffer_puts(&target->name, target->loaded.dependency);
    } else if (cli_has(arguments, CALL_UNIX_SOCKET)) {
        rsp_buffer_printf(&target->name, "unix:%s", cli_value(arguments, CALL_UNIX_SOCKET));
    } else if (is_path && rsp_endpoint_socket(endpoints->items[0])) {
        rsp_buffer_puts(&target->name, endpoints->items[0]);
    } else if (parse_url(target, is_path ? endpoints->items[0] : NULL, &url, error) == RESPITE_OK) {
        for (const char *c = url.origin.host; *c; c++)
            rsp_buffer_printf(&target->name, "%c", *c >= 'A' && *c <= 'Z' ? *c - 'A' + 'a' : *c);
        rsp_buffer_printf(&target->name, ":%d", url.origin.port);
        rsp_url_free(&url);
    } else {
        return error->code;
    }
    return target->name.failed ? rsp_fail_memory(error) : RESPITE_OK;
}
