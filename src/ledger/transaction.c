/* Claims and answers inside the application's own transaction, in the store's tables and SQL. */
#include "base/clock.h"
#include "base/units.h"
#include "ledger/sql/rows.h"
#include "ledger/sql/schema.h"
#include "ledger/tools.h"
#include "ledger/transaction_message.h"

#include <libpq-fe.h>
#include <sqlite3.h>
#include <stdlib.h>

/* Between looks at a key that another transaction holds, under idempotency.wait. */
#define FIRST_PAUSE RESPITE_MILLISECOND
#define LONGEST_PAUSE (50 * RESPITE_MILLISECOND)

/* What differs between the databases, beyond their dialects. */
typedef struct database_traits {
    bool (*in_transaction)(void *connection);
    /*
     * Gives a row if this transaction now has the right to claim the key whose hash is $1; or
     * NULL where writers take turns anyway. The unique constraint is what keeps duplicates out,
     * but it makes them wait without limit, where this lets them be told 409 at once.
     */
    const char *try_lock;
} database_traits;

struct respite_keys {
    rsp_session session;
    const database_traits *database;
    char *service;
    respite_policy *policy;
    rsp_decision pending; /* CLAIM or PASS while an answer is due */
    rsp_claim_row row;    /* while that is CLAIM */
    rsp_answer_memory answer;
};

static bool sqlite_in_transaction(void *connection)
{
    return !sqlite3_get_autocommit(connection);
}

static bool postgres_in_transaction(void *connection)
{
    PGTransactionStatusType status = PQtransactionStatus(connection);
    return status == PQTRANS_INTRANS || status == PQTRANS_INERROR;
}

static const database_traits sqlite_traits = {sqlite_in_transaction, NULL};
static const database_traits postgres_traits = {postgres_in_transaction,
                                                "SELECT 1 WHERE pg_try_advisory_xact_lock($1)"};

static respite_code set_up(respite_keys *keys, const char *service, const respite_policy *policy,
                           respite_error *error)
{
    if (!service || !*service)
        return rsp_fail(error, RESPITE_ERROR_INVALID, "the service needs a name");
    if (keys->database->in_transaction(keys->session.connection))
        return rsp_fail(error, RESPITE_ERROR_INVALID,
                        "a transaction is open: make the respite_keys before BEGIN");
    keys->service = strdup(service);
    keys->policy = policy ? respite_policy_copy(policy, error) : respite_policy_new(NULL, error);
    if (!keys->service || !keys->policy)
        return rsp_fail_memory(error);
    return rsp_schema_ensure(&keys->session, RSP_SCHEMA_CREATE, error);
}

static respite_keys *new_keys(rsp_session session, const database_traits *database,
                              const char *service, const respite_policy *policy,
                              respite_error *error)
{
    if (!session.connection) {
        rsp_fail(error, RESPITE_ERROR_INVALID, "the connection is NULL");
        return NULL;
    }
    respite_keys *keys = malloc(sizeof *keys);
    if (!keys) {
        rsp_fail_memory(error);
        return NULL;
    }
    *keys = (respite_keys){session, database};
    if (set_up(keys, service, policy, error) == RESPITE_OK)
        return keys;
    respite_keys_free(keys);
    return NULL;
}

respite_keys *respite_keys_sqlite(sqlite3 *connection, const char *service,
                                  const respite_policy *policy, respite_error *error)
{
    return new_keys(rsp_sqlite_borrow(connection), &sqlite_traits, service, policy, error);
}

respite_keys *respite_keys_postgres(PGconn *connection, const char *service,
                                    const respite_policy *policy, respite_error *error)
{
    return new_keys(rsp_postgres_borrow(connection), &postgres_traits, service, policy, error);
}

static void forget_pending(respite_keys *keys)
{
    if (keys->pending == RSP_DECISION_CLAIM)
        rsp_claim_row_free(&keys->row);
    keys->pending = RSP_DECISION_UNREACHABLE;
}

void respite_keys_free(respite_keys *keys)
{
    if (!keys)
        return;
    forget_pending(keys);
    rsp_answer_memory_free(&keys->answer);
    respite_policy_free(keys->policy);
    free(keys->service);
    free(keys);
}

static respite_code require_transaction(const respite_keys *keys, const char *function,
                                        respite_error *error)
{
    if (keys->database->in_transaction(keys->session.connection))
        return RESPITE_OK;
    return rsp_fail(error, RESPITE_ERROR_INVALID,
                    "%s needs an open transaction: call it between BEGIN and COMMIT", function);
}

static respite_code try_lock(respite_keys *keys, bool *locked, respite_error *error)
{
    *locked = !keys->database->try_lock;
    if (*locked)
        return RESPITE_OK;
    rsp_locator locator = rsp_claim_row_locator(&keys->row);
    char name[RSP_SCOPE_SIZE + RESPITE_KEY_SIZE + 2];
    snprintf(name, sizeof name, "%s\n%s\n", locator.scope, locator.key);
    unsigned char digest[RSP_DIGEST_SIZE];
    if (!rsp_ledger_tools.digest(rsp_text_of(name), rsp_text_of(locator.dependency), digest))
        return rsp_fail_memory(error);
    int64_t hash = 0;
    memcpy(&hash, digest, sizeof hash);
    rsp_query lock = {keys->database->try_lock, {rsp_sql_integer(hash)}};
    respite_code code = rsp_sql_run(&keys->session, &lock, 1, error);
    *locked = lock.changed > 0;
    return code;
}

static respite_code find(respite_keys *keys, rsp_found *found, respite_error *error)
{
    rsp_query query = rsp_query_find(&keys->row, INT64_MAX, found);
    return rsp_sql_run(&keys->session, &query, 1, error);
}

/* Sets found->reply: to what a record says, to CLAIM, or to IN_FLIGHT for a key that is held. */
static respite_code try_claim(respite_keys *keys, rsp_found *found, respite_error *error)
{
    respite_code code = find(keys, found, error);
    if (code != RESPITE_OK || found->exists)
        return code;
    found->reply = rsp_reply_of(RSP_DECISION_IN_FLIGHT);
    bool locked = false;
    code = try_lock(keys, &locked, error);
    if (code != RESPITE_OK || !locked)
        return code;

    rsp_query claim = rsp_query_claim(&keys->row);
    code = rsp_sql_run(&keys->session, &claim, 1, error);
    if (code != RESPITE_OK)
        return code;
    if (claim.changed == 0) /* another transaction has committed since the first look */
        return find(keys, found, error);
    found->reply = rsp_reply_of(RSP_DECISION_CLAIM);
    return RESPITE_OK;
}

static respite_code claim_or_wait(respite_keys *keys, respite_time deadline, rsp_found *found,
                                  respite_error *error)
{
    respite_time until = rsp_add(respite_now(), keys->policy->idempotency.wait);
    if (deadline != 0)
        until = rsp_min(until, deadline);
    for (respite_time pause = FIRST_PAUSE;; pause = rsp_min(2 * pause, LONGEST_PAUSE)) {
        respite_code code = try_claim(keys, found, error);
        respite_time next_look = respite_now() + pause;
        if (code != RESPITE_OK || found->reply.decision != RSP_DECISION_IN_FLIGHT ||
            next_look > until)
            return code;
        rsp_answer_hold_drop(found->memory);
        *found = (rsp_found){0};
        rsp_sleep_until(next_look);
    }
}

static respite_code begin_claim(respite_keys *keys, const char *function, respite_error *error)
{
    *error = (respite_error){RESPITE_OK};
    forget_pending(keys);
    rsp_answer_memory_free(&keys->answer);
    keys->session.contended = false;
    return require_transaction(keys, function, error);
}

/* The reply points into `keys->answer`. */
static rsp_reply decide(respite_keys *keys, const respite_policy *policy,
                        const rsp_keyed_request *request, respite_time deadline,
                        respite_error *error)
{
    keys->pending = rsp_claim_row_init(&keys->row, keys->service, NULL, policy, request, error);
    if (keys->pending != RSP_DECISION_CLAIM)
        return rsp_reply_of(keys->pending);

    /* Others see the claim only once it is committed. If it has no answer then, it never will. */
    keys->row.lease = 0;
    rsp_found found = {0};
    if (claim_or_wait(keys, deadline, &found, error) != RESPITE_OK)
        found.reply = rsp_reply_of(RSP_DECISION_UNREACHABLE);
    keys->answer.stored = found.memory;
    if (found.reply.decision != RSP_DECISION_CLAIM)
        forget_pending(keys);
    return found.reply;
}

bool respite_claim(respite_keys *keys, const respite_incoming *request, respite_answer *answer,
                   respite_error *error)
{
    respite_error unread;
    error = error ? error : &unread;
    *answer = (respite_answer){0};
    rsp_reply reply = rsp_reply_of(RSP_DECISION_UNREACHABLE);
    rsp_keyed_request view;
    rsp_header *headers = NULL;
    if (begin_claim(keys, "respite_claim()", error) == RESPITE_OK &&
        rsp_view_incoming(request, &view, &headers, error) == RESPITE_OK)
        reply = decide(keys, keys->policy, &view, request->deadline, error);
    free(headers);
    if (reply.decision == RSP_DECISION_CLAIM || reply.decision == RSP_DECISION_PASS)
        return true;
    /* The rival is most likely a duplicate, whose work must not be called "not applied". */
    if (respite_keys_must_retry(keys)) {
        reply.outcome = RESPITE_UNKNOWN;
        reply.retry_after = 1;
        reply.detail = "This request met another transaction. Send it again with the same key.";
    }
    if (!rsp_answer_of_reply(&reply, keys->policy, keys->service, &keys->answer, answer))
        rsp_fail_memory(error);
    return false;
}

/* A task is a request with no target, and a method that no HTTP request can have. */
static rsp_reply decide_on_task(respite_keys *keys, const respite_task *task, respite_error *error)
{
    char method[] = "(task)", source[] = RSP_HEADER_KEY, *methods[] = {method};
    respite_policy policy = *keys->policy;
    policy.idempotency.source = source;
    policy.idempotency.methods = (rsp_list){methods, 1};
    policy.idempotency.max_body = INT64_MAX;
    policy.reconcile.url = NULL;

    char quoted[2 * RESPITE_KEY_SIZE + 1];
    rsp_header key = {rsp_text_of(source), rsp_quote_key(task->key, quoted)};
    rsp_keyed_request request = {rsp_text_of(method),
                                 rsp_text_of(""),
                                 &key,
                                 1,
                                 {task->payload ? task->payload : "", task->payload_size}};
    return decide(keys, &policy, &request, task->deadline, error);
}

static respite_task_state state_of_task(const respite_keys *keys, rsp_decision decision)
{
    switch (decision) {
    case RSP_DECISION_CLAIM:
        return RESPITE_TASK_CLAIMED;
    case RSP_DECISION_DONE:
    case RSP_DECISION_NOT_KEPT:
        return RESPITE_TASK_DONE;
    case RSP_DECISION_IN_FLIGHT:
        return RESPITE_TASK_BUSY;
    case RSP_DECISION_MISMATCH:
        return RESPITE_TASK_MISMATCH;
    case RSP_DECISION_UNKNOWN:
        return RESPITE_TASK_UNKNOWN;
    default:
        return respite_keys_must_retry(keys) ? RESPITE_TASK_RETRY : RESPITE_TASK_FAILED;
    }
}

static respite_code check_task(const respite_task *task, respite_error *error)
{
    if (!task->key || !rsp_text_is_key(rsp_text_of(task->key)))
        return rsp_fail(error, RESPITE_ERROR_INVALID,
                        "a task's key is 1 to 255 printable ASCII characters");
    if (!task->payload && task->payload_size > 0)
        return rsp_fail(error, RESPITE_ERROR_INVALID, "the task's payload is NULL");
    return RESPITE_OK;
}

respite_task_state respite_claim_task(respite_keys *keys, const respite_task *task,
                                      const void **result, size_t *result_size,
                                      respite_error *error)
{
    respite_error unread;
    error = error ? error : &unread;
    rsp_reply reply = rsp_reply_of(RSP_DECISION_UNREACHABLE);
    if (begin_claim(keys, "respite_claim_task()", error) == RESPITE_OK &&
        check_task(task, error) == RESPITE_OK)
        reply = decide_on_task(keys, task, error);
    rsp_text stored = reply.decision == RSP_DECISION_DONE ? reply.stored.body : (rsp_text){0};
    if (result)
        *result = stored.data;
    if (result_size)
        *result_size = stored.size;
    return state_of_task(keys, reply.decision);
}

bool respite_keys_must_retry(const respite_keys *keys)
{
    return keys->session.contended;
}

static respite_code settle(respite_keys *keys, rsp_text answer, respite_error *error)
{
    rsp_settlement done = {RSP_NEXT_DONE, answer};
    rsp_query query = rsp_query_settle(rsp_claim_row_locator(&keys->row), keys->row.token, &done);
    respite_code code = rsp_sql_run(&keys->session, &query, 1, error);
    if (code == RESPITE_OK && query.changed == 0)
        return rsp_fail(error, RESPITE_ERROR_INVALID,
                        "the claim was rolled back, so this transaction must be too");
    return code;
}

respite_code respite_store(respite_keys *keys, const respite_answer *answer, respite_error *error)
{
    if (keys->pending != RSP_DECISION_CLAIM && keys->pending != RSP_DECISION_PASS)
        return rsp_fail(error, RESPITE_ERROR_INVALID,
                        "a store follows a claim that succeeded, once");
    rsp_buffer encoded = {0};
    respite_code code = require_transaction(keys, "respite_store()", error);
    if (code == RESPITE_OK)
        code = rsp_encode_answer(answer, &encoded, error);
    if (code == RESPITE_OK && keys->pending == RSP_DECISION_CLAIM) {
        bool kept = rsp_body_fits_ledger(keys->policy, answer->body_size);
        code = settle(keys, kept ? rsp_buffer_text(&encoded) : (rsp_text){0}, error);
    }
    rsp_buffer_free(&encoded);
    if (code == RESPITE_OK)
        forget_pending(keys);
    return code;
}

respite_code respite_store_task(respite_keys *keys, const void *result, size_t size,
                                respite_error *error)
{
    return respite_store(keys, &(respite_answer){.status = 200, .body = result, .body_size = size},
                         error);
}

respite_code respite_keys_purge(respite_keys *keys, int64_t limit, int64_t *count,
                                respite_error *error)
{
    rsp_query purges[] = {rsp_query_purge(limit), rsp_query_purge_history()};
    respite_code code = limit > 0
                            ? rsp_sql_run(&keys->session, purges, RSP_COUNT(purges), error)
                            : rsp_fail(error, RESPITE_ERROR_INVALID, "the limit must be above 0");
    if (count)
        *count = purges[0].changed;
    return code;
}
