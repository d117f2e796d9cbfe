/* A small application on a connection of its own, to either database. Its work is a row. */
#ifndef TESTS_PAYMENTS_APPLICATION_H
#define TESTS_PAYMENTS_APPLICATION_H

#include <respite/transaction.h>

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>
#include <libpq-fe.h>
#include <sqlite3.h>

extern const char *location;

typedef struct application {
    sqlite3 *sqlite; /* one of these two */
    PGconn *postgres;
    respite_keys *keys;
    respite_answer answer;
    respite_error error;
} application;

bool on_postgres(void);

/* The first makes no keys. The second returns whether it could. */
application app_connect(void);
bool app_make_keys(application *app, const char *service, const char *settings);
application app_open(const char *settings);
void app_close(application *app);

bool app_try(application *app, const char *sql);
long app_number(application *app, const char *sql);
bool app_begin(application *app);

/* A POST of `body` with this key, or with none if it is NULL. */
bool app_claim(application *app, const char *key, const char *body);
bool app_work(application *app);
bool app_store(application *app);

/* The whole of a request, as the header's example has it. Returns the status that it would send. */
int app_serve(application *app, const char *key, const char *body);

long app_effects(application *app);
const char *app_header(const application *app, const char *name);

/* Leaves the database with no ledger, and no effects. A cmocka setup function. */
int wipe(void **state);

int run_fault_tests(void);

#endif
