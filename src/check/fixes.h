/* Values that clear a finding, and that the settings table accepts. */
#ifndef CHECK_FIXES_H
#define CHECK_FIXES_H

#include "check/check.h"

/* The value that every source of settings reads as a list with no items. */
#define CHECK_EMPTY_LIST "none"

void check_suggest(check_finding *finding, const char *setting, const char *value);
void check_suggest_count(check_finding *finding, const char *setting, int64_t count);

/* A round duration about a tenth under `limit`; or 0 if no timeout can be that short. */
respite_time check_duration_under(respite_time limit);

/* Suggests that duration for `setting`, if there is one. */
void check_suggest_under(check_finding *finding, const char *setting, respite_time limit);

/* Suggests `duration`, unless the setting cannot be that long. Returns whether it did. */
bool check_suggest_duration(check_finding *finding, const char *setting, respite_time duration);

/* Suggests what makes every attempt and sleep fit in a total of `total`. */
void check_suggest_fit(check_finding *finding, const respite_policy *policy, respite_time total);

/* Appends the changes as the end of a finding's message. */
void check_show_changes(const check_finding *finding, rsp_buffer *out);

#endif
