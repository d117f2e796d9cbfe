/* What the public handle holds. */
#ifndef RSP_LEDGER_LEDGER_H
#define RSP_LEDGER_LEDGER_H

#include "ledger/batcher.h"

#include <respite/ledger.h>

struct respite_ledger {
    const rsp_store *store; /* first, for rsp_store_of() */
    rsp_database *database;
    rsp_batcher *batcher;
    respite_time timeout;
    respite_ledger *next; /* among those that are open */
};

extern const rsp_store rsp_ledger_store;

#endif
