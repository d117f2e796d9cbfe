/* The ledger through its C interfaces. Takes its location, and a pattern of tests to skip. */
#include "ledger/harness.h"

#include "base/clock.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#define TEXT(literal) ((rsp_text){(literal), sizeof(literal) - 1})
#define UNKNOWN_ONES (&(respite_record_filter){.states = RESPITE_RECORD_UNKNOWN})
#define THREADS 16

/* Every lease, ttl and settling time passes. */
static void let_two_days_pass(const fixture *at)
{
    run_sql(at, "UPDATE respite_records SET due_at = due_at - 172800000,"
                " ended_at = ended_at - 172800000");
}

static void an_answer_is_replayed_byte_for_byte(void **state)
{
    const fixture *at = *state;
    const char *key = "'); DROP TABLE respite_records;--\"\\$1{now}";
    rsp_text body = TEXT("\0a\0\xff\r\n\r\n'");
    rsp_claim *claim = must_claim(at, key);
    assert_int_equal(status_for(at, key), 409);
    assert_int_equal(answer(at, claim, 201, body), RESPITE_OK);

    rsp_admission replay = admit(at, key, "{}");
    assert_true(replay.reply.replayed && replay.reply.status == 201);
    assert_int_equal(replay.reply.stored.body.size, body.size);
    assert_memory_equal(replay.reply.stored.body.data, body.data, body.size);
    rsp_admission_free(&replay);
    assert_int_equal(count_records(at, &(respite_record_filter){.key = key}), 1);

    rsp_admission other = admit(at, key, "{\"other\": 1}");
    assert_true(other.reply.status == 422 && !other.memory);
}

static void each_ending_leaves_its_record(void **state)
{
    const fixture *at = *state;
    set(at, "idempotency.max_body", "4");
    assert_int_equal(answer(at, must_claim(at, "k"), 429, TEXT("")), RESPITE_OK);
    assert_int_equal(end_claim(at, must_claim(at, "k"), (rsp_claim_ending){0}), RESPITE_OK);
    assert_int_equal(answer(at, must_claim(at, "k"), 402, TEXT("")), RESPITE_OK);
    assert_int_equal(answer(at, must_claim(at, "error"), 500, TEXT("oops")), RESPITE_OK);
    assert_int_equal(answer(at, must_claim(at, "long"), 200, TEXT("12345")), RESPITE_OK);
    lose(at, "lost");
    assert_int_equal(status_for(at, "k"), 402);
    assert_int_equal(status_for(at, "error"), 500);
    assert_int_equal(status_for(at, "long"), 410);
    assert_int_equal(status_for(at, "lost"), 502);
    assert_int_equal(count_records(at, UNKNOWN_ONES), 2);
}

static void a_large_answer_is_kept_whole(void **state)
{
    const fixture *at = *state;
    static char body[10 << 20];
    for (size_t i = 0; i < sizeof body; i++)
        body[i] = (char)(i * 2654435761U >> 13);
    assert_int_equal(answer(at, must_claim(at, "k"), 200, (rsp_text){body, sizeof body}), 0);
    rsp_admission replay = admit(at, "k", "{}");
    assert_int_equal(replay.reply.stored.body.size, sizeof body);
    assert_int_equal(memcmp(replay.reply.stored.body.data, body, sizeof body), 0);
    rsp_admission_free(&replay);
}

static void time_frees_only_what_is_done(void **state)
{
    const fixture *at = *state;
    assert_int_equal(answer(at, must_claim(at, "done"), 200, TEXT("")), RESPITE_OK);
    assert_int_equal(answer(at, must_claim(at, "purged"), 200, TEXT("")), RESPITE_OK);
    lose(at, "lost");
    rsp_claim *slow = must_claim(at, "slow");
    let_two_days_pass(at);
    assert_int_equal(count_records(at, NULL), 2);

    rsp_admission reused = admit(at, "done", "another request");
    assert_non_null(reused.claim);
    int64_t purged = 0;
    assert_int_equal(respite_ledger_purge(at->ledger, &purged, NULL), RESPITE_OK);
    assert_int_equal(purged, 1);
    assert_int_equal(answer(at, reused.claim, 201, TEXT("")), RESPITE_OK);
    assert_int_equal(status_for(at, "lost"), 502);
    assert_int_equal(status_for(at, "slow"), 502);

    assert_int_equal(answer(at, slow, 201, TEXT("late")), RESPITE_OK);
    assert_int_equal(status_for(at, "slow"), 201);
}

static void a_former_owner_changes_nothing(void **state)
{
    const fixture *at = *state;
    rsp_claim *former = must_claim(at, "k"), *overtaken = must_claim(at, "settled");
    let_two_days_pass(at);
    assert_int_equal(respite_ledger_resolve(at->ledger, "pay", "", "k", RESPITE_FAILED, NULL), 0);
    rsp_claim *present = must_claim(at, "k");
    assert_int_equal(end_claim(at, former, (rsp_claim_ending){0}), RESPITE_OK);
    assert_int_equal(status_for(at, "k"), 409);
    assert_int_equal(answer(at, present, 202, TEXT("")), RESPITE_OK);

    assert_int_equal(
        respite_ledger_resolve(at->ledger, "pay", NULL, "settled", RESPITE_SUCCEEDED, NULL), 0);
    assert_int_equal(answer(at, overtaken, 429, TEXT("")), RESPITE_OK);
    assert_int_equal(status_for(at, "settled"), 200);
}

static void only_an_unknown_record_is_resolved(void **state)
{
    const fixture *at = *state;
    rsp_claim *claim = must_claim(at, "k");
    respite_error error;
    assert_int_equal(respite_ledger_resolve(at->ledger, "pay", "", "k", RESPITE_FAILED, &error),
                     RESPITE_ERROR_INVALID);
    assert_non_null(strstr(error.message, "in_flight"));
    assert_int_equal(answer(at, claim, 201, TEXT("")), RESPITE_OK);
    assert_int_equal(respite_ledger_resolve(at->ledger, "pay", "", "k", RESPITE_FAILED, NULL),
                     RESPITE_ERROR_INVALID);
    assert_int_equal(respite_ledger_resolve(at->ledger, "pay", "", "no", RESPITE_FAILED, NULL),
                     RESPITE_ERROR_INVALID);
    assert_int_equal(status_for(at, "k"), 201);
}

static void listing_and_purging_cross_their_pages(void **state)
{
    const fixture *at = *state;
    run_sql(at, "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 1200)"
                " INSERT INTO respite_records SELECT 'k' || (i % 2), 'd' || (i % 5), 's' || i,"
                " CASE WHEN i % 3 = 0 THEN 'unknown' ELSE 'done' END, i, {now} + 3600000, 1, 1, 1,"
                " CAST('' AS {bytes}), '', NULL, 0, NULL, 0, 0, 0, NULL, NULL, NULL FROM n");
    assert_int_equal(count_records(at, NULL), 1200);
    assert_int_equal(count_records(at, UNKNOWN_ONES), 400);
    assert_int_equal(count_records(at, &(respite_record_filter){.key = "k1"}), 600);
    assert_int_equal(count_records(at, &(respite_record_filter){.dependency = "d3"}), 240);
    let_two_days_pass(at);
    int64_t purged = 0;
    assert_int_equal(respite_ledger_purge(at->ledger, &purged, NULL), RESPITE_OK);
    assert_int_equal(purged, 800);
    assert_int_equal(count_records(at, NULL), 400);
}

/* The status is the key, and a key of 0 gets no answer. */
static void fetch_by_key(const respite_record *record, respite_inquiry *inquiry, void *context)
{
    ++*(int *)context;
    int status = (int)strtol(record->key, NULL, 10);
    respite_inquiry_header(inquiry, "Set-Cookie", "a=1");
    respite_inquiry_header(inquiry, "X-Url", record->reconcile_url);
    if (status != 0)
        respite_inquiry_answer(inquiry, status, "found", 5);
}

static void reconciliation_follows_the_settings_in_the_record(void **state)
{
    const fixture *at = *state;
    lose(at, "no url");
    set(at, "reconcile.url", "http://h/{id}");
    lose(at, "404 unlisted");
    lose(at, "202 hidden");
    set(at, "reconcile.absent", "404,410");
    set(at, "reconcile.replay", "true");
    set(at, "reconcile.settle", "1h");
    static const char *const keys[] = {"0", "203", "410", "500"};
    for (size_t i = 0; i < RSP_COUNT(keys); i++)
        lose(at, keys[i]);

    int queries = 0;
    int64_t left = 0;
    respite_reconciler reconciler = {.fetch = fetch_by_key, .context = &queries};
    assert_int_equal(respite_ledger_reconcile(at->ledger, NULL, &reconciler, &left, NULL), 0);
    assert_true(queries == 6 && left == 5);
    assert_int_equal(status_for(at, "202 hidden"), 200);
    rsp_admission replay = admit(at, "203", "{}");
    assert_true(replay.reply.status == 203 && rsp_text_is(replay.reply.stored.body, "found"));
    assert_true(rsp_text_is(replay.reply.stored.headers, "X-Url: http://h/203\r\n"));
    rsp_admission_free(&replay);

    let_two_days_pass(at);
    assert_int_equal(respite_ledger_reconcile(at->ledger, NULL, &reconciler, &left, NULL), 0);
    assert_int_equal(left, 4);
    assert_int_equal(answer(at, must_claim(at, "410"), 201, TEXT("")), RESPITE_OK);
}

typedef struct late_owner {
    const fixture *at;
    rsp_claim *claim;
} late_owner;

static void answer_during_query(const respite_record *record, respite_inquiry *inquiry,
                                void *context)
{
    (void)record;
    late_owner *owner = context;
    assert_int_equal(answer(owner->at, owner->claim, 201, TEXT("late")), RESPITE_OK);
    respite_inquiry_answer(inquiry, 404, "", 0);
}

static void an_answer_during_a_query_beats_its_absence(void **state)
{
    const fixture *at = *state;
    set(at, "reconcile.url", "http://h/{id}");
    set(at, "reconcile.absent", "404");
    late_owner owner = {at, must_claim(at, "k")};
    let_two_days_pass(at);
    respite_reconciler reconciler = {.fetch = answer_during_query, .context = &owner};
    assert_int_equal(respite_ledger_reconcile(at->ledger, NULL, &reconciler, NULL, NULL), 0);
    assert_int_equal(status_for(at, "k"), 201);
}

#define RACED_KEYS 40

typedef struct racer {
    fixture at;
    int direction;
    atomic_int *claims, *replays;
} racer;

static void *race(void *context)
{
    const racer *self = context;
    for (int i = 0; i < RACED_KEYS; i++) {
        char key[16];
        snprintf(key, sizeof key, "k%d", self->direction ? i : RACED_KEYS - 1 - i);
        rsp_admission admission = admit(&self->at, key, "{}");
        if (admission.claim)
            *self->claims += answer(&self->at, admission.claim, 201, rsp_text_of(key)) == 0;
        else
            *self->replays +=
                admission.reply.replayed && rsp_text_is(admission.reply.stored.body, key);
        rsp_admission_free(&admission);
    }
    return NULL;
}

static void one_of_many_rivals_claims_and_the_rest_wait_for_its_answer(void **state)
{
    const fixture *at = *state;
    set(at, "idempotency.wait", "30s");
    fixture fixtures[2] = {*at, {respite_ledger_open(location, NULL, NULL), at->policy}};
    atomic_int claims = 0, replays = 0;
    racer racers[THREADS];
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++) {
        racers[i] = (racer){fixtures[i % 2], i / 2 % 2, &claims, &replays};
        assert_int_equal(pthread_create(&threads[i], NULL, race, &racers[i]), 0);
    }
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    assert_int_equal(claims, RACED_KEYS);
    assert_int_equal(replays, RACED_KEYS * (THREADS - 1));
    assert_int_equal(respite_ledger_close(fixtures[1].ledger, NULL), RESPITE_OK);
}

static bool release_meanwhile(void *context)
{
    late_owner *owner = context;
    if (owner->claim)
        end_claim(owner->at, owner->claim, (rsp_claim_ending){0});
    owner->claim = NULL;
    return false;
}

static bool always(void *context)
{
    (void)context;
    return true;
}

static void a_wait_ends_with_its_time_a_release_or_an_interruption(void **state)
{
    const fixture *at = *state;
    late_owner owner = {at, must_claim(at, "k")};
    set(at, "idempotency.wait", "50ms");
    respite_time start = respite_now();
    assert_int_equal(status_for(at, "k"), 409);
    assert_true(respite_now() - start >= 50 * RESPITE_MILLISECOND);

    set(at, "idempotency.wait", "4m");
    assert_null(admit_unless(at, "k", &(rsp_interruption){always}).claim);
    rsp_admission heir = admit_unless(at, "k", &(rsp_interruption){release_meanwhile, &owner});
    assert_non_null(heir.claim);
    assert_int_equal(answer(at, heir.claim, 201, TEXT("")), RESPITE_OK);
}

static bool keep_busy(const rsp_sql_value *columns, void *context)
{
    (void)columns;
    late_owner *rival = context;
    rsp_admission admission = admit(rival->at, "late", "{}");
    assert_int_equal(admission.reply.status, 503);
    assert_non_null(strstr(admission.error.message, "ledger "));
    assert_int_equal(answer(rival->at, rival->claim, 201, TEXT("")), RESPITE_ERROR_LEDGER);
    assert_int_equal(rsp_batcher_owed(rival->at->ledger->batcher), 1);
    return true;
}

/* The row's callback runs inside a transaction, and so keeps the batcher from writing. */
static void an_answer_that_could_not_be_committed_is_written_later(void **state)
{
    const fixture *at = *state;
    late_owner owner = {at, must_claim(at, "k")};
    owner.claim->timeout = 50 * RESPITE_MILLISECOND;
    set(at, "timeout.ledger", "50ms");
    const char *lock = rsp_database_is_server(at->ledger->database)
                           ? "LOCK TABLE respite_records IN EXCLUSIVE MODE"
                           : "SELECT 1";
    rsp_query queries[] = {{lock}, {"SELECT 1", .on_row = keep_busy, .context = &owner}};
    rsp_batch batch = {queries, RSP_COUNT(queries), respite_now() + PATIENCE};
    assert_int_equal(rsp_database_run(at->ledger->database, RSP_CHANNEL_WRITE, &batch, NULL), 0);

    set(at, "timeout.ledger", "30s");
    set(at, "idempotency.wait", "30s");
    assert_int_equal(status_for(at, "k"), 201);
    assert_int_equal(answer(at, must_claim(at, "late"), 201, TEXT("")), RESPITE_OK);
}

/* Deadlines of every length, so that some fall before, some in and some after the commit. */
static void a_claim_that_comes_too_late_is_released(void **state)
{
    fixture *at = *state;
    int64_t used = 0;
    for (int i = 0; i < 200; i++) {
        char key[16], timeout[16];
        snprintf(key, sizeof key, "k%d", i);
        snprintf(timeout, sizeof timeout, "%dms", 1 + i / 50);
        set(at, "timeout.ledger", timeout);
        rsp_admission admission = admit(at, key, "{}");
        if (admission.claim) {
            used++;
            answer(at, admission.claim, 201, TEXT(""));
        }
    }
    assert_int_equal(respite_ledger_close(at->ledger, NULL), RESPITE_OK);
    at->ledger = respite_ledger_open(location, NULL, NULL);
    assert_int_equal(count_records(at, NULL), used);
    assert_int_equal(count_records(at, &(respite_record_filter){.states = RESPITE_RECORD_DONE}),
                     used);
}

static void an_answer_is_written_though_each_step_has_too_little_time(void **state)
{
    fixture *at = *state;
    rsp_claim *claim = must_claim(at, "k");
    claim->timeout = 1;
    answer(at, claim, 201, TEXT(""));
    set(at, "idempotency.wait", "30s");
    assert_int_equal(status_for(at, "k"), 201);
}

#define CROWD 1500

typedef struct counted_ticket {
    rsp_ticket ticket;
    atomic_bool is_ready;
} counted_ticket;

static void note_ready(rsp_ticket *ticket)
{
    ((counted_ticket *)ticket)->is_ready = true;
}

typedef struct crowd {
    const fixture *at;
    counted_ticket tickets[CROWD];
    int refused_at_once;
} crowd;

static bool arrive_together(const rsp_sql_value *columns, void *context)
{
    (void)columns;
    crowd *all = context;
    for (int i = 0; i < CROWD; i++) {
        char key[16];
        snprintf(key, sizeof key, "c%d", i);
        counted_ticket *own = &all->tickets[i];
        rsp_header header = {rsp_text_of(RSP_HEADER_KEY), rsp_text_of(key)};
        rsp_claim_request request = {"pay",
                                     NULL,
                                     all->at->policy,
                                     {rsp_text_of("POST"), rsp_text_of("/"), &header, 1, TEXT("")}};
        own->ticket.ready = note_ready;
        rsp_claim *claim = rsp_claim_new(&request, &own->ticket.admission);
        /* The first few can wait; the rest have time for two groups at most. */
        if (i >= 600)
            claim->give_up_at = respite_now() + 200 * RESPITE_MILLISECOND;
        rsp_batcher_submit(all->at->ledger->batcher, claim, &own->ticket);
        all->refused_at_once +=
            own->is_ready && own->ticket.admission.reply.decision == RSP_DECISION_BUSY;
    }
    return true;
}

static bool take_a_while(const rsp_sql_value *columns, void *context)
{
    (void)columns;
    *(atomic_bool *)context = true;
    rsp_sleep_until(respite_now() + 150 * RESPITE_MILLISECOND);
    return true;
}

typedef struct obstacle {
    const fixture *at;
    atomic_bool in_place;
} obstacle;

static void *hold_up_lookups(void *context)
{
    obstacle *self = context;
    rsp_query query = {"SELECT 1", .on_row = take_a_while, .context = &self->in_place};
    rsp_database_ask(self->at->ledger->database, RSP_CHANNEL_LOOKUP, &query, PATIENCE, NULL);
    return NULL;
}

/* Repeats until a lookup has waited: a busy machine may be too late to meet the obstacle. */
static void make_a_lookup_slow(const fixture *at)
{
    for (respite_time took = 0; took < 100 * RESPITE_MILLISECOND;) {
        obstacle self = {at};
        pthread_t thread;
        assert_int_equal(pthread_create(&thread, NULL, hold_up_lookups, &self), 0);
        while (!self.in_place)
            rsp_sleep_until(respite_now() + RESPITE_MILLISECOND);
        respite_time start = respite_now();
        assert_int_equal(status_for(at, "k"), 502);
        took = respite_now() - start;
        pthread_join(thread, NULL);
    }
}

static void claims_that_cannot_be_committed_in_time_are_refused_at_once(void **state)
{
    static crowd all;
    const fixture *at = all.at = *state;
    lose(at, "k");
    make_a_lookup_slow(at);
    make_a_lookup_slow(at);
    rsp_query query = {"SELECT 1", .on_row = arrive_together, .context = &all};
    assert_int_equal(
        rsp_database_ask(at->ledger->database, RSP_CHANNEL_LOOKUP, &query, PATIENCE, NULL), 0);
    assert_int_equal(all.refused_at_once, CROWD - 600);

    for (int i = 0; i < 600; i++) {
        while (!all.tickets[i].is_ready)
            rsp_sleep_until(respite_now() + RESPITE_MILLISECOND);
        assert_non_null(all.tickets[i].ticket.admission.claim);
    }
    assert_int_equal(count_records(at, NULL), 1 + 600);
    for (int i = 0; i < 600; i++) {
        rsp_claim_end(all.tickets[i].ticket.admission.claim, &(rsp_claim_ending){0});
        rsp_batcher_submit(at->ledger->batcher, all.tickets[i].ticket.admission.claim, NULL);
    }
}

static void one_bad_record_does_not_fail_its_group(void **state)
{
    const fixture *at = *state;
    run_sql(at, "CREATE UNIQUE INDEX one_teapot ON respite_records (status) WHERE status = 418");
    assert_int_equal(answer(at, must_claim(at, "first"), 418, TEXT("")), RESPITE_OK);
    assert_int_equal(answer(at, must_claim(at, "second"), 418, TEXT("")), RESPITE_ERROR_LEDGER);
    atomic_int claims = 0, replays = 0;
    racer alone = {*at, 1, &claims, &replays};
    for (respite_time until = respite_now() + RESPITE_SECOND / 2; respite_now() < until;) {
        claims = 0;
        race(&alone);
        assert_int_equal(claims, RACED_KEYS);
        run_sql(at, "DELETE FROM respite_records WHERE status = 201");
    }
    run_sql(at, "DROP INDEX one_teapot");
    set(at, "idempotency.wait", "30s");
    assert_int_equal(status_for(at, "second"), 418);
}

static void both_sides_of_a_fork_use_the_ledger(void **state)
{
    const fixture *at = *state;
    set(at, "idempotency.wait", "30s");
    rsp_claim *parents = must_claim(at, "parent");
    atomic_int claims = 0, replays = 0;
    racer self = {*at, 1, &claims, &replays};
    pid_t child = fork();
    assert_true(child >= 0);
    race(&self);
    if (child == 0)
        _exit(claims + replays == RACED_KEYS && !respite_ledger_close(at->ledger, NULL) ? claims
                                                                                        : 99);

    int status = 0;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_true(WIFEXITED(status));
    assert_int_equal(claims + WEXITSTATUS(status), RACED_KEYS);
    assert_int_equal(answer(at, parents, 201, TEXT("")), RESPITE_OK);
    assert_int_equal(count_records(at, NULL), RACED_KEYS + 1);
}

int main(int count, char **arguments)
{
    location = arguments[1];
    if (count > 2)
        cmocka_set_skip_filter(arguments[2]);
    const struct CMUnitTest tests[] = {
        LEDGER_TEST(an_answer_is_replayed_byte_for_byte),
        LEDGER_TEST(each_ending_leaves_its_record),
        LEDGER_TEST(a_large_answer_is_kept_whole),
        LEDGER_TEST(time_frees_only_what_is_done),
        LEDGER_TEST(a_former_owner_changes_nothing),
        LEDGER_TEST(only_an_unknown_record_is_resolved),
        LEDGER_TEST(listing_and_purging_cross_their_pages),
        LEDGER_TEST(reconciliation_follows_the_settings_in_the_record),
        LEDGER_TEST(an_answer_during_a_query_beats_its_absence),
        LEDGER_TEST(one_of_many_rivals_claims_and_the_rest_wait_for_its_answer),
        LEDGER_TEST(a_wait_ends_with_its_time_a_release_or_an_interruption),
        LEDGER_TEST(an_answer_that_could_not_be_committed_is_written_later),
        LEDGER_TEST(a_claim_that_comes_too_late_is_released),
        LEDGER_TEST(an_answer_is_written_though_each_step_has_too_little_time),
        LEDGER_TEST(claims_that_cannot_be_committed_in_time_are_refused_at_once),
        LEDGER_TEST(one_bad_record_does_not_fail_its_group),
        LEDGER_TEST(both_sides_of_a_fork_use_the_ledger),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
