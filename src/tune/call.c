/*
 * Reads a line with yajl, which builds no tree. Jansson, which the rest of Respite uses, takes
 * five times as long, and a log has millions of lines.
 */
#include "tune/call.h"

#include "http/grpc.h"

#include <jansson.h>
#include <math.h>
#include <stdlib.h>
#include <time.h>
#include <yajl/yajl_parse.h>

#define LATEST_YEAR 2200 /* respite_time ends in 2262 */

enum { IN_CALL = 1, IN_HISTORY, IN_ATTEMPT };

/* An attempt as the log has it. */
typedef struct entry {
    bool failed, reached_server, timed_out, cancelled, injected;
    rsp_grpc_code grpc;
    tune_attempt attempt;
} entry;

typedef struct parser {
    tune_call *call;
    unsigned depth;
    char key[16];
    bool in_history, has_history, has_time, has_duration;
    entry entry;
} parser;

static bool is_at(const parser *self, unsigned depth, const char *key)
{
    return self->depth == depth && (depth == IN_CALL || self->in_history) &&
           self->key[0] == key[0] && strcmp(self->key, key) == 0;
}

/* False if it had to be cut short. */
static bool copy(char *to, size_t room, rsp_text text)
{
    size_t size = text.size < room ? text.size : room - 1;
    memcpy(to, text.data, size);
    to[size] = '\0';
    return size == text.size;
}

/* Any form of RFC 3339, since a log shipper may have written the time anew. */
static bool read_time(rsp_text text, respite_time *time)
{
    char written[48];
    struct tm parts = {0};
    char *rest = copy(written, sizeof written, text) ? strptime(written, "%F", &parts) : NULL;
    rest = rest && *rest ? strptime(rest + 1, "%T", &parts) : NULL;
    double fraction = rest && *rest == '.' ? strtod(rest, &rest) : 0;
    if (!rest || !strptime(rest, "%z", &parts) || fraction >= 1 || parts.tm_year < 70 ||
        parts.tm_year > LATEST_YEAR - 1900)
        return false;
    int64_t offset = parts.tm_gmtoff;
    *time = (timegm(&parts) - offset) * RESPITE_SECOND + llround(fraction * RESPITE_SECOND);
    return true;
}

static bool read_ms(double ms, respite_time *time)
{
    *time = llround(fmax(fmin(ms * RESPITE_MILLISECOND, RSP_DAY), 0));
    return ms >= 0;
}

/* yajl lets overlong forms and lone surrogates through, which Jansson would refuse to write. */
static bool is_utf8(const char *name)
{
    const char *rest = name;
    while (*rest && (unsigned char)*rest < 0x80)
        rest++;
    json_t *checked = *rest ? json_string(rest) : json_true();
    json_decref(checked);
    return checked != NULL;
}

/* No configuration gives a name a control character, and one would reach the terminal. */
static bool read_name(char *name, size_t room, rsp_text text)
{
    return copy(name, room, text) && strlen(name) == text.size && !rsp_has_control(name) &&
           is_utf8(name);
}

static void read_failure(entry *self, rsp_text name)
{
    self->failed = true;
    self->reached_server = rsp_text_is(name, respite_failure_name(RESPITE_FAILURE_HEADERS)) ||
                           rsp_text_is(name, respite_failure_name(RESPITE_FAILURE_BODY));
}

static int on_string(void *context, const unsigned char *bytes, size_t size)
{
    parser *self = context;
    tune_call *call = self->call;
    rsp_text text = {(const char *)bytes, size};
    if (is_at(self, IN_CALL, "time"))
        return self->has_time = read_time(text, &call->ended);
    if (is_at(self, IN_CALL, "dependency"))
        return read_name(call->dependency, sizeof call->dependency, text);
    if (is_at(self, IN_CALL, "route"))
        return read_name(call->route, sizeof call->route, text);
    if (is_at(self, IN_CALL, "method"))
        copy(call->method, sizeof call->method, text);
    else if (is_at(self, IN_CALL, "path"))
        copy(call->path, sizeof call->path, text);
    else if (is_at(self, IN_CALL, "outcome"))
        call->succeeded = rsp_text_is(text, respite_outcome_name(RESPITE_SUCCEEDED));
    else if (is_at(self, IN_CALL, "reason"))
        call->ran_out_of_attempts = rsp_text_is(text, respite_reason_name(RESPITE_REASON_ATTEMPTS));
    else if (is_at(self, IN_ATTEMPT, "failure"))
        read_failure(&self->entry, text);
    else if (is_at(self, IN_ATTEMPT, "fault"))
        self->entry.injected = true;
    else if (is_at(self, IN_ATTEMPT, "grpc_code"))
        self->entry.grpc = rsp_grpc_code_named(text);
    return true;
}

static int on_number(void *context, const char *digits, size_t size)
{
    parser *self = context;
    char written[48];
    double number =
        copy(written, sizeof written, (rsp_text){digits, size}) ? strtod(written, NULL) : -1;
    if (is_at(self, IN_CALL, "ms"))
        return self->has_duration = read_ms(number, &self->call->duration);
    if (is_at(self, IN_ATTEMPT, "ms"))
        return read_ms(number, &self->entry.attempt.duration);
    if (is_at(self, IN_ATTEMPT, "sleep_ms"))
        return read_ms(number, &self->entry.attempt.sleep);
    if (is_at(self, IN_ATTEMPT, "status"))
        self->entry.attempt.status = number > 0 && number < 1000 ? (int)number : 0;
    return true;
}

static int on_boolean(void *context, int value)
{
    parser *self = context;
    if (is_at(self, IN_ATTEMPT, "timed_out"))
        self->entry.timed_out = value;
    else if (is_at(self, IN_ATTEMPT, "cancelled"))
        self->entry.cancelled = value;
    else if (is_at(self, IN_ATTEMPT, "hedge"))
        self->entry.attempt.is_hedge = value;
    return true;
}

static tune_result result_of(const entry *self)
{
    if (self->injected)
        return TUNE_INJECTED;
    if (self->cancelled)
        return TUNE_CANCELLED;
    if (self->reached_server)
        return self->timed_out ? TUNE_TIMED_OUT : TUNE_ERROR;
    int status = self->attempt.status;
    bool is_refusal = status >= 300 && rsp_status_is_healthy(status);
    return !self->failed || is_refusal ? TUNE_HEALTHY : TUNE_ERROR;
}

static void add_attempt(tune_call *call, entry *self)
{
    if (self->grpc != RSP_GRPC_NO_CODE) {
        call->is_grpc = true;
        self->attempt.status = rsp_grpc_http_status(self->grpc);
    }
    /* 0.1.0 has no word for a cancelled attempt, but leaves its time at 0. */
    self->cancelled |= self->reached_server && !self->timed_out && self->attempt.duration == 0;
    self->attempt.result = result_of(self);
    if (call->attempt_count < TUNE_MAX_ATTEMPTS)
        call->attempts[call->attempt_count++] = self->attempt;
}

static int on_key(void *context, const unsigned char *bytes, size_t size)
{
    parser *self = context;
    copy(self->key, sizeof self->key, (rsp_text){(const char *)bytes, size});
    return true;
}

static int on_object(void *context)
{
    parser *self = context;
    if (++self->depth == IN_ATTEMPT)
        self->entry = (entry){.grpc = RSP_GRPC_NO_CODE};
    return true;
}

static int on_object_end(void *context)
{
    parser *self = context;
    if (self->depth-- == IN_ATTEMPT && self->in_history)
        add_attempt(self->call, &self->entry);
    return true;
}

static int on_array(void *context)
{
    parser *self = context;
    if (is_at(self, IN_CALL, "history"))
        self->in_history = self->has_history = true;
    self->depth++;
    return true;
}

static int on_array_end(void *context)
{
    parser *self = context;
    if (self->depth-- == IN_HISTORY)
        self->in_history = false;
    return true;
}

/* Fills in what 0.1.0 does not say of a hedged call. */
static void infer_hedge(tune_call *call)
{
    if (call->attempt_count < 2)
        return;
    tune_attempt *first = &call->attempts[0];
    call->attempts[1].is_hedge |= first->result == TUNE_CANCELLED || first->result == TUNE_HEALTHY;
    if (first->result == TUNE_CANCELLED && first->duration == 0)
        first->duration = call->duration;
}

bool tune_call_parse(rsp_text line, tune_call *call)
{
    static const yajl_callbacks callbacks = {.yajl_boolean = on_boolean,
                                             .yajl_number = on_number,
                                             .yajl_string = on_string,
                                             .yajl_start_map = on_object,
                                             .yajl_map_key = on_key,
                                             .yajl_end_map = on_object_end,
                                             .yajl_start_array = on_array,
                                             .yajl_end_array = on_array_end};
    /* A journal or a container runtime puts its own time and name before each line. */
    const char *start = memchr(line.data, '{', line.size);
    if (!start)
        return false;
    line = rsp_text_skip(line, (size_t)(start - line.data));

    *call = (tune_call){0};
    parser self = {.call = call};
    yajl_handle handle = yajl_alloc(&callbacks, NULL, &self);
    bool is_json =
        yajl_parse(handle, (const unsigned char *)line.data, line.size) == yajl_status_ok &&
        yajl_complete_parse(handle) == yajl_status_ok;
    yajl_free(handle);
    infer_hedge(call);
    return is_json && self.has_time && self.has_duration && self.has_history && *call->dependency;
}
