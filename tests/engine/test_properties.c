/* Many calls at once, under random policies and failures, each step checked as it happens. */
#include "engine/rig.h"

#include "base/buffer.h"
#include "base/random.h"

#define SEEDS 400
#define CALLS 400
#define AT_ONCE 12
#define MOST_ATTEMPTS 6
#define ENDPOINTS 3

#define REQUIRE(condition)                                                                         \
    if (!(condition))                                                                              \
    fail_msg("seed %d: %s", world.seed, #condition)

/* A call, and what its driver knows of it without asking the engine. */
typedef struct player {
    respite_call call;
    bool is_live, is_queued, perhaps, succeeded;
    int64_t priority;
    unsigned flags;
    respite_time begun, deadline, not_before, poll_at, slowest, queued_at;
    respite_time started[RSP_LANES], ends_at[RSP_LANES], limit[RSP_LANES];
} player;

typedef struct history {
    respite_time times[CALLS * MOST_ATTEMPTS];
    int count;
} history;

static struct {
    int seed;
    rsp_random random;
    const respite_policy *policy;
    rsp_endpoint *endpoints[ENDPOINTS];
    int64_t percent_healthy;
    player players[AT_ONCE];
    history begun, healthy, retries, attempts;
    respite_policy *by_priority[RSP_PRIORITY_HIGH + 1];
    respite_time held_until;
} world;

/* Over all seeds, to show that the walk reaches what it claims to check. */
static int reasons_seen[RESPITE_REASON_LEDGER + 1];
static int refusals_seen[RESPITE_REFUSAL_RETRY_AFTER + 1];
static int hedges_seen;

static int64_t between(int64_t low, int64_t high)
{
    return rsp_random_between(&world.random, low, high);
}

static bool one_in(int64_t n)
{
    return between(1, n) == 1;
}

static void add_setting(rsp_buffer *settings, const char *name, int64_t low, int64_t high,
                        const char *unit)
{
    if (!one_in(4))
        rsp_buffer_printf(settings, "%s=%d%s ", name, (int)between(low, high), unit);
}

static void open_random_policy(void)
{
    const char *const jitters[] = {"full", "equal", "decorrelated", "none"};
    const char *const hedges[] = {"off", "20ms", "150ms", "p50"};
    rsp_buffer settings = {0};
    rsp_buffer_printf(&settings, "backoff.jitter=%s ", jitters[between(0, 3)]);
    rsp_buffer_printf(&settings, "hedge.after=%s ", hedges[between(0, 3)]);
    add_setting(&settings, "retry.attempts", 1, MOST_ATTEMPTS, "");
    add_setting(&settings, "timeout.attempt", 110, 900, "ms");
    add_setting(&settings, "timeout.total", 110, 3000, "ms");
    add_setting(&settings, "timeout.queue", 1, 500, "ms");
    add_setting(&settings, "backoff.base", 0, 200, "ms");
    add_setting(&settings, "budget.ratio", 0, 60, "%");
    add_setting(&settings, "budget.min", 0, 12, "");
    add_setting(&settings, "budget.window", 500, 9000, "ms");
    add_setting(&settings, "breaker.failure_ratio", 30, 70, "%");
    add_setting(&settings, "breaker.open", 50, 900, "ms");
    add_setting(&settings, "breaker.probes", 1, 4, "");
    add_setting(&settings, "limit.concurrency", 1, AT_ONCE, "");
    add_setting(&settings, "limit.queue", 0, 4, "");
    if (one_in(2))
        add_setting(&settings, "limit.rate", 5, 200, "/s");
    else if (one_in(4))
        rsp_buffer_puts(&settings, "limit.rate=auto ");
    if (one_in(3))
        add_setting(&settings, "retry.min_time", 0, 100, "ms");
    rig_open(settings.data);
    rsp_buffer_free(&settings);
    world.policy = respite_dependency_policy(dependency);
    const char *const priorities[] = {"low", "normal", "high"};
    for (size_t i = 0; i < RSP_COUNT(priorities); i++) {
        world.by_priority[i] = respite_policy_copy(world.policy, NULL);
        REQUIRE(!respite_policy_set(world.by_priority[i], "limit.priority", priorities[i], NULL));
    }
}

static void remember(history *events)
{
    events->times[events->count++] = now;
}

static int64_t count_within(const history *events, respite_time span)
{
    int64_t count = 0;
    while (count < events->count && events->times[events->count - 1 - count] > now - span)
        count++;
    return count;
}

/* The budget's two rules, over exact windows. */
static void check_retry_was_affordable(void)
{
    rsp_budget_policy budget = world.policy->budget;
    respite_time tenth = budget.window / 10;
    REQUIRE((count_within(&world.retries, budget.window) - budget.min) * RSP_ONE <
            budget.ratio * count_within(&world.healthy, budget.window));
    REQUIRE((count_within(&world.retries, tenth) - budget.min) * RSP_ONE <
            budget.ratio * count_within(&world.begun, tenth));
    remember(&world.retries);
}

/* A turn may be taken a little late, and an attempt starts when its driver polls. */
static void check_attempt_kept_to_the_limits(void)
{
    rsp_limit_policy limit = world.policy->limit;
    REQUIRE(status().in_flight <= limit.concurrency && status().queued <= 2 * limit.queue);
    REQUIRE(now >= world.held_until);
    remember(&world.attempts);
    for (respite_time span = 10 * MS; limit.rate.count > 0 && span <= SECOND; span *= 10)
        REQUIRE(count_within(&world.attempts, span) <=
                1 + (span + 20 * MS) * limit.rate.count / SECOND);
}

/* No call starts while a more important one goes on waiting at the same limit. */
static void check_no_one_was_passed_over(const player *starting)
{
    for (const player *each = world.players; each < world.players + AT_ONCE; each++) {
        bool still_waits = each->is_live && each->is_queued && each->poll_at > now;
        REQUIRE(!still_waits || each->queued_at == now || each->priority <= starting->priority ||
                status().overloaded);
    }
}

static void on_event(const respite_event *event, void *context)
{
    (void)context;
    if (event->kind == RESPITE_EVENT_SLEEP)
        check_retry_was_affordable();
}

static void wake(void *context)
{
    ((player *)context)->poll_at = now;
}

static void begin(player *each)
{
    const unsigned kinds[] = {0, RESPITE_REPEATABLE, RESPITE_HEDGEABLE, READ | RESPITE_HEDGEABLE};
    *each = (player){.is_live = true,
                     .flags = kinds[between(0, 3)],
                     .begun = now,
                     .poll_at = now,
                     .deadline = now + world.policy->timeout.total};
    respite_begin_at(&each->call, dependency, each->flags, now);
    each->priority = between(RSP_PRIORITY_LOW, RSP_PRIORITY_HIGH);
    respite_set_policy(&each->call, world.by_priority[each->priority]);
    respite_set_context(&each->call, wake, each);
    if (one_in(2)) {
        respite_time given = between(0, 2 * SECOND);
        respite_set_deadline(&each->call, now + given);
        each->deadline = rsp_min(each->deadline, now + given - rsp_min(50 * MS, given / 10));
    }
    remember(&world.begun);
}

static void check_attempt(const player *each, respite_step step)
{
    unsigned number = respite_call_attempts(&each->call);
    respite_time left = each->deadline - now;
    respite_time needed = world.policy->retry.min_time;
    if (!world.policy->min_time_given)
        needed = number == 1
                     ? 0
                     : rsp_min(world.policy->timeout.attempt, each->deadline - each->begun) / 4;
    bool fails_at_once = step.lane == 0 && 4 * each->slowest < needed;
    if (!world.policy->min_time_given && fails_at_once && (each->flags & RESPITE_REPEATABLE))
        needed = rsp_max(needed / 10, 4 * each->slowest);
    REQUIRE(left >= needed && left >= 10 * MS);
    REQUIRE(step.until == now + rsp_min(left, world.policy->timeout.attempt));
    REQUIRE(number <= world.policy->retry.attempts);
    REQUIRE(now >= each->not_before);
    REQUIRE((each->flags & RESPITE_REPEATABLE) || (!each->perhaps && step.lane == 0));
    check_attempt_kept_to_the_limits();
    check_no_one_was_passed_over(each);
    if (step.lane == 1) {
        REQUIRE(status().breaker == RESPITE_BREAKER_CLOSED);
        check_retry_was_affordable();
        hedges_seen++;
    }
}

static void check_end(player *each)
{
    bool in_doubt = each->perhaps && !(each->flags & RESPITE_READ_ONLY);
    respite_outcome expected = in_doubt ? RESPITE_UNKNOWN : RESPITE_FAILED;
    REQUIRE(respite_end(&each->call) == (each->succeeded ? RESPITE_SUCCEEDED : expected));
    REQUIRE(now <= each->deadline);
    reasons_seen[respite_call_reason(&each->call)]++;
    refusals_seen[respite_call_refusal(&each->call)]++;
    each->is_live = false;
    each->poll_at = now + between(0, 100 * MS);
}

static void poll_player(player *each)
{
    respite_step step = respite_poll(&each->call, now);
    for (; step.action == RESPITE_ACTION_ATTEMPT; step = respite_poll(&each->call, now)) {
        check_attempt(each, step);
        rsp_choose_endpoint(&each->call, step.lane, world.endpoints, ENDPOINTS, now);
        each->started[step.lane] = now;
        each->limit[step.lane] = step.until;
        each->ends_at[step.lane] = rsp_min(
            step.until, now + between(0, one_in(world.seed % 8 ? 5 : 1) ? 3 * SECOND : 60 * MS));
    }
    each->poll_at = step.until;
    if (!each->is_queued)
        each->queued_at = now;
    each->is_queued = step.action == RESPITE_ACTION_QUEUE;
    if (step.action == RESPITE_ACTION_STOP)
        check_end(each);
    else
        REQUIRE(step.action == RESPITE_ACTION_WAIT || step.until <= each->deadline);
}

static respite_ending random_ending(const player *each, unsigned lane)
{
    respite_result result = (respite_result)between(RESPITE_LOST, RESPITE_BROKEN);
    if (between(1, 100) <= world.percent_healthy)
        result = RESPITE_HEALTHY;
    bool is_late = now == each->limit[lane];
    respite_ending ending = respite_ending_of(is_late ? RESPITE_LOST : result);
    if (is_late)
        ending.facts |= RESPITE_FACT_TIMED_OUT;
    else if (result == RESPITE_BUSY && one_in(2))
        ending.retry_after = between(1, SECOND);
    else if (result == RESPITE_BUSY && one_in(5))
        ending.facts |= RESPITE_FACT_TOLD_NOT_TO;
    return ending;
}

static void end_attempt(player *each, unsigned lane)
{
    respite_ending ending = random_ending(each, lane);
    each->perhaps |= (ending.facts & RESPITE_FACT_PERHAPS) != 0;
    each->slowest = rsp_max(each->slowest, now - each->started[lane]);
    each->succeeded = ending.failure == RESPITE_FAILURE_NONE;
    each->not_before = rsp_max(each->not_before, now + ending.retry_after);
    rsp_rate rate = world.policy->limit.rate;
    if (ending.retry_after > 0 && (rate.count > 0 || rate.is_auto))
        world.held_until = rsp_max(world.held_until, now + ending.retry_after);
    if (ending.facts & RESPITE_FACT_WELL)
        remember(&world.healthy);
    respite_finish(&each->call, lane, &ending, now);
}

static respite_time next_move(const player *each)
{
    respite_time next = each->poll_at;
    for (unsigned lane = 0; each->is_live && lane < RSP_LANES; lane++) {
        if (rsp_lane_is_open(&each->call, lane))
            next = rsp_min(next, each->ends_at[lane]);
    }
    return next;
}

static void move(player *each)
{
    if (!each->is_live) {
        each->poll_at = RESPITE_NEVER;
        if (world.begun.count == CALLS)
            return;
        begin(each);
    } else if (one_in(50)) {
        each->perhaps |= rsp_lane_is_open(&each->call, 0) || rsp_lane_is_open(&each->call, 1);
        respite_cancel(&each->call, now);
    }
    for (unsigned lane = 0; lane < RSP_LANES; lane++) {
        if (rsp_lane_is_open(&each->call, lane) && each->ends_at[lane] == now)
            end_attempt(each, lane);
    }
    poll_player(each);
}

static void play_until_quiet(void)
{
    for (;;) {
        player *first = world.players;
        for (player *each = first + 1; each < world.players + AT_ONCE; each++)
            first = next_move(each) < next_move(first) ? each : first;
        if (next_move(first) == RESPITE_NEVER)
            return;
        now = rsp_max(now, next_move(first));
        if (one_in(100))
            world.percent_healthy = between(0, 100);
        move(first);
    }
}

static void check_endpoint_is_idle(const rsp_endpoint_status *endpoint, void *context)
{
    (void)context;
    REQUIRE(endpoint->in_flight == 0);
}

static void check_nothing_leaked(void)
{
    REQUIRE(world.begun.count == CALLS);
    REQUIRE(status().in_flight == 0 && status().queued == 0);
    rsp_endpoints_visit(dependency, now, check_endpoint_is_idle, NULL);
    /* With no time to become overdue, a leaked probe would be refusing these. */
    now += status().breaker_open_for;
    respite_policy *unpaced = world.by_priority[0];
    REQUIRE(!respite_policy_set(unpaced, "limit.rate", "off", NULL) &&
            !respite_policy_set(unpaced, "limit.adaptive", "false", NULL) &&
            !respite_reconfigure(dependency, unpaced, NULL));
    for (int64_t i = 0; i < world.policy->breaker.probes; i++)
        REQUIRE(play(RESPITE_HEALTHY) == RESPITE_REASON_OK);
    REQUIRE(status().breaker == RESPITE_BREAKER_CLOSED);
}

static void the_rules_hold_under_any_policy_and_failure(void **state)
{
    (void)state;
    for (int seed = 1; seed <= SEEDS; seed++) {
        memset(&world, 0, sizeof world);
        world.seed = seed;
        world.random.state = (uint64_t)seed;
        open_random_policy();
        respite_on_event(dependency, on_event, NULL);
        for (size_t i = 0; i < ENDPOINTS; i++)
            world.endpoints[i] = rsp_endpoint_hold(dependency, &"abc"[i]);
        play_until_quiet();
        check_nothing_leaked();
        for (size_t i = 0; i < RSP_COUNT(world.by_priority); i++)
            respite_policy_free(world.by_priority[i]);
    }
    for (respite_reason reason = 0; reason < RESPITE_REASON_LEDGER; reason++)
        assert_true(reasons_seen[reason] > 100);
    for (size_t refusal = 0; refusal < RSP_COUNT(refusals_seen); refusal++)
        assert_in_range(refusals_seen[refusal], 100, SEEDS * CALLS);
    assert_true(hedges_seen > 100);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(the_rules_hold_under_any_policy_and_failure),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
