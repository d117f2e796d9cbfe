/* SQL on SQLite: a file in WAL mode, synced at every commit. */
#include "ledger/sql/backend.h"

#include "base/clock.h"
#include "base/units.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <sqlite3.h>
#include <stdlib.h>
#include <unistd.h>

/*
 * A longer log writes each page back less often, but claims wait for its checkpoint. So its length
 * follows the disk's speed.
 */
#define SHORTEST_LOG_PAGES 1000
#define LONGEST_LOG_PAGES 16000
#define CHECKPOINT_TIME (80 * RESPITE_MILLISECOND)

#define STEPS_BETWEEN_CLOCK_READS 20000

/* A connection of the ledger's own. */
typedef struct own_session {
    rsp_session session;
    sqlite3 *checkpointer; /* opened when it is first needed */
    int log_pages, log_limit;
    size_t statement_count;
    struct {
        const char *sql;
        sqlite3_stmt *prepared;
    } statements[RSP_MAX_STATEMENTS];
} own_session;

/* ---- Running statements ---- */

static respite_code fail(rsp_session *session, int result, respite_error *error)
{
    int cause = sqlite3_system_errno(session->connection);
    switch (result & 0xff) {
    case SQLITE_NOMEM:
        return rsp_fail_memory(error);
    case SQLITE_BUSY:
    case SQLITE_LOCKED:
        session->contended = true;
        return rsp_fail(error, RESPITE_ERROR_LEDGER, "it stayed locked by another connection");
    case SQLITE_INTERRUPT:
        return rsp_fail(error, RESPITE_ERROR_LEDGER, "a statement did not end in time");
    case SQLITE_CORRUPT:
    case SQLITE_NOTADB:
        return rsp_fail(error, RESPITE_ERROR_LEDGER, "it is damaged, or is no ledger: %s",
                        sqlite3_errstr(result));
    case SQLITE_IOERR:
    case SQLITE_CANTOPEN:
        return rsp_fail(error, RESPITE_ERROR_LEDGER, "%s%s%s", sqlite3_errstr(result),
                        cause ? ": " : "", cause ? strerror(cause) : "");
    default:
        return rsp_fail(error, RESPITE_ERROR_LEDGER, "%s", sqlite3_errmsg(session->connection));
    }
}

static int prepare(rsp_session *session, const char *sql, sqlite3_stmt **statement)
{
    char *translated = rsp_sql_translate(session->dialect, sql);
    if (!translated)
        return SQLITE_NOMEM;
    int result = sqlite3_prepare_v2(session->connection, translated, -1, statement, NULL);
    free(translated);
    return result;
}

static int bind_value(sqlite3_stmt *statement, int at, const rsp_sql_value *value)
{
    rsp_text bytes = value->bytes;
    if (value->type == RSP_SQL_INTEGER)
        return sqlite3_bind_int64(statement, at, value->integer);
    if (value->type == RSP_SQL_BYTES)
        return sqlite3_bind_blob64(statement, at, bytes.data, bytes.size, SQLITE_STATIC);
    return sqlite3_bind_text64(statement, at, bytes.data, bytes.size, SQLITE_STATIC, SQLITE_UTF8);
}

static bool read_column(sqlite3_stmt *statement, int at, rsp_sql_value *value)
{
    int type = sqlite3_column_type(statement, at);
    if (type == SQLITE_INTEGER) {
        *value = rsp_sql_integer(sqlite3_column_int64(statement, at));
    } else if (type != SQLITE_NULL) {
        bool text = type == SQLITE_TEXT;
        const void *data = text ? (const void *)sqlite3_column_text(statement, at)
                                : sqlite3_column_blob(statement, at);
        if (!data && sqlite3_errcode(sqlite3_db_handle(statement)) == SQLITE_NOMEM)
            return false;
        *value = rsp_sql_bytes(data, (size_t)sqlite3_column_bytes(statement, at));
    }
    return true;
}

static bool hand_over_row(sqlite3_stmt *statement, const rsp_query *query)
{
    rsp_sql_value columns[RSP_SQL_MAX_VALUES] = {0};
    for (int i = 0; i < sqlite3_column_count(statement) && i < RSP_SQL_MAX_VALUES; i++) {
        if (!read_column(statement, i, &columns[i]))
            return false;
    }
    return query->on_row(columns, query->context);
}

static int execute(sqlite3_stmt *statement, rsp_query *query)
{
    int result = SQLITE_OK;
    query->changed = 0;
    for (int i = 0; result == SQLITE_OK && i < sqlite3_bind_parameter_count(statement); i++)
        result = bind_value(statement, i + 1, &query->parameters[i]);
    if (result != SQLITE_OK)
        return result;

    while ((result = sqlite3_step(statement)) == SQLITE_ROW) {
        query->changed++;
        if (query->on_row && !hand_over_row(statement, query))
            return SQLITE_NOMEM;
    }
    if (result != SQLITE_DONE)
        return result;
    if (!sqlite3_stmt_readonly(statement))
        query->changed = sqlite3_changes(sqlite3_db_handle(statement));
    return SQLITE_OK;
}

static const char begin_writing[] = "BEGIN IMMEDIATE";

static respite_code run_once(rsp_session *session, rsp_query *query, respite_error *error)
{
    sqlite3_stmt *statement = NULL;
    int result = prepare(session, query->sql, &statement);
    if (result == SQLITE_OK)
        result = execute(statement, query);
    respite_code code = result == SQLITE_OK ? RESPITE_OK : fail(session, result, error);
    sqlite3_finalize(statement);
    return code;
}

static respite_code run_borrowed(rsp_session *session, rsp_sql_framing framing, rsp_query *queries,
                                 size_t count, respite_error *error)
{
    respite_code code = framing == RSP_SQL_BEGIN
                            ? run_once(session, &(rsp_query){.sql = begin_writing}, error)
                            : RESPITE_OK;
    for (size_t i = 0; code == RESPITE_OK && i < count; i++)
        code = run_once(session, &queries[i], error);
    return code;
}

static int prepare_once(own_session *own, const char *sql, sqlite3_stmt **statement)
{
    for (size_t i = 0; i < own->statement_count; i++) {
        if (own->statements[i].sql == sql) {
            *statement = own->statements[i].prepared;
            return SQLITE_OK;
        }
    }
    if (own->statement_count == RSP_MAX_STATEMENTS)
        return SQLITE_NOMEM;
    int result = prepare(&own->session, sql, statement);
    if (result == SQLITE_OK) {
        own->statements[own->statement_count].sql = sql;
        own->statements[own->statement_count++].prepared = *statement;
    }
    return result;
}

static respite_code run_prepared(rsp_session *session, rsp_query *queries, size_t count,
                                 respite_error *error)
{
    respite_code code = RESPITE_OK;
    for (size_t i = 0; code == RESPITE_OK && i < count; i++) {
        sqlite3_stmt *statement = NULL;
        int result = prepare_once((own_session *)session, queries[i].sql, &statement);
        if (result == SQLITE_OK)
            result = execute(statement, &queries[i]);
        if (result != SQLITE_OK)
            code = fail(session, result, error);
        sqlite3_reset(statement);
    }
    return code;
}

static respite_code run_after(rsp_session *session, const char *first, rsp_query *queries,
                              size_t count, respite_error *error)
{
    respite_code code = run_prepared(session, &(rsp_query){.sql = first}, 1, error);
    return code == RESPITE_OK ? run_prepared(session, queries, count, error) : code;
}

static respite_code run_own(rsp_session *session, rsp_sql_framing framing, rsp_query *queries,
                            size_t count, respite_error *error)
{
    /* SQLite would go on writing to a file that no restart could find. */
    int moved = 0;
    sqlite3_file_control(session->connection, "main", SQLITE_FCNTL_HAS_MOVED, &moved);
    if (moved) {
        session->lost = true;
        return rsp_fail(error, RESPITE_ERROR_LEDGER, "its file was moved or deleted");
    }
    if (framing == RSP_SQL_BEGIN)
        return run_after(session, begin_writing, queries, count, error);
    if (count < 2 || !sqlite3_get_autocommit(session->connection))
        return run_prepared(session, queries, count, error);
    /* Lookups share a lock and a cache. After a failure, closing the session ends the snapshot. */
    respite_code code = run_after(session, "BEGIN", queries, count, error);
    return code == RESPITE_OK ? run_after(session, "END", NULL, 0, error) : code;
}

static const char has_name[] = "SELECT 1 FROM sqlite_master WHERE name = $1";

/* BEGIN IMMEDIATE has locked the whole file already, so the schema needs no lock of its own. */
#define DIALECT(runner)                                                                            \
    {                                                                                              \
        .now = "CAST((julianday('now') - 2440587.5) * 86400000 + 0.5 AS INTEGER)", .text = "TEXT", \
        .bytes = "BLOB", .row = "rowid", .online = "", .state_first = "state,", .skip_locked = "", \
        .parameter = '?', .has_table = has_name, .has_index = has_name,                            \
        .is_indexing = "SELECT 1 WHERE 0", .lock_schema = "SELECT 1", .run = (runner),             \
    }

static const rsp_dialect borrowed_dialect = DIALECT(run_borrowed), own_dialect = DIALECT(run_own);

rsp_session rsp_sqlite_borrow(sqlite3 *connection)
{
    return (rsp_session){
        .dialect = &borrowed_dialect, .connection = connection, .deadline = RESPITE_NEVER};
}

/* ---- Connections of our own ---- */

static respite_code locate(const char *location, rsp_buffer *target, rsp_buffer *name,
                           respite_error *error)
{
    if (strcmp(location, ":memory:") == 0 || strncmp(location, "file:", 5) == 0)
        return rsp_fail(error, RESPITE_ERROR_INVALID,
                        "a SQLite ledger must outlive its process: give the plain path of a file");
    /* Made absolute, since the process may change its directory before it connects again. */
    if (location[0] != '/') {
        char *directory = getcwd(NULL, 0);
        if (!directory)
            return rsp_fail(error, RESPITE_ERROR_SYSTEM, "ledger %s: no current directory: %s",
                            location, strerror(errno));
        rsp_buffer_printf(target, "%s/", directory);
        free(directory);
    }
    rsp_buffer_puts(target, location);
    rsp_buffer_puts(name, location);
    return RESPITE_OK;
}

/* SQLite would let everyone read a new file. Its -wal and -shm files take this one's mode. */
static respite_code create_privately(const char *path, respite_error *error)
{
    /* Closing a descriptor drops every lock that the process has on the file, so none may yet. */
    static pthread_mutex_t creating = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&creating);
    int file = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    int cause = errno;
    if (file >= 0)
        close(file);
    pthread_mutex_unlock(&creating);
    if (file < 0 && cause != EEXIST)
        return rsp_fail(error, RESPITE_ERROR_LEDGER, "cannot create it: %s", strerror(cause));
    return RESPITE_OK;
}

static int is_overdue(void *context)
{
    return rsp_session_is_overdue(context);
}

/* Another process holds the lock for about one sync, so the first pauses are that short. */
static int pause_for_lock(void *context, int pauses)
{
    if (is_overdue(context))
        return 0;
    respite_time pause = rsp_min(100 * RSP_MICROSECOND * (pauses + 1), 2 * RESPITE_MILLISECOND);
    rsp_sleep_until(rsp_min(respite_now() + pause, ((rsp_session *)context)->deadline));
    return 1;
}

/* Setting this hook also turns SQLite's own checkpoints off. */
static int note_log_size(void *context, sqlite3 *connection, const char *database, int pages)
{
    (void)connection, (void)database;
    ((own_session *)context)->log_pages = pages;
    return SQLITE_OK;
}

/* Two processes that both change the mode could deadlock, so SQLite fails one without a wait. */
static respite_code turn_log_on(rsp_session *session, respite_error *error)
{
    for (int pauses = 0;; pauses++) {
        respite_code code = rsp_sql_do(session, "PRAGMA journal_mode = WAL", error);
        if (code == RESPITE_OK || !session->contended || !pause_for_lock(session, pauses))
            return code;
    }
}

static int open_file(const char *path, sqlite3 **connection)
{
    return sqlite3_open_v2(path, connection, SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX, NULL);
}

static respite_code open_session(rsp_sql_slot *slot, const char *path, bool create,
                                 respite_time deadline, respite_error *error)
{
    if (create && create_privately(path, error) != RESPITE_OK)
        return RESPITE_ERROR_LEDGER;
    if (access(path, F_OK) != 0 && errno == ENOENT)
        return rsp_fail(error, RESPITE_ERROR_LEDGER, "no such file: it does not exist");
    own_session *own = calloc(1, sizeof *own);
    if (!own)
        return rsp_fail_memory(error);
    own->log_limit = SHORTEST_LOG_PAGES;

    sqlite3 *connection = NULL;
    int result = open_file(path, &connection);
    rsp_session *session = slot->session = &own->session;
    *session =
        (rsp_session){.dialect = &own_dialect, .connection = connection, .deadline = deadline};
    if (result != SQLITE_OK)
        return fail(session, result, error);

    sqlite3_busy_handler(connection, pause_for_lock, session);
    sqlite3_progress_handler(connection, STEPS_BETWEEN_CLOCK_READS, is_overdue, session);
    sqlite3_wal_hook(connection, note_log_size, own);
    respite_code code = rsp_sql_do(session, "PRAGMA synchronous = FULL", error);
    return code == RESPITE_OK && create ? turn_log_on(session, error) : code;
}

static bool open_checkpointer(own_session *own)
{
    if (own->checkpointer)
        return true;
    /* The read makes the connection open the log; until then a checkpoint does nothing. */
    const char *setup = "PRAGMA synchronous = FULL; SELECT 1 FROM sqlite_master LIMIT 1";
    const char *path = sqlite3_db_filename(own->session.connection, "main");
    if (open_file(path, &own->checkpointer) == SQLITE_OK &&
        sqlite3_exec(own->checkpointer, setup, NULL, NULL, NULL) == SQLITE_OK)
        return true;
    sqlite3_close(own->checkpointer);
    own->checkpointer = NULL;
    return false;
}

static void checkpoint(own_session *own)
{
    respite_time start = respite_now();
    sqlite3_wal_checkpoint(own->checkpointer, "main");
    int64_t fitting = own->log_limit * CHECKPOINT_TIME / rsp_max(respite_now() - start, 1);
    int64_t most = rsp_min(2 * (int64_t)own->log_limit, LONGEST_LOG_PAGES);
    own->log_limit = (int)rsp_max(rsp_min(fitting, most), SHORTEST_LOG_PAGES);
}

/*
 * SQLite up to 3.51.2 is reported to lose commits if one connection writes while another starts a
 * checkpoint. So we hold the write lock throughout, which takes a second connection, as none can
 * checkpoint inside its own transaction. If the lock is not free, the next commit tries again.
 */
static void checkpoint_if_due(rsp_session *session)
{
    own_session *own = (own_session *)session;
    if (own->log_pages < own->log_limit || !open_checkpointer(own))
        return;
    own->log_pages = 0;
    session->deadline = 0;
    if (rsp_sql_do(session, begin_writing, NULL) == RESPITE_OK)
        checkpoint(own);
    session->deadline = RESPITE_NEVER;
    sqlite3_exec(session->connection, "ROLLBACK", NULL, NULL, NULL);
}

static void close_session(rsp_session *session)
{
    own_session *own = (own_session *)session;
    for (size_t i = 0; i < own->statement_count; i++)
        sqlite3_finalize(own->statements[i].prepared);
    sqlite3_close(own->checkpointer);
    sqlite3_close(session->connection);
    free(own);
}

const rsp_backend rsp_sqlite_backend = {
    .locate = locate, .open = open_session, .committed = checkpoint_if_due, .close = close_session};
