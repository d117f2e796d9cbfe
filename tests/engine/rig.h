/* What the engine's tests share: a dependency in virtual time, and short ways to drive it. */
#ifndef TESTS_RIG_H
#define TESTS_RIG_H

#include "base/units.h"
#include "engine/driver.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>

#include <cmocka.h>

#define MS RESPITE_MILLISECOND
#define SECOND RESPITE_SECOND
#define READ (RESPITE_REPEATABLE | RESPITE_READ_ONLY)

#define RIG_TEST(name) cmocka_unit_test_teardown(name, rig_close)

extern respite_dependency *dependency;
extern respite_time now;

/* Opens `dependency`, seeded, in place of any other. */
void rig_open(const char *settings);
int rig_close(void **state);

/* Gives it a new policy: the defaults, changed by `settings`. */
void reconfigure(const char *settings);

/* Polls, and insists on that action. */
respite_step expect(respite_call *call, respite_action action);

/* Begins a call, and insists that its first attempt starts. */
respite_step begin_attempt(respite_call *call, unsigned flags);

void finish(respite_call *call, unsigned lane, respite_result result);
void time_out(respite_call *call);

/* Moves the clock to the end of the call's sleep, and insists that its retry starts. */
void sleep_and_retry(respite_call *call);

/* A whole repeatable call whose attempts all end so. Time stands still: set backoff.base=0s. */
respite_reason play(respite_result result);

void assert_stopped(respite_call *call, respite_outcome outcome, respite_reason reason);

static inline rsp_dependency_status status(void)
{
    return rsp_dependency_status_at(dependency, now);
}

#endif
