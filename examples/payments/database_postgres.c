/* The driver for PostgreSQL. */
#include "database.h"

#include <libpq-fe.h>
#include <poll.h>
#include <stdlib.h>
#include <unistd.h>

#define BIGINT_OID 20

/* The server lets go of a dead instance's locks, and of a query that we have given up on. */
#define SESSION_LIMITS                                                                             \
    "SET statement_timeout = '10s'; SET idle_in_transaction_session_timeout = '10s';"              \
    "SET client_encoding = 'UTF8'; SET client_min_messages = warning"

/* PQconnectdb() counts whole seconds, and at least two. */
static bool finish_connecting(database *db)
{
    if (PQstatus(db->handle) == CONNECTION_BAD) /* its message could quote the password */
        return db_fail(db, "the URL is malformed, or its server cannot be found");
    PostgresPollingStatusType step = PGRES_POLLING_WRITING;
    while (step == PGRES_POLLING_WRITING || step == PGRES_POLLING_READING) {
        struct pollfd server = {PQsocket(db->handle),
                                step == PGRES_POLLING_READING ? POLLIN : POLLOUT};
        if (poll(&server, 1, db_ms_left(db)) != 1)
            return db_fail(db, "PostgreSQL did not answer in time");
        step = PQconnectPoll(db->handle);
    }
    return step == PGRES_POLLING_OK || db_fail(db, PQerrorMessage(db->handle));
}

static bool connect_to_server(database *db, const char *url)
{
    db->handle = PQconnectStart(url);
    if (!finish_connecting(db))
        return false;
    db->socket = dup(PQsocket(db->handle));
    PQclear(PQexec(db->handle, SESSION_LIMITS));
    db->keys = respite_keys_postgres(db->handle, SERVICE_NAME, NULL, &db->error);
    return db->keys != NULL;
}

static bool append_row(const PGresult *result, int number, json_t *rows)
{
    json_t *row = json_object();
    bool whole = json_array_append_new(rows, row) == 0;
    for (int i = 0; whole && i < PQnfields(result); i++) {
        const char *text = PQgetvalue(result, number, i);
        json_t *value = PQftype(result, i) == BIGINT_OID ? json_integer(strtoll(text, NULL, 10))
                                                         : json_string(text);
        whole = json_object_set_new(row, PQfname(result, i), value) == 0;
    }
    return whole;
}

static bool query(database *db, const char *sql, const char *const *parameters, json_t *rows)
{
    int count = 0;
    while (parameters[count])
        count++;
    PGresult *result = PQexecParams(db->handle, sql, count, NULL, parameters, NULL, NULL, 0);
    ExecStatusType status = PQresultStatus(result);
    bool done = status == PGRES_COMMAND_OK || status == PGRES_TUPLES_OK ||
                db_fail(db, PQerrorMessage(db->handle));
    for (int i = 0; done && i < PQntuples(result); i++)
        done = append_row(result, i, rows) || db_fail(db, "a row could not be read");
    PQclear(result);
    return done;
}

static bool reset(database *db)
{
    if (PQtransactionStatus(db->handle) != PQTRANS_IDLE)
        PQclear(PQexec(db->handle, "ROLLBACK"));
    /* An idle connection has something to read only if the server has hung up. */
    return PQtransactionStatus(db->handle) == PQTRANS_IDLE &&
           poll(&(struct pollfd){PQsocket(db->handle), POLLIN}, 1, 0) == 0;
}

static void disconnect(database *db)
{
    PQfinish(db->handle);
}

const driver postgres_driver = {
    .begin = "BEGIN",
    .lock_setup = "SELECT pg_advisory_xact_lock(hashtext('payments tables'))",
    .connect = connect_to_server,
    .query = query,
    .reset = reset,
    .close = disconnect,
};
