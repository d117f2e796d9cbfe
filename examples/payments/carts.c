/* Carts: two ways to make a write safe to repeat with no key at all. */
#include "exchange.h"

#include <stdio.h>

#define COLUMNS "item, quantity, version"
#define MOST_OF_AN_ITEM 1000000

/* Answers with an item, and with its version as the ETag. Takes over `item`. */
static bool respond_item(exchange *ex, json_t *item)
{
    char tag[32];
    snprintf(tag, sizeof tag, "\"%" JSON_INTEGER_FORMAT "\"",
             json_integer_value(json_object_get(item, "version")));
    bool exists = json_is_object(item);
    return respond_json(ex, item) && (!exists || respond_header(ex, "ETag", tag));
}

/* Runs an UPDATE of item $2 in cart $1 by the value $3, which holds only if the ETag is $4. */
static bool update_if_match(database *db, exchange *ex, const char *sql, const char *value)
{
    const char *tag = request_header(ex, "If-Match");
    if (!tag)
        return respond_problem(ex, 428, "no_version", "Send the item's ETag in If-Match.");
    json_t *text = json_string(tag); /* NULL unless it is UTF-8, which PostgreSQL insists on */
    json_t *item =
        text ? db_row(db, sql, PARAMETERS(ex->ids[0], ex->ids[1], value, tag)) : json_null();
    json_decref(text);
    if (json_is_null(item))
        return respond_problem(ex, 412, "stale", "The item is not at that version. Read it again.");
    return respond_item(ex, item);
}

#define IF_MATCH                                                                                   \
    " WHERE cart = $1 AND item = $2 AND $4 IN ('*', '\"' || version || '\"') RETURNING " COLUMNS

/* Say what the state should be, not how to change it: "make it 2" twice is still 2. */
bool set_item(database *db, exchange *ex)
{
    char quantity[24];
    if (!body_integer(ex, "quantity", 0, MOST_OF_AN_ITEM, quantity))
        return respond_problem(ex, 400, "invalid", "Send JSON with quantity (0 to 1000000).");
    if (request_header(ex, "If-Match"))
        return update_if_match(
            db, ex, "UPDATE cart_items SET quantity = $3, version = version + 1" IF_MATCH,
            quantity);
    return respond_item(ex,
                        db_row(db,
                               "INSERT INTO cart_items AS old VALUES ($1, $2, $3, 1)"
                               " ON CONFLICT (cart, item) DO UPDATE SET quantity = $3, version ="
                               " old.version + CASE WHEN old.quantity = $3 THEN 0 ELSE 1 END"
                               " RETURNING " COLUMNS,
                               PARAMETERS(ex->ids[0], ex->ids[1], quantity)));
}

/* "Add 1" is not safe to repeat, but "add 1 to version 7" is: the repeat gets a 412. */
bool add_to_item(database *db, exchange *ex)
{
    char more[24];
    if (!body_integer(ex, "add", 1, MOST_OF_AN_ITEM, more))
        return respond_problem(ex, 400, "invalid", "Send JSON with add (1 to 1000000).");
    return update_if_match(
        db, ex, "UPDATE cart_items SET quantity = quantity + $3, version = version + 1" IF_MATCH,
        more);
}

bool get_item(database *db, exchange *ex)
{
    return respond_item(
        ex, db_row(db, "SELECT " COLUMNS " FROM cart_items WHERE cart = $1 AND item = $2",
                   PARAMETERS(ex->ids[0], ex->ids[1])));
}

bool get_cart(database *db, exchange *ex)
{
    return respond_json(
        ex, db_rows(db, "SELECT " COLUMNS " FROM cart_items WHERE cart = $1 ORDER BY item",
                    PARAMETERS(ex->ids[0])));
}
