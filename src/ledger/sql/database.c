#include "ledger/sql/database.h"

#include "base/clock.h"
#include "base/units.h"
#include "ledger/sql/backend.h"
#include "ledger/sql/postgres_connect.h"
#include "ledger/sql/schema.h"
#include "ledger/threads.h"

#include <stdatomic.h>
#include <stdlib.h>

#define PAUSE_BEFORE_READING_BACK (20 * RESPITE_MILLISECOND)

struct rsp_database {
    const rsp_backend *backend;
    rsp_buffer target, name;
    /* Only until it has been seen: a ledger that vanishes must not come back empty. */
    atomic_bool may_create;
    rsp_fifo_lock locks[RSP_CHANNEL_COUNT];
    rsp_sql_slot slots[RSP_CHANNEL_COUNT];
};

static bool starts_with(const char *string, const char *prefix)
{
    return strncmp(string, prefix, strlen(prefix)) == 0;
}

/* A mistyped URL must not become a file's name, nor be repeated with its password. */
static const rsp_backend *backend_for(const char *location)
{
    if (!location || !*location)
        return NULL;
    if (starts_with(location, "postgresql://") || starts_with(location, "postgres://"))
        return &rsp_postgres_backend;
    static const char *const signs[] = {
        "://", "postgres:", "postgresql:", "host=", "dbname=", "password="};
    for (size_t i = 0; i < RSP_COUNT(signs); i++) {
        if (strstr(location, signs[i]))
            return NULL;
    }
    return &rsp_sqlite_backend;
}

rsp_database *rsp_database_new(const char *location, bool create, respite_error *error)
{
    const rsp_backend *backend = backend_for(location);
    if (!backend) {
        rsp_fail(error, RESPITE_ERROR_INVALID,
                 "a ledger is the path of a SQLite file, or a postgresql:// URL");
        return NULL;
    }
    rsp_database *database = calloc(1, sizeof *database);
    if (!database) {
        rsp_fail_memory(error);
        return NULL;
    }
    database->backend = backend;
    atomic_init(&database->may_create, create);
    for (size_t i = 0; i < RSP_CHANNEL_COUNT; i++)
        rsp_fifo_lock_init(&database->locks[i]);

    respite_code code = backend->locate(location, &database->target, &database->name, error);
    if (code == RESPITE_OK && (database->target.failed || database->name.failed))
        code = rsp_fail_memory(error);
    if (code == RESPITE_OK)
        return database;
    rsp_database_free(database);
    return NULL;
}

static void disconnect(const rsp_database *database, rsp_sql_slot *slot)
{
    if (slot->session)
        database->backend->close(slot->session);
    slot->session = NULL;
}

static void close_channel(rsp_database *database, size_t channel)
{
    disconnect(database, &database->slots[channel]);
    rsp_dial_abandon(&database->slots[channel].dial);
}

void rsp_database_free(rsp_database *database)
{
    if (!database)
        return;
    for (size_t i = 0; i < RSP_CHANNEL_COUNT; i++) {
        close_channel(database, i);
        rsp_fifo_lock_destroy(&database->locks[i]);
    }
    rsp_buffer_free(&database->target);
    rsp_buffer_free(&database->name);
    free(database);
}

const char *rsp_database_name(const rsp_database *database)
{
    return database->name.data;
}

static respite_code connect_slot(rsp_database *database, rsp_sql_slot *slot, respite_time deadline,
                                 respite_error *error)
{
    if (slot->session) {
        slot->session->deadline = deadline;
        return RESPITE_OK;
    }
    bool create = atomic_load(&database->may_create);
    respite_code code =
        database->backend->open(slot, database->target.data, create, deadline, error);
    if (code == RESPITE_OK)
        code = rsp_schema_ensure(slot->session, create, error);
    if (code == RESPITE_OK)
        atomic_store(&database->may_create, false);
    return code;
}

static respite_code run_queries(rsp_session *session, rsp_batch *batch, respite_error *error)
{
    respite_code code = rsp_sql_run(session, batch->queries, batch->count, error);
    batch->refused = code != RESPITE_OK && !session->lost && !session->contended;
    return code;
}

/*
 * COMMIT leaves only once every query has been answered. A commit that is in doubt therefore holds
 * its rows' locks already, and whatever we do next to those rows waits to see how it ended.
 */
static respite_code transact(const rsp_database *database, rsp_session *session, rsp_batch *batch,
                             respite_error *error)
{
    respite_code code = rsp_sql_do(session, session->dialect->begin, error);
    if (code == RESPITE_OK)
        code = run_queries(session, batch, error);
    if (code != RESPITE_OK)
        return code;
    code = rsp_sql_do(session, "COMMIT", error);
    if (code != RESPITE_OK) {
        batch->doubtful = true;
        batch->refused = !session->lost && !session->contended;
    } else if (database->backend->committed) {
        database->backend->committed(session);
    }
    return code;
}

static respite_code try_batch(rsp_database *database, rsp_channel channel, rsp_batch *batch,
                              respite_error *error)
{
    rsp_sql_slot *slot = &database->slots[channel];
    respite_code code = connect_slot(database, slot, batch->deadline, error);
    if (code != RESPITE_OK || batch->count == 0)
        return code;
    return channel == RSP_CHANNEL_WRITE ? transact(database, slot->session, batch, error)
                                        : run_queries(slot->session, batch, error);
}

/*
 * A connection that has died since its last use gets one new one. A commit in doubt gets as many as
 * there is time for, since running the batch again is what tells its owner how it ended.
 */
static respite_code persist(rsp_database *database, rsp_channel channel, rsp_batch *batch,
                            respite_error *error)
{
    rsp_sql_slot *slot = &database->slots[channel];
    for (bool first = true;; first = false) {
        respite_code code = try_batch(database, channel, batch, error);
        if (code == RESPITE_OK)
            return code;
        bool lost = slot->session ? slot->session->lost : !first;
        bool rows_were_read =
            channel != RSP_CHANNEL_WRITE && batch->count > 0 && batch->queries[0].changed > 0;
        disconnect(database, slot);
        respite_time again = respite_now() + (first ? 0 : PAUSE_BEFORE_READING_BACK);
        if (!lost || rows_were_read || !(first || batch->doubtful) || again >= batch->deadline)
            return code;
        rsp_sleep_until(again);
    }
}

respite_code rsp_database_run(rsp_database *database, rsp_channel channel, rsp_batch *batch,
                              respite_error *error)
{
    /* A failure that the next try makes good must leave no message behind. */
    respite_error failure;
    respite_code code;
    batch->doubtful = batch->refused = false;
    if (rsp_fifo_lock_enter(&database->locks[channel], batch->deadline)) {
        code = persist(database, channel, batch, &failure);
        rsp_fifo_lock_leave(&database->locks[channel]);
    } else {
        code = rsp_fail(&failure, RESPITE_ERROR_LEDGER, "an earlier step is still waiting for it");
    }
    if (code != RESPITE_OK)
        rsp_fail(error, code, "ledger %s: %s", rsp_database_name(database), failure.message);
    return code;
}

respite_code rsp_database_ask(rsp_database *database, rsp_channel channel, rsp_query *query,
                              respite_time timeout, respite_error *error)
{
    rsp_batch batch = {.queries = query, .count = 1, .deadline = rsp_add(respite_now(), timeout)};
    return rsp_database_run(database, channel, &batch, error);
}

void rsp_database_freeze(rsp_database *database)
{
    for (size_t i = 0; i < RSP_CHANNEL_COUNT; i++) {
        rsp_fifo_lock_freeze(&database->locks[i]);
        close_channel(database, i);
    }
}

void rsp_database_thaw(rsp_database *database, bool in_child)
{
    for (size_t i = 0; i < RSP_CHANNEL_COUNT; i++)
        rsp_fifo_lock_thaw(&database->locks[i], in_child);
}
