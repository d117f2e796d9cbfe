/*
 * Charges. Making one is not safe to repeat, so it takes an Idempotency-Key: the claim on the key,
 * the charge and the answer are one transaction. Start reading here.
 */
#include "exchange.h"

#include <respite/http.h>

#include <stdlib.h>
#include <string.h>

#define COLUMNS "id, amount, currency, order_id"
#define LARGEST_AMOUNT 99999999999

typedef struct charge {
    char amount[24];
    const char *currency, *order_id;
} charge;

static bool read_charge(const exchange *ex, charge *wanted)
{
    wanted->currency = body_text(ex, "currency");
    wanted->order_id = body_text(ex, "order_id");
    return body_integer(ex, "amount", 1, LARGEST_AMOUNT, wanted->amount) && wanted->order_id &&
           wanted->currency && strlen(wanted->currency) == 3;
}

/* Returns the new charge as JSON, to free(); or NULL. */
static char *insert_charge(database *db, const charge *wanted)
{
    char id[RESPITE_KEY_SIZE];
    if (respite_new_key(id, &db->error) != RESPITE_OK)
        return NULL;
    json_t *row = db_row(db, "INSERT INTO charges VALUES ($1, $2, $3, $4) RETURNING " COLUMNS,
                         PARAMETERS(id, wanted->amount, wanted->currency, wanted->order_id));
    char *body = json_dumps(row, 0);
    json_decref(row);
    return body;
}

/* Any return before the commit rolls everything back, and leaves the key free for a retry. */
bool create_charge(database *db, exchange *ex)
{
    bool keyed = !ex->faults->ignore_keys;
    if (fault_before_charge(ex->faults, db->deadline))
        return respond_problem(ex, 503, "injected", "--refuse-every turned this charge away.");
    if (!db_begin(db))
        return false;

    respite_answer answer;
    if (keyed && !respite_claim(db->keys, &ex->request, &answer, &db->error))
        return db->error.code == RESPITE_OK && respond(ex, &answer); /* a replay, or a 4xx */

    charge wanted;
    if (!read_charge(ex, &wanted))
        return respond_problem(ex, 400, "invalid",
                               "Send JSON with amount (a positive integer), currency (three "
                               "letters) and order_id (a string).");
    char *body = insert_charge(db, &wanted);
    if (!body)
        return false;

    respite_field type = {"Content-Type", "application/json"};
    answer = (respite_answer){201, &type, 1, body, strlen(body)};
    bool committed =
        (!keyed || respite_store(db->keys, &answer, &db->error) == RESPITE_OK) && db_commit(db);
    if (committed)
        fault_after_commit(ex->faults);
    bool answered = committed && respond(ex, &answer);
    free(body);
    return answered;
}

bool list_charges(database *db, exchange *ex)
{
    return respond_json(ex, db_rows(db, "SELECT " COLUMNS " FROM charges ORDER BY order_id", NULL));
}

/* The status endpoint. It must be a 404, never an empty 200, when there is no such charge. */
bool find_charge(database *db, exchange *ex)
{
    return respond_json(ex,
                        db_row(db, "SELECT " COLUMNS " FROM charges WHERE order_id = $1 LIMIT 1",
                               PARAMETERS(ex->ids[0])));
}
