/* Converts between the messages of respite/transaction.h and those of src/idempotency. */
#ifndef RSP_LEDGER_TRANSACTION_MESSAGE_H
#define RSP_LEDGER_TRANSACTION_MESSAGE_H

#include "idempotency/store.h"

#include <respite/transaction.h>

/* Makes a view of a request. After a success, the caller free()s `headers`. */
respite_code rsp_view_incoming(const respite_incoming *incoming, rsp_keyed_request *request,
                               rsp_header **headers, respite_error *error);

/* Appends an answer's stored form, or refuses one that could not be replayed. */
respite_code rsp_encode_answer(const respite_answer *answer, rsp_buffer *out, respite_error *error);

/* What a respite_answer of ours points into. Start from {0}. */
typedef struct rsp_answer_memory {
    rsp_answer_hold *stored;
    rsp_rendered_reply rendered;
    rsp_buffer strings; /* each header's name and value, ended by NULs */
    respite_field *fields;
} rsp_answer_memory;

/* Renders a reply into `memory`. If that runs out it returns false, and gives a bare 503. */
bool rsp_answer_of_reply(const rsp_reply *reply, const respite_policy *policy, const char *service,
                         rsp_answer_memory *memory, respite_answer *answer);

void rsp_answer_memory_free(rsp_answer_memory *memory);

#endif
