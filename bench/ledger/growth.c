/*
 * bench-ledger SMALL LARGE: fills two empty ledgers, and times one caller's claims and replays on
 * each in alternating rounds. Then it times claims while a second connection purges.
 */
#include "ledger/ledger.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

#define ROUNDS 25
#define CALLS 200
#define MOST_GROWTH 2.0
#define LONGEST_CLAIM_MS 250.0 /* a quarter of the default timeout.ledger */
#define MOST_SAMPLES 1000000
#define PATIENCE (600 * RESPITE_SECOND)

/* Key n, which C and SQL can both work out. Neighbours lie far apart in the index, as UUIDs do. */
#define KEY_SUFFIX "-0000-4000-8000-000000000000"
#define KEY_IN_SQL "CAST(n * 2654435761 % 4294967296 AS TEXT) || '" KEY_SUFFIX "'"

typedef struct subject {
    respite_ledger *ledger;
    int64_t next_key, next_replay, stride;
    double claims[ROUNDS], replays[ROUNDS];
} subject;

static respite_policy *policy;
static respite_error error;

static void require(bool holds, const char *what)
{
    if (!holds) {
        fprintf(stderr, "bench-ledger: cannot %s: %s\n", what, error.message);
        exit(2);
    }
}

static rsp_admission admit(const subject *self, int64_t n)
{
    char key[RESPITE_KEY_SIZE];
    snprintf(key, sizeof key, "%" PRId64 KEY_SUFFIX, n * 2654435761 % 4294967296);
    rsp_header header = {rsp_text_of(RSP_HEADER_KEY), rsp_text_of(key)};
    rsp_claim_request request = {
        .dependency = "payments",
        .policy = policy,
        .request = {rsp_text_of("POST"), rsp_text_of("/"), &header, 1, rsp_text_of("{}")}};
    rsp_admission admission;
    rsp_store_of(self->ledger)->admit(self->ledger, &request, NULL, &admission);
    error = admission.error;
    return admission;
}

/* Both of a new key's commits: the claim, and its answer. */
static void claim(subject *self)
{
    static const char body[200];
    rsp_whole_answer answer = {.status = 201, .body = {body, sizeof body}};
    rsp_claim_ending ending = {.sent = true, .status = 201, .whole = true, .answer = &answer};
    rsp_claim *claimed = admit(self, self->next_key++).claim;
    require(claimed && !rsp_store_of(self->ledger)->settle(self->ledger, claimed, &ending, &error),
            "claim");
}

static void replay(subject *self)
{
    rsp_admission admission = admit(self, self->next_replay);
    self->next_replay += self->stride;
    require(admission.reply.replayed, "replay");
    rsp_admission_free(&admission);
}

static void change(const subject *self, rsp_query query)
{
    require(!rsp_database_ask(self->ledger->database, RSP_CHANNEL_WRITE, &query, PATIENCE, &error),
            "change the ledger");
}

/* The keys to be replayed are made in the ordinary way. Those between are copies of a record. */
static void fill(subject *self, const char *location, int64_t count)
{
    static const char copy[] =
        "WITH RECURSIVE numbers (n) AS (SELECT CAST($1 AS BIGINT) UNION ALL"
        " SELECT n + 1 FROM numbers WHERE n + 1 < $2)"
        " INSERT INTO respite_records SELECT " KEY_IN_SQL ", dependency, scope, state, n, due_at,"
        " claimed_at, ended_at, ttl_ms, fingerprint, route, reconcile_url, reconcile_replay,"
        " reconcile_absent, reconcile_settle_ms, queries, status, answer, content, n"
        " FROM respite_records, numbers WHERE key = '0" KEY_SUFFIX "'";
    self->ledger = respite_ledger_open(location, NULL, &error);
    require(self->ledger, "open a ledger");
    self->stride = count / ROUNDS / CALLS;
    for (int64_t end = self->stride; end <= count; end += self->stride) {
        claim(self);
        change(self, (rsp_query){copy, {rsp_sql_integer(self->next_key), rsp_sql_integer(end)}});
        self->next_key = end;
    }
}

static double mean_us(void (*operation)(subject *self), subject *self, int calls)
{
    respite_time start = respite_now();
    for (int i = 0; i < calls; i++)
        operation(self);
    return (double)(respite_now() - start) / 1e3 / calls;
}

static int ascending(const void *a, const void *b)
{
    double x = *(const double *)a, y = *(const double *)b;
    return (x > y) - (x < y);
}

static bool judge_growth(const char *name, double *small, double *large)
{
    qsort(small, ROUNDS, sizeof *small, ascending);
    qsort(large, ROUNDS, sizeof *large, ascending);
    double growth = large[ROUNDS / 2] / small[ROUNDS / 2];
    printf("  %-6s %6.0f us at 100,000 keys, %6.0f us at 1,000,000: %.2f x (at most %.0f) %s\n",
           name, small[ROUNDS / 2], large[ROUNDS / 2], growth, MOST_GROWTH,
           growth <= MOST_GROWTH ? "ok" : "MISSED");
    return growth <= MOST_GROWTH;
}

static bool measure_growth(subject *small, subject *large)
{
    for (int round = 0; round < ROUNDS; round++) {
        small->claims[round] = mean_us(claim, small, CALLS);
        large->claims[round] = mean_us(claim, large, CALLS);
        small->replays[round] = mean_us(replay, small, CALLS);
        large->replays[round] = mean_us(replay, large, CALLS);
    }
    bool claims_hold = judge_growth("claim", small->claims, large->claims);
    return judge_growth("replay", small->replays, large->replays) && claims_hold;
}

typedef struct purger {
    const char *location;
    int64_t purged;
    atomic_bool ended;
} purger;

static void *purge(void *context)
{
    purger *self = context;
    respite_ledger *ledger = respite_ledger_open(self->location, NULL, NULL);
    require(ledger && !respite_ledger_purge(ledger, &self->purged, NULL), "purge");
    respite_ledger_close(ledger, NULL);
    self->ended = true;
    return NULL;
}

static bool measure_purge(subject *self, const char *location, int64_t expired)
{
    static double took[MOST_SAMPLES];
    change(self, (rsp_query){"UPDATE respite_records SET due_at = 1 WHERE {row} IN"
                             " (SELECT {row} FROM respite_records ORDER BY due_at LIMIT $1)",
                             {rsp_sql_integer(expired)}});
    purger other = {.location = location};
    pthread_t thread;
    respite_time start = respite_now();
    require(pthread_create(&thread, NULL, purge, &other) == 0, "start a thread");
    size_t count = 0;
    do
        took[count++] = mean_us(claim, self, 1) / 1e3;
    while (!other.ended && count < MOST_SAMPLES);
    pthread_join(thread, NULL);
    require(other.purged == expired, "purge all that had expired");

    qsort(took, count, sizeof *took, ascending);
    printf("  %zu claims while %" PRId64 " records were purged in %.0f s: median %.1f ms, p99 %.1f "
           "ms, longest %.0f ms (at most %.0f) %s\n",
           count, expired, (double)(respite_now() - start) / 1e9, took[count / 2],
           took[count * 99 / 100], took[count - 1], LONGEST_CLAIM_MS,
           took[count - 1] <= LONGEST_CLAIM_MS ? "ok" : "MISSED");
    return took[count - 1] <= LONGEST_CLAIM_MS;
}

int main(int argc, char **argv)
{
    static subject small, large;
    require(argc == 3, "run without two ledgers");
    policy = respite_policy_new("timeout.ledger=30s", &error);
    require(policy, "make a policy");
    fill(&small, argv[1], 100000);
    fill(&large, argv[2], 1000000);
    bool met = measure_growth(&small, &large);
    met = measure_purge(&large, argv[2], 500000) && met;
    respite_ledger_close(small.ledger, NULL);
    respite_ledger_close(large.ledger, NULL);
    respite_policy_free(policy);
    return !met;
}
