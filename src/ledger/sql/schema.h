/* The ledger's tables, and the version of their format. schema.c describes them. */
#ifndef RSP_LEDGER_SQL_SCHEMA_H
#define RSP_LEDGER_SQL_SCHEMA_H

#include "ledger/sql/sql.h"

#define RSP_LEDGER_FORMAT 1

typedef enum rsp_schema_mode {
    RSP_SCHEMA_CHECK,   /* change nothing */
    RSP_SCHEMA_UPGRADE, /* take the steps that a ledger lacks */
    RSP_SCHEMA_CREATE   /* and make one if there is none */
} rsp_schema_mode;

/*
 * Checks that the tables are of a format that this release knows. It changes them in a transaction
 * of its own, which others may be trying too. No transaction may be open, and none is left open.
 */
respite_code rsp_schema_ensure(rsp_session *session, rsp_schema_mode mode, respite_error *error);

/*
 * Gives an older ledger the indexes that make its unknown records cheap to watch. That reads the
 * whole table, and nothing but speed depends on it. No transaction may be open.
 */
respite_code rsp_schema_add_indexes(rsp_session *session, respite_error *error);

#endif
