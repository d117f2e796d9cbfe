/*
 * The ledger's format. Releases share a ledger while an upgrade rolls, so it changes only by steps
 * that add what older releases can ignore. The same holds for idempotency/identity.c and answer.c.
 *
 * respite_format holds one row: the version, which a release refuses if it is newer than its own.
 * respite_steps has a row for each step that has been taken, and later ones than ours are harmless.
 * respite_records has one for each key. Times are Unix milliseconds on the database's clock.
 *
 *   key, dependency, scope  what names the record; scope is a digest, or ''
 *   state        'in_flight', 'done' or 'unknown'; a released key has no row
 *   token        random, and new with each claim: a change must give it
 *   due_at       in_flight: the lease's end, from which the record counts as unknown
 *                done:      its expiry, from which it counts as absent
 *                unknown:   the next status query, or NULL with no URL
 *   claimed_at
 *   ended_at     when the attempt ended or the lease ran out; NULL in flight
 *   ttl_ms       how long it is kept once it is done
 *   fingerprint  see idempotency/identity.c
 *   route        the prefix of the proxy's route, or ''; it picks the reconcile.headers to send
 *   reconcile_url, reconcile_replay (0 or 1), reconcile_absent ('404,410' or NULL),
 *   reconcile_settle_ms
 *                as they were at the claim
 *   queries      status queries that a proxy has made in vain
 *   status       of the answer, or 0 with none
 *   answer       see idempotency/answer.c. NULL if there was none, or it could not be kept. It is
 *                late, so that SQLite reaches the usual columns without reading through it.
 *   content      a second fingerprint, or NULL: see idempotency/identity.c
 *   content_token
 *                the token of the claim that wrote `content`, which counts only while it is still
 *                `token`: release 0.1.0 reuses an expired row, and leaves both as they were
 *
 * respite_history has a row for each time that a person resolved a record: its key, dependency and
 * scope; resolved_at, resolved_by, applied (0 or 1), why (or NULL); and expires_at.
 */
#include "ledger/sql/schema.h"

#include <inttypes.h>

static const char *const format_1[] = {
    "CREATE TABLE respite_records ("
    " key {text} NOT NULL,"
    " dependency {text} NOT NULL,"
    " scope {text} NOT NULL,"
    " state {text} NOT NULL,"
    " token BIGINT NOT NULL,"
    " due_at BIGINT,"
    " claimed_at BIGINT NOT NULL,"
    " ended_at BIGINT,"
    " ttl_ms BIGINT NOT NULL,"
    " fingerprint {bytes} NOT NULL,"
    " route {text} NOT NULL,"
    " reconcile_url {text},"
    " reconcile_replay BIGINT NOT NULL,"
    " reconcile_absent {text},"
    " reconcile_settle_ms BIGINT NOT NULL,"
    " queries BIGINT NOT NULL,"
    " status BIGINT NOT NULL,"
    " answer {bytes},"
    " PRIMARY KEY (key, dependency, scope))",
    "CREATE INDEX respite_records_due ON respite_records (state, due_at)",
    ("CREATE INDEX respite_records_open ON respite_records (key, dependency, scope)"
     " WHERE state <> 'done'"),
    "CREATE TABLE respite_format (version BIGINT NOT NULL)",
    "INSERT INTO respite_format VALUES (1)",
    NULL,
};

static const char *const step_1[] = {
    "ALTER TABLE respite_records ADD COLUMN content {bytes}",
    "ALTER TABLE respite_records ADD COLUMN content_token BIGINT",
    ("CREATE TABLE respite_history (key {text} NOT NULL, dependency {text} NOT NULL,"
     " scope {text} NOT NULL, resolved_at BIGINT NOT NULL, resolved_by {text} NOT NULL,"
     " applied BIGINT NOT NULL, why {text}, expires_at BIGINT NOT NULL,"
     " PRIMARY KEY (key, dependency, scope, resolved_at))"),
    "CREATE INDEX respite_history_expiry ON respite_history (expires_at)",
    "CREATE TABLE respite_steps (step BIGINT PRIMARY KEY)",
    "INSERT INTO respite_steps VALUES (1)",
    NULL,
};

/* Each must be quick however large the ledger is. */
static const char *const *const steps[] = {format_1, step_1};
#define LAST_STEP ((int64_t)RSP_COUNT(steps) - 1)
#define NO_LEDGER (-1)

/*
 * Without statistics, SQLite prefers them to respite_records_due only if `state` is their first
 * column. PostgreSQL would then leave that column out of its search, and read the whole index.
 */
#define ON_RECORDS(columns, condition)                                                             \
    " ON respite_records ({state_first}" columns ") WHERE " condition
#define INDEX(name, columns, condition)                                                            \
    {                                                                                              \
        name, "CREATE INDEX " name ON_RECORDS(columns, condition),                                 \
            "CREATE INDEX {online} IF NOT EXISTS " name ON_RECORDS(columns, condition),            \
            "DROP INDEX {online} IF EXISTS " name                                                  \
    }

static const struct {
    const char *name, *create, *create_online, *drop_online;
} indexes[] = {
    INDEX("respite_records_to_ask", "dependency, due_at",
          "state = 'unknown' AND due_at IS NOT NULL"),
    INDEX("respite_records_unknown", "dependency, ended_at", "state = 'unknown'"),
    INDEX("respite_records_oldest", "ended_at", "state = 'unknown'"),
};

static respite_code check_version(int64_t version, respite_error *error)
{
    if (version == RSP_LEDGER_FORMAT)
        return RESPITE_OK;
    if (version < RSP_LEDGER_FORMAT)
        return rsp_fail(error, RESPITE_ERROR_LEDGER, "it is damaged: its format has no version");
    return rsp_fail(error, RESPITE_ERROR_LEDGER,
                    "its format is version %" PRId64 ", which is newer than the %d that "
                    "Respite " RESPITE_VERSION " knows; upgrade Respite",
                    version, RSP_LEDGER_FORMAT);
}

/* Finds the last step that has been taken, or NO_LEDGER. */
static respite_code look(rsp_session *session, int64_t *step, respite_error *error)
{
    /* In this order, since both may appear at once between the two. */
    rsp_query tables[] = {{session->dialect->has_table, {rsp_sql_text("respite_format")}},
                          {session->dialect->has_table, {rsp_sql_text("respite_steps")}}};
    respite_code code = rsp_sql_run(session, tables, RSP_COUNT(tables), error);
    *step = tables[0].changed > 0 ? 0 : NO_LEDGER;
    if (code != RESPITE_OK || *step == NO_LEDGER)
        return code;
    int64_t version = 0;
    rsp_query numbers[] = {
        {"SELECT max(version) FROM respite_format", .on_row = rsp_sql_keep_integer, &version},
        {"SELECT max(step) FROM respite_steps", .on_row = rsp_sql_keep_integer, step}};
    code = rsp_sql_run(session, numbers, tables[1].changed > 0 ? 2 : 1, error);
    return code == RESPITE_OK ? check_version(version, error) : code;
}

static respite_code take_steps_after(rsp_session *session, int64_t taken, respite_error *error)
{
    respite_code code = RESPITE_OK;
    for (int64_t step = taken + 1; step <= LAST_STEP; step++) {
        for (const char *const *sql = steps[step]; code == RESPITE_OK && *sql; sql++)
            code = rsp_sql_do(session, *sql, error);
    }
    for (size_t i = 0; code == RESPITE_OK && taken == NO_LEDGER && i < RSP_COUNT(indexes); i++)
        code = rsp_sql_do(session, indexes[i].create, error);
    return code;
}

static respite_code upgrade(rsp_session *session, respite_error *error)
{
    int64_t taken = NO_LEDGER;
    rsp_query lock = {session->dialect->lock_schema};
    respite_code code = rsp_sql_run_framed(session, RSP_SQL_BEGIN, &lock, 1, error);
    if (code == RESPITE_OK)
        code = look(session, &taken, error);
    if (code == RESPITE_OK)
        code = take_steps_after(session, taken, error);
    if (code == RESPITE_OK)
        code = rsp_sql_do(session, "COMMIT", error);
    if (code == RESPITE_OK)
        return code;
    rsp_session failed = *session;
    rsp_sql_do(session, "ROLLBACK", NULL);
    *session = failed;
    if (taken != NO_LEDGER && code == RESPITE_ERROR_LEDGER)
        rsp_error_context(error, "cannot add what this release needs to its tables");
    return code;
}

respite_code rsp_schema_ensure(rsp_session *session, rsp_schema_mode mode, respite_error *error)
{
    int64_t taken = NO_LEDGER;
    respite_code code = look(session, &taken, error);
    if (code != RESPITE_OK)
        return code;
    if (taken == NO_LEDGER && mode != RSP_SCHEMA_CREATE)
        return rsp_fail(error, RESPITE_ERROR_LEDGER,
                        "this database holds no ledger: it has no table respite_format");
    return taken >= LAST_STEP || mode == RSP_SCHEMA_CHECK ? RESPITE_OK : upgrade(session, error);
}

static respite_code run_bare(rsp_session *session, const char *sql, respite_error *error)
{
    return rsp_sql_run_framed(session, RSP_SQL_BARE, &(rsp_query){sql}, 1, error);
}

respite_code rsp_schema_add_indexes(rsp_session *session, respite_error *error)
{
    respite_code code = RESPITE_OK;
    for (size_t i = 0; code == RESPITE_OK && i < RSP_COUNT(indexes); i++) {
        rsp_query facts[] = {{session->dialect->is_indexing},
                             {session->dialect->has_index, {rsp_sql_text(indexes[i].name)}}};
        code = rsp_sql_run(session, facts, RSP_COUNT(facts), error);
        if (code != RESPITE_OK || facts[1].changed > 0)
            continue;
        if (facts[0].changed > 0)
            return rsp_fail(error, RESPITE_ERROR_LEDGER, "another process is making an index");
        /* An attempt that was cut short leaves one that is never used. */
        code = run_bare(session, indexes[i].drop_online, error);
        if (code == RESPITE_OK)
            code = run_bare(session, indexes[i].create_online, error);
    }
    return code;
}
