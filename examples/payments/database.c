/* The service's tables, and what its statements have in common on either database. */
#include "database.h"

#include <stdio.h>
#include <string.h>

static const char *const tables[] = {
    /* order_id is not unique, so that a double charge can happen, and be counted. */
    "CREATE TABLE IF NOT EXISTS charges (id TEXT PRIMARY KEY, amount BIGINT NOT NULL,"
    " currency TEXT NOT NULL, order_id TEXT NOT NULL)",
    "CREATE INDEX IF NOT EXISTS charges_by_order ON charges (order_id)",
    "CREATE TABLE IF NOT EXISTS cart_items (cart TEXT, item TEXT, quantity BIGINT NOT NULL,"
    " version BIGINT NOT NULL, PRIMARY KEY (cart, item))",
    "CREATE TABLE IF NOT EXISTS customers (email TEXT PRIMARY KEY, id TEXT NOT NULL,"
    " name TEXT NOT NULL)",
    NULL,
};

/* With IF NOT EXISTS an index still waits for every writer, so this is for start-up alone. */
bool db_create_tables(database *db)
{
    bool made = db_begin(db) && db_do(db, db->driver->lock_setup, NULL);
    for (size_t i = 0; made && tables[i]; i++)
        made = db_do(db, tables[i], NULL);
    return made && db_commit(db);
}

bool db_open(database *db, const char *location)
{
    bool is_url = strstr(location, "postgresql://") == location ||
                  strstr(location, "postgres://") == location;
    db->driver = is_url ? &postgres_driver : &sqlite_driver;
    return db->driver->connect(db, location);
}

void db_close(database *db)
{
    respite_keys_free(db->keys);
    if (db->handle)
        db->driver->close(db);
    db->keys = NULL;
    db->handle = NULL;
}

json_t *db_rows(database *db, const char *sql, const char *const *parameters)
{
    static const char *const none[] = {NULL};
    json_t *rows = json_array();
    if (db_ms_left(db) == 0)
        db_fail(db, "the deadline has come");
    else if (db->driver->query(db, sql, parameters ? parameters : none, rows))
        return rows;
    json_decref(rows);
    return NULL;
}

json_t *db_row(database *db, const char *sql, const char *const *parameters)
{
    json_t *rows = db_rows(db, sql, parameters);
    if (!rows)
        return NULL;
    json_t *row = json_array_size(rows) > 0 ? json_incref(json_array_get(rows, 0)) : json_null();
    json_decref(rows);
    return row;
}

bool db_do(database *db, const char *sql, const char *const *parameters)
{
    json_t *rows = db_rows(db, sql, parameters);
    bool done = rows != NULL;
    json_decref(rows);
    return done;
}

bool db_begin(database *db)
{
    return db_do(db, db->driver->begin, NULL);
}

bool db_commit(database *db)
{
    return db_do(db, "COMMIT", NULL);
}

bool db_fail(database *db, const char *message)
{
    db->error.code = RESPITE_ERROR_SYSTEM;
    snprintf(db->error.message, sizeof db->error.message, "%.*s", (int)strcspn(message, "\n"),
             message);
    return false;
}

int db_ms_left(const database *db)
{
    respite_time left = db->deadline - respite_now();
    return left > 0 ? (int)(left / RESPITE_MILLISECOND) + 1 : 0;
}
