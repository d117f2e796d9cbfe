/*
 * One way to run SQL on a SQLite or a PostgreSQL connection, so that each statement is written
 * once. Parameters are $1, $2, ...; where the databases differ, a statement has a word in braces:
 *
 *   {now}          the database's clock, in Unix milliseconds
 *   {text}         the type of text that sorts by its bytes
 *   {bytes}        the type of a run of bytes
 *   {row}          the column that says where a row is stored
 *   {online}       makes or drops an index without stopping writers, where that can be done
 *   {state_first}  starts the columns of an index that holds the records of one state
 *   {skip_locked}  ends a SELECT whose rows are about to be changed, if nobody else holds them
 */
#ifndef RSP_LEDGER_SQL_SQL_H
#define RSP_LEDGER_SQL_SQL_H

#include "base/buffer.h"

#include <stdatomic.h>

struct sqlite3;
struct pg_conn;

#define RSP_SQL_MAX_VALUES 20

typedef enum rsp_sql_type {
    RSP_SQL_NONE, /* ends a list of parameters */
    RSP_SQL_INTEGER,
    RSP_SQL_TEXT,
    RSP_SQL_BYTES
} rsp_sql_type;

/* Text or bytes whose `data` is NULL are SQL's NULL. A column that is NULL reads as all zeros. */
typedef struct rsp_sql_value {
    rsp_sql_type type;
    int64_t integer;
    rsp_text bytes;
} rsp_sql_value;

static inline rsp_sql_value rsp_sql_integer(int64_t integer)
{
    return (rsp_sql_value){.type = RSP_SQL_INTEGER, .integer = integer};
}

static inline rsp_sql_value rsp_sql_text(const char *string)
{
    return (rsp_sql_value){.type = RSP_SQL_TEXT, .bytes = {string, string ? strlen(string) : 0}};
}

static inline rsp_sql_value rsp_sql_bytes(const void *data, size_t size)
{
    return (rsp_sql_value){.type = RSP_SQL_BYTES, .bytes = {data, size}};
}

typedef struct rsp_query {
    const char *sql; /* one statement, in static storage: its address names its prepared form */
    rsp_sql_value parameters[RSP_SQL_MAX_VALUES];
    /* Optional. The columns are borrowed. It returns false if memory ran out. */
    bool (*on_row)(const rsp_sql_value *columns, void *context);
    void *context;
    int64_t changed; /* set to the rows that it changed, or else returned */
} rsp_query;

typedef struct rsp_session rsp_session;

/* What surrounds a run of queries. */
typedef enum rsp_sql_framing {
    RSP_SQL_PLAIN, /* the open transaction, or else one of their own that only reads */
    RSP_SQL_BEGIN, /* a new transaction that writes, and is left open */
    RSP_SQL_BARE   /* nothing, for a statement that no transaction may hold */
} rsp_sql_framing;

typedef struct rsp_dialect {
    const char *now, *text, *bytes, *row, *online, *state_first, *skip_locked;
    char parameter; /* what stands for $ */
    /* Each of these gives a row if the answer is yes. */
    const char *has_table, *has_index; /* with the name $1; an index must be whole */
    const char *is_indexing;           /* whether an index of the records is being made now */
    const char *lock_schema; /* in a transaction, waits for others that would change the tables */
    respite_code (*run)(rsp_session *session, rsp_sql_framing framing, rsp_query *queries,
                        size_t count, respite_error *error);
} rsp_dialect;

/* One connection, for one thread at a time. */
struct rsp_session {
    const rsp_dialect *dialect;
    void *connection;
    respite_time deadline;        /* ends every wait, on a connection of the ledger's own */
    const atomic_bool *cancelled; /* optional; once true, it does so too */
    /* Set by a failure. */
    bool contended; /* it met another transaction's lock, deadlock or snapshot */
    bool lost;      /* the connection broke */
};

static inline bool rsp_session_is_overdue(const rsp_session *session)
{
    return respite_now() >= session->deadline || (session->cancelled && *session->cancelled);
}

/*
 * Sessions on an application's own connection. They hold nothing and need no closing, leave no
 * prepared statement or setting behind, and wait as long as that connection is set to.
 */
rsp_session rsp_sqlite_borrow(struct sqlite3 *connection);
rsp_session rsp_postgres_borrow(struct pg_conn *connection);

/* Runs queries in order, up to the first that fails: RESPITE_ERROR_LEDGER, or _MEMORY. */
static inline respite_code rsp_sql_run_framed(rsp_session *session, rsp_sql_framing framing,
                                              rsp_query *queries, size_t count,
                                              respite_error *error)
{
    session->contended = session->lost = false;
    return session->dialect->run(session, framing, queries, count, error);
}

static inline respite_code rsp_sql_run(rsp_session *session, rsp_query *queries, size_t count,
                                       respite_error *error)
{
    return rsp_sql_run_framed(session, RSP_SQL_PLAIN, queries, count, error);
}

/* Runs a statement that has no parameters. */
respite_code rsp_sql_do(rsp_session *session, const char *sql, respite_error *error);

/* An `on_row` that keeps the first column in the int64_t that `context` points to. */
bool rsp_sql_keep_integer(const rsp_sql_value *columns, void *context);

/* A statement with its words in braces replaced, to free(). NULL if memory ran out. */
char *rsp_sql_translate(const rsp_dialect *dialect, const char *sql);

#endif
