/* What each action of `respite ledger` does, once its arguments are understood. */
#ifndef CLI_LEDGER_ACTIONS_H
#define CLI_LEDGER_ACTIONS_H

#include "config/config.h"

#include <respite/ledger.h>

typedef struct cli_ledger_job {
    respite_ledger *ledger;
    const respite_config *config;   /* or NULL */
    const respite_policy *settings; /* those given as flags */
    respite_record_filter filter;   /* all but the scope */
    const char *scope;              /* a prefix of one, or a tenant's header value; or NULL */
    bool json;
    bool applied;
    const char *why; /* or NULL */
} cli_ledger_job;

/* Each returns the exit status. */
int cli_ledger_list(const cli_ledger_job *job);
int cli_ledger_show(const cli_ledger_job *job);
int cli_ledger_resolve(const cli_ledger_job *job);
int cli_ledger_reconcile(const cli_ledger_job *job);
int cli_ledger_purge(const cli_ledger_job *job);

#endif
