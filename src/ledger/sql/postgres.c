/* SQL on PostgreSQL. A connection of our own sends all the queries of a run in one round trip. */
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

typedef struct statement {
    const char *sql;
    char name[8];
    bool unconfirmed; /* the server's answer to its preparation is still to be read */
} statement;

/* A connection of the ledger's own. */
typedef struct own_session {
    rsp_session session;
    bool failed;           /* answers may be outstanding, so it is fit only to be closed */
    respite_time patience; /* the timeouts that the server was last given */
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

static respite_code run_borrowed(rsp_session *session, rsp_query *queries, size_t count,
                                 respite_error *error)
{
    respite_code code = RESPITE_OK;
    for (size_t i = 0; code == RESPITE_OK && i < count; i++) {
        char *sql = rsp_sql_translate(session->dialect, queries[i].sql);
        if (!sql)
            return rsp_fail_memory(error);
        parameters given;
        encode(&queries[i], &given);
        PGresult *result = PQexecParams(session->connection, sql, given.count, given.types,
                                        given.values, given.sizes, given.formats, BINARY);
        free(sql);
        code = take_result(session, result, &queries[i], error);
    }
    return code;
}

/* ---- The pipeline ---- */

static statement *find_statement(own_session *own, const char *sql)
{
    for (size_t i = 0; i < own->statement_count; i++) {
        if (own->statements[i].sql == sql)
            return &own->statements[i];
    }
    return NULL;
}

static respite_code send_preparation(own_session *own, const char *sql, const parameters *given,
                                     respite_error *error)
{
    char *translated = rsp_sql_translate(own->session.dialect, sql);
    if (!translated || own->statement_count == RSP_MAX_STATEMENTS) {
        free(translated);
        return rsp_fail_memory(error);
    }
    statement *added = &own->statements[own->statement_count++];
    *added = (statement){.sql = sql, .unconfirmed = true};
    snprintf(added->name, sizeof added->name, "r%hu", (unsigned short)own->statement_count);
    int sent =
        PQsendPrepare(own->session.connection, added->name, translated, given->count, given->types);
    free(translated);
    return sent ? RESPITE_OK : fail(&own->session, NULL, error);
}

static respite_code send_query(own_session *own, const rsp_query *query, respite_error *error)
{
    parameters given;
    encode(query, &given);
    if (!find_statement(own, query->sql)) {
        respite_code code = send_preparation(own, query->sql, &given, error);
        if (code != RESPITE_OK)
            return code;
    }
    if (!PQsendQueryPrepared(own->session.connection, find_statement(own, query->sql)->name,
                             given.count, given.values, given.sizes, given.formats, BINARY))
        return fail(&own->session, NULL, error);
    return RESPITE_OK;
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
        if (poll(&socket, 1, ms) <= 0 && ms == 0) {
            session->lost = true;
            return rsp_fail(error, RESPITE_ERROR_LEDGER, "the server did not answer in time");
        }
        if (!PQconsumeInput(connection))
            return fail(session, NULL, error);
    }
    return RESPITE_OK;
}

static respite_code receive_result(rsp_session *session, rsp_query *query, respite_error *error)
{
    respite_code code = await_result(session, error);
    if (code == RESPITE_OK)
        code = take_result(session, PQgetResult(session->connection), query, error);
    /* In a pipeline, a NULL follows each query's result. */
    if (code == RESPITE_OK)
        code = await_result(session, error);
    if (code == RESPITE_OK)
        PQclear(PQgetResult(session->connection));
    return code;
}

static respite_code receive_query(own_session *own, rsp_query *query, respite_error *error)
{
    statement *prepared = find_statement(own, query->sql);
    respite_code code = RESPITE_OK;
    if (prepared->unconfirmed)
        code = receive_result(&own->session, &(rsp_query){0}, error);
    prepared->unconfirmed = false;
    return code == RESPITE_OK ? receive_result(&own->session, query, error) : code;
}

static respite_code exchange(own_session *own, rsp_query *queries, size_t count,
                             respite_error *error)
{
    rsp_session *session = &own->session;
    respite_code code = RESPITE_OK;
    for (size_t i = 0; code == RESPITE_OK && i < count; i++)
        code = send_query(own, &queries[i], error);
    if (code == RESPITE_OK && !PQpipelineSync(session->connection))
        code = fail(session, NULL, error);
    for (size_t i = 0; code == RESPITE_OK && i < count; i++)
        code = receive_query(own, &queries[i], error);
    if (code == RESPITE_OK)
        code = await_result(session, error);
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
 * waiting sessions. Its timeouts are set well past ours, so that they seldom need to change.
 */
static respite_code bound_server(own_session *own, respite_error *error)
{
    respite_time left = rsp_max(own->session.deadline - respite_now(), RESPITE_SECOND / 2);
    if (left <= own->patience && own->patience / 16 <= left)
        return RESPITE_OK;
    own->patience = rsp_multiply(left, 2);
    rsp_query query = {
        .sql = "SELECT set_config('statement_timeout', $1::text, false),"
               " set_config('idle_in_transaction_session_timeout', $1::text, false)",
        .parameters = {rsp_sql_integer(rsp_min(own->patience / RESPITE_MILLISECOND, INT_MAX))},
    };
    return exchange(own, &query, 1, error);
}

static respite_code run_own(rsp_session *session, rsp_query *queries, size_t count,
                            respite_error *error)
{
    own_session *own = (own_session *)session;
    if (own->failed)
        return rsp_fail(error, RESPITE_ERROR_LEDGER, "the connection has failed");
    respite_code code = bound_server(own, error);
    if (code == RESPITE_OK)
        code = exchange(own, queries, count, error);
    own->failed = code != RESPITE_OK;
    return code;
}

/*
 * The clock is one that stands still in a statement, so that an index can be searched by it. The
 * tables are looked for in the catalogue itself, as its cache can miss another session's commit.
 */
#define DIALECT(runner)                                                                            \
    {                                                                                              \
        .now = "(date_part('epoch', statement_timestamp()) * 1000)::bigint",                       \
        .text = "TEXT COLLATE \"C\"", .bytes = "BYTEA", .row = "ctid",                             \
        .skip_locked = "FOR UPDATE SKIP LOCKED", .parameter = '$',                                 \
        .begin = "BEGIN ISOLATION LEVEL READ COMMITTED",                                           \
        .has_schema =                                                                              \
            "SELECT 1 FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace"               \
            " WHERE relname = 'respite_format' AND nspname = ANY(current_schemas(false))",         \
        .lock_schema = "SELECT pg_advisory_xact_lock(x'72657370697465'::bigint)", .run = (runner), \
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

/*
 * A claim must survive a crash, whatever the server's default. And a plan made while the table was
 * small must not go on scanning all of it.
 */
static const char session_settings[] =
    "SELECT set_config('enable_seqscan', 'off', false), set_config('jit', 'off', false),"
    " CASE WHEN current_setting('synchronous_commit') = 'off'"
    " THEN set_config('synchronous_commit', 'on', false) END";

static respite_code open_session(rsp_sql_slot *slot, const char *url, bool create,
                                 respite_time deadline, respite_error *error)
{
    (void)create;
    PGconn *connection = NULL;
    respite_code code = rsp_dial_wait(&slot->dial, url, deadline, &connection, error);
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
    return rsp_sql_do(slot->session, session_settings, error);
}

static void close_session(rsp_session *session)
{
    /* PQfinish() goes back to blocking mode to say goodbye, and a stalled server is not reading. */
    if (((own_session *)session)->failed)
        shutdown(PQsocket(session->connection), SHUT_RDWR);
    PQfinish(session->connection);
    free(session);
}

const rsp_backend rsp_postgres_backend = {
    .locate = rsp_postgres_locate, .open = open_session, .close = close_session};
