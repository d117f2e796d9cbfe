/* The counters in Prometheus's text format, version 0.0.4. */
#include "base/buffer.h"
#include "base/units.h"
#include "engine/dependency.h"

/* One family of samples being written for one dependency. */
typedef struct writer {
    rsp_buffer *out;
    const struct family *family;
    respite_dependency *dependency;
    respite_time now;
} writer;

typedef struct family {
    const char *name, *type, *help;
    void (*write)(writer *to);
    size_t which; /* a counter's index, or a member's offset in a status */
} family;

void rsp_metrics_label(rsp_buffer *out, const char *name, const char *value)
{
    rsp_buffer_printf(out, "%s=\"", name);
    for (const char *c = value; *c; c++) {
        if (*c == '\\' || *c == '"' || *c == '\n')
            rsp_buffer_puts(out, "\\");
        rsp_buffer_append(out, *c == '\n' ? "n" : c, 1);
    }
    rsp_buffer_puts(out, "\"");
}

static void begin_sample(writer *to, const char *suffix)
{
    rsp_buffer_printf(to->out, "%s%s{", to->family->name, suffix);
    rsp_metrics_label(to->out, "dependency", to->dependency->name);
}

static void add_label(writer *to, const char *name, const char *value)
{
    rsp_buffer_puts(to->out, ",");
    rsp_metrics_label(to->out, name, value);
}

static void end_sample(writer *to, int64_t value, int64_t scale)
{
    rsp_buffer_printf(to->out, "} %s\n", rsp_show_decimal(value, scale).text);
}

static int64_t sum_of(const writer *to, size_t total)
{
    return (int64_t)rsp_counters_sum(&to->dependency->counters, (unsigned)total);
}

static bool can_occur(respite_outcome outcome, respite_reason reason)
{
    return reason == RESPITE_REASON_LEDGER ||
           (outcome == RESPITE_SUCCEEDED) == (reason == RESPITE_REASON_OK);
}

/* Series that are still zero are written too: rate() cannot see a series' first step. */
static void write_calls(writer *to)
{
    for (respite_outcome outcome = 0; outcome < RSP_OUTCOME_ROOM; outcome++) {
        for (respite_reason reason = 0; reason < RSP_REASON_ROOM; reason++) {
            if (!rsp_is_name(respite_reason_name(reason)) || !can_occur(outcome, reason))
                continue;
            begin_sample(to, "");
            add_label(to, "outcome", respite_outcome_name(outcome));
            add_label(to, "reason", respite_reason_name(reason));
            end_sample(to, sum_of(to, rsp_total_of_calls(outcome, reason)), 1);
        }
    }
}

static const char *result_name(unsigned result)
{
    if (result == RESPITE_FAILURE_NONE)
        return "success";
    return result == RSP_RESULT_CANCELLED ? "cancelled" : respite_failure_name(result);
}

static void write_attempts(writer *to)
{
    static const char *const rows[RSP_ATTEMPT_ROWS] = {"1", "2", "3", "4", "5+"};
    for (unsigned row = 0; row < RSP_ATTEMPT_ROWS; row++) {
        for (unsigned result = 0; result < RSP_RESULT_ROOM; result++) {
            if (!rsp_is_name(result_name(result)))
                continue;
            begin_sample(to, "");
            add_label(to, "attempt", rows[row]);
            add_label(to, "result", result_name(result));
            end_sample(to, sum_of(to, rsp_total_of_attempts(row + 1, result)), 1);
        }
    }
}

static void write_refusals(writer *to)
{
    for (respite_refusal each = RESPITE_REFUSAL_BREAKER; rsp_is_name(respite_refusal_name(each));
         each++) {
        begin_sample(to, "");
        add_label(to, "cause", respite_refusal_name(each));
        end_sample(to, sum_of(to, RSP_TOTAL_REFUSALS + each), 1);
    }
}

static void write_durations(writer *to)
{
    int64_t count = 0;
    for (size_t i = 0; i < RSP_DURATION_BUCKETS; i++) {
        respite_time bound = rsp_duration_bounds[i];
        rsp_shown seconds = rsp_show_decimal(bound, RESPITE_SECOND);
        count += sum_of(to, RSP_TOTAL_DURATIONS + i);
        begin_sample(to, "_bucket");
        add_label(to, "le", bound == RESPITE_NEVER ? "+Inf" : seconds.text);
        end_sample(to, count, 1);
    }
    begin_sample(to, "_sum");
    end_sample(to, sum_of(to, RSP_TOTAL_MICROSECONDS), RESPITE_SECOND / RSP_MICROSECOND);
    begin_sample(to, "_count");
    end_sample(to, count, 1);
}

static void write_total(writer *to)
{
    begin_sample(to, "");
    end_sample(to, sum_of(to, to->family->which), 1);
}

static void write_breaker(writer *to)
{
    respite_breaker_state current = rsp_dependency_status_at(to->dependency, to->now).breaker;
    for (respite_breaker_state state = 0; state <= RESPITE_BREAKER_HALF_OPEN; state++) {
        begin_sample(to, "");
        add_label(to, "state", respite_breaker_state_name(state));
        end_sample(to, state == current, 1);
    }
}

static int64_t member_of(const void *status, const writer *to)
{
    int64_t value = 0;
    memcpy(&value, (const char *)status + to->family->which, sizeof value);
    return value;
}

static int64_t scale_of(const writer *to)
{
    return strstr(to->family->name, "_seconds") ? RESPITE_SECOND : 1;
}

/* A negative figure is one that does not apply, such as what is left of no budget. */
static void write_status(writer *to)
{
    rsp_dependency_status status = rsp_dependency_status_at(to->dependency, to->now);
    if (member_of(&status, to) < 0)
        return;
    begin_sample(to, "");
    end_sample(to, member_of(&status, to), scale_of(to));
}

static void write_endpoint(const rsp_endpoint_status *status, void *context)
{
    writer *to = context;
    begin_sample(to, "");
    add_label(to, "endpoint", status->label);
    end_sample(to, member_of(status, to), scale_of(to));
}

static void write_endpoints(writer *to)
{
    rsp_endpoints_visit(to->dependency, to->now, write_endpoint, to);
}

#define STATUS(member) write_status, offsetof(rsp_dependency_status, member)
#define ENDPOINT(member) write_endpoints, offsetof(rsp_endpoint_status, member)

static const family families[] = {
    {"respite_calls_total", "counter", "Calls that have ended.", write_calls},
    {"respite_attempts_total", "counter", "Attempts that have ended.", write_attempts},
    {"respite_call_duration_seconds", "histogram", "Time from a call's beginning to its end.",
     write_durations},
    {"respite_refusals_total", "counter", "Calls that a breaker or a limit stopped.",
     write_refusals},
    {"respite_hedges_total", "counter", "Attempts that were hedges.", write_total,
     RSP_TOTAL_HEDGES},
    {"respite_replays_total", "counter", "Answers that were replayed from the ledger.", write_total,
     RSP_TOTAL_REPLAYS},
    {"respite_budget_left", "gauge", "Retries that the budget would grant now.",
     STATUS(budget_left)},
    {"respite_breaker_state", "gauge", "1 for the state that the breaker is in.", write_breaker},
    {"respite_in_flight", "gauge", "Attempts in flight.", STATUS(in_flight)},
    {"respite_concurrency_limit", "gauge", "The adaptive limit, or else limit.concurrency.",
     STATUS(concurrency_limit)},
    {"respite_queued", "gauge", "Calls that wait for a slot.", STATUS(queued)},
    {"respite_unknown_records", "gauge", "Keys in the ledger whose outcome is unknown.",
     STATUS(unknown_records)},
    {"respite_unknown_oldest_seconds", "gauge", "Age of the oldest key whose outcome is unknown.",
     STATUS(oldest_unknown_age)},
    {"respite_endpoint_attempts_total", "counter", "Attempts that have ended at an endpoint.",
     ENDPOINT(attempts)},
    {"respite_endpoint_failures_total", "counter", "Attempts that counted against an endpoint.",
     ENDPOINT(failures)},
    {"respite_endpoint_in_flight", "gauge", "Attempts in flight to an endpoint.",
     ENDPOINT(in_flight)},
    {"respite_endpoint_out_seconds", "gauge", "How much longer an endpoint sits out.",
     ENDPOINT(out_for)},
};

char *respite_metrics(respite_dependency *const *dependencies, size_t count)
{
    rsp_buffer out = {0};
    respite_time now = respite_now();
    for (const family *each = families; each < families + RSP_COUNT(families); each++) {
        rsp_buffer_printf(&out, "# HELP %s %s\n# TYPE %s %s\n", each->name, each->help, each->name,
                          each->type);
        for (size_t i = 0; i < count; i++)
            each->write(&(writer){&out, each, dependencies[i], now});
    }
    return rsp_buffer_take(&out);
}
