/*
 * A serializable PostgreSQL transaction under a policy. A conflict is retried outside the budget. A
 * connection that is lost before COMMIT is retried too, since the server rolls back. A COMMIT with
 * no answer ends unknown, and is never sent again.
 *
 *   cc transfer.c $(pkg-config --cflags --libs respite libpq)
 *   psql bank -c 'CREATE TABLE accounts (name text PRIMARY KEY, balance int CHECK (balance >= 0))'
 *   echo 'ann bob 25' | ./a.out dbname=bank
 */
#include <respite/respite.h>

#include <libpq-fe.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>

typedef struct database {
    const char *address;
    PGconn *connection;
    respite_call call;
} database;

static respite_canceller *shutdown_asked;

static void on_signal(int number)
{
    (void)number;
    /* NOLINTNEXTLINE(bugprone-signal-handler): its header promises that it is safe here. */
    respite_canceller_fire(shutdown_asked);
}

/* Respite cannot interrupt an attempt, so every wait inside one is cut to the time that is left. */
static bool await(database *db, short events)
{
    struct pollfd peer = {PQsocket(db->connection), events, 0};
    while (respite_now() < respite_attempt_deadline(&db->call, 0)) {
        if (poll(&peer, 1, respite_ms_left(&db->call)) > 0)
            return true;
    }
    return false;
}

static void hang_up(database *db)
{
    PQfinish(db->connection);
    db->connection = NULL;
}

static bool connect_to(database *db)
{
    db->connection = PQconnectStart(db->address);
    PostgresPollingStatusType state =
        PQstatus(db->connection) == CONNECTION_BAD ? PGRES_POLLING_FAILED : PGRES_POLLING_WRITING;
    while ((state == PGRES_POLLING_READING || state == PGRES_POLLING_WRITING) &&
           await(db, state == PGRES_POLLING_READING ? POLLIN : POLLOUT))
        state = PQconnectPoll(db->connection);
    if (state != PGRES_POLLING_OK)
        hang_up(db);
    return db->connection != NULL;
}

/* By SQLSTATE. Any other error, such as a server that is stopping, proves nothing. */
static respite_result judge(const PGresult *result)
{
    if (PQresultStatus(result) == PGRES_COMMAND_OK)
        return RESPITE_HEALTHY;
    const char *state = PQresultErrorField(result, PG_DIAG_SQLSTATE);
    if (!state)
        return RESPITE_LOST;
    if (strcmp(state, "40001") == 0 || strcmp(state, "40P01") == 0)
        return RESPITE_CONFLICT;
    bool is_ours = !strncmp(state, "22", 2) || !strncmp(state, "23", 2) || !strncmp(state, "42", 2);
    return is_ours ? RESPITE_REJECTED : RESPITE_LOST;
}

/* With `values`, the statement must change exactly one row. */
static respite_result execute(database *db, const char *sql, const char *const values[2])
{
    if (!PQsendQueryParams(db->connection, sql, values ? 2 : 0, NULL, values, NULL, NULL, 0))
        return RESPITE_LOST;
    for (respite_result judged = RESPITE_LOST;;) {
        while (PQisBusy(db->connection)) {
            if (!await(db, POLLIN) || !PQconsumeInput(db->connection))
                return RESPITE_LOST;
        }
        PGresult *result = PQgetResult(db->connection);
        if (!result)
            return judged;
        judged = judge(result);
        if (judged == RESPITE_HEALTHY && values && strcmp(PQcmdTuples(result), "1") != 0)
            judged = RESPITE_REJECTED;
        PQclear(result);
    }
}

static respite_result transfer(database *db, const char *from, const char *to, const char *amount)
{
    if (!db->connection && !connect_to(db))
        return RESPITE_UNSENT;
    respite_result result = execute(db, "BEGIN ISOLATION LEVEL SERIALIZABLE", NULL);
    if (result == RESPITE_HEALTHY)
        result = execute(db, "UPDATE accounts SET balance = balance - $2 WHERE name = $1",
                         (const char *[]){from, amount});
    if (result == RESPITE_HEALTHY)
        result = execute(db, "UPDATE accounts SET balance = balance + $2 WHERE name = $1",
                         (const char *[]){to, amount});
    if (result == RESPITE_HEALTHY) {
        result = execute(db, "COMMIT", NULL);
        if (result == RESPITE_LOST)
            hang_up(db);
        return result;
    }
    /* With no COMMIT sent nothing was applied, whatever became of the connection. */
    if (result == RESPITE_LOST || execute(db, "ROLLBACK", NULL) != RESPITE_HEALTHY)
        hang_up(db);
    return result == RESPITE_LOST ? RESPITE_UNSENT : result;
}

int main(int argc, char **argv)
{
    if (argc != 2) {
        fprintf(stderr, "usage: %s DATABASE, with lines of FROM TO AMOUNT as input\n", argv[0]);
        return 2;
    }
    respite_error error;
    respite_dependency *bank =
        respite_open("bank", "retry.attempts=30 backoff.base=5ms backoff.cap=1s", &error);
    shutdown_asked = bank ? respite_canceller_new(&error) : NULL;
    if (!shutdown_asked) {
        fprintf(stderr, "%s\n", error.message);
        respite_close(bank);
        return 2;
    }
    signal(SIGTERM, on_signal);

    database db = {.address = argv[1]};
    char from[64];
    char to[64];
    char amount[16];
    while (!respite_canceller_has_fired(shutdown_asked) &&
           scanf("%63s %63s %15s", from, to, amount) == 3) {
        respite_begin(&db.call, bank, 0); /* not repeatable: twice would move the money twice */
        respite_set_canceller(&db.call, shutdown_asked);
        while (respite_next(&db.call))
            respite_report(&db.call, transfer(&db, from, to, amount));
        respite_outcome outcome = respite_end(&db.call);
        printf("%s %s %u\n", respite_outcome_name(outcome),
               respite_reason_name(respite_call_reason(&db.call)), respite_call_attempts(&db.call));
    }
    signal(SIGTERM, SIG_DFL);
    hang_up(&db);
    respite_canceller_free(shutdown_asked);
    respite_close(bank);
    return 0;
}
