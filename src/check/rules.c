/* The rules: when each holds, its arithmetic, and its fix. */
#include "check/rules.h"

#include "base/units.h"
#include "check/fixes.h"
#include "config/route.h"
#include "policy/backoff.h"

#include <inttypes.h>

#define SHOW(duration) rsp_show_duration(duration).text
#define NAMES_SHOWN 5

check_subject check_subject_of(const check_report *report, size_t index, const rsp_route *route)
{
    const rsp_config_dependency *dependency = &report->config->dependencies[index];
    const rsp_scope *scope = route ? &route->scope : &dependency->scope;
    return (check_subject){report, dependency,    route,
                           scope,  scope->policy, &report->graph->nodes[index]};
}

respite_time check_caller_wait(const check_subject *subject)
{
    respite_time stated = subject->scope->facts.caller_deadline.value;
    return rsp_min(stated > 0 ? stated : RESPITE_NEVER, subject->node->patience);
}

void check_show_plan(const respite_policy *policy, rsp_buffer *out)
{
    respite_time sleeps = rsp_backoff_sum(&policy->backoff, policy->retry.attempts - 1);
    respite_time plan = rsp_policy_plan(policy);
    rsp_buffer_printf(out, "%" PRId64 " × %s", policy->retry.attempts,
                      SHOW(policy->timeout.attempt));
    if (sleeps > 0)
        rsp_buffer_printf(out, " + %s of sleep", SHOW(sleeps));
    rsp_buffer_printf(out, " = %s", plan == RESPITE_NEVER ? "centuries" : SHOW(plan));
}

void check_show_product(int64_t product, rsp_buffer *out)
{
    if (product == INT64_MAX)
        rsp_buffer_puts(out, "over 10^18");
    else
        rsp_buffer_printf(out, "%" PRId64, product);
}

static const char *name_of(const check_subject *subject, size_t index)
{
    return subject->report->config->dependencies[index].name;
}

/* The engine counts a hedge against retry.attempts, so this covers hedging too. */
static bool retries(const check_subject *subject)
{
    return subject->policy->retry.attempts > 1;
}

/* ---- Time ---- */

static bool plan_exceeds_total(const check_subject *subject, check_finding *finding,
                               rsp_buffer *text)
{
    const respite_policy *policy = subject->policy;
    respite_time plan = rsp_policy_plan(policy);
    respite_time total = policy->timeout.total;
    if (plan <= total)
        return false;
    finding->line = rsp_scope_line(subject->scope, "timeout.total");
    check_show_plan(policy, text);
    rsp_buffer_printf(text, ", but timeout.total ends the call at %s", SHOW(total));

    if (plan >= check_caller_wait(subject) ||
        !check_suggest_duration(finding, "timeout.total", plan))
        check_suggest_fit(finding, policy, total);
    else if (policy->timeout.attempt == total && !rsp_policy_is_given(policy, "timeout.attempt"))
        check_suggest_duration(finding, "timeout.attempt", total); /* or it would grow too */
    return true;
}

static bool total_exceeds_caller(const check_subject *subject, check_finding *finding,
                                 rsp_buffer *text)
{
    const check_node *node = subject->node;
    respite_time wait = check_caller_wait(subject);
    if (subject->policy->timeout.total < wait)
        return false;
    finding->line = rsp_scope_line(subject->scope, "timeout.total");
    rsp_buffer_printf(text, "timeout.total %s ≥ ", SHOW(subject->policy->timeout.total));
    if (wait == subject->scope->facts.caller_deadline.value)
        rsp_buffer_printf(text, "caller_deadline %s", SHOW(wait));
    else
        rsp_buffer_printf(text, "the %s that a call to %s%s%s waits for headers", SHOW(wait),
                          name_of(subject, node->impatient), node->hasty ? " " : "",
                          node->hasty ? node->hasty->shown : "");
    rsp_buffer_puts(text, ", so work goes on after the caller has given up");
    if (check_duration_under(wait) > 0)
        check_suggest_fit(finding, subject->policy, check_duration_under(wait));
    else
        rsp_buffer_puts(text, "; have the caller wait at least 2ms");
    return true;
}

static bool server_outlasts_client(const check_subject *subject, check_finding *finding,
                                   rsp_buffer *text)
{
    rsp_fact server = subject->scope->facts.server_timeout;
    respite_time wait = rsp_policy_headers_wait(subject->policy);
    if (server.value == 0 || server.value < wait)
        return false;
    finding->line = server.line;
    rsp_buffer_printf(text,
                      "server_timeout %s ≥ the %s that an attempt waits for headers, so the server "
                      "works on requests that were given up",
                      SHOW(server.value), SHOW(wait));
    check_suggest_under(finding, "server_timeout", wait);
    if (finding->change_count == 0)
        rsp_buffer_puts(text, "; wait at least 2ms for headers");
    return true;
}

static bool idle_outlasts_server(const check_subject *subject, check_finding *finding,
                                 rsp_buffer *text)
{
    respite_time server = subject->scope->facts.server_idle.value;
    if (server == 0 || subject->policy->timeout.idle < server)
        return false;
    finding->line = rsp_scope_line(subject->scope, "timeout.idle");
    rsp_buffer_printf(text,
                      "timeout.idle %s ≥ server_idle %s, so a request can leave on a connection "
                      "that the server is closing",
                      SHOW(subject->policy->timeout.idle), SHOW(server));
    check_suggest_under(finding, "timeout.idle", server);
    if (finding->change_count == 0)
        rsp_buffer_puts(text, "; have the server wait at least 2ms");
    return true;
}

static bool ttl_too_short(const check_subject *subject, check_finding *finding, rsp_buffer *text)
{
    const respite_policy *policy = subject->policy;
    respite_time longest =
        rsp_max(policy->timeout.total, subject->scope->facts.caller_deadline.value);
    if (policy->idempotency.keys != RSP_KEYS_ENFORCE || policy->idempotency.ttl > longest)
        return false;
    finding->line = rsp_scope_line(subject->scope, "idempotency.ttl");
    rsp_buffer_printf(text,
                      "idempotency.ttl %s ≤ %s %s, so a key can be forgotten while its caller "
                      "still retries",
                      SHOW(policy->idempotency.ttl),
                      longest == policy->timeout.total ? "timeout.total" : "caller_deadline",
                      SHOW(longest));
    if (!check_suggest_duration(finding, "idempotency.ttl", (2 * longest / RSP_DAY + 1) * RSP_DAY))
        rsp_buffer_puts(text, "; shorten the call");
    return true;
}

/* ---- Load ---- */

/* A single attempt would also give up moving past an endpoint that is down, as in a deploy. */
static void suggest_no_repeats(check_finding *finding, const respite_policy *policy)
{
    if (policy->idempotency.keys == RSP_KEYS_SEND) {
        check_suggest_count(finding, "retry.attempts", 1);
        return;
    }
    respite_policy fixed = *policy;
    fixed.retry.on = (rsp_statuses){0};
    fixed.retry.methods.count = 0;
    check_suggest(finding, "retry.on", CHECK_EMPTY_LIST);
    check_suggest(finding, "retry.methods", CHECK_EMPTY_LIST);
    if (check_arrivals(&fixed) > 1)
        check_suggest(finding, "grpc.retry_on", CHECK_EMPTY_LIST);
}

static bool amplification(const check_subject *subject, check_finding *finding, rsp_buffer *text)
{
    const check_node *node = subject->node;
    const respite_policy *policy = subject->policy;
    int64_t attempts = check_arrivals(policy);
    if (attempts == 1 || node->above == 1)
        return false;
    finding->line = rsp_scope_line(subject->scope, "retry.attempts");
    rsp_buffer_printf(text, "calls to %s are retried too, so one call can become ",
                      name_of(subject, node->retrier));
    check_show_product(node->above, text);
    rsp_buffer_printf(text, " × %" PRId64 " = ", attempts);
    check_show_product(rsp_multiply(node->above, attempts), text);
    rsp_buffer_puts(text, " requests here");
    int64_t sum = check_amplification_with_baggage(node, attempts, policy->retry.nested);
    if (sum < rsp_multiply(node->above, attempts))
        rsp_buffer_printf(text, ", or %" PRId64 " if the services pass `baggage` on", sum);
    suggest_no_repeats(finding, policy);
    return true;
}

static bool no_jitter(const check_subject *subject, check_finding *finding, rsp_buffer *text)
{
    const rsp_backoff_policy *backoff = &subject->policy->backoff;
    if (!retries(subject))
        return false;
    if (backoff->jitter == RSP_JITTER_NONE)
        check_suggest(finding, "backoff.jitter", "full");
    if (backoff->base == 0)
        check_suggest(finding, "backoff.base", "100ms");
    if (backoff->cap == 0)
        check_suggest(finding, "backoff.cap", "20s");
    if (finding->change_count == 0)
        return false;
    finding->line = rsp_scope_line(subject->scope, finding->changes[0].setting);
    rsp_buffer_printf(text,
                      "every caller sleeps exactly %s before its first retry, so those that fail "
                      "together return together",
                      SHOW(rsp_backoff_ceiling(backoff, 0)));
    return true;
}

static bool no_budget(const check_subject *subject, check_finding *finding, rsp_buffer *text)
{
    if (!retries(subject) || subject->policy->budget.enabled)
        return false;
    finding->line = rsp_scope_line(subject->scope, "budget.enabled");
    rsp_buffer_printf(text,
                      "with no retry budget, an outage can bring %" PRId64 " × the usual load",
                      rsp_max(subject->node->attempts, subject->policy->retry.attempts));
    check_suggest(finding, "budget.enabled", "true");
    return true;
}

/* Calls a second, in millionths. Those past limit.rate are refused, and hold no worker for long. */
static int64_t admitted_rate(const check_subject *subject)
{
    rsp_rate limit = subject->policy->limit.rate;
    int64_t stated = subject->scope->facts.rate.value;
    if (limit.count == 0 || subject->policy->timeout.queue >= subject->policy->timeout.total)
        return stated;
    return rsp_min(stated, limit.count * RSP_ONE / (limit.period / RESPITE_SECOND));
}

static bool pool_exhaustion(const check_subject *subject, check_finding *finding, rsp_buffer *text)
{
    const respite_policy *policy = subject->policy;
    int64_t rate = admitted_rate(subject);
    /* The dependency's ceiling covers a route that has a limit of its own. */
    int64_t ceiling =
        rsp_min(policy->limit.concurrency, subject->dependency->scope.policy->limit.concurrency);
    int64_t workers = subject->scope->facts.workers.value;
    /* Nothing is divided before the comparison, so equal sides round alike. */
    double scale = (double)RSP_ONE * (double)RESPITE_SECOND;
    double waiting = (double)rate * (double)policy->timeout.total;
    if (workers == 0 || waiting < (double)workers * scale || ceiling < workers)
        return false;
    finding->line = rsp_scope_line(subject->scope, "limit.concurrency");
    rsp_buffer_printf(text,
                      "a stall holds %s/s × %s = %.10g calls ≥ %" PRId64
                      " workers, and limit.concurrency %" PRId64 " lets it take them all",
                      rsp_show_decimal(rate, RSP_ONE).text, SHOW(policy->timeout.total),
                      waiting / scale, workers, ceiling);
    check_suggest_count(finding, "limit.concurrency", rsp_max(workers / 2, 1));
    if (workers == 1)
        check_suggest_count(finding, "workers", 2);
    return true;
}

static bool cycle(const check_subject *subject, check_finding *finding, rsp_buffer *text)
{
    const rsp_config_dependency *dependency = subject->dependency;
    size_t found = 0;
    for (size_t i = 0; !subject->route && i < dependency->call_count; i++) {
        rsp_callee callee = dependency->calls[i];
        if (subject->report->graph->nodes[callee.index].component != subject->node->component)
            continue;
        if (found++ == 0) {
            finding->line = callee.line;
            rsp_buffer_puts(text, "`calls` leads back here, so nothing bounds the requests that "
                                  "one call can become; stop calling ");
        }
        if (found <= NAMES_SHOWN)
            rsp_buffer_printf(text, "%s%s", found > 1 ? ", " : "", name_of(subject, callee.index));
    }
    if (found > NAMES_SHOWN)
        rsp_buffer_printf(text, " and %zu more", found - NAMES_SHOWN);
    return found > 0;
}

/* ---- Routes ---- */

const rsp_route *check_hiding_route(const check_subject *subject)
{
    const rsp_route *route = subject->route;
    for (const rsp_route *each = subject->dependency->routes; route && each < route; each++)
        if (rsp_route_covers(each, route))
            return each;
    return NULL;
}

static bool enforce_hidden(const check_subject *subject, check_finding *finding, rsp_buffer *text)
{
    (void)finding;
    if (subject->policy->idempotency.keys != RSP_KEYS_ENFORCE)
        return false;
    const rsp_route *earlier = check_hiding_route(subject);
    if (!earlier || earlier->scope.policy->idempotency.keys == RSP_KEYS_ENFORCE)
        return false;
    rsp_buffer_printf(text,
                      "the route on line %u takes all its requests, and does not enforce keys; "
                      "move this route above that one",
                      earlier->scope.line);
    return true;
}

/* ---- The proxy ---- */

static bool fault_left_on(const check_subject *subject, check_finding *finding, rsp_buffer *text)
{
    if (subject->policy->fault.share == 0)
        return false;
    finding->line = rsp_scope_line(subject->scope, "fault.share");
    rsp_buffer_printf(text, "the proxy injects a fault into %s of attempts, on purpose",
                      rsp_show_ratio(subject->policy->fault.share).text);
    check_suggest(finding, "fault.share", "0%");
    return true;
}

/* A finding rather than an error, since a flag such as --ledger may supply what the file lacks. */
static bool proxy_refuses(const check_subject *subject, check_finding *finding, rsp_buffer *text)
{
    const rsp_unservable *refusal = &subject->report->refusal;
    if (subject->route || refusal->dependency != subject->dependency)
        return false;
    finding->line = refusal->line;
    rsp_buffer_printf(text, "the proxy would refuse to start, saying \"%s\"", refusal->why.message);
    return true;
}

const check_rule check_rules[] = {
    {"plan-exceeds-total", plan_exceeds_total},
    {"total-exceeds-caller", total_exceeds_caller},
    {"server-outlasts-client", server_outlasts_client},
    {"amplification", amplification},
    {"no-jitter", no_jitter},
    {"no-budget", no_budget},
    {"idle-outlasts-server", idle_outlasts_server},
    {"ttl-too-short", ttl_too_short},
    {"pool-exhaustion", pool_exhaustion},
    {"cycle", cycle},
    {"enforce-hidden", enforce_hidden},
    {CHECK_FAULT_RULE, fault_left_on},
    {"proxy-refuses", proxy_refuses},
};

const size_t check_rule_count = RSP_COUNT(check_rules);
