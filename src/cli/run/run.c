/* `respite run`: timeouts and retries around any command that is safe to repeat. */
#include "base/units.h"
#include "cli/command.h"
#include "cli/descriptors.h"
#include "cli/policy_source.h"
#include "cli/run/retry.h"
#include "cli/setting_flags.h"
#include "cli/terminal.h"
#include "policy/settings.h"

#include <respite/http.h>

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#define DEFAULT_KILL_AFTER "5s"

enum {
    RETRY,
    RETRY_DELAY,
    RETRY_MAX_TIME,
    MAX_TIME,
    ON_EXIT,
    KILL_AFTER,
    CAPTURE,
    KEY,
    QUIET,
    CONFIG,
    DEPENDENCY
};

static const cli_flag flags[] = {
    [RETRY] = CLI_FLAG_RETRY,
    [RETRY_DELAY] = CLI_FLAG_RETRY_DELAY,
    [RETRY_MAX_TIME] = CLI_FLAG_RETRY_MAX_TIME,
    [MAX_TIME] = CLI_FLAG_MAX_TIME,
    [ON_EXIT] = {"on-exit", 0, "CODES", "Retry only these exit codes, such as 1,75 or 64-78"},
    [KILL_AFTER] = {"kill-after", 0, "DURATION",
                    "How long after TERM to send KILL (default " DEFAULT_KILL_AFTER ")"},
    [CAPTURE] = {"capture", 0, NULL, "Write only the last attempt's stdout"},
    [KEY] = {"key", 0, "VALUE", "Give this as RESPITE_KEY, in place of a new UUID"},
    [QUIET] = {"quiet", 'q', NULL, "Say nothing about failed attempts"},
    [CONFIG] = {"config", 'c', "FILE", "Take the settings from this file"},
    [DEPENDENCY] = {"dependency", 0, "NAME", "The dependency in that file"},
};

static bool parse_codes(rsp_text range, bool *on_exit)
{
    const char *dash = memchr(range.data, '-', range.size);
    rsp_text low = {range.data, dash ? (size_t)(dash - range.data) : range.size};
    rsp_text high = dash ? rsp_text_skip(range, low.size + 1) : range;
    int64_t first = 0;
    int64_t last = 0;
    if (!rsp_parse_count(low, &first) || !rsp_parse_count(high, &last) || first < 1 ||
        first > last || last >= CLI_RUN_STATUSES)
        return false;
    for (int64_t code = first; code <= last; code++)
        on_exit[code] = true;
    return true;
}

static respite_code add_codes(const char *list, bool *on_exit, respite_error *error)
{
    rsp_text rest = rsp_text_of(list);
    do {
        rsp_text range = rsp_text_split(&rest, ',');
        if (!parse_codes(range, on_exit))
            return rsp_fail(error, RESPITE_ERROR_INVALID,
                            "--on-exit: %s is not an exit code from 1 to 255, or a range of "
                            "them such as 64-78",
                            rsp_quote(range).text);
    } while (rest.size > 0);
    return RESPITE_OK;
}

static respite_code read_on_exit(const cli_arguments *arguments, bool *on_exit,
                                 respite_error *error)
{
    respite_code code =
        cli_has(arguments, ON_EXIT) ? RESPITE_OK : add_codes("1-255", on_exit, error);
    for (size_t i = 0; i < arguments->option_count && code == RESPITE_OK; i++)
        if (arguments->options[i].flag == ON_EXIT)
            code = add_codes(arguments->options[i].value, on_exit, error);
    return code;
}

static respite_code read_kill_after(const char *value, respite_time *kill_after,
                                    respite_error *error)
{
    value = value ? value : DEFAULT_KILL_AFTER;
    if (rsp_parse_duration(rsp_text_of(value), kill_after) && *kill_after > 0 &&
        *kill_after <= RSP_DAY)
        return RESPITE_OK;
    return rsp_fail(error, RESPITE_ERROR_INVALID,
                    "--kill-after: %s is not a duration above 0 and up to 24h, such as 500ms or 5s",
                    rsp_quote(rsp_text_of(value)).text);
}

static respite_code export_key(const char *given, respite_error *error)
{
    char fresh[RESPITE_KEY_SIZE];
    if (given && !*given)
        return rsp_fail(error, RESPITE_ERROR_INVALID, "--key: the value is empty");
    respite_code code = given ? RESPITE_OK : respite_new_key(fresh, error);
    if (code == RESPITE_OK && setenv("RESPITE_KEY", given ? given : fresh, 1) != 0)
        return rsp_fail_memory(error);
    return code;
}

/* A default total is meant to fit every attempt, so it must fit the waits for KILL between them. */
static void allow_for_kills(respite_policy *policy, respite_time kill_after)
{
    if (!rsp_policy_is_given(policy, "timeout.total"))
        policy->timeout.total =
            rsp_add(policy->timeout.total, rsp_multiply(kill_after, policy->retry.attempts - 1));
}

static bool uses(const char *setting)
{
    return cli_setting_is_among(setting, "preset,timeout.attempt,timeout.total,timeout.margin,"
                                         "retry.attempts,retry.min_time,retry.buffer,backoff.");
}

/* Only flags are checked, since a file also serves the proxy. */
static respite_code check_settings(const cli_arguments *arguments, respite_error *error)
{
    /* 0.1.0 took these in silence, so scripts that give them must keep running. */
    static const char tolerated[] =
        "url,preserve_host,timeout.,retry.on,retry.unapplied,retry.methods,budget.,breaker.,"
        "limit.concurrency,limit.queue,limit.idle_connections,hedge.,tls.,idempotency.keys,"
        "idempotency.required,idempotency.ttl,idempotency.wait,idempotency.scope,idempotency.bind,"
        "idempotency.max_body,reconcile.";
    for (size_t i = 0; i < rsp_setting_count; i++) {
        const char *name = rsp_settings[i].name;
        if (!rsp_policy_is_given(arguments->settings, name) || uses(name))
            continue;
        if (!cli_setting_is_among(name, tolerated))
            return rsp_fail(error, RESPITE_ERROR_INVALID, "--%s means nothing to run", name);
        if (!cli_has(arguments, QUIET))
            cli_say(CLI_YELLOW, "--%s means nothing to run, and is ignored%s", name,
                    strcmp(name, "retry.on") == 0 ? "; --on-exit chooses exit codes" : "");
    }
    return RESPITE_OK;
}

static bool load_policy(const cli_arguments *arguments, cli_policy *loaded, respite_error *error)
{
    cli_policy_source source = {.preset = "job",
                                .file = cli_value(arguments, CONFIG),
                                .dependency = cli_value(arguments, DEPENDENCY),
                                .flags = arguments->settings};
    cli_retry_flags retry = {.retry = cli_value(arguments, RETRY),
                             .retry_delay = cli_value(arguments, RETRY_DELAY),
                             .retry_max_time = cli_value(arguments, RETRY_MAX_TIME),
                             .max_time = cli_value(arguments, MAX_TIME)};
    const char *refusal = NULL;
    if (source.dependency && !source.file)
        refusal = "--dependency needs the file that has it: -c FILE";
    else if (cli_apply_retry_flags(arguments->settings, &retry, error) ||
             cli_policy_load(&source, loaded, error))
        return false;
    else if (loaded->policy->idempotency.keys == RSP_KEYS_ENFORCE)
        refusal = "idempotency.keys: enforce is for call and proxy; run repeats its command";
    if (refusal)
        rsp_fail(error, RESPITE_ERROR_INVALID, "%s", refusal);
    return !refusal && !check_settings(arguments, error);
}

static int release_output(cli_capture *output, int status)
{
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    if (cli_capture_release(output))
        return status;
    int failure = errno == EPIPE
                      ? CLI_EXIT_SIGNALLED + SIGPIPE
                      : cli_fail(CLI_RUN_OUR_FAULT, "cannot write to stdout: %s", strerror(errno));
    return status != 0 ? status : failure;
}

/* A command that handles the signal chooses its own status, unless it then had to be killed. */
static bool ended_by_interrupt(const cli_job_ending *last, int interrupt)
{
    return interrupt != 0 && (last->status == CLI_EXIT_SIGNALLED + interrupt ||
                              (interrupt == SIGINT && last->killed));
}

static int run_job(const cli_retry *retry, cli_job *job)
{
    cli_reserve_standard_descriptors();
    if (!cli_signals_open(&job->signals))
        return cli_fail(CLI_RUN_OUR_FAULT, "cannot watch for signals: %s", strerror(errno));
    bool limited = rsp_policy_is_given(retry->policy, "retry.buffer");
    cli_input_open(&job->input, limited ? rsp_max(1, retry->policy->retry.buffer) : 0);

    cli_job_ending last = cli_retry_job(retry, job);

    cli_input_close(&job->input);
    cli_signals_close(&job->signals);
    int status = release_output(&job->output, last.status);
    if (last.status != 0)
        cli_signals_pass_up_interrupt(&job->signals);
    return ended_by_interrupt(&last, job->signals.interrupt) ? cli_die_of(job->signals.interrupt)
                                                             : status;
}

static int run(const cli_arguments *arguments)
{
    if (arguments->operand_count == 0)
        return cli_fail(CLI_EXIT_USAGE, "run needs a command, as in: respite run -- git fetch");
    cli_retry retry = {.quiet = cli_has(arguments, QUIET)};
    cli_job job = {.argv = arguments->operands,
                   .output = {.enabled = cli_has(arguments, CAPTURE), .pipe = -1}};
    cli_policy loaded = {0};
    respite_error error;
    if (read_on_exit(arguments, retry.on_exit, &error) == RESPITE_OK &&
        read_kill_after(cli_value(arguments, KILL_AFTER), &job.kill_after, &error) == RESPITE_OK &&
        export_key(cli_value(arguments, KEY), &error) == RESPITE_OK &&
        load_policy(arguments, &loaded, &error)) {
        allow_for_kills(loaded.policy, job.kill_after);
        retry.policy = loaded.policy;
        retry.dependency = respite_open_policy("run", loaded.policy, &error);
    }
    int status =
        retry.dependency ? run_job(&retry, &job) : cli_fail(CLI_EXIT_USAGE, "%s", error.message);
    respite_close(retry.dependency);
    cli_policy_free(&loaded);
    return status;
}

const cli_command cli_run = {
    .name = "run",
    .summary = "Run a command with timeouts and retries",
    .usage = "[options] -- COMMAND [ARGUMENT...]",
    .description =
        "Runs a command that is safe to repeat until it exits 0, with a time limit on each "
        "attempt and a jittered sleep between them. The default preset is job.\n\n"
        "Every attempt gets the same stdin. A late attempt's process group gets TERM, then KILL, "
        "and counts as exit 124. Exits 126 and 127 are never retried. Respite exits as the last "
        "attempt did, or with 125 if the fault was its own.\n\n"
        "The command sees RESPITE_ATTEMPT, RESPITE_KEY (the same on every attempt) and "
        "RESPITE_TIMEOUT_MS, which a nested respite takes as its deadline.\n\n"
        "  respite run -m 120 -- git fetch\n"
        "  respite run --retry 9 --retry-delay 1 --on-exit 1,2 -- pg_isready\n"
        "  respite run --capture -- pg_dump shop > shop.sql",
    .flags = flags,
    .flag_count = RSP_COUNT(flags),
    .takes_settings = true,
    .operands_end_flags = true,
    .run = run,
    .uses = uses,
};
