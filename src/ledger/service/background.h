/* The threads that do one job in the background, and what every such job is given. */
#ifndef RSP_LEDGER_SERVICE_BACKGROUND_H
#define RSP_LEDGER_SERVICE_BACKGROUND_H

#include "base/threads.h"
#include "ledger/maintenance.h"
#include "ledger/service/monitor.h"

#define RSP_MOST_BACKGROUND_THREADS 4

typedef struct rsp_background {
    respite_ledger *ledger;
    rsp_monitor *monitor;
    pthread_mutex_t mutex; /* guards the job's own state too; never held across a query */
    pthread_cond_t changed;
    atomic_bool stopping;

    void (*run)(struct rsp_background *job); /* entered and left with the mutex held */
    size_t started, running;
    pthread_t threads[RSP_MOST_BACKGROUND_THREADS];
} rsp_background;

void rsp_background_init(rsp_background *job, respite_ledger *ledger, rsp_monitor *monitor);

respite_code rsp_background_start(rsp_background *job, const char *name, size_t threads,
                                  void (*run)(rsp_background *job), respite_error *error);

/* Runs a batch, which the job's stop cuts short. */
respite_code rsp_background_query(rsp_background *job, rsp_channel channel, rsp_query *queries,
                                  size_t count, respite_time timeout, respite_error *error);

/* Asks its threads to end. */
void rsp_background_stop(rsp_background *job);

/* Waits for them. False if one is stuck, as in a disk that has hung: nothing may then be freed. */
bool rsp_background_join(rsp_background *job, respite_time until);

void rsp_background_destroy(rsp_background *job);

#endif
