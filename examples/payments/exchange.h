/* One request and its answer, as a handler sees them. */
#ifndef PAYMENTS_EXCHANGE_H
#define PAYMENTS_EXCHANGE_H

#include "database.h"
#include "faults.h"

#define MAX_IDS 2

typedef struct exchange {
    respite_incoming request;
    const char *ids[MAX_IDS];      /* what each * of its route stood for, decoded */
    json_t *body;                  /* NULL unless the request's body is JSON */
    faults *faults;                /* only for the demo and the tests */
    struct MHD_Response *response; /* the answer so far */
    unsigned status;
} exchange;

/* Returns false if the database failed or time ran out, and the caller then gets a 503. */
typedef bool handler(database *db, exchange *ex);

handler create_charge, list_charges, find_charge;  /* charges.c */
handler set_item, add_to_item, get_item, get_cart; /* carts.c */
handler upsert_customer;                           /* customers.c */

/* A request header's first value, or NULL. */
const char *request_header(const exchange *ex, const char *name);

/* A member of the body: a string of 1 to 255 bytes, or NULL; an integer in range, as SQL text. */
const char *body_text(const exchange *ex, const char *name);
bool body_integer(const exchange *ex, const char *name, int64_t least, int64_t most, char text[24]);

/* Each copies what it is given, replaces any earlier answer, and returns whether it could. */
bool respond(exchange *ex, const respite_answer *answer);
bool respond_problem(exchange *ex, int status, const char *reason, const char *detail);

/* Takes over `value`, which may be NULL after a failure. JSON's null becomes a 404. */
bool respond_json(exchange *ex, json_t *value);

bool respond_header(exchange *ex, const char *name, const char *value);

#endif
