/* Hashing and JSON for idempotency/record.h, from libcrypto and Jansson. */
#ifndef RSP_LEDGER_TOOLS_H
#define RSP_LEDGER_TOOLS_H

#include "idempotency/record.h"

extern const rsp_record_tools rsp_ledger_tools;

#endif
