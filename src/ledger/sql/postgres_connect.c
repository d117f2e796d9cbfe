#include "ledger/sql/postgres_connect.h"

#include "ledger/threads.h"

#include <libpq-fe.h>
#include <stdlib.h>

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

struct rsp_dial {
    pthread_t thread;
    pthread_mutex_t mutex;
    pthread_cond_t changed;
    bool ended, abandoned;
    PGconn *connection;
    char url[];
};

static void free_dial(rsp_dial *dial)
{
    PQfinish(dial->connection);
    pthread_cond_destroy(&dial->changed);
    pthread_mutex_destroy(&dial->mutex);
    free(dial);
}

static void *connect_blocking(void *context)
{
    rsp_dial *dial = context;
    /* What comes before the URL is a default, which the URL may change. */
    const char *const names[] = {"fallback_application_name",
                                 "connect_timeout",
                                 "keepalives_idle",
                                 "target_session_attrs",
                                 "dbname",
                                 "client_encoding",
                                 NULL};
    const char *const values[] = {"respite", "3", "30", "read-write", dial->url, "UTF8", NULL};
    PGconn *connection = PQconnectdbParams(names, values, 1);

    pthread_mutex_lock(&dial->mutex);
    dial->connection = connection;
    dial->ended = true;
    bool abandoned = dial->abandoned;
    pthread_cond_signal(&dial->changed);
    pthread_mutex_unlock(&dial->mutex);
    if (abandoned)
        free_dial(dial);
    return NULL;
}

static respite_code start(rsp_dial **started, const char *url, respite_error *error)
{
    size_t size = strlen(url) + 1;
    rsp_dial *dial = calloc(1, sizeof *dial + size);
    if (!dial)
        return rsp_fail_memory(error);
    memcpy(dial->url, url, size);
    pthread_mutex_init(&dial->mutex, NULL);
    rsp_condition_init(&dial->changed);
    respite_code code =
        rsp_thread_start(&dial->thread, "ledger-connect", connect_blocking, dial, error);
    if (code == RESPITE_OK)
        *started = dial;
    else
        free_dial(dial);
    return code;
}

static bool ends_by(rsp_dial *dial, respite_time deadline)
{
    pthread_mutex_lock(&dial->mutex);
    while (!dial->ended && rsp_condition_wait(&dial->changed, &dial->mutex, deadline))
        continue;
    bool ended = dial->ended;
    pthread_mutex_unlock(&dial->mutex);
    return ended;
}

void rsp_dial_abandon(rsp_dial **dial)
{
    rsp_dial *leaving = *dial;
    if (!leaving)
        return;
    *dial = NULL;
    pthread_t thread = leaving->thread;
    pthread_mutex_lock(&leaving->mutex);
    bool ended = leaving->ended;
    leaving->abandoned = true;
    pthread_mutex_unlock(&leaving->mutex);
    if (ended) {
        pthread_join(thread, NULL);
        free_dial(leaving);
    } else {
        rsp_thread_leave_behind(thread);
    }
}

respite_code rsp_dial_wait(rsp_dial **dial, const char *url, respite_time deadline,
                           PGconn **connection, respite_error *error)
{
    /* A failure that nobody was waiting for is old news. */
    if (*dial && ends_by(*dial, 0) && PQstatus((*dial)->connection) != CONNECTION_OK)
        rsp_dial_abandon(dial);
    respite_code code = *dial ? RESPITE_OK : start(dial, url, error);
    if (!*dial)
        return code;
    if (!ends_by(*dial, deadline))
        return rsp_fail(error, RESPITE_ERROR_LEDGER, "no connection was made in time");

    if (PQstatus((*dial)->connection) == CONNECTION_OK) {
        *connection = (*dial)->connection;
        (*dial)->connection = NULL;
    } else {
        code = (*dial)->connection ? rsp_postgres_fail(PQerrorMessage((*dial)->connection), error)
                                   : rsp_fail_memory(error);
    }
    rsp_dial_abandon(dial);
    return code;
}
