#include "ledger/sql/postgres_connect.h"

#include "base/threads.h"
#include "base/units.h"

#include <libpq-fe.h>
#include <stdlib.h>

/* How long a host has to itself, before the next is tried beside it. */
#define HEAD_START (150 * RESPITE_MILLISECOND)

static const char *option(const PQconninfoOption *options, const char *keyword)
{
    for (; options->keyword; options++) {
        if (strcmp(options->keyword, keyword) == 0 && options->val)
            return options->val;
    }
    return "";
}

/* libpq would take the rest of such a password for a host or a database, and print it. */
static bool has_unescaped_credentials(const char *url)
{
    const char *rest = strstr(url, "://") + 3;
    const char *last = strrchr(rest, '@');
    return last && last != rest + strcspn(rest, "@/?");
}

respite_code rsp_postgres_locate(const char *url, rsp_buffer *target, rsp_buffer *name,
                                 respite_error *error)
{
    if (has_unescaped_credentials(url))
        return rsp_fail(error, RESPITE_ERROR_INVALID,
                        "the ledger's URL is ambiguous: in a user name or password, write @ as "
                        "%%40, / as %%2F and ? as %%3F");
    /* libpq's own account of a mistake quotes the URL, password and all. */
    PQconninfoOption *options = PQconninfoParse(url, NULL);
    if (!options)
        return rsp_fail(error, RESPITE_ERROR_INVALID,
                        "the ledger's URL has a bad %% escape or an unknown parameter; its form is "
                        "postgresql://USER:PASSWORD@HOST:PORT/DATABASE?NAME=VALUE");
    const char *port = option(options, "port");
    rsp_buffer_printf(name, "postgresql://%s%s%s/%s", option(options, "host"), *port ? ":" : "",
                      port, option(options, "dbname"));
    rsp_buffer_puts(target, url);
    PQconninfoFree(options);
    return RESPITE_OK;
}

respite_code rsp_postgres_fail(const char *message, respite_error *error)
{
    return rsp_fail(error, RESPITE_ERROR_LEDGER, "%.*s", (int)strcspn(message, "\n"), message);
}

/* ---- One thread for each host, because libpq's name lookups cannot be interrupted ---- */

typedef struct host {
    struct rsp_connecting *owner;
    size_t index;
    pthread_t thread;
    bool ended;
    PGconn *connection; /* NULL if memory ran out */
} host;

typedef struct rsp_connecting {
    PQconninfoOption *options;
    pthread_mutex_t mutex;
    pthread_cond_t changed;
    size_t holders; /* the slot, and each thread */
    size_t count, started, ended;
    respite_time next_start;
    host hosts[];
} rsp_connecting;

/* With it locked, which this undoes. */
static void let_go(rsp_connecting *attempt)
{
    bool last = --attempt->holders == 0;
    pthread_mutex_unlock(&attempt->mutex);
    if (!last)
        return;
    for (size_t i = 0; i < attempt->count; i++)
        PQfinish(attempt->hosts[i].connection);
    PQconninfoFree(attempt->options);
    pthread_cond_destroy(&attempt->changed);
    pthread_mutex_destroy(&attempt->mutex);
    free(attempt);
}

/* An item of one of libpq's lists, to free(). A list of one serves every host. */
static char *item_of(const char *list, size_t index)
{
    for (const char *comma; index > 0 && (comma = strchr(list, ',')); index--)
        list = comma + 1;
    return strndup(list, strcspn(list, ","));
}

static PGconn *connect_to(const PQconninfoOption *options, size_t index)
{
    enum { MOST = 96, LISTS = 3, DEFAULTS = 4 };
    /* A later value replaces an earlier one, so the URL may change the defaults. */
    const char *names[MOST] = {"host",
                               "hostaddr",
                               "port",
                               "fallback_application_name",
                               "connect_timeout",
                               "keepalives_idle",
                               "target_session_attrs"};
    const char *values[MOST] = {[LISTS] = "respite", "3", "30", "read-write"};
    char *items[LISTS];
    for (size_t i = 0; i < LISTS; i++)
        values[i] = items[i] = item_of(option(options, names[i]), index);
    size_t count = LISTS + DEFAULTS;
    for (; options->keyword && count < MOST - 2; options++) {
        bool is_list = false;
        for (size_t i = 0; i < LISTS; i++)
            is_list |= strcmp(options->keyword, names[i]) == 0;
        if (options->val && !is_list) {
            names[count] = options->keyword;
            values[count++] = options->val;
        }
    }
    names[count] = "client_encoding";
    values[count] = "UTF8";
    PGconn *connection =
        items[0] && items[1] && items[2] ? PQconnectdbParams(names, values, 0) : NULL;
    for (size_t i = 0; i < LISTS; i++)
        free(items[i]);
    return connection;
}

static void *run_host(void *context)
{
    host *self = context;
    rsp_connecting *attempt = self->owner;
    PGconn *connection = connect_to(attempt->options, self->index);
    pthread_mutex_lock(&attempt->mutex);
    self->connection = connection;
    self->ended = true;
    attempt->ended++;
    attempt->next_start = 0;
    pthread_cond_signal(&attempt->changed);
    let_go(attempt);
    return NULL;
}

static size_t count_items(const char *list)
{
    size_t count = 1;
    for (; *list; list++)
        count += *list == ',';
    return count;
}

static rsp_connecting *new_attempt(const char *url)
{
    PQconninfoOption *options = PQconninfoParse(url, NULL);
    if (!options)
        return NULL;
    const char *addresses = option(options, "hostaddr");
    size_t count = count_items(*addresses ? addresses : option(options, "host"));
    rsp_connecting *attempt = calloc(1, sizeof *attempt + count * sizeof(host));
    if (!attempt) {
        PQconninfoFree(options);
        return NULL;
    }
    *attempt = (rsp_connecting){.options = options, .holders = 1, .count = count};
    pthread_mutex_init(&attempt->mutex, NULL);
    rsp_condition_init(&attempt->changed);
    return attempt;
}

void rsp_postgres_stop_connecting(rsp_sql_slot *slot)
{
    rsp_connecting *attempt = slot->connecting;
    if (!attempt)
        return;
    slot->connecting = NULL;
    pthread_mutex_lock(&attempt->mutex);
    for (size_t i = 0; i < attempt->started; i++) {
        if (attempt->hosts[i].ended)
            pthread_join(attempt->hosts[i].thread, NULL);
        else
            rsp_thread_leave_behind(attempt->hosts[i].thread);
    }
    let_go(attempt);
}

/* ---- Waiting for them. The attempt is locked. ---- */

static host *winner(rsp_connecting *attempt)
{
    for (size_t i = 0; i < attempt->started; i++) {
        if (attempt->hosts[i].ended && PQstatus(attempt->hosts[i].connection) == CONNECTION_OK)
            return &attempt->hosts[i];
    }
    return NULL;
}

static respite_code start_next(rsp_connecting *attempt, respite_error *error)
{
    host *next = &attempt->hosts[attempt->started];
    *next = (host){attempt, attempt->started};
    respite_code code = rsp_thread_start(&next->thread, "ledger-connect", run_host, next, error);
    if (code == RESPITE_OK) {
        attempt->started++;
        attempt->holders++;
        attempt->next_start = respite_now() + HEAD_START;
    }
    return code;
}

/* Until one has connected, or all have failed. */
static respite_code race(rsp_connecting *attempt, respite_time deadline, respite_error *error)
{
    respite_code code = RESPITE_OK;
    while (code == RESPITE_OK && !winner(attempt) && attempt->ended < attempt->count) {
        respite_time next = attempt->started < attempt->count ? attempt->next_start : RESPITE_NEVER;
        if (respite_now() >= next)
            code = start_next(attempt, error);
        else if (respite_now() >= deadline)
            code = rsp_fail(error, RESPITE_ERROR_LEDGER, "no connection was made in time");
        else
            rsp_condition_wait(&attempt->changed, &attempt->mutex, rsp_min(next, deadline));
    }
    return code;
}

/* libpq gives no code for a refused login. One that this misses is taken for an outage. */
static bool was_rejected(const PGconn *connection)
{
    static const char *const signs[] = {"authentication failed", "does not exist", "pg_hba.conf",
                                        "no such database", "invalid"};
    bool rejected = PQconnectionNeedsPassword(connection);
    for (size_t i = 0; i < RSP_COUNT(signs); i++)
        rejected |= strstr(PQerrorMessage(connection), signs[i]) != NULL;
    return rejected;
}

static respite_code explain_failure(rsp_sql_slot *slot, respite_error *error)
{
    const rsp_connecting *attempt = slot->connecting;
    const PGconn *failed = NULL;
    for (size_t i = 0; i < attempt->count && slot->unreachable; i++) {
        if (!(failed = attempt->hosts[i].connection))
            return rsp_fail_memory(error);
        slot->unreachable = !was_rejected(failed);
    }
    return rsp_postgres_fail(PQerrorMessage(failed), error);
}

/* A failure that nobody was waiting for is old news. */
static bool has_failed(rsp_connecting *attempt)
{
    pthread_mutex_lock(&attempt->mutex);
    bool failed = attempt->ended == attempt->count && !winner(attempt);
    pthread_mutex_unlock(&attempt->mutex);
    return failed;
}

respite_code rsp_postgres_connect(rsp_sql_slot *slot, const char *url, respite_time deadline,
                                  PGconn **connection, respite_error *error)
{
    if (slot->connecting && has_failed(slot->connecting))
        rsp_postgres_stop_connecting(slot);
    if (!slot->connecting && !(slot->connecting = new_attempt(url)))
        return rsp_fail_memory(error);
    rsp_connecting *attempt = slot->connecting;
    pthread_mutex_lock(&attempt->mutex);
    respite_code code = race(attempt, deadline, error);
    bool ended = code == RESPITE_OK;
    host *first = ended ? winner(attempt) : NULL;
    slot->unreachable = !first;
    if (first) {
        *connection = first->connection;
        first->connection = NULL;
    } else if (ended) {
        code = explain_failure(slot, error);
    }
    pthread_mutex_unlock(&attempt->mutex);
    if (ended)
        rsp_postgres_stop_connecting(slot);
    return code;
}
