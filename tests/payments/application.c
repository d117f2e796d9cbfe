/* A small application on a connection of its own, to either database. Its work is a row. */
#include "application.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

const char *location;

bool on_postgres(void)
{
    return strstr(location, "postgresql://") == location;
}

application app_connect(void)
{
    application app = {0};
    if (on_postgres()) {
        app.postgres = PQconnectdb(location);
        assert_true(app_try(&app, "SET client_min_messages = error"));
    } else {
        assert_int_equal(sqlite3_open(location, &app.sqlite), SQLITE_OK);
        assert_true(app_try(&app, "PRAGMA busy_timeout = 30000; PRAGMA synchronous = OFF"));
    }
    return app;
}

bool app_make_keys(application *app, const char *service, const char *settings)
{
    respite_policy *policy = settings ? respite_policy_new(settings, NULL) : NULL;
    assert_true(policy || !settings);
    app->keys = app->postgres ? respite_keys_postgres(app->postgres, service, policy, &app->error)
                              : respite_keys_sqlite(app->sqlite, service, policy, &app->error);
    respite_policy_free(policy);
    return app->keys != NULL;
}

application app_open(const char *settings)
{
    application app = app_connect();
    if (!app_make_keys(&app, "shop", settings))
        fail_msg("%s", app.error.message);
    return app;
}

void app_close(application *app)
{
    respite_keys_free(app->keys);
    PQfinish(app->postgres);
    assert_int_equal(sqlite3_close(app->sqlite), SQLITE_OK); /* so no statement was left on it */
    *app = (application){0};
}

bool app_try(application *app, const char *sql)
{
    if (app->sqlite)
        return sqlite3_exec(app->sqlite, sql, NULL, NULL, NULL) == SQLITE_OK;
    PGresult *result = PQexec(app->postgres, sql);
    ExecStatusType status = PQresultStatus(result);
    PQclear(result);
    return status == PGRES_COMMAND_OK || status == PGRES_TUPLES_OK;
}

static int read_number(void *number, int count, char **values, char **names)
{
    (void)count, (void)names;
    *(long *)number = strtol(values[0], NULL, 10);
    return 0;
}

long app_number(application *app, const char *sql)
{
    long number = -1;
    if (app->sqlite) {
        assert_int_equal(sqlite3_exec(app->sqlite, sql, read_number, &number, NULL), SQLITE_OK);
        return number;
    }
    PGresult *result = PQexec(app->postgres, sql);
    assert_int_equal(PQntuples(result), 1);
    number = strtol(PQgetvalue(result, 0, 0), NULL, 10);
    PQclear(result);
    return number;
}

bool app_begin(application *app)
{
    return app_try(app, app->sqlite ? "BEGIN IMMEDIATE" : "BEGIN");
}

bool app_claim(application *app, const char *key, const char *body)
{
    respite_field header = {"Idempotency-Key", key};
    respite_incoming request = {"POST", "/charges", &header, key ? 1 : 0, body, strlen(body)};
    return respite_claim(app->keys, &request, &app->answer, &app->error);
}

bool app_work(application *app)
{
    return app_try(app, "INSERT INTO effects VALUES (1)");
}

bool app_store(application *app)
{
    static const char receipt[20000] = "receipt"; /* longer than a page of either database */
    respite_field header = {"Location", "/charges/1"};
    respite_answer answer = {201, &header, 1, receipt, sizeof receipt};
    return respite_store(app->keys, &answer, &app->error) == RESPITE_OK;
}

int app_serve(application *app, const char *key, const char *body)
{
    int status = 503;
    if (!app_begin(app))
        return status;
    if (!app_claim(app, key, body))
        status = app->answer.status;
    else if (app_work(app) && app_store(app) && app_try(app, "COMMIT"))
        return 201;
    app_try(app, "ROLLBACK");
    return status;
}

long app_effects(application *app)
{
    return app_number(app, "SELECT count(*) FROM effects");
}

const char *app_header(const application *app, const char *name)
{
    for (size_t i = 0; i < app->answer.header_count; i++)
        if (strcmp(app->answer.headers[i].name, name) == 0)
            return app->answer.headers[i].value;
    return "(absent)";
}

int wipe(void **state)
{
    (void)state;
    static const char *const suffixes[] = {"", "-wal", "-shm"};
    for (size_t i = 0; i < 3 && !on_postgres(); i++) {
        char path[4096];
        snprintf(path, sizeof path, "%s%s", location, suffixes[i]);
        unlink(path);
    }
    application app = app_connect();
    assert_true(app_try(&app, app.sqlite ? "PRAGMA journal_mode = WAL"
                                         : "DROP SCHEMA public CASCADE; CREATE SCHEMA public"));
    assert_true(app_try(&app, "CREATE TABLE effects (n INTEGER)"));
    app_close(&app);
    return 0;
}
