/* One connection to SQLite or PostgreSQL. A real service would keep only the driver it needs. */
#ifndef PAYMENTS_DATABASE_H
#define PAYMENTS_DATABASE_H

#include <respite/transaction.h>

#include <jansson.h>

/* Respite files our keys under this name. Changing it would forget them. */
#define SERVICE_NAME "payments"

/* The values of $1, $2, ... in a statement. Users' text reaches SQL in no other way. */
#define PARAMETERS(...) ((const char *const[]){__VA_ARGS__, NULL})

typedef struct database database;

/* Where one of these fails, it has set `error`. */
typedef struct driver {
    const char *begin;      /* starts a transaction that will write */
    const char *lock_setup; /* in one, waits for other instances that are creating the tables */
    bool (*connect)(database *db, const char *location);
    bool (*query)(database *db, const char *sql, const char *const *parameters, json_t *rows);
    bool (*reset)(database *db); /* rolls back, and says whether it is fit for another request */
    void (*close)(database *db);
} driver;

extern const driver sqlite_driver, postgres_driver;

struct database {
    const driver *driver;
    void *handle;          /* sqlite3 * or PGconn *; NULL while closed */
    respite_keys *keys;    /* Respite's view of that same connection */
    respite_time deadline; /* of the request that it is serving */
    _Atomic int socket;    /* a copy of its descriptor for the pool to cut, or -1 */
    respite_error error;   /* the latest */
};

/* Close it after a failure too. */
bool db_open(database *db, const char *location);
void db_close(database *db);

bool db_create_tables(database *db);

/* Past the deadline, each of these fails without reaching the database. */
bool db_begin(database *db);
bool db_commit(database *db);
bool db_do(database *db, const char *sql, const char *const *parameters);

/* The rows as an array of objects; or NULL. */
json_t *db_rows(database *db, const char *sql, const char *const *parameters);

/* The first row, or JSON's null if there is none; or NULL. */
json_t *db_row(database *db, const char *sql, const char *const *parameters);

/* For the drivers. The first returns false; the second is 0 once the deadline has passed. */
bool db_fail(database *db, const char *message);
int db_ms_left(const database *db);

#endif
