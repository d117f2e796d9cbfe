#include "cli/call/write_out.h"

#include "base/buffer.h"
#include "base/units.h"
#include "cli/descriptors.h"

#include <ctype.h>
#include <errno.h>
#include <jansson.h>
#include <stdlib.h>
#include <unistd.h>

/* ---- What libcurl knows ---- */

/* Each is taken by the type that its number implies. Times are in microseconds. */
static const struct {
    const char *name;
    CURLINFO info;
} figures_of_curl[] = {
    {"http_connect", CURLINFO_HTTP_CONNECTCODE},
    {"local_ip", CURLINFO_LOCAL_IP},
    {"local_port", CURLINFO_LOCAL_PORT},
    {"method", CURLINFO_EFFECTIVE_METHOD},
    {"num_connects", CURLINFO_NUM_CONNECTS},
    {"redirect_url", CURLINFO_REDIRECT_URL},
    {"referer", CURLINFO_REFERER},
    {"remote_ip", CURLINFO_PRIMARY_IP},
    {"remote_port", CURLINFO_PRIMARY_PORT},
    {"scheme", CURLINFO_SCHEME},
    {"size_download", CURLINFO_SIZE_DOWNLOAD_T},
    {"size_header", CURLINFO_HEADER_SIZE},
    {"size_request", CURLINFO_REQUEST_SIZE},
    {"size_upload", CURLINFO_SIZE_UPLOAD_T},
    {"speed_download", CURLINFO_SPEED_DOWNLOAD_T},
    {"speed_upload", CURLINFO_SPEED_UPLOAD_T},
    {"ssl_verify_result", CURLINFO_SSL_VERIFYRESULT},
    {"time_appconnect", CURLINFO_APPCONNECT_TIME_T},
    {"time_connect", CURLINFO_CONNECT_TIME_T},
    {"time_namelookup", CURLINFO_NAMELOOKUP_TIME_T},
    {"time_pretransfer", CURLINFO_PRETRANSFER_TIME_T},
    {"time_starttransfer", CURLINFO_STARTTRANSFER_TIME_T},
    {"time_total", CURLINFO_TOTAL_TIME_T},
    {"url_effective", CURLINFO_EFFECTIVE_URL},
};

static json_t *text_or_null(const char *text)
{
    return text ? json_string_nocheck(text) : json_null();
}

/* With no handle, it gives the figure of a transfer that never began. */
static json_t *get_figure(CURL *easy, CURLINFO info)
{
    const char *text = NULL;
    long number = 0;
    curl_off_t large = 0;
    int type = (int)info & CURLINFO_TYPEMASK;
    if (easy && type == CURLINFO_STRING)
        curl_easy_getinfo(easy, info, &text);
    else if (easy && type == CURLINFO_LONG)
        curl_easy_getinfo(easy, info, &number);
    else if (easy)
        curl_easy_getinfo(easy, info, &large);
    return type == CURLINFO_STRING ? text_or_null(text) : json_integer(number + large);
}

static json_t *get_figures(CURL *easy)
{
    json_t *values = json_object();
    for (size_t i = 0; i < RSP_COUNT(figures_of_curl); i++)
        json_object_set_new(values, figures_of_curl[i].name,
                            get_figure(easy, figures_of_curl[i].info));
    return values;
}

void cli_transfer_figures_take(cli_transfer_figures *figures, CURL *easy)
{
    json_decref(figures->values);
    figures->values = get_figures(easy);
}

void cli_transfer_figures_free(cli_transfer_figures *figures)
{
    json_decref(figures->values);
    figures->values = NULL;
}

/* ---- The variables ---- */

static int64_t number_of(const json_t *values, const char *name)
{
    return json_integer_value(json_object_get(values, name));
}

static void set_number(json_t *values, const char *name, int64_t number)
{
    json_object_set_new(values, name, json_integer(number));
}

static void set_text(json_t *values, const char *name, const char *text)
{
    json_object_set_new(values, name, text_or_null(text));
}

static void set_seconds(json_t *values, const char *name, int64_t microseconds)
{
    json_object_set_new(values, name, json_real((double)microseconds / 1e6));
}

/* libcurl times one transfer. The lookup and any redirects came before it, in the same attempt. */
static void set_times(json_t *values, const cli_call_summary *call)
{
    static const char *const stages[] = {"time_namelookup", "time_connect", "time_appconnect",
                                         "time_pretransfer", "time_starttransfer"};
    const respite_response *response = call->response;
    int64_t transfer = number_of(values, "time_total");
    int64_t before = 0;
    for (size_t i = 0; i < response->attempt_count && transfer > 0; i++) {
        if (!response->attempts[i].dropped)
            before = rsp_max(response->attempts[i].duration / RSP_MICROSECOND - transfer, 0);
    }
    for (size_t i = 0; i < RSP_COUNT(stages); i++) {
        int64_t within = number_of(values, stages[i]);
        set_seconds(values, stages[i], within > 0 ? before + within : 0);
    }
    set_seconds(values, "time_redirect", response->redirect_count > 0 ? before : 0);
    set_seconds(values, "time_total", call->elapsed / RSP_MICROSECOND);
}

static void set_answer(json_t *values, const respite_response *response)
{
    const char *line = response->status_line;
    const char *version = strncmp(line, "HTTP/1.0", 8) == 0 ? "/1" : strchr(line, '/');
    json_object_set_new(values, "http_version",
                        version ? json_stringn(version + 1, strcspn(version + 1, " "))
                                : json_string("0"));
    set_number(values, "http_code", response->status);
    set_number(values, "response_code", response->status);
    set_text(values, "content_type", respite_response_find(response, "Content-Type"));
    set_number(values, "num_headers", (int64_t)response->header_count);
    set_number(values, "num_redirects", (int64_t)response->redirect_count);
    set_number(values, "num_retries", rsp_max((int64_t)response->attempt_count - 1, 0));
    set_number(values, "size_header",
               number_of(values, "size_header") + (int64_t)strlen(response->redirect_heads));
}

/* NULL without memory. */
static json_t *collect(const cli_call_summary *call)
{
    json_t *values = call->figures->values ? json_copy(call->figures->values) : get_figures(NULL);
    set_answer(values, call->response);
    set_times(values, call);
    set_text(values, "errormsg", call->failure);
    set_number(values, "exitcode", call->exit_status);
    set_text(values, "filename_effective", call->file);
    set_text(values, "url", call->url);
    set_number(values, "urlnum", (int64_t)call->index);
    if (call->received >= 0)
        set_number(values, "size_download", call->received);
    if (!json_is_string(json_object_get(values, "url_effective")))
        set_text(values, "url_effective", call->url);
    if (!json_is_string(json_object_get(values, "method")))
        set_text(values, "method", call->method);
    return values;
}

/* ---- The format ---- */

typedef struct printer {
    const cli_call_summary *call;
    json_t *values;
    bool is_trial; /* it prints nothing, and reads the whole format */
    bool is_done;
    int fd;
    rsp_buffer out; /* for that descriptor */
} printer;

static void append_json(rsp_buffer *out, const json_t *value)
{
    char *text = json_dumps(value, JSON_COMPACT | JSON_SORT_KEYS | JSON_REAL_PRECISION(12));
    rsp_buffer_puts(out, text ? text : "null"); /* jansson refuses text that is not UTF-8 */
    free(text);
}

static void to_lower_case(char *name)
{
    for (char *c = name; c && *c; c++)
        *c = (char)tolower((unsigned char)*c);
}

static void append_header_json(rsp_buffer *out, const respite_response *response)
{
    json_t *headers = json_object();
    for (size_t i = 0; i < response->header_count; i++) {
        char *name = strdup(response->headers[i].name);
        to_lower_case(name);
        if (!json_object_get(headers, name))
            json_object_set_new(headers, name, json_array());
        json_array_append_new(json_object_get(headers, name),
                              json_string(response->headers[i].value));
        free(name);
    }
    append_json(out, headers);
    json_decref(headers);
}

static void append_value(rsp_buffer *out, const char *name, const json_t *value)
{
    bool is_status = strstr(name, "_code") || strcmp(name, "http_connect") == 0;
    if (json_is_string(value))
        rsp_buffer_puts(out, json_string_value(value));
    else if (json_is_real(value))
        rsp_buffer_printf(out, "%.6f", json_real_value(value));
    else if (json_is_integer(value))
        rsp_buffer_printf(out, "%0*" JSON_INTEGER_FORMAT, is_status ? 3 : 1,
                          json_integer_value(value));
}

static respite_code flush(printer *self, respite_error *error)
{
    if (self->out.failed)
        return rsp_fail_memory(error);
    if (!self->is_trial && !cli_write_fully(self->fd, self->out.data, self->out.size))
        return rsp_fail(error, RESPITE_ERROR_SYSTEM, "cannot write standard %s: %s",
                        self->fd == STDOUT_FILENO ? "output" : "error", strerror(errno));
    rsp_buffer_clear(&self->out);
    return RESPITE_OK;
}

static respite_code print_variable(printer *self, const char *name, respite_error *error)
{
    const json_t *value = json_object_get(self->values, name);
    if (value) {
        append_value(&self->out, name, value);
    } else if (strcmp(name, "json") == 0) {
        append_json(&self->out, self->values);
    } else if (strcmp(name, "header_json") == 0) {
        append_header_json(&self->out, self->call->response);
    } else if (strcmp(name, "onerror") == 0) {
        self->is_done = !self->is_trial && self->call->exit_status == 0;
    } else if (strcmp(name, "stdout") == 0 || strcmp(name, "stderr") == 0) {
        if (flush(self, error))
            return error->code;
        self->fd = strcmp(name, "stdout") == 0 ? STDOUT_FILENO : STDERR_FILENO;
    } else {
        return rsp_fail(error, RESPITE_ERROR_INVALID,
                        "--write-out does not know %%{%s}; %%{json} shows those that it has", name);
    }
    return RESPITE_OK;
}

/* Prints the %{name} or %header{name} at `*at`, and moves past it. */
static respite_code print_braces(printer *self, const char **at, respite_error *error)
{
    bool is_header = (*at)[1] != '{';
    const char *start = strchr(*at, '{') + 1;
    const char *end = strchr(start, '}');
    if (!end)
        return rsp_fail(error, RESPITE_ERROR_INVALID, "--write-out: %s has no closing brace",
                        rsp_quote(rsp_text_of(*at)).text);
    char name[128];
    snprintf(name, sizeof name, "%.*s", (int)(end - start), start);
    to_lower_case(name);
    *at = end + 1;
    if (!is_header)
        return print_variable(self, name, error);
    const char *value = respite_response_find(self->call->response, name);
    rsp_buffer_puts(&self->out, value ? value : "");
    return RESPITE_OK;
}

/* What a pair of characters such as \n or %% stands for, or 0. */
static char unescape(const char *at)
{
    static const char *const escapes[] = {"\\n\n", "\\r\r", "\\t\t", "%%%"};
    for (size_t i = 0; i < RSP_COUNT(escapes); i++) {
        if (strncmp(at, escapes[i], 2) == 0)
            return escapes[i][2];
    }
    return 0;
}

static respite_code print(const char *format, const cli_call_summary *call, bool is_trial,
                          respite_error *error)
{
    printer self = {call, collect(call), is_trial, .fd = STDOUT_FILENO};
    respite_code code = self.values ? RESPITE_OK : rsp_fail_memory(error);
    for (const char *at = format; *at && !code && !self.is_done;) {
        char escaped = unescape(at);
        if (strncmp(at, "%{", 2) == 0 || strncmp(at, "%header{", 8) == 0) {
            code = print_braces(&self, &at, error);
        } else {
            rsp_buffer_append(&self.out, escaped ? &escaped : at, 1);
            at += escaped ? 2 : 1;
        }
    }
    if (!code)
        code = flush(&self, error);
    rsp_buffer_free(&self.out);
    json_decref(self.values);
    return code;
}

respite_code cli_write_out_check(const char *format, respite_error *error)
{
    respite_response nothing = {.status_line = "", .redirect_heads = ""};
    cli_call_summary call = {&nothing, &(cli_transfer_figures){0}};
    return print(format, &call, true, error);
}

respite_code cli_write_out(const char *format, const cli_call_summary *call, respite_error *error)
{
    return print(format, call, false, error);
}
