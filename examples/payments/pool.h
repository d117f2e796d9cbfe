/* A few database connections, shared by all requests and never used past a request's deadline. */
#ifndef PAYMENTS_POOL_H
#define PAYMENTS_POOL_H

#include "database.h"

typedef struct pool pool;

/* `location` is borrowed. Nothing connects yet. Returns NULL on failure. */
pool *pool_new(const char *location, respite_error *error);
void pool_free(pool *self);

/* Returns whether it did its job. A transaction that it leaves open is rolled back. */
typedef bool pool_work(database *db, void *context);

/*
 * Lends `work` a connection, and returns a little before `callers_deadline` at the latest. Gives
 * RESPITE_REASON_OK, or why the work was not done; a database's complaint goes to stderr.
 */
respite_reason pool_use(pool *self, respite_time callers_deadline, pool_work *work, void *context);

#endif
