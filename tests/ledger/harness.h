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

typedef struct desk {
    respite_ledger *ledger; /* empty at first */
    respite_policy *policy; /* with timeouts that a busy machine does not reach */
} desk;

int open_desk(void **state);
int close_desk(void **state);
#define LEDGER_TEST(name) cmocka_unit_test_setup_teardown(name, open_desk, close_desk)

void set(const desk *at, const char *name, const char *value);

/* Runs one statement, which must be a literal, on the ledger's own connection. */
void run_sql(const desk *at, const char *sql);

/* These assert nothing, so any thread may use them. The dependency is "pay". */
rsp_admission admit(const desk *at, const char *key, const char *body);
rsp_admission admit_unless(const desk *at, const char *key, const rsp_interruption *interruption);
respite_code answer(const desk *at, rsp_claim *claim, int status, rsp_text body);
respite_code end_claim(const desk *at, rsp_claim *claim, rsp_claim_ending ending);

/* Claims a key that must be free. */
rsp_claim *must_claim(const desk *at, const char *key);

/* Leaves a key unknown, with no answer. */
void lose(const desk *at, const char *key);

/* What a request for a key that must not be free would get. */
int status_for(const desk *at, const char *key);

int64_t count_records(const desk *at, const respite_record_filter *filter);

#endif
