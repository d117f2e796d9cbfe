/* The driver for SQLite. */
#include "database.h"

#include <sqlite3.h>
#include <stdlib.h>

/* SQLite's own handler backs off to 100ms, which starves a writer under load. */
static int wait_for_lock(void *db, int tries)
{
    (void)tries;
    sqlite3_sleep(1);
    return db_ms_left(db) > 0;
}

static bool open_file(database *db, const char *path)
{
    sqlite3 *connection = NULL;
    int result = sqlite3_open(path, &connection);
    db->handle = connection;
    if (result == SQLITE_OK)
        result = sqlite3_busy_handler(connection, wait_for_lock, db);
    /* With less than FULL, a power cut could undo a charge that the customer was told of. */
    if (result == SQLITE_OK)
        result = sqlite3_exec(connection, "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL",
                              NULL, NULL, NULL);
    if (result != SQLITE_OK)
        return db_fail(db, sqlite3_errmsg(connection));
    db->keys = respite_keys_sqlite(connection, SERVICE_NAME, NULL, &db->error);
    return db->keys != NULL;
}

static int bind_parameters(sqlite3_stmt *statement, const char *const *parameters)
{
    int result = SQLITE_OK;
    for (int i = 1; result == SQLITE_OK && i <= sqlite3_bind_parameter_count(statement); i++) {
        long number = strtol(sqlite3_bind_parameter_name(statement, i) + 1, NULL, 10);
        result = sqlite3_bind_text(statement, i, parameters[number - 1], -1, SQLITE_STATIC);
    }
    return result;
}

static bool append_row(sqlite3_stmt *statement, json_t *rows)
{
    json_t *row = json_object();
    bool whole = json_array_append_new(rows, row) == 0;
    for (int i = 0; whole && i < sqlite3_column_count(statement); i++) {
        json_t *value = sqlite3_column_type(statement, i) == SQLITE_INTEGER
                            ? json_integer(sqlite3_column_int64(statement, i))
                            : json_string((const char *)sqlite3_column_text(statement, i));
        whole = json_object_set_new(row, sqlite3_column_name(statement, i), value) == 0;
    }
    return whole;
}

static bool query(database *db, const char *sql, const char *const *parameters, json_t *rows)
{
    sqlite3_stmt *statement = NULL;
    int result = sqlite3_prepare_v2(db->handle, sql, -1, &statement, NULL);
    if (result == SQLITE_OK)
        result = bind_parameters(statement, parameters);
    if (result == SQLITE_OK)
        while ((result = sqlite3_step(statement)) == SQLITE_ROW && append_row(statement, rows))
            continue;
    if (result != SQLITE_DONE)
        db_fail(db, result == SQLITE_ROW ? "a row could not be read" : sqlite3_errmsg(db->handle));
    sqlite3_finalize(statement);
    return result == SQLITE_DONE;
}

static bool reset(database *db)
{
    if (!sqlite3_get_autocommit(db->handle))
        sqlite3_exec(db->handle, "ROLLBACK", NULL, NULL, NULL);
    return sqlite3_get_autocommit(db->handle);
}

static void close_file(database *db)
{
    sqlite3_close(db->handle);
}

const driver sqlite_driver = {
    .begin = "BEGIN IMMEDIATE",
    .lock_setup = "SELECT 1", /* there is only ever one writer */
    .connect = open_file,
    .query = query,
    .reset = reset,
    .close = close_file,
};
