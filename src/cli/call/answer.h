/* Writes an answer's headers and body where the flags say. */
#ifndef CLI_CALL_ANSWER_H
#define CLI_CALL_ANSWER_H

#include "cli/call/output.h"
#include "cli/call/plan.h"

/* Start with the first two members, and the rest zero. */
typedef struct cli_call_answer {
    const cli_arguments *arguments;
    cli_output *dump; /* -D's, which may be closed */
    cli_output output;
    int64_t held; /* under -C, the bytes that need not be fetched */
    int64_t received;
    bool has_begun;
    respite_error error; /* why a function below returned false */
} cli_call_answer;

/* `stop` ends a long write once it is not 0. */
bool cli_call_answer_open(cli_call_answer *answer, const cli_call_plan *plan,
                          const cli_call_target *target, const volatile sig_atomic_t *stop);

/* For the client's `sink` and `rewind`. */
bool cli_call_answer_write(cli_call_answer *answer, const respite_response *response,
                           const void *data, size_t size);
bool cli_call_answer_can_rewind(const cli_call_answer *answer);
bool cli_call_answer_rewind(cli_call_answer *answer);

/* At the call's end, shows what has been held back, if it is wanted. */
bool cli_call_answer_commit(cli_call_answer *answer, const respite_response *response);

void cli_call_answer_close(cli_call_answer *answer);

#endif
