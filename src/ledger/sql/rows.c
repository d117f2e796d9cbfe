#include "ledger/sql/rows.h"

#include <stdlib.h>

#define AT_LOCATOR " WHERE key = $1 AND dependency = $2 AND scope = $3"
#define IF_OWNED AT_LOCATOR " AND token = $4 AND state <> 'done'"
#define LOCATOR(locator)                                                                           \
    rsp_sql_text((locator).key), rsp_sql_text((locator).dependency), rsp_sql_text((locator).scope)

/* Rounded up: nothing may lapse, expire or settle early. */
static rsp_sql_value milliseconds(respite_time duration)
{
    return rsp_sql_integer(duration / RESPITE_MILLISECOND + (duration % RESPITE_MILLISECOND != 0));
}

bool rsp_row_state(rsp_text column, int64_t due_ms, int64_t now_ms, rsp_state *state)
{
    bool due = due_ms <= now_ms;
    if (rsp_text_is(column, "done")) {
        *state = RSP_STATE_DONE;
        return !due;
    }
    *state = rsp_text_is(column, "in_flight") && !due ? RSP_STATE_IN_FLIGHT : RSP_STATE_UNKNOWN;
    return true;
}

static void free_hold(rsp_answer_hold *hold)
{
    free(hold);
}

static bool read_found(const rsp_sql_value *columns, void *context)
{
    enum { STATE, DUE, NOW, SAME, TOKEN, SIZE, ANSWER };
    rsp_found *found = context;
    rsp_answer_hold_drop(found->memory);
    *found = (rsp_found){0};

    rsp_state state;
    if (!rsp_row_state(columns[STATE].bytes, columns[DUE].integer, columns[NOW].integer, &state))
        return true;
    rsp_text answer = columns[ANSWER].bytes;
    if (answer.size > 0) {
        /* With a NUL after it, the body can be handed on as a string. */
        if (!(found->memory = calloc(1, sizeof *found->memory + answer.size + 1)))
            return false;
        found->memory->drop = free_hold;
        answer.data = memcpy(found->memory + 1, answer.data, answer.size);
    }
    bool same = columns[SAME].integer != 0;
    found->exists = true;
    found->token = columns[TOKEN].integer;
    found->answer_size = columns[SIZE].integer;
    found->state = state;
    found->answer_omitted = same && found->answer_size > (int64_t)answer.size;
    found->reply = rsp_decide_on_record(state, same, answer);
    return true;
}

static rsp_sql_value content_of(const rsp_identity *identity)
{
    return rsp_sql_bytes(identity->has_content ? identity->content : NULL, RSP_DIGEST_SIZE);
}

/* CASE keeps SQLite from reading through a long answer to the later columns without need. */
#define IS_SAME                                                                                    \
    "CASE WHEN fingerprint = $4 THEN 1 WHEN content = $5 AND content_token = token THEN 1"         \
    " ELSE 0 END"

rsp_query rsp_query_find(const rsp_claim_row *row, int64_t longest_answer, rsp_found *found)
{
    return (rsp_query){
        .sql = "SELECT state, due_at, {now}, " IS_SAME ", token, length(answer),"
               " CASE WHEN length(answer) <= $6 AND " IS_SAME " = 1 THEN answer END"
               " FROM respite_records" AT_LOCATOR,
        .parameters = {LOCATOR(rsp_claim_row_locator(row)),
                       rsp_sql_bytes(row->identity.fingerprint, RSP_DIGEST_SIZE),
                       content_of(&row->identity), rsp_sql_integer(longest_answer)},
        .on_row = read_found,
        .context = found,
    };
}

/* Run again after a commit that may have failed, it finds our own token and succeeds. */
rsp_query rsp_query_claim(const rsp_claim_row *row)
{
    return (rsp_query){
        .sql = "INSERT INTO respite_records AS held (key, dependency, scope, state, token, due_at,"
               " claimed_at, ttl_ms, fingerprint, route, reconcile_url, reconcile_replay,"
               " reconcile_absent, reconcile_settle_ms, queries, status, content, content_token)"
               " VALUES ($1, $2, $3, 'in_flight', $4, {now} + $5, {now}, $6, $7, $8, $9, $10, $11,"
               " $12, 0, 0, $13, $4)"
               " ON CONFLICT (key, dependency, scope) DO UPDATE SET state = 'in_flight',"
               " token = $4, due_at = {now} + $5, claimed_at = {now}, ended_at = NULL,"
               " ttl_ms = $6, fingerprint = $7, route = $8, reconcile_url = $9,"
               " reconcile_replay = $10, reconcile_absent = $11, reconcile_settle_ms = $12,"
               " queries = 0, status = 0, answer = NULL, content = $13, content_token = $4"
               " WHERE (held.state = 'done' AND held.due_at <= {now})"
               " OR (held.state <> 'done' AND held.token = $4)",
        .parameters = {LOCATOR(rsp_claim_row_locator(row)), rsp_sql_integer(row->token),
                       milliseconds(row->lease), milliseconds(row->ttl),
                       rsp_sql_bytes(row->identity.fingerprint, RSP_DIGEST_SIZE),
                       rsp_sql_text(row->route), rsp_sql_text(row->identity.reconcile_url),
                       rsp_sql_integer(row->replay), rsp_sql_text(row->absent),
                       milliseconds(row->settle), content_of(&row->identity)},
    };
}

rsp_query rsp_query_settle(rsp_locator locator, int64_t token, const rsp_settlement *settlement)
{
    rsp_query query = {.sql = "DELETE FROM respite_records" IF_OWNED,
                       .parameters = {LOCATOR(locator), rsp_sql_integer(token)}};
    if (settlement->next == RSP_NEXT_RELEASED)
        return query;

    rsp_stored_answer answer;
    bool kept = rsp_stored_answer_decode(settlement->answer, &answer);
    query.parameters[4] = rsp_sql_integer(kept ? answer.status : 0);
    query.parameters[5] =
        rsp_sql_bytes(kept ? settlement->answer.data : NULL, settlement->answer.size);
    if (settlement->next == RSP_NEXT_DONE) {
        query.sql = "UPDATE respite_records SET state = 'done', status = $5, answer = $6,"
                    " ended_at = coalesce(ended_at, {now}), due_at = {now} + ttl_ms" IF_OWNED;
    } else {
        query.sql = "UPDATE respite_records SET state = 'unknown', status = $5, answer = $6,"
                    " ended_at = {now},"
                    " due_at = CASE WHEN reconcile_url IS NOT NULL THEN {now} + $7 END" IF_OWNED;
        query.parameters[6] = milliseconds(settlement->first_query);
    }
    return query;
}

rsp_query rsp_query_lock(rsp_locator locator, int64_t token)
{
    return (rsp_query){.sql = "UPDATE respite_records SET queries = queries" IF_OWNED,
                       .parameters = {LOCATOR(locator), rsp_sql_integer(token)}};
}

/* Two entries of one key never share a millisecond, so their order is kept. */
rsp_query rsp_query_add_history(rsp_locator locator, int64_t token, bool applied, const char *by,
                                const char *why)
{
    return (rsp_query){
        .sql = "INSERT INTO respite_history SELECT key, dependency, scope, coalesce("
               "(SELECT max(resolved_at) + 1 FROM respite_history" AT_LOCATOR
               " AND resolved_at >= {now}), {now}), $5, $6, $7, {now} + ttl_ms"
               " FROM respite_records" IF_OWNED,
        .parameters = {LOCATOR(locator), rsp_sql_integer(token), rsp_sql_text(by),
                       rsp_sql_integer(applied), rsp_sql_text(why)},
    };
}

rsp_query rsp_query_purge_history(void)
{
    return (rsp_query){.sql = "DELETE FROM respite_history WHERE {row} IN (SELECT {row}"
                              " FROM respite_history WHERE expires_at <= {now} {skip_locked})"};
}

#define AMONG_THE_DUE(state)                                                                       \
    " WHERE {row} IN (SELECT {row} FROM respite_records WHERE state = '" state "'"                 \
    " AND due_at <= {now} ORDER BY due_at LIMIT $1 {skip_locked})"

rsp_query rsp_query_purge(int64_t limit)
{
    return (rsp_query){.sql = "DELETE FROM respite_records" AMONG_THE_DUE("done"),
                       .parameters = {rsp_sql_integer(limit)}};
}

rsp_query rsp_query_lapse(int64_t limit)
{
    return (rsp_query){
        .sql = "UPDATE respite_records SET state = 'unknown', ended_at = due_at,"
               " due_at = CASE WHEN reconcile_url IS NOT NULL THEN due_at END" AMONG_THE_DUE(
                   "in_flight"),
        .parameters = {rsp_sql_integer(limit)},
    };
}

/* With `state = 'unknown'`, a planner could search all such records in place of the key. */
rsp_query rsp_query_postpone(rsp_locator locator, int64_t token, respite_time pause)
{
    return (rsp_query){
        .sql = "UPDATE respite_records SET queries = queries + 1, due_at = {now} + $5" IF_OWNED
               " AND state <> 'in_flight'",
        .parameters = {LOCATOR(locator), rsp_sql_integer(token), milliseconds(pause)},
    };
}
