/* `respite call`: one HTTP call, with curl's flags. */
#include "cli/call/call.h"

#include "cli/call/output.h"
#include "cli/call/report.h"
#include "cli/call/reporter.h"
#include "cli/interrupt.h"
#include "cli/spool.h"
#include "cli/terminal.h"
#include "http/request.h"

#include <respite/ledger.h>

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

typedef struct session {
    const cli_arguments *arguments;
    cli_call_plan plan;
    rsp_buffer write_out; /* its format */
    cli_output output, report;
    bool head_written;
    respite_dependency *dependency;
    respite_ledger *ledger;
    respite_response response;
    respite_error local_error;
    cli_call_reporter reporter;
} session;

static bool has(const session *self, cli_call_flag flag)
{
    return cli_has(self->arguments, flag);
}

static bool shows_errors(const session *self)
{
    return !has(self, CALL_SILENT) || has(self, CALL_SHOW_ERROR);
}

/* ---- Signals ---- */

static respite_canceller *canceller;
static volatile sig_atomic_t interruption;

static void on_signal(int number)
{
    interruption = number;
    respite_canceller_fire(canceller);
}

/* A signal that we were started to ignore, as under nohup, stays ignored. A second one kills. */
static void handle_signals(void (*handler)(int))
{
    static const int numbers[] = {SIGINT, SIGTERM, SIGHUP};
    struct sigaction action = {.sa_handler = handler, .sa_flags = (int)SA_RESETHAND};
    for (size_t i = 0; i < RSP_COUNT(numbers); i++) {
        struct sigaction before;
        if (sigaction(numbers[i], NULL, &before) == 0 && before.sa_handler != SIG_IGN)
            sigaction(numbers[i], &action, NULL);
    }
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
}

/* ---- The request's callbacks ---- */

static bool check_output(session *self, bool done)
{
    if (!done)
        self->local_error = self->output.error;
    return done;
}

static bool is_unwanted(const session *self, const respite_response *response)
{
    return has(self, CALL_FAIL) && response->status >= 400;
}

static bool write_head(session *self, const respite_response *response)
{
    if (self->head_written || !(has(self, CALL_INCLUDE) || has(self, CALL_HEAD)))
        return true;
    self->head_written = true;
    rsp_buffer head = {0};
    rsp_buffer_printf(&head, "%s\r\n", response->status_line);
    for (size_t i = 0; i < response->header_count; i++)
        rsp_buffer_printf(&head, "%s: %s\r\n", response->headers[i].name,
                          response->headers[i].value);
    rsp_buffer_puts(&head, "\r\n");
    bool written = head.failed
                       ? !rsp_fail_memory(&self->local_error)
                       : check_output(self, cli_output_write(&self->output, head.data, head.size));
    rsp_buffer_free(&head);
    return written;
}

static bool on_body(const respite_response *response, const void *data, size_t size, void *context)
{
    session *self = context;
    return is_unwanted(self, response) ||
           (write_head(self, response) &&
            check_output(self, cli_output_write(&self->output, data, size)));
}

static bool on_rewind(void *context)
{
    session *self = context;
    self->head_written = false;
    return check_output(self, cli_output_rewind(&self->output));
}

static bool on_read(void *buffer, size_t size, size_t offset, void *context)
{
    session *self = context;
    return !cli_call_body_read(&self->plan.body, buffer, size, offset, &self->local_error);
}

static void on_progress(const respite_progress *progress, void *context)
{
    const session *self = context;
    bool output_is_showing = self->output.kind == CLI_OUTPUT_DIRECT && progress->received > 0 &&
                             (isatty(self->output.fd) || progress->to_receive == 0);
    if (output_is_showing)
        cli_progress_clear();
    else
        cli_call_reporter_show(&self->reporter, progress);
}

static bool on_configure(CURL *easy, void *context)
{
    const session *self = context;
    if (has(self, CALL_VERBOSE))
        cli_call_trace(easy);
    return !has(self, CALL_COMPRESSED) || !curl_easy_setopt(easy, CURLOPT_ACCEPT_ENCODING, "");
}

/* ---- Before the call ---- */

static respite_code read_write_out(session *self, respite_error *error)
{
    const char *format = cli_value(self->arguments, CALL_WRITE_OUT);
    if (!format)
        return RESPITE_OK;
    if (format[0] != '@')
        rsp_buffer_puts(&self->write_out, format);
    else if (cli_call_read_text(format + 1, &self->write_out, error))
        return error->code;
    rsp_buffer trial = {0};
    respite_code code = cli_call_write_out(&trial, rsp_buffer_text(&self->write_out).data,
                                           &self->response, 0, error);
    rsp_buffer_free(&trial);
    return code;
}

static respite_code open_outputs(session *self, respite_error *error)
{
    const char *name = cli_value(self->arguments, CALL_OUTPUT);
    const char *report = cli_value(self->arguments, CALL_REPORT);
    if (has(self, CALL_REMOTE_NAME)) {
        if (name)
            return rsp_fail(error, RESPITE_ERROR_INVALID, "give -o or -O, not both");
        name = strrchr(self->plan.path, '/') + 1;
        if (!name[0] || strcmp(name, "-") == 0)
            return rsp_fail(error, RESPITE_ERROR_INVALID, "-O: the URL names no file; use -o FILE");
    }
    bool direct =
        has(self, CALL_NO_BUFFER) || self->plan.loaded.policy->preset == RSP_PRESET_STREAM;
    self->output.stop = &interruption;
    if (!cli_output_open(&self->output, name, direct))
        *error = self->output.error;
    else if (report && !cli_output_open(&self->report, report, true))
        *error = self->report.error;
    return error->code;
}

static respite_code prepare(session *self, respite_error *error)
{
    const cli_call_plan *plan = &self->plan;
    if (cli_call_plan_read(&self->plan, self->arguments, error) || read_write_out(self, error))
        return error->code;
    self->dependency = respite_open_policy(plan->name.data, plan->loaded.policy, error);
    if (!self->dependency)
        return error->code;
    if (plan->ledger) {
        respite_ledger_options options = {.flags = RESPITE_LEDGER_LAZY,
                                          .timeout = plan->loaded.policy->timeout.ledger};
        self->ledger = respite_ledger_open(plan->ledger, &options, error);
        if (!self->ledger)
            return error->code;
    }
    canceller = respite_canceller_new(error);
    if (!canceller)
        return error->code;
    handle_signals(on_signal);
    return open_outputs(self, error);
}

static respite_request request_of(session *self)
{
    const cli_call_plan *plan = &self->plan;
    respite_request request = {
        .method = plan->method,
        .url = plan->url.data,
        .headers = (const char *const *)plan->headers,
        .key = plan->key,
        .ledger = self->ledger,
        .deadline = self->reporter.callers_deadline,
        .canceller = canceller,
        .follow_redirects = has(self, CALL_LOCATION),
        .in_doubt = has(self, CALL_IN_DOUBT),
        .context = self,
        .sink = on_body,
        .rewind = self->output.kind == CLI_OUTPUT_DIRECT ? NULL : on_rewind,
        .progress = !has(self, CALL_SILENT) && isatty(STDERR_FILENO) ? on_progress : NULL,
        .configure = has(self, CALL_VERBOSE) || has(self, CALL_COMPRESSED) ? on_configure : NULL};
    if (cli_call_has_body(self->arguments)) {
        request.body = cli_call_body_bytes(&plan->body);
        request.body_size = cli_call_body_size(&plan->body);
        request.source = request.body ? NULL : on_read;
    }
    return request;
}

/* ---- After it ---- */

/* A file is replaced only by a success; a stream gets whichever answer came last. */
static void write_answer(session *self)
{
    const respite_response *response = &self->response;
    bool keeps_old = self->output.kind == CLI_OUTPUT_REPLACED &&
                     (response->outcome != RESPITE_SUCCEEDED || response->status == 304);
    if (response->status == 0 || keeps_old || is_unwanted(self, response) ||
        self->local_error.code || response->reason == RESPITE_REASON_CANCELLED)
        return;
    if (write_head(self, response))
        check_output(self, cli_output_commit(&self->output));
}

static void write_summaries(session *self)
{
    rsp_buffer text = {0};
    if (!cli_call_write_out(&text, rsp_buffer_text(&self->write_out).data, &self->response,
                            respite_now() - self->reporter.began, &self->local_error) &&
        !cli_write_fully(STDOUT_FILENO, text.data, text.size) && !self->local_error.code)
        rsp_fail(&self->local_error, RESPITE_ERROR_SYSTEM, "cannot write standard output: %s",
                 strerror(errno));
    rsp_buffer_free(&text);
    if (!has(self, CALL_REPORT))
        return;
    char *report = cli_call_report(&self->response);
    if (!report)
        rsp_fail_memory(&self->local_error);
    else if (!cli_output_write(&self->report, report, strlen(report)) ||
             !cli_output_write(&self->report, "\n", 1) || !cli_output_commit(&self->report))
        self->local_error = self->report.error;
    free(report);
}

/* A write that was applied must never look failed, even if its answer was lost on our side. */
static int exit_status(const session *self, bool delivered)
{
    respite_outcome outcome = self->response.outcome;
    rsp_request_traits traits = {.method = rsp_text_of(self->plan.method)};
    bool reads = rsp_classify_request(self->plan.loaded.policy, &traits).flags & RESPITE_READ_ONLY;
    if (outcome == RESPITE_SUCCEEDED && delivered)
        return CLI_EXIT_OK;
    return outcome == RESPITE_FAILED || reads ? CLI_EXIT_FAILED : CLI_EXIT_UNKNOWN;
}

static int conclude(session *self)
{
    const respite_response *response = &self->response;
    bool succeeded = response->outcome == RESPITE_SUCCEEDED;
    if (succeeded && response->status == 0 && !self->local_error.code)
        self->local_error = response->error;
    respite_error during = self->local_error;
    write_answer(self);
    write_summaries(self);
    if (shows_errors(self)) {
        cli_call_reporter_end(&self->reporter, &during);
        if (self->local_error.code && (succeeded || !during.code))
            cli_say(CLI_RED, "%s%s", succeeded ? "the call succeeded, but " : "",
                    self->local_error.message);
    }
    return exit_status(self, !self->local_error.code);
}

static int call(session *self)
{
    respite_time now = respite_now();
    self->reporter =
        (cli_call_reporter){.plan = &self->plan,
                            .response = &self->response,
                            .ledger_name = self->ledger ? respite_ledger_name(self->ledger) : NULL,
                            .quiet = has(self, CALL_SILENT),
                            .callers_deadline = cli_callers_deadline(now),
                            .began = now};
    respite_on_event(self->dependency, cli_call_reporter_on_event, &self->reporter);
    respite_request request = request_of(self);
    respite_outcome outcome = respite_perform(self->dependency, &request, &self->response);
    cli_progress_clear();
    if (outcome != RESPITE_SUCCEEDED && self->response.error.code == RESPITE_ERROR_INVALID &&
        self->response.reason == RESPITE_REASON_NOT_RETRYABLE)
        return cli_fail(CLI_EXIT_USAGE, "%s", self->response.error.message);
    return conclude(self);
}

static int run(const cli_arguments *arguments)
{
    session self = {.arguments = arguments};
    respite_error error = {0};
    cli_reserve_standard_descriptors();
    int status =
        prepare(&self, &error) ? cli_fail(CLI_EXIT_USAGE, "%s", error.message) : call(&self);
    if (respite_ledger_close(self.ledger, &error) && shows_errors(&self))
        cli_say(CLI_YELLOW, "%s", error.message);
    cli_output_close(&self.output);
    cli_output_close(&self.report);
    handle_signals(SIG_DFL);
    respite_canceller_free(canceller);
    respite_response_free(&self.response);
    respite_close(self.dependency);
    rsp_buffer_free(&self.write_out);
    cli_call_plan_free(&self.plan);
    /* Ctrl-C must stop the script even if it came too late to stop the call. */
    bool dies = interruption == SIGINT || (interruption && status != CLI_EXIT_OK);
    return dies ? cli_die_of(interruption) : status;
}

static const cli_flag flags[CALL_FLAG_COUNT] = {
    [CALL_REQUEST] = {"request", 'X', "METHOD", "The method: by default GET, or POST with a body"},
    [CALL_HEADER] = {"header", 'H', "LINE", "A header, or @FILE with one on each line"},
    [CALL_DATA] = {"data", 'd', "DATA", "A form body; @FILE and @- lose their line ends"},
    [CALL_DATA_BINARY] = {"data-binary", 0, "DATA", "A body; @FILE and @- are sent as they are"},
    [CALL_DATA_RAW] = {"data-raw", 0, "DATA", "A body in which @ means nothing"},
    [CALL_JSON] = {"json", 0, "DATA", "A JSON body, @FILE or @-, and the headers for it"},
    [CALL_USER] = {"user", 'u', "USER:PASSWORD", "Basic authentication"},
    [CALL_USER_AGENT] = {"user-agent", 'A', "NAME", "The User-Agent header"},
    [CALL_HEAD] = {"head", 'I', NULL, "Send HEAD, and write the answer's headers"},
    [CALL_LOCATION] = {"location", 'L', NULL, "Follow redirects"},
    [CALL_COMPRESSED] = {"compressed", 0, NULL, "Ask for a compressed answer, and unpack it"},
    [CALL_KEY] = {"key", 0, "[=VALUE]",
                  "Send this Idempotency-Key, or a new one, and so allow retries"},
    [CALL_IN_DOUBT] = {"in-doubt", 0, NULL, "An earlier run of this call ended unknown"},
    [CALL_LEDGER] = {"ledger", 0, "LEDGER", "A file or postgresql:// URL, for keys under enforce"},
    [CALL_OUTPUT] = {"output", 'o', "FILE", "Write the answer there, if it is a whole success"},
    [CALL_REMOTE_NAME] = {"remote-name", 'O', NULL, "As -o, with the URL's file name"},
    [CALL_INCLUDE] = {"include", 'i', NULL, "Write the answer's headers before its body"},
    [CALL_FAIL] = {"fail", 'f', NULL, "Write nothing for a status of 400 or more"},
    [CALL_NO_BUFFER] = {"no-buffer", 'N', NULL,
                        "Write the body as it comes; a break is then final"},
    [CALL_WRITE_OUT] = {"write-out", 'w', "FORMAT", "Print this at the end, such as %{http_code}"},
    [CALL_REPORT] = {"report", 0, "FILE", "Write the outcome and each attempt there, as JSON"},
    [CALL_SILENT] = {"silent", 's', NULL, "Show no progress, retries or failures"},
    [CALL_SHOW_ERROR] = {"show-error", 'S', NULL, "With -s, still say why a call failed"},
    [CALL_VERBOSE] = {"verbose", 'v', NULL, "Show the headers that pass, less their secrets"},
    [CALL_INSECURE] = {"insecure", 'k', NULL, "Do not check the server's certificate"},
    [CALL_CACERT] = {"cacert", 0, "FILE", "Trust these authorities, and no others"},
    [CALL_RETRY] = {"retry", 0, "N", "Make up to N + 1 attempts"},
    [CALL_MAX_TIME] = {"max-time", 'm', "SECONDS", "The limit for one attempt"},
    [CALL_RETRY_MAX_TIME] = {"retry-max-time", 0, "SECONDS", "The limit for the whole call"},
    [CALL_CONNECT_TIMEOUT] = {"connect-timeout", 0, "SECONDS",
                              "The limit for each of lookup, connection and TLS handshake"},
    [CALL_CONFIG] = {"config", 'c', "FILE", "Take settings from this configuration file"},
    [CALL_DEPENDENCY] = {"dependency", 0, "NAME", "Its name, in that file and in the ledger"},
};

const cli_command cli_call = {
    .name = "call",
    .summary = "Make one HTTP call, with timeouts and only safe retries",
    .usage = "[options] URL",
    .description =
        "Takes curl's usual flags. Every wait has a limit, and a request is sent again only where "
        "that cannot apply it twice. Only the final answer is written. A URL that starts with / "
        "follows the `url` setting. The preset is `internet`.\n"
        "\n"
        "Exits 0 if the call succeeded, 1 if it failed and applied nothing, 2 on a usage error, 3 "
        "if its outcome is unknown, and 128 + the signal if it was interrupted.\n"
        "\n"
        "  respite call -fsSLO --retry 5 -m 600 https://example.com/sdk.tgz\n"
        "  respite call --key --json @charge.json https://example.com/v1/charges",
    .flags = flags,
    .flag_count = CALL_FLAG_COUNT,
    .takes_settings = true,
    .run = run};
