#include "ledger/sql/database.h"

#include "base/clock.h"
#include "base/threads.h"
#include "base/units.h"
#include "ledger/sql/backend.h"
#include "ledger/sql/postgres_connect.h"
#include "ledger/sql/schema.h"

#include <stdatomic.h>
#include <stdlib.h>

#define PAUSE_BEFORE_READING_BACK (20 * RESPITE_MILLISECOND)

#define LONGEST_INDEXING (24 * RSP_HOUR)
#define LONGEST_CONNECT (2 * RESPITE_SECOND) /* for that */

/* One for each channel, and one for a second writer. */
enum { SECOND_WRITER = RSP_CHANNEL_WRITE + 1, SLOTS };

struct rsp_database {
    const rsp_backend *backend;
    rsp_buffer target, name;
    /* Only until it has been seen: a ledger that vanishes must not come back empty. */
    atomic_bool may_create;
    atomic_bool is_outdated;
    bool is_visitor; /* it may not create, and may have no right to upgrade */
    rsp_fifo_lock locks[SLOTS];
    rsp_sql_slot slots[SLOTS];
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
    database->is_visitor = !create;
    atomic_init(&database->may_create, create);
    for (size_t i = 0; i < SLOTS; i++)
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

static void close_slot(const rsp_database *database, rsp_sql_slot *slot)
{
    disconnect(database, slot);
    rsp_postgres_stop_connecting(slot);
}

void rsp_database_free(rsp_database *database)
{
    if (!database)
        return;
    for (size_t i = 0; i < SLOTS; i++) {
        close_slot(database, &database->slots[i]);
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

bool rsp_database_is_server(const rsp_database *database)
{
    return database->backend->is_server;
}

bool rsp_database_is_outdated(const rsp_database *database)
{
    return database->is_outdated;
}

static respite_code open_slot(rsp_database *database, rsp_sql_slot *slot, rsp_schema_mode mode,
                              respite_time deadline, respite_error *error)
{
    respite_code code = database->backend->open(slot, database->target.data,
                                                mode == RSP_SCHEMA_CREATE, deadline, error);
    return code == RESPITE_OK ? rsp_schema_ensure(slot->session, mode, error) : code;
}

static bool was_refused(const rsp_session *session)
{
    return session && !session->lost && !session->contended;
}

static respite_code connect_slot(rsp_database *database, rsp_sql_slot *slot, respite_time deadline,
                                 respite_error *error)
{
    if (slot->session)
        return RESPITE_OK;
    rsp_schema_mode mode = database->may_create ? RSP_SCHEMA_CREATE : RSP_SCHEMA_UPGRADE;
    respite_code code = open_slot(database, slot, mode, deadline, error);
    /* Someone who may only read can still list an older ledger. */
    bool read_only =
        code == RESPITE_ERROR_LEDGER && database->is_visitor && was_refused(slot->session);
    database->is_outdated = read_only;
    if (read_only) {
        disconnect(database, slot);
        code = open_slot(database, slot, RSP_SCHEMA_CHECK, deadline, error);
    }
    if (code == RESPITE_OK)
        database->may_create = false;
    return code;
}

/*
 * COMMIT leaves only once every query has been answered. A commit that is in doubt therefore holds
 * its rows' locks already, and whatever we do next to those rows waits to see how it ended.
 */
static respite_code transact(const rsp_database *database, rsp_session *session, rsp_batch *batch,
                             respite_error *error)
{
    respite_code code =
        rsp_sql_run_framed(session, RSP_SQL_BEGIN, batch->queries, batch->count, error);
    if (code != RESPITE_OK)
        return code;
    code = rsp_sql_do(session, "COMMIT", error);
    if (code != RESPITE_OK)
        batch->doubtful = true;
    else if (database->backend->committed)
        database->backend->committed(session);
    return code;
}

static respite_code try_batch(rsp_database *database, rsp_sql_slot *slot, bool writes,
                              rsp_batch *batch, respite_error *error)
{
    respite_code code = connect_slot(database, slot, batch->deadline, error);
    if (code != RESPITE_OK || batch->count == 0)
        return code;
    rsp_session *session = slot->session;
    session->deadline = batch->deadline;
    session->cancelled = batch->cancelled;
    code = writes ? transact(database, session, batch, error)
                  : rsp_sql_run(session, batch->queries, batch->count, error);
    session->cancelled = NULL;
    batch->refused = code != RESPITE_OK && was_refused(session);
    return code;
}

/*
 * A connection that has died since its last use gets one new one. A commit in doubt gets as many as
 * there is time for, since running the batch again is what tells its owner how it ended.
 */
static respite_code persist(rsp_database *database, rsp_sql_slot *slot, bool writes,
                            rsp_batch *batch, respite_error *error)
{
    for (bool first = true;; first = false) {
        respite_code code = try_batch(database, slot, writes, batch, error);
        if (code == RESPITE_OK)
            return code;
        bool lost = slot->session ? slot->session->lost : !first;
        bool rows_were_read = !writes && batch->count > 0 && batch->queries[0].changed > 0;
        batch->outage = slot->session ? !was_refused(slot->session) : slot->unreachable;
        disconnect(database, slot);
        respite_time again = respite_now() + (first ? 0 : PAUSE_BEFORE_READING_BACK);
        if (!lost || rows_were_read || !(first || batch->doubtful) || again >= batch->deadline ||
            (batch->cancelled && *batch->cancelled))
            return code;
        rsp_sleep_until(again);
    }
}

/* Takes a slot's lock, and returns its index; or SLOTS if the deadline came first. */
static size_t take_slot(rsp_database *database, rsp_channel channel, respite_time deadline)
{
    size_t chosen = channel;
    if (channel == RSP_CHANNEL_WRITE && database->backend->is_server) {
        if (rsp_fifo_lock_enter(&database->locks[channel], 0))
            return channel;
        chosen = SECOND_WRITER;
    }
    return rsp_fifo_lock_enter(&database->locks[chosen], deadline) ? chosen : SLOTS;
}

static respite_code name_failure(const rsp_database *database, respite_code code,
                                 const respite_error *failure, respite_error *error)
{
    if (code != RESPITE_OK)
        rsp_fail(error, code, "ledger %s: %s", rsp_database_name(database), failure->message);
    return code;
}

respite_code rsp_database_run(rsp_database *database, rsp_channel channel, rsp_batch *batch,
                              respite_error *error)
{
    /* A failure that the next try makes good must leave no message behind. */
    respite_error failure;
    respite_code code;
    batch->doubtful = batch->refused = batch->outage = false;
    size_t at = take_slot(database, channel, batch->deadline);
    if (at < SLOTS) {
        code =
            persist(database, &database->slots[at], channel == RSP_CHANNEL_WRITE, batch, &failure);
        rsp_fifo_lock_leave(&database->locks[at]);
    } else {
        code = rsp_fail(&failure, RESPITE_ERROR_LEDGER, "an earlier step is still waiting for it");
    }
    return name_failure(database, code, &failure, error);
}

respite_code rsp_database_add_indexes(rsp_database *database, const atomic_bool *cancelled,
                                      respite_error *error)
{
    respite_error failure;
    rsp_sql_slot slot = {0};
    respite_code code = connect_slot(database, &slot, respite_now() + LONGEST_CONNECT, &failure);
    if (code == RESPITE_OK) {
        slot.session->deadline = respite_now() + LONGEST_INDEXING;
        slot.session->cancelled = cancelled;
        code = rsp_schema_add_indexes(slot.session, &failure);
    }
    close_slot(database, &slot);
    return name_failure(database, code, &failure, error);
}

respite_code rsp_database_ask(rsp_database *database, rsp_channel channel, rsp_query *query,
                              respite_time timeout, respite_error *error)
{
    rsp_batch batch = {.queries = query, .count = 1, .deadline = rsp_add(respite_now(), timeout)};
    return rsp_database_run(database, channel, &batch, error);
}

void rsp_database_freeze(rsp_database *database)
{
    for (size_t i = 0; i < SLOTS; i++) {
        rsp_fifo_lock_freeze(&database->locks[i]);
        close_slot(database, &database->slots[i]);
    }
}

void rsp_database_thaw(rsp_database *database, bool in_child)
{
    for (size_t i = 0; i < SLOTS; i++)
        rsp_fifo_lock_thaw(&database->locks[i], in_child);
}
