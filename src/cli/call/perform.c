#include "cli/call/perform.h"

#include "cli/call/answer.h"
#include "cli/call/report.h"
#include "cli/call/reporter.h"
#include "cli/call/write_out.h"
#include "cli/terminal.h"

#include <respite/ledger.h>

#include <stdlib.h>
#include <unistd.h>

typedef struct call {
    const cli_call_context *context;
    const cli_call_target *target;
    cli_call_body upload;
    cli_call_answer answer;
    cli_transfer_figures figures;
    cli_call_reporter reporter;
    respite_response response;
    respite_error local_error; /* of a callback, or of writing after the call */
    bool sleep_was_too_long, upload_would_be_dropped;
} call;

static bool has(const call *self, cli_call_flag flag)
{
    return cli_has(self->context->arguments, flag);
}

static const cli_call_body *body_of(const call *self)
{
    const cli_call_plan *plan = self->context->plan;
    if (self->target->upload)
        return &self->upload;
    return plan->has_body ? &plan->body : NULL;
}

/* ---- The request's callbacks ---- */

static bool check_answer(call *self, bool done)
{
    if (!done)
        self->local_error = self->answer.error;
    return done;
}

static bool on_body(const respite_response *response, const void *data, size_t size, void *context)
{
    call *self = context;
    return check_answer(self, cli_call_answer_write(&self->answer, response, data, size));
}

static bool on_rewind(void *context)
{
    call *self = context;
    return check_answer(self, cli_call_answer_rewind(&self->answer));
}

static bool on_read(void *buffer, size_t size, size_t offset, void *context)
{
    call *self = context;
    return !cli_call_body_read(body_of(self), buffer, size, offset, &self->local_error);
}

static void on_progress(const respite_progress *progress, void *context)
{
    const call *self = context;
    const cli_output *output = &self->answer.output;
    bool output_is_showing = output->kind == CLI_OUTPUT_DIRECT && progress->received > 0 &&
                             (isatty(output->fd) || progress->to_receive == 0);
    if (output_is_showing)
        cli_progress_clear();
    else
        cli_call_reporter_show(&self->reporter, progress);
}

static bool on_configure(CURL *easy, void *context)
{
    call *self = context;
    if (self->upload_would_be_dropped)
        return !rsp_fail(&self->local_error, RESPITE_ERROR_SYSTEM,
                         "an upload is not sent on after a 302: give the URL that it leads to");
    cli_transfer_figures_free(&self->figures);
    if (has(self, CALL_VERBOSE))
        cli_call_trace(easy);
    return cli_call_options_apply(&self->context->plan->options, self->target->loaded.policy, easy);
}

/*
 * The client follows a write's 302 as a GET, where curl sends -T's file again. A script that counts
 * on that would see the GET succeed, with nothing uploaded.
 */
static bool is_write_found_elsewhere(CURL *easy)
{
    long status = 0;
    const char *method = NULL;
    curl_easy_getinfo(easy, CURLINFO_RESPONSE_CODE, &status);
    curl_easy_getinfo(easy, CURLINFO_EFFECTIVE_METHOD, &method);
    return status == 302 && method && strcmp(method, "GET") != 0;
}

static void on_inspect(CURL *easy, void *context)
{
    call *self = context;
    cli_call_options_learn(&self->context->plan->options, easy);
    self->upload_would_be_dropped =
        self->target->upload && has(self, CALL_LOCATION) && is_write_found_elsewhere(easy);
    if (has(self, CALL_WRITE_OUT))
        cli_transfer_figures_take(&self->figures, easy);
}

static void on_event(const respite_event *event, void *context)
{
    call *self = context;
    respite_time longest = self->target->longest_sleep;
    if (event->kind == RESPITE_EVENT_SLEEP)
        cli_call_options_restart(&self->context->plan->options);
    if (event->kind == RESPITE_EVENT_SLEEP && longest > 0 && event->duration > longest) {
        self->sleep_was_too_long = true;
        respite_canceller_fire(self->context->canceller);
    } else {
        cli_call_reporter_on_event(&self->reporter, event);
    }
}

static respite_request request_of(call *self)
{
    const cli_call_context *context = self->context;
    const cli_call_plan *plan = context->plan;
    const cli_call_body *body = body_of(self);
    bool shows_progress =
        !has(self, CALL_SILENT) && !has(self, CALL_NO_PROGRESS) && isatty(STDERR_FILENO);
    respite_request request = {.method = self->target->method,
                               .url = self->target->url.data,
                               .headers = (const char *const *)plan->headers.lines,
                               .key = self->target->key,
                               .ledger = self->target->ledger ? context->ledger : NULL,
                               .deadline = context->callers_deadline,
                               .canceller = context->canceller,
                               .policy = self->target->loaded.policy,
                               .follow_redirects = has(self, CALL_LOCATION),
                               .max_redirects = plan->options.max_redirects,
                               .in_doubt = has(self, CALL_IN_DOUBT),
                               .proxy = cli_value(context->arguments, CALL_PROXY),
                               .ip_version = plan->options.ip_version,
                               .resume = true,
                               .resume_from = (uint64_t)self->answer.held,
                               .context = self,
                               .sink = on_body,
                               .rewind =
                                   cli_call_answer_can_rewind(&self->answer) ? on_rewind : NULL,
                               .progress = shows_progress ? on_progress : NULL,
                               .configure = on_configure,
                               .inspect = on_inspect};
    if (body) {
        request.body = cli_call_body_bytes(body);
        request.body_size = body->size;
        request.source = request.body ? NULL : on_read;
    }
    return request;
}

/* ---- After the call ---- */

/* A write that was applied must never look failed, even if its answer was lost on our side. */
static int exit_status(const call *self)
{
    respite_outcome outcome = self->response.outcome;
    if (outcome == RESPITE_SUCCEEDED && !self->local_error.code)
        return CLI_EXIT_OK;
    return outcome == RESPITE_FAILED || cli_call_only_reads(self->target) ? CLI_EXIT_FAILED
                                                                          : CLI_EXIT_UNKNOWN;
}

static const char *failure_of(const call *self)
{
    if (exit_status(self) == CLI_EXIT_OK)
        return NULL;
    if (self->local_error.code)
        return self->local_error.message;
    const char *last = cli_call_last_failure(&self->response);
    return last ? last : respite_reason_name(self->response.reason);
}

static void write_out(call *self)
{
    const cli_call_plan *plan = self->context->plan;
    cli_call_summary summary = {.response = &self->response,
                                .figures = &self->figures,
                                .url = self->target->typed,
                                .method = self->target->method,
                                .file = self->target->file,
                                .failure = failure_of(self),
                                .index = (size_t)(self->target - plan->targets),
                                .exit_status = exit_status(self),
                                .received = has(self, CALL_COMPRESSED) ? -1 : self->answer.received,
                                .elapsed = respite_now() - self->reporter.began};
    respite_error error;
    if (cli_write_out(rsp_buffer_text(&plan->write_out).data, &summary, &error) &&
        !self->local_error.code)
        self->local_error = error;
}

static void write_report(call *self)
{
    cli_output *output = self->context->report;
    char *report = cli_call_report(&self->response);
    if (!report)
        rsp_fail_memory(&self->local_error);
    else if (!cli_output_write(output, report, strlen(report)) ||
             !cli_output_write(output, "\n", 1))
        self->local_error = output->error;
    free(report);
}

static void explain(const call *self, const respite_error *during)
{
    const cli_call_plan *plan = self->context->plan;
    bool succeeded = self->response.outcome == RESPITE_SUCCEEDED;
    if (plan->target_count > 1 && exit_status(self) != CLI_EXIT_OK)
        cli_say(CLI_RED, "URL %td of %zu, %s:", self->target - plan->targets + 1,
                plan->target_count, rsp_quote(rsp_text_of(self->target->path)).text);
    cli_call_reporter_end(&self->reporter, during);
    if (self->local_error.code && (succeeded || !during->code))
        cli_say(CLI_RED, "%s%s", succeeded ? "the call succeeded, but " : "",
                self->local_error.message);
}

static int conclude(call *self)
{
    const respite_response *response = &self->response;
    if (response->outcome == RESPITE_SUCCEEDED && response->status == 0 && !self->local_error.code)
        self->local_error = response->error;
    respite_error during = self->local_error;
    if (!during.code)
        check_answer(self, cli_call_answer_commit(&self->answer, response));
    if (has(self, CALL_WRITE_OUT))
        write_out(self);
    if (has(self, CALL_REPORT))
        write_report(self);
    if (cli_call_shows_errors(self->context->arguments))
        explain(self, &during);
    return exit_status(self);
}

static int make(call *self)
{
    const cli_call_context *context = self->context;
    respite_response *response = &self->response;
    self->reporter = (cli_call_reporter){
        .target = self->target,
        .response = response,
        .ledger_name = context->ledger ? respite_ledger_name(context->ledger) : NULL,
        .quiet = has(self, CALL_SILENT),
        .callers_deadline = context->callers_deadline,
        .began = respite_now()};
    respite_request request = request_of(self);
    cli_call_options_restart(&context->plan->options);
    respite_on_event(context->dependency, on_event, self);
    respite_outcome outcome = respite_perform(context->dependency, &request, response);
    respite_on_event(context->dependency, NULL, NULL);
    cli_progress_clear();
    if (self->sleep_was_too_long && !*context->interruption)
        response->reason = RESPITE_REASON_RETRY_AFTER;
    if (outcome != RESPITE_SUCCEEDED && response->error.code == RESPITE_ERROR_INVALID &&
        response->reason == RESPITE_REASON_NOT_RETRYABLE && response->attempt_count == 0)
        return cli_fail(CLI_EXIT_USAGE, "%s", response->error.message);
    return conclude(self);
}

static bool open_files(call *self)
{
    const cli_call_target *target = self->target;
    if (target->upload &&
        cli_call_body_add_file(&self->upload, target->upload, CLI_BODY_AS_IS, &self->local_error))
        return false;
    return check_answer(self, cli_call_answer_open(&self->answer, self->context->plan, target,
                                                   self->context->interruption));
}

int cli_call_perform(const cli_call_context *context, const cli_call_target *target)
{
    call self = {context, target, .answer = {context->arguments, context->dump}};
    int status =
        open_files(&self) ? make(&self) : cli_fail(CLI_EXIT_USAGE, "%s", self.local_error.message);
    cli_call_answer_close(&self.answer);
    cli_call_body_free(&self.upload);
    cli_transfer_figures_free(&self.figures);
    respite_response_free(&self.response);
    return status;
}
