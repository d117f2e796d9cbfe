/* Customers: where the data has a key of its own, an upsert on it makes a repeat harmless. */
#include "exchange.h"

#include <respite/http.h>

bool upsert_customer(database *db, exchange *ex)
{
    const char *email = body_text(ex, "email");
    const char *name = body_text(ex, "name");
    if (!email || !name)
        return respond_problem(ex, 400, "invalid", "Send JSON with email and name (strings).");
    char id[RESPITE_KEY_SIZE]; /* used only if the customer is new */
    return respite_new_key(id, &db->error) == RESPITE_OK &&
           respond_json(ex, db_row(db,
                                   "INSERT INTO customers VALUES ($1, $2, $3) ON CONFLICT (email)"
                                   " DO UPDATE SET name = $3 RETURNING id, email, name",
                                   PARAMETERS(email, id, name)));
}
