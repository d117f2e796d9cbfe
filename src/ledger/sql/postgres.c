/*
 * SQL on PostgreSQL. A connection of our own sends all the queries of a run in one round trip. A
 * pooler may lend its session to others between transactions, so settings last for one only.
 */
#include "ledger/sql/backend.h"

#include "base/clock.h"
#include "base/units.h"
#include "ledger/sql/postgres_connect.h"

#include <endian.h>
#include <libpq-fe.h>
#include <limits.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>

enum { OID_BYTEA = 17, OID_INT8 = 20, OID_INT4 = 23, OID_TEXT = 25 };
enum { BINARY = 1 };

/* How often a wait looks to see whether it has been cancelled. */
#define CANCELLATION_POLL_MS 50

static const char begin_writing[] = "BEGIN ISOLATION LEVEL READ COMMITTED";

typedef struct statement {
    const char *sql;
    char *translated;
    char name[8];
    bool prepared; /* under that name */
} statement;

/* A connection of the ledger's own. */
typedef struct own_session {
    rsp_session session;
    bool failed; /* answers may be outstanding, so it is fit only to be closed */
    /* With no pooler between, statements stay prepared. Otherwise only the unnamed one is safe. */
    bool is_direct;
    const statement *unnamed; /* what that is, in this round trip */
    size_t statement_count;
    statement statements[RSP_MAX_STATEMENTS];
} own_session;

/* ---- Parameters and results ---- */

typedef struct parameters {
    int count;
    Oid types[RSP_SQL_MAX_VALUES];
    const char *values[RSP_SQL_MAX_VALUES];
    int sizes[RSP_SQL_MAX_VALUES], formats[RSP_SQL_MAX_VALUES];
    uint64_t integers[RSP_SQL_MAX_VALUES];
} parameters;

static void encode(const rsp_query *query, parameters *out)
{
    int i = 0;
    for (; i < RSP_SQL_MAX_VALUES && query->parameters[i].type != RSP_SQL_NONE; i++) {
        const rsp_sql_value *value = &query->parameters[i];
        rsp_text bytes = value->bytes;
        out->types[i] = value->type == RSP_SQL_TEXT ? OID_TEXT : OID_BYTEA;
        if (value->type == RSP_SQL_INTEGER) {
            out->types[i] = OID_INT8;
            out->integers[i] = htobe64((uint64_t)value->integer);
            bytes = (rsp_text){(const char *)&out->integers[i], sizeof out->integers[i]};
        }
        out->values[i] = bytes.data;
        out->sizes[i] = (int)bytes.size;
        out->formats[i] = BINARY;
    }
    out->count = i;
}

static rsp_sql_value decode(const PGresult *result, int row, int column)
{
    if (PQgetisnull(result, row, column))
        return (rsp_sql_value){0};
    const char *data = PQgetvalue(result, row, column);
    size_t size = (size_t)PQgetlength(result, row, column);
    Oid type = PQftype(result, column);
    if (type != OID_INT8 && type != OID_INT4)
        return rsp_sql_bytes(data, size);

    uint64_t bits = data[0] & 0x80 ? UINT64_MAX : 0;
    for (size_t i = 0; i < size; i++)
        bits = bits << 8 | (unsigned char)data[i];
    return rsp_sql_integer((int64_t)bits);
}

/* The server's detail would quote the row, so only its main message is kept. */
static respite_code fail(rsp_session *session, const PGresult *result, respite_error *error)
{
    const char *state = PQresultErrorField(result, PG_DIAG_SQLSTATE);
    const char *message = PQresultErrorField(result, PG_DIAG_MESSAGE_PRIMARY);
    const char *severity = PQresultErrorField(result, PG_DIAG_SEVERITY_NONLOCALIZED);
    /* Class 40 is a deadlock or a serialization failure; the others are timeouts. */
    session->contended = state && (strncmp(state, "40", 2) == 0 || strcmp(state, "55P03") == 0 ||
                                   strcmp(state, "57014") == 0);
    session->lost = !severity || strcmp(severity, "ERROR") != 0;
    return rsp_postgres_fail(message ? message : PQerrorMessage(session->connection), error);
}

static bool hand_over_rows(const PGresult *result, const rsp_query *query)
{
    for (int row = 0; query->on_row && row < PQntuples(result); row++) {
        rsp_sql_value columns[RSP_SQL_MAX_VALUES] = {0};
        for (int i = 0; i < PQnfields(result) && i < RSP_SQL_MAX_VALUES; i++)
            columns[i] = decode(result, row, i);
        if (!query->on_row(columns, query->context))
            return false;
    }
    return true;
}

/* Frees `result`, which may be NULL. */
static respite_code take_result(rsp_session *session, PGresult *result, rsp_query *query,
                                respite_error *error)
{
    respite_code code = RESPITE_OK;
    ExecStatusType status = PQresultStatus(result);
    if (status != PGRES_COMMAND_OK && status != PGRES_TUPLES_OK)
        code = fail(session, result, error);
    else if (!hand_over_rows(result, query))
        code = rsp_fail_memory(error);
    else
        query->changed = strtoll(PQcmdTuples(result), NULL, 10);
    PQclear(result);
    return code;
}

static respite_code run_once(rsp_session *session, rsp_query *query, respite_error *error)
{
    char *sql = rsp_sql_translate(session->dialect, query->sql);
    if (!sql)
        return rsp_fail_memory(error);
    parameters given;
    encode(query, &given);
    PGresult *result = PQexecParams(session->connection, sql, given.count, given.types,
                                    given.values, given.sizes, given.formats, BINARY);
    free(sql);
    return take_result(session, result, query, error);
}

static respite_code run_borrowed(rsp_session *session, rsp_sql_framing framing, rsp_query *queries,
                                 size_t count, respite_error *error)
{
    respite_code code = RESPITE_OK;
    if (framing == RSP_SQL_BEGIN)
        code = run_once(session, &(rsp_query){.sql = begin_writing}, error);
    for (size_t i = 0; code == RESPITE_OK && i < count; i++)
        code = run_once(session, &queries[i], error);
    return code;
}

/* ---- The pipeline ---- */

/* NULL if memory ran out. */
static statement *statement_for(own_session *own, const char *sql)
{
    for (size_t i = 0; i < own->statement_count; i++) {
        if (own->statements[i].sql == sql)
            return &own->statements[i];
    }
    char *translated = own->statement_count < RSP_MAX_STATEMENTS
                           ? rsp_sql_translate(own->session.dialect, sql)
                           : NULL;
    if (!translated)
        return NULL;
    statement *added = &own->statements[own->statement_count++];
    *added = (statement){sql, translated};
    snprintf(added->name, sizeof added->name, "r%hu", (unsigned short)own->statement_count);
    return added;
}

static respite_code send_query(own_session *own, const rsp_query *query, respite_error *error)
{
    statement *chosen = statement_for(own, query->sql);
    if (!chosen)
        return rsp_fail_memory(error);
    parameters given;
    encode(query, &given);
    PGconn *connection = own->session.connection;
    const char *name = own->is_direct ? chosen->name : "";
    bool prepared = own->is_direct ? chosen->prepared : own->unnamed == chosen;
    chosen->prepared = own->is_direct;
    own->unnamed = chosen;
    if ((prepared ||
         PQsendPrepare(connection, name, chosen->translated, given.count, given.types)) &&
        PQsendQueryPrepared(connection, name, given.count, given.values, given.sizes, given.formats,
                            BINARY))
        return RESPITE_OK;
    return fail(&own->session, NULL, error);
}

/* Sends and reads until PQgetResult() will not block. */
static respite_code await_result(rsp_session *session, respite_error *error)
{
    PGconn *connection = session->connection;
    while (PQisBusy(connection)) {
        int unsent = PQflush(connection);
        if (unsent < 0)
            return fail(session, NULL, error);
        if (!PQisBusy(connection))
            break;
        struct pollfd socket = {PQsocket(connection), unsent ? POLLIN | POLLOUT : POLLIN};
        int ms = rsp_ms_until(session->deadline, respite_now());
        if (session->cancelled)
            ms = (int)rsp_min(ms, CANCELLATION_POLL_MS);
        if (poll(&socket, 1, ms) <= 0 && rsp_session_is_overdue(session)) {
            session->lost = true;
            return rsp_fail(error, RESPITE_ERROR_LEDGER, "the server did not answer in time");
        }
        if (!PQconsumeInput(connection))
            return fail(session, NULL, error);
    }
    return RESPITE_OK;
}

/* Reads a query's result, after that of its preparation if it had one. */
static respite_code receive_query(rsp_session *session, rsp_query *query, respite_error *error)
{
    respite_code code = RESPITE_OK;
    for (bool answered = false; code == RESPITE_OK && !answered;) {
        if ((code = await_result(session, error)) != RESPITE_OK)
            break;
        PGresult *result = PQgetResult(session->connection);
        answered = PQresultStatus(result) != PGRES_COMMAND_OK || *PQcmdStatus(result);
        code = take_result(session, result, query, error);
        /* In a pipeline, a NULL follows each result. */
        if (code == RESPITE_OK && (code = await_result(session, error)) == RESPITE_OK)
            PQclear(PQgetResult(session->connection));
    }
    return code;
}

static respite_code receive_end(rsp_session *session, respite_error *error)
{
    respite_code code = await_result(session, error);
    if (code != RESPITE_OK)
        return code;
    PGresult *end = PQgetResult(session->connection);
    if (PQresultStatus(end) != PGRES_PIPELINE_SYNC)
        code = fail(session, end, error);
    PQclear(end);
    return code;
}

/*
 * A server that we have given up on must give up too, or it would keep our rows locked and pile up
 * waiting sessions. A claim must survive a crash, whatever the server's default. And a plan made
 * while the table was small must not go on scanning or sorting all of it. A group's rows
 * are all found by key, so one plan serves them, where an unnamed statement would first get five.
 */
static rsp_query transaction_settings(const rsp_session *session, size_t query_count)
{
    respite_time left = rsp_max(session->deadline - respite_now(), RESPITE_SECOND / 2);
    return (rsp_query){
        .sql =
            "SELECT set_config('statement_timeout', $1::text, true),"
            " set_config('idle_in_transaction_session_timeout', $1::text, true),"
            " set_config('enable_seqscan', 'off', true), set_config('jit', 'off', true),"
            " set_config('enable_sort', 'off', true), set_config('enable_bitmapscan', 'off', true),"
            " set_config('plan_cache_mode', $2, true),"
            " CASE WHEN current_setting('synchronous_commit') = 'off'"
            " THEN set_config('synchronous_commit', 'on', true) END",
        .parameters = {rsp_sql_integer(rsp_min(left / RESPITE_MILLISECOND * 2, INT_MAX)),
                       rsp_sql_text(query_count > 4 ? "force_generic_plan" : "auto")},
    };
}

/* Without BEGIN, all that comes before the sync is one transaction. */
static respite_code round_trip(own_session *own, rsp_sql_framing framing, rsp_query *queries,
                               size_t count, respite_error *error)
{
    rsp_session *session = &own->session;
    rsp_query opening[2];
    size_t first = 0;
    if (framing == RSP_SQL_BEGIN)
        opening[first++] = (rsp_query){.sql = begin_writing};
    if (framing != RSP_SQL_BARE && PQtransactionStatus(session->connection) != PQTRANS_INTRANS)
        opening[first++] = transaction_settings(session, count);

    respite_code code = RESPITE_OK;
    own->unnamed = NULL;
    for (size_t i = 0; code == RESPITE_OK && i < first + count; i++)
        code = send_query(own, i < first ? &opening[i] : &queries[i - first], error);
    if (code == RESPITE_OK && !PQpipelineSync(session->connection))
        code = fail(session, NULL, error);
    for (size_t i = 0; code == RESPITE_OK && i < first + count; i++)
        code = receive_query(session, i < first ? &opening[i] : &queries[i - first], error);
    return code == RESPITE_OK ? receive_end(session, error) : code;
}

static respite_code run_own(rsp_session *session, rsp_sql_framing framing, rsp_query *queries,
                            size_t count, respite_error *error)
{
    own_session *own = (own_session *)session;
    if (own->failed)
        return rsp_fail(error, RESPITE_ERROR_LEDGER, "the connection has failed");
    respite_code code = round_trip(own, framing, queries, count, error);
    own->failed = code != RESPITE_OK;
    return code;
}

/*
 * The clock is one that stands still in a statement, so that an index can be searched by it. The
 * tables are looked for in the catalogue itself, as its cache can miss another session's commit.
 * Everyone queues behind a change that waits for a table's lock, so that wait is short.
 */
#define DIALECT(runner)                                                                            \
    {                                                                                              \
        .now = "(date_part('epoch', statement_timestamp()) * 1000)::bigint",                       \
        .text = "TEXT COLLATE \"C\"", .bytes = "BYTEA", .row = "ctid", .online = "CONCURRENTLY",   \
        .state_first = "", .skip_locked = "FOR UPDATE SKIP LOCKED", .parameter = '$',              \
        .has_table = "SELECT 1 FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace"      \
                     " WHERE relname = $1::name AND nspname = ANY(current_schemas(false))",        \
        .has_index = "SELECT 1 FROM pg_index WHERE indexrelid = to_regclass($1) AND indisvalid",   \
        .is_indexing =                                                                             \
            "SELECT 1 FROM pg_stat_progress_create_index"                                          \
            " WHERE relid = to_regclass('respite_records') AND datname = current_database()",      \
        .lock_schema = "SELECT pg_advisory_xact_lock(x'72657370697465'::bigint),"                  \
                       " set_config('lock_timeout', '500ms', true)",                               \
        .run = (runner),                                                                           \
    }

static const rsp_dialect borrowed_dialect = DIALECT(run_borrowed), own_dialect = DIALECT(run_own);

rsp_session rsp_postgres_borrow(PGconn *connection)
{
    return (rsp_session){
        .dialect = &borrowed_dialect, .connection = connection, .deadline = RESPITE_NEVER};
}

/* ---- Connections of our own ---- */

static void ignore_notice(void *context, const char *message)
{
    (void)context, (void)message;
}

/* A pooler makes up the process id that it gives its clients. */
static respite_code look_for_pooler(own_session *own, respite_error *error)
{
    int64_t process = 0;
    rsp_query query = {"SELECT pg_backend_pid()", .on_row = rsp_sql_keep_integer,
                       .context = &process};
    respite_code code = rsp_sql_run_framed(&own->session, RSP_SQL_BARE, &query, 1, error);
    own->is_direct = process == PQbackendPID(own->session.connection);
    return code;
}

static respite_code open_session(rsp_sql_slot *slot, const char *url, bool create,
                                 respite_time deadline, respite_error *error)
{
    (void)create;
    PGconn *connection = NULL;
    respite_code code = rsp_postgres_connect(slot, url, deadline, &connection, error);
    if (code != RESPITE_OK)
        return code;
    own_session *own = calloc(1, sizeof *own);
    if (!own) {
        PQfinish(connection);
        return rsp_fail_memory(error);
    }
    own->session =
        (rsp_session){.dialect = &own_dialect, .connection = connection, .deadline = deadline};
    slot->session = &own->session;
    PQsetNoticeProcessor(connection, ignore_notice, NULL);
    if (PQsetnonblocking(connection, 1) != 0 || !PQenterPipelineMode(connection))
        return fail(slot->session, NULL, error);
    return look_for_pooler(own, error);
}

static void close_session(rsp_session *session)
{
    /* PQfinish() goes back to blocking mode to say goodbye, and a stalled server is not reading. */
    own_session *own = (own_session *)session;
    if (own->failed)
        shutdown(PQsocket(session->connection), SHUT_RDWR);
    PQfinish(session->connection);
    for (size_t i = 0; i < own->statement_count; i++)
        free(own->statements[i].translated);
    free(own);
}

const rsp_backend rsp_postgres_backend = {
    .is_server = true, .locate = rsp_postgres_locate, .open = open_session, .close = close_session};
