/* Rounds that mark lapsed leases and purge. They also show whether the ledger is up. */
#ifndef RSP_LEDGER_SERVICE_MAINTENANCE_H
#define RSP_LEDGER_SERVICE_MAINTENANCE_H

#include "ledger/service/background.h"

#define RSP_LONGEST_ROUND RESPITE_SECOND

typedef struct rsp_maintenance {
    rsp_background job;
    respite_time interval;
} rsp_maintenance;

/* Once `job` has been initialised. */
respite_code rsp_maintenance_start(rsp_maintenance *maintenance, respite_error *error);

void rsp_maintenance_set_interval(rsp_maintenance *maintenance, respite_time interval);

#endif
