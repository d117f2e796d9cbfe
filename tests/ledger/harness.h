/* A ledger for each test, and short ways to use it. */
#ifndef TESTS_LEDGER_HARNESS_H
#define TESTS_LEDGER_HARNESS_H

#include "ledger/maintenance.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

#define PATIENCE (30 * RESPITE_SECOND)

/* From the command line. */
extern const char *location;

typedef struct fixture {
    respite_ledger *ledger; /* empty at first */
    respite_policy *policy; /* with timeouts that a busy machine does not reach */
} fixture;

int open_fixture(void **state);
int close_fixture(void **state);
#define LEDGER_TEST(name) cmocka_unit_test_setup_teardown(name, open_fixture, close_fixture)

void set(const fixture *at, const char *name, const char *value);

/* Runs one statement, which must be a literal, on the ledger's own connection. */
void run_sql(const fixture *at, const char *sql);

/* These assert nothing, so any thread may use them. The dependency is "pay". */
rsp_admission admit(const fixture *at, const char *key, const char *body);
rsp_admission admit_unless(const fixture *at, const char *key,
                           const rsp_interruption *interruption);
respite_code answer(const fixture *at, rsp_claim *claim, int status, rsp_text body);
respite_code end_claim(const fixture *at, rsp_claim *claim, rsp_claim_ending ending);

/* Claims a key that must be free. */
rsp_claim *must_claim(const fixture *at, const char *key);

/* Leaves a key unknown, with no answer. */
void lose(const fixture *at, const char *key);

/* What a request for a key that must not be free would get. */
int status_for(const fixture *at, const char *key);

int64_t count_records(const fixture *at, const respite_record_filter *filter);

#endif
