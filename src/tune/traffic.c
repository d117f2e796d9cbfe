#include "tune/traffic.h"

#include "http/grpc.h"

#include <math.h>

static void count(tune_rate *rate, bool happened)
{
    rate->count += happened;
    rate->of++;
}

static tune_kind kind_of(const tune_call *call, const respite_policy *policy)
{
    rsp_request_traits traits = {.method = rsp_text_of(call->method)};
    traits.has_key =
        policy->idempotency.keys == RSP_KEYS_SEND && rsp_takes_key(policy, traits.method);
    unsigned flags = call->is_grpc ? rsp_grpc_classify(policy, &traits).flags
                                   : rsp_classify_request(policy, &traits).flags;
    if (flags & RESPITE_HEDGEABLE)
        return TUNE_READ;
    return flags & RESPITE_REPEATABLE ? TUNE_REPEATABLE : TUNE_ONCE;
}

static void add_duration(tune_traffic *traffic, const tune_attempt *attempt, tune_result result)
{
    if (result == TUNE_HEALTHY) {
        traffic->counts.answered++;
        count(&traffic->counts.refused, attempt->status >= 400);
        sim_histogram_add(&traffic->healthy, attempt->duration);
    } else if (result != TUNE_ERROR) {
        sim_histogram_add(&traffic->unfinished, attempt->duration);
    }
    if (result == TUNE_TIMED_OUT) {
        traffic->counts.timed_out++;
        traffic->longest_timeout = rsp_max(traffic->longest_timeout, attempt->duration);
    }
}

static void add_error(tune_traffic *traffic, const tune_attempt *attempt, bool is_passing,
                      size_t errors_before)
{
    tune_counts *counts = &traffic->counts;
    count(&counts->passing[rsp_min((int64_t)errors_before, TUNE_MAX_ERRORS - 1)], is_passing);
    if (is_passing) {
        counts->passing_us += attempt->duration / RSP_MICROSECOND;
        traffic->passing_status = attempt->status;
        return;
    }
    count(&counts->lasting, attempt->result == TUNE_ERROR);
    if (attempt->result == TUNE_ERROR)
        traffic->lasting_status = attempt->status;
}

/* A status below 400 on an error is that of an answer which broke off. */
static bool is_passing_error(const tune_attempt *attempt, const respite_policy *policy)
{
    return rsp_statuses_have(&policy->retry.on, attempt->status) ||
           (attempt->result == TUNE_ERROR && attempt->status < 400);
}

static void add_attempts(tune_traffic *traffic, const tune_call *call, const respite_policy *policy)
{
    tune_counts *counts = &traffic->counts;
    size_t errors = 0;
    for (size_t i = 0; i < call->attempt_count; i++) {
        const tune_attempt *attempt = &call->attempts[i];
        if (attempt->result == TUNE_INJECTED)
            continue;
        bool is_passing = is_passing_error(attempt, policy);
        tune_result result = is_passing ? TUNE_ERROR : attempt->result;
        add_duration(traffic, attempt, result);
        add_error(traffic, attempt, is_passing, errors);
        errors += is_passing;
        counts->hedges += attempt->is_hedge;
        traffic->longest_sleep = rsp_max(traffic->longest_sleep, attempt->sleep);
        if (result != TUNE_CANCELLED)
            count(&counts->healthy[i], result == TUNE_HEALTHY);
        if (i > 0 && call->attempts[i - 1].result == TUNE_TIMED_OUT)
            count(&counts->timed_out_again, result == TUNE_TIMED_OUT);
    }
}

void tune_traffic_add(tune_traffic *traffic, const tune_call *call, const respite_policy *policy)
{
    traffic->counts.calls++;
    traffic->counts.succeeded += call->succeeded;
    if (call->attempt_count == 0)
        return;
    traffic->counts.sent[kind_of(call, policy)]++;
    traffic->counts.ran_out[call->attempt_count - 1] += call->ran_out_of_attempts;
    add_attempts(traffic, call, policy);
}

static void add_times(tune_traffic *whole, const tune_traffic *part, int sign)
{
    int64_t *sums = (int64_t *)&whole->counts;
    const int64_t *counts = (const int64_t *)&part->counts;
    for (size_t i = 0; i < sizeof whole->counts / sizeof *sums; i++)
        sums[i] += sign * counts[i];
    for (size_t i = 0; i < SIM_HISTOGRAM_CELLS; i++) {
        whole->healthy.cells[i] += (uint32_t)sign * part->healthy.cells[i];
        whole->unfinished.cells[i] += (uint32_t)sign * part->unfinished.cells[i];
    }
}

void tune_traffic_merge(tune_traffic *whole, const tune_traffic *part)
{
    add_times(whole, part, 1);
    whole->longest_timeout = rsp_max(whole->longest_timeout, part->longest_timeout);
    whole->longest_sleep = rsp_max(whole->longest_sleep, part->longest_sleep);
}

void tune_traffic_remove(tune_traffic *whole, const tune_traffic *part)
{
    add_times(whole, part, -1);
}

int64_t tune_traffic_sent(const tune_traffic *traffic)
{
    const int64_t *sent = traffic->counts.sent;
    return sent[TUNE_READ] + sent[TUNE_REPEATABLE] + sent[TUNE_ONCE];
}

respite_time tune_traffic_quantile(const tune_traffic *traffic, double share)
{
    double ms = sim_histogram_quantile(&traffic->healthy, share);
    return isnan(ms) ? 0 : llround(ms * RESPITE_MILLISECOND);
}
