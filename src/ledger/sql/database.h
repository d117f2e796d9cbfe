/* The ledger's connections: made when needed, made again when lost, and never long awaited. */
#ifndef RSP_LEDGER_SQL_DATABASE_H
#define RSP_LEDGER_SQL_DATABASE_H

#include "ledger/sql/sql.h"

/* Each has its own connection, so that neither a commit nor a long listing holds up a replay. */
typedef enum rsp_channel {
    RSP_CHANNEL_LOOKUP,
    RSP_CHANNEL_SURVEY,
    /* The only one that writes: each batch is a transaction. A server runs two of them at once. */
    RSP_CHANNEL_WRITE
} rsp_channel;

typedef struct rsp_database rsp_database;

/* Checks the location, and does not connect yet. With `create`, the first connection may create. */
rsp_database *rsp_database_new(const char *location, bool create, respite_error *error);

/* No batch may be running. Accepts NULL. */
void rsp_database_free(rsp_database *database);

/* Its location without any password. */
const char *rsp_database_name(const rsp_database *database);

/* Whether it is a server, which comes and goes and takes several writers, and not a file. */
bool rsp_database_is_server(const rsp_database *database);

/* Whether the last connection found an older ledger, and had no right to upgrade it. */
bool rsp_database_is_outdated(const rsp_database *database);

/* Queries that can be run twice without harm, as they are after a lost connection. */
typedef struct rsp_batch {
    rsp_query *queries;
    size_t count; /* with none, it only connects */
    respite_time deadline;
    const atomic_bool *cancelled; /* optional: once true, it ends a wait as the deadline would */
    /* Set by running it. */
    bool outage;   /* it failed for a reason that passes, and not for a mistake */
    bool doubtful; /* a commit failed or went unanswered, and may have taken effect */
    bool refused;  /* a query failed on a sound connection, so the others might work without it */
} rsp_batch;

/* Thread-safe. An error names the ledger. */
respite_code rsp_database_run(rsp_database *database, rsp_channel channel, rsp_batch *batch,
                              respite_error *error);

/* Runs a batch of one query, within `timeout` from now. */
respite_code rsp_database_ask(rsp_database *database, rsp_channel channel, rsp_query *query,
                              respite_time timeout, respite_error *error);

/* Runs rsp_schema_add_indexes() for as long as it takes, on one more connection. */
respite_code rsp_database_add_indexes(rsp_database *database, const atomic_bool *cancelled,
                                      respite_error *error);

/*
 * Around fork(). Every connection is closed first: a child that inherited one would share its
 * socket, or believe that it held SQLite's file locks.
 */
void rsp_database_freeze(rsp_database *database);
void rsp_database_thaw(rsp_database *database, bool in_child);

#endif
