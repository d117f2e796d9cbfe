#include "engine/rig.h"

respite_dependency *dependency;
respite_time now;

void rig_open(const char *settings)
{
    respite_error error = {0};
    respite_close(dependency);
    dependency = respite_open("test", settings, &error);
    assert_string_equal(error.message, "");
    respite_seed(dependency, 1);
    now = 1000 * SECOND;
}

int rig_close(void **state)
{
    (void)state;
    respite_close(dependency);
    dependency = NULL;
    return 0;
}

void reconfigure(const char *settings)
{
    respite_policy *policy = respite_policy_new(settings, NULL);
    assert_int_equal(respite_reconfigure(dependency, policy, NULL), RESPITE_OK);
    respite_policy_free(policy);
}

respite_step expect(respite_call *call, respite_action action)
{
    respite_step step = respite_poll(call, now);
    assert_int_equal(step.action, action);
    return step;
}

respite_step begin_attempt(respite_call *call, unsigned flags)
{
    respite_begin_at(call, dependency, flags, now);
    return expect(call, RESPITE_ACTION_ATTEMPT);
}

void finish(respite_call *call, unsigned lane, respite_result result)
{
    respite_ending ending = respite_ending_of(result);
    respite_finish(call, lane, &ending, now);
}

void time_out(respite_call *call)
{
    respite_ending ending = respite_ending_of(RESPITE_LOST);
    ending.facts |= RESPITE_FACT_TIMED_OUT;
    now = respite_attempt_deadline(call, 0);
    respite_finish(call, 0, &ending, now);
}

void sleep_and_retry(respite_call *call)
{
    now = expect(call, RESPITE_ACTION_SLEEP).until;
    expect(call, RESPITE_ACTION_ATTEMPT);
}

respite_reason play(respite_result result)
{
    respite_call call;
    respite_begin_at(&call, dependency, RESPITE_REPEATABLE, now);
    while (respite_poll(&call, now).action == RESPITE_ACTION_ATTEMPT)
        finish(&call, 0, result);
    expect(&call, RESPITE_ACTION_STOP);
    return respite_call_reason(&call);
}

void assert_stopped(respite_call *call, respite_outcome outcome, respite_reason reason)
{
    expect(call, RESPITE_ACTION_STOP);
    assert_string_equal(respite_reason_name(respite_call_reason(call)),
                        respite_reason_name(reason));
    assert_string_equal(respite_outcome_name(respite_end(call)), respite_outcome_name(outcome));
}
