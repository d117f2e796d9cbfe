/* One setting's value: reading it from text, copying, showing and freeing it, by its type. */
#ifndef RSP_POLICY_VALUE_H
#define RSP_POLICY_VALUE_H

#include "policy/settings.h"

/* Any member of a policy fits in this. */
typedef union rsp_setting_value {
    rsp_statuses statuses; /* the largest comes first, so that {0} clears it all */
    int64_t number;
    bool on;
    int choice;
    rsp_hedge hedge;
    rsp_rate rate;
    char *string;
    rsp_list list;
} rsp_setting_value;

/* Reads a value in which a list is joined by commas. On failure there is nothing to free. */
respite_code rsp_value_parse(const rsp_setting *setting, rsp_text text, rsp_setting_value *value,
                             respite_error *error);

/* Adds one item to a list's value. On failure it is as it was. */
respite_code rsp_value_add_item(const rsp_setting *setting, rsp_text item, rsp_setting_value *value,
                                respite_error *error);

/* The value that a policy holds. Its strings are still the policy's. */
rsp_setting_value rsp_value_in(const respite_policy *policy, const rsp_setting *setting);

/* Puts a value in without freeing the old one, for a policy that only borrows. */
void rsp_value_lend(respite_policy *policy, const rsp_setting *setting,
                    const rsp_setting_value *value);

/* Frees the policy's value, and moves this one in. */
void rsp_value_store(respite_policy *policy, const rsp_setting *setting,
                     const rsp_setting_value *value);

/* Gives `value` strings of its own. On failure there is nothing to free. */
bool rsp_value_duplicate(const rsp_setting *setting, rsp_setting_value *value);

bool rsp_value_equal(const rsp_setting *setting, const rsp_setting_value *a,
                     const rsp_setting_value *b);

void rsp_value_free(const rsp_setting *setting, rsp_setting_value *value);

#endif
