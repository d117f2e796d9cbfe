/*
 * The ledger's format. Every later release must open what an earlier one wrote, so a change here,
 * in idempotency/identity.c or in idempotency/answer.c needs a new version and a migration.
 *
 * respite_format holds one row: the version. respite_records holds one for each key. Times are Unix
 * milliseconds on the database's clock.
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
 *                last, so that SQLite reaches the other columns without reading through it.
 */
#include "ledger/sql/schema.h"

#include <inttypes.h>

static const char *const definitions[] = {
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
};

static respite_code look(rsp_session *session, bool *exists, respite_error *error)
{
    rsp_query query = {.sql = session->dialect->has_schema};
    respite_code code = rsp_sql_run(session, &query, 1, error);
    *exists = query.changed > 0;
    return code;
}

static respite_code define_unless_beaten(rsp_session *session, respite_error *error)
{
    bool exists = false;
    respite_code code = rsp_sql_do(session, session->dialect->lock_schema, error);
    if (code == RESPITE_OK)
        code = look(session, &exists, error);
    for (size_t i = 0; code == RESPITE_OK && !exists && i < RSP_COUNT(definitions); i++)
        code = rsp_sql_do(session, definitions[i], error);
    return code == RESPITE_OK ? rsp_sql_do(session, "COMMIT", error) : code;
}

static respite_code define(rsp_session *session, respite_error *error)
{
    respite_code code = rsp_sql_do(session, session->dialect->begin, error);
    if (code != RESPITE_OK)
        return code;
    code = define_unless_beaten(session, error);
    if (code != RESPITE_OK) {
        rsp_session failed = *session;
        rsp_sql_do(session, "ROLLBACK", NULL);
        *session = failed;
    }
    return code;
}

static respite_code check_version(rsp_session *session, respite_error *error)
{
    int64_t version = 0;
    respite_code code =
        rsp_sql_get(session, "SELECT max(version) FROM respite_format", &version, error);
    if (code != RESPITE_OK || version == RSP_LEDGER_FORMAT)
        return code;
    if (version < RSP_LEDGER_FORMAT)
        return rsp_fail(error, RESPITE_ERROR_LEDGER, "it is damaged: its format has no version");
    return rsp_fail(error, RESPITE_ERROR_LEDGER,
                    "its format is version %" PRId64 ", which is newer than the %d that "
                    "Respite " RESPITE_VERSION " knows; upgrade Respite",
                    version, RSP_LEDGER_FORMAT);
}

respite_code rsp_schema_ensure(rsp_session *session, bool create, respite_error *error)
{
    bool exists = false;
    respite_code code = look(session, &exists, error);
    if (code == RESPITE_OK && !exists) {
        code = create ? define(session, error)
                      : rsp_fail(error, RESPITE_ERROR_LEDGER,
                                 "this database holds no ledger: it has no table respite_format");
    }
    return code == RESPITE_OK ? check_version(session, error) : code;
}
