/* The ledger's tables, and the version of their format. schema.c describes them. */
#ifndef RSP_LEDGER_SQL_SCHEMA_H
#define RSP_LEDGER_SQL_SCHEMA_H

#include "ledger/sql/sql.h"

#define RSP_LEDGER_FORMAT 1

/*
 * Checks that the tables are of a format that this release knows. If they are missing it fails,
 * or with `create` makes them in a transaction of its own, which others may be trying too. No
 * transaction may be open, and none is left open.
 */
respite_code rsp_schema_ensure(rsp_session *session, bool create, respite_error *error);

#endif
