#include "ledger/harness.h"

const char *location;

int open_fixture(void **state)
{
    static fixture opened;
    respite_error error;
    opened.ledger =
        respite_ledger_open(location, &(respite_ledger_options){.timeout = PATIENCE}, &error);
    if (!opened.ledger) {
        print_error("%s\n", error.message);
        return -1;
    }
    opened.policy = respite_policy_new("timeout.ledger=30s timeout.total=5m", NULL);
    run_sql(&opened, "DELETE FROM respite_records");
    *state = &opened;
    return 0;
}

int close_fixture(void **state)
{
    fixture *at = *state;
    respite_policy_free(at->policy);
    return (int)respite_ledger_close(at->ledger, NULL);
}

void set(const fixture *at, const char *name, const char *value)
{
    assert_int_equal(respite_policy_set(at->policy, name, value, NULL), RESPITE_OK);
}

void run_sql(const fixture *at, const char *sql)
{
    respite_error error;
    rsp_query query = {.sql = sql};
    if (rsp_database_ask(at->ledger->database, RSP_CHANNEL_WRITE, &query, PATIENCE, &error))
        fail_msg("%s", error.message);
}

static rsp_admission apply(const fixture *at, const char *key, const char *body,
                           const rsp_interruption *interruption)
{
    rsp_header header = {rsp_text_of(RSP_HEADER_KEY), rsp_text_of(key)};
    rsp_claim_request request = {
        .dependency = "pay",
        .policy = at->policy,
        .request = {rsp_text_of("POST"), rsp_text_of("/"), &header, 1, rsp_text_of(body)},
    };
    rsp_admission admission;
    rsp_store_of(at->ledger)->admit(at->ledger, &request, interruption, &admission);
    return admission;
}

rsp_admission admit(const fixture *at, const char *key, const char *body)
{
    return apply(at, key, body, NULL);
}

rsp_admission admit_unless(const fixture *at, const char *key, const rsp_interruption *interruption)
{
    return apply(at, key, "{}", interruption);
}

respite_code end_claim(const fixture *at, rsp_claim *claim, rsp_claim_ending ending)
{
    return rsp_store_of(at->ledger)->settle(at->ledger, claim, &ending, NULL);
}

respite_code answer(const fixture *at, rsp_claim *claim, int status, rsp_text body)
{
    rsp_whole_answer whole = {.status = status, .body = body};
    return end_claim(at, claim, (rsp_claim_ending){true, status, .whole = true, .answer = &whole});
}

rsp_claim *must_claim(const fixture *at, const char *key)
{
    rsp_admission admission = admit(at, key, "{}");
    assert_string_equal(admission.error.message, "");
    assert_int_equal(admission.reply.decision, RSP_DECISION_CLAIM);
    return admission.claim;
}

void lose(const fixture *at, const char *key)
{
    assert_int_equal(end_claim(at, must_claim(at, key), (rsp_claim_ending){.sent = true}), 0);
}

int status_for(const fixture *at, const char *key)
{
    rsp_admission admission = admit(at, key, "{}");
    assert_null(admission.claim);
    rsp_admission_free(&admission);
    return admission.reply.status;
}

static bool count_one(const respite_record *record, void *context)
{
    (void)record;
    ++*(int64_t *)context;
    return true;
}

int64_t count_records(const fixture *at, const respite_record_filter *filter)
{
    int64_t count = 0;
    assert_int_equal(respite_ledger_list(at->ledger, filter, count_one, &count, NULL), RESPITE_OK);
    return count;
}
