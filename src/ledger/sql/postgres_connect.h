/* Reading a PostgreSQL URL, and connecting to it within a deadline. */
#ifndef RSP_LEDGER_SQL_POSTGRES_CONNECT_H
#define RSP_LEDGER_SQL_POSTGRES_CONNECT_H

#include "ledger/sql/backend.h"

struct pg_conn;

/* Checks a URL, and appends it to `target`, and to `name` without password or parameters. */
respite_code rsp_postgres_locate(const char *url, rsp_buffer *target, rsp_buffer *name,
                                 respite_error *error);

/*
 * Waits for the slot's attempt to connect, or for a new one. If the deadline comes first the
 * attempt stays there for the next call, so a slow server is reached in the end, and threads do not
 * pile up. Of several hosts, one that hangs delays the next only briefly.
 */
respite_code rsp_postgres_connect(rsp_sql_slot *slot, const char *url, respite_time deadline,
                                  struct pg_conn **connection, respite_error *error);

/* Leaves the slot's attempt, if it has one, to end by itself. */
void rsp_postgres_stop_connecting(rsp_sql_slot *slot);

/* Fails with the first line of a message of libpq's. */
respite_code rsp_postgres_fail(const char *message, respite_error *error);

#endif
