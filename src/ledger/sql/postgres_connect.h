/* Reading a PostgreSQL URL, and connecting to it within a deadline. */
#ifndef RSP_LEDGER_SQL_POSTGRES_CONNECT_H
#define RSP_LEDGER_SQL_POSTGRES_CONNECT_H

#include "base/buffer.h"

struct pg_conn;

/* Checks a URL, and appends it to `target`, and to `name` without password or parameters. */
respite_code rsp_postgres_locate(const char *url, rsp_buffer *target, rsp_buffer *name,
                                 respite_error *error);

/* An attempt to connect. It has a thread, because libpq's name lookups cannot be interrupted. */
typedef struct rsp_dial rsp_dial;

/*
 * Waits for the attempt in `*dial`, or for a new one. If the deadline comes first the attempt stays
 * there for the next call, so a slow server is reached in the end, and threads do not pile up.
 */
respite_code rsp_dial_wait(rsp_dial **dial, const char *url, respite_time deadline,
                           struct pg_conn **connection, respite_error *error);

/* Leaves an attempt to end by itself. Accepts NULL in `*dial`, and leaves NULL there. */
void rsp_dial_abandon(rsp_dial **dial);

/* Fails with the first line of a message of libpq's. */
respite_code rsp_postgres_fail(const char *message, respite_error *error);

#endif
