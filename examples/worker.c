/*
 * A queue's worker that applies each message exactly once, however often it is delivered and
 * however many workers run. Its queue is stdin, with a line "ID AMOUNT" for each delivery.
 *
 *   cc worker.c $(pkg-config --cflags --libs respite-ledger libpq)
 *   psql "$URL" -c 'CREATE TABLE account AS SELECT 0::bigint AS balance'
 *   printf 'm1 5\nm1 5\nm2 7\n' | ./a.out "$URL"
 */
#include <respite/transaction.h>

#include <libpq-fe.h>
#include <stdio.h>
#include <string.h>

#define MOST_TRIES 20

/* `*conflict` is set if another transaction was in the way, which a new try may get past. */
static bool run(PGconn *database, const char *sql, const char *parameter, bool *conflict)
{
    PGresult *result =
        PQexecParams(database, sql, parameter != NULL, NULL, &parameter, NULL, NULL, 0);
    const char *state = PQresultErrorField(result, PG_DIAG_SQLSTATE);
    bool done = PQresultStatus(result) == PGRES_COMMAND_OK;
    *conflict |= state && strncmp(state, "40", 2) == 0;
    if (!done && !*conflict)
        fputs(PQerrorMessage(database), stderr);
    PQclear(result);
    return done;
}

/* The claim, the work and the result commit together or not at all. */
static respite_task_state try_once(PGconn *database, respite_keys *keys, const char *id,
                                   const char *amount)
{
    bool conflict = false;
    if (!run(database, "BEGIN ISOLATION LEVEL SERIALIZABLE", NULL, &conflict))
        return RESPITE_TASK_FAILED;
    respite_error error;
    respite_task task = {.key = id, .payload = amount, .payload_size = strlen(amount)};
    respite_task_state state = respite_claim_task(keys, &task, NULL, NULL, &error);
    if (state == RESPITE_TASK_CLAIMED) {
        if (run(database, "UPDATE account SET balance = balance + $1", amount, &conflict) &&
            respite_store_task(keys, NULL, 0, &error) == RESPITE_OK &&
            run(database, "COMMIT", NULL, &conflict))
            return RESPITE_TASK_DONE;
        state =
            conflict || respite_keys_must_retry(keys) ? RESPITE_TASK_RETRY : RESPITE_TASK_FAILED;
    }
    if (state == RESPITE_TASK_FAILED && error.code != RESPITE_OK)
        fprintf(stderr, "%s\n", error.message);
    if (PQtransactionStatus(database) != PQTRANS_IDLE)
        run(database, "ROLLBACK", NULL, &conflict);
    return state;
}

/* Returns what to tell the queue. */
static const char *handle(PGconn *database, respite_keys *keys, const char *id, const char *amount)
{
    respite_task_state state = RESPITE_TASK_RETRY;
    for (int tries = 0; state == RESPITE_TASK_RETRY && tries < MOST_TRIES; tries++)
        state = try_once(database, keys, id, amount);
    if (state == RESPITE_TASK_DONE)
        return "acknowledge";
    return state == RESPITE_TASK_MISMATCH || state == RESPITE_TASK_UNKNOWN ? "reject" : "requeue";
}

int main(int argc, char **argv)
{
    if (argc != 2) {
        fprintf(stderr, "usage: %s POSTGRESQL_URL < MESSAGES\n", argv[0]);
        return 2;
    }
    respite_error error;
    PGconn *database = PQconnectdb(argv[1]);
    respite_keys *keys = respite_keys_postgres(database, "deposits", NULL, &error);
    if (!keys) {
        fprintf(stderr, "%s\n", error.message);
        PQfinish(database);
        return 1;
    }
    for (char id[256], amount[32]; scanf("%255s %31s", id, amount) == 2;)
        printf("%s %s\n", id, handle(database, keys, id, amount));
    respite_keys_free(keys);
    PQfinish(database);
    return 0;
}
