/* The C API's way to write several settings: name=value name="value" ... */
#ifndef RSP_POLICY_ASSIGNMENT_H
#define RSP_POLICY_ASSIGNMENT_H

#include "base/error.h"
#include "base/text.h"

typedef struct rsp_assignment {
    char name[64];
    rsp_text value;
} rsp_assignment;

/*
 * Takes one off the front of `rest`, which starts with no space. A value without quotes runs up to
 * the next "name=", so that "1.5 s" and "GET, PUT" need none.
 */
respite_code rsp_assignment_take(rsp_text *rest, rsp_assignment *assignment, respite_error *error);

#endif
