/* How the ledger makes connections of its own to each kind of database. */
#ifndef RSP_LEDGER_SQL_BACKEND_H
#define RSP_LEDGER_SQL_BACKEND_H

#include "ledger/sql/sql.h"

/* More than the ledger has statements, so that a connection keeps them all prepared. */
#define RSP_MAX_STATEMENTS 64

/* A place for one connection. Start from {0}. */
typedef struct rsp_sql_slot {
    rsp_session *session;              /* NULL until it is open */
    struct rsp_connecting *connecting; /* an attempt that has outlasted its step */
    bool unreachable; /* the last attempt failed, and not for a wrong name or password */
} rsp_sql_slot;

typedef struct rsp_backend {
    bool is_server; /* it comes and goes, and takes several writers at once */

    /* Checks a location; appends what open() takes, and a name that is safe to show. */
    respite_code (*locate)(const char *location, rsp_buffer *target, rsp_buffer *name,
                           respite_error *error);

    /* A failure may leave a session, which must be closed. */
    respite_code (*open)(rsp_sql_slot *slot, const char *target, bool create, respite_time deadline,
                         respite_error *error);

    /* Optional: housekeeping after a commit. */
    void (*committed)(rsp_session *session);

    /* Frees a session without waiting, and so rolls back what it had begun. */
    void (*close)(rsp_session *session);
} rsp_backend;

extern const rsp_backend rsp_sqlite_backend, rsp_postgres_backend;

#endif
