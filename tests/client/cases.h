/* The C side of the client's tests. pytest starts the servers, and checks what reached them. */
#ifndef TESTS_CLIENT_CASES_H
#define TESTS_CLIENT_CASES_H

#include <respite/curl.h>

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

#include <string.h>

#define MS RESPITE_MILLISECOND

/* cmocka 1 and 2 have no name for this in common. */
#define assert_between(value, least, most) assert_true((value) >= (least) && (value) <= (most))

/* The arguments after the case's name: a URL, and whatever else it needs. */
extern char **arguments;
#define URL (arguments[0])

/* Each list ends in an empty entry. */
extern const struct CMUnitTest perform_cases[], pool_cases[], handle_cases[], memory_cases[],
    script_cases[];

/* No timeout fires unless `settings` set it, and sleeps are short. Or @FILE, for its `api`. */
respite_dependency *open_patient(const char *settings);

/* Checks how the call ends, and returns its status. */
int expect(respite_dependency *dependency, respite_request request, respite_outcome outcome,
           respite_reason reason);

void expect_success(respite_dependency *dependency, respite_request request);

respite_request post(void);

#endif
