/* What the keeper's files share. */
#ifndef PROXY_KEEPER_STATE_H
#define PROXY_KEEPER_STATE_H

#include "ledger/upkeep.h"
#include "proxy/keeper.h"
#include "proxy/keeper_inquirer.h"

#include <pthread.h>

/* So many dependencies can have a slow status endpoint before another's queries must wait. */
#define PROXY_RECONCILERS 4

/* A dependency whose records are looked after. */
typedef struct proxy_ward {
    char *name;
    respite_dependency *dependency; /* for its gauge; valid only while the roster is in force */
    respite_time interval;          /* its routes' least, or RESPITE_NEVER if none reconciles */
    respite_time next_look;         /* RESPITE_NEVER while a thread is at it */
} proxy_ward;

/* One configuration. It outlasts a reload for as long as a query uses it. */
typedef struct proxy_roster {
    size_t holders;
    proxy_inquirer *inquirer;
    respite_time interval; /* the least of all */
    size_t ward_count;
    proxy_ward wards[];
} proxy_roster;

struct proxy_keeper {
    respite_ledger *ledger;
    proxy_keeper_log log;
    void *log_context;
    respite_canceller *canceller;
    pthread_t threads[1 + PROXY_RECONCILERS];
    size_t started;

    pthread_mutex_t mutex; /* guards the rest, and is never held across a wait for the ledger */
    pthread_cond_t changed;
    bool stopping;
    size_t running;
    proxy_roster *roster;
    respite_error trouble; /* the latest failure, until the ledger works again */
    respite_time trouble_at, trouble_logged_at;
    bool trouble_logged;
    int64_t unknown;
    rsp_page oldest_unknown;
};

RSP_PRINTF(2) void proxy_keeper_say(proxy_keeper *keeper, const char *format, ...);

/* Notes a failure for /status, and logs it unless one was logged a moment ago. */
void proxy_keeper_note_trouble(proxy_keeper *keeper, const respite_error *error);

/* Notes that the ledger works, if nothing has failed since that moment. */
void proxy_keeper_note_health(proxy_keeper *keeper, respite_time since);

/* NULL on failure. It has one holder. */
proxy_roster *proxy_roster_new(const proxy_keeper_route *routes, size_t count,
                               respite_canceller *canceller, respite_error *error);

/* With the keeper locked. The last holder frees it. Accepts NULL. */
void proxy_roster_drop(proxy_roster *roster);

/* The bodies of the threads. Each is entered and left with the keeper locked. */
void proxy_keeper_do_chores(proxy_keeper *keeper);
void proxy_keeper_reconcile(proxy_keeper *keeper);

#endif
