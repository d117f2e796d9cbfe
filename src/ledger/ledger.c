/* Opening and closing a ledger, and carrying it across fork(). */
#include "ledger/ledger.h"

#include "base/units.h"

#include <pthread.h>

#define DEFAULT_TIMEOUT (5 * RESPITE_SECOND)

static pthread_mutex_t registry = PTHREAD_MUTEX_INITIALIZER;
static respite_ledger *open_ledgers;
static int fork_hook_failure;

static void freeze_all(void)
{
    pthread_mutex_lock(&registry);
    for (respite_ledger *ledger = open_ledgers; ledger; ledger = ledger->next)
        rsp_database_freeze(ledger->database);
    for (respite_ledger *ledger = open_ledgers; ledger; ledger = ledger->next)
        rsp_batcher_freeze(ledger->batcher);
}

static void thaw_all(bool in_child)
{
    for (respite_ledger *ledger = open_ledgers; ledger; ledger = ledger->next) {
        rsp_batcher_thaw(ledger->batcher, in_child);
        rsp_database_thaw(ledger->database, in_child);
    }
    pthread_mutex_unlock(&registry);
}

static void thaw_in_parent(void)
{
    thaw_all(false);
}

static void thaw_in_child(void)
{
    thaw_all(true);
}

static void hook_fork(void)
{
    fork_hook_failure = pthread_atfork(freeze_all, thaw_in_parent, thaw_in_child);
}

static respite_ledger *register_ledger(rsp_database *database)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, hook_fork);
    respite_ledger *ledger = fork_hook_failure ? NULL : malloc(sizeof *ledger);
    rsp_batcher *batcher = ledger ? rsp_batcher_new(database) : NULL;
    if (!batcher) {
        free(ledger);
        return NULL;
    }
    pthread_mutex_lock(&registry);
    *ledger = (respite_ledger){&rsp_ledger_store, database, batcher, DEFAULT_TIMEOUT, open_ledgers};
    open_ledgers = ledger;
    pthread_mutex_unlock(&registry);
    return ledger;
}

static void unregister(const respite_ledger *ledger)
{
    pthread_mutex_lock(&registry);
    respite_ledger **link = &open_ledgers;
    while (*link != ledger)
        link = &(*link)->next;
    *link = ledger->next;
    pthread_mutex_unlock(&registry);
}

respite_ledger *respite_ledger_open(const char *location, const respite_ledger_options *options,
                                    respite_error *error)
{
    respite_ledger_options chosen = options ? *options : (respite_ledger_options){0};
    bool create = !(chosen.flags & RESPITE_LEDGER_EXISTING);
    rsp_database *database = rsp_database_new(location, create, error);
    if (!database)
        return NULL;
    respite_ledger *ledger = register_ledger(database);
    if (!ledger) {
        rsp_database_free(database);
        rsp_fail_memory(error);
        return NULL;
    }
    if (chosen.timeout > 0)
        ledger->timeout = rsp_min(chosen.timeout, RSP_DAY);

    rsp_batch nothing = {.deadline = respite_now() + ledger->timeout};
    if (chosen.flags & RESPITE_LEDGER_LAZY ||
        rsp_database_run(database, RSP_CHANNEL_WRITE, &nothing, error) == RESPITE_OK)
        return ledger;
    respite_ledger_close(ledger, NULL);
    return NULL;
}

respite_code respite_ledger_close(respite_ledger *ledger, respite_error *error)
{
    if (!ledger)
        return RESPITE_OK;
    unregister(ledger);
    bool stuck = false;
    respite_code code =
        rsp_batcher_close(ledger->batcher, respite_now() + ledger->timeout, &stuck, error);
    if (!stuck)
        rsp_database_free(ledger->database);
    free(ledger);
    return code;
}

const char *respite_ledger_name(const respite_ledger *ledger)
{
    return rsp_database_name(ledger->database);
}
