#include "ledger/service/maintenance.h"

#include <inttypes.h>

/* Steps are repeated until they run out of records, or of time. */
static respite_code sweep(rsp_background *job, respite_time until, int64_t *lapsed,
                          respite_error *error)
{
    int64_t most = rsp_maintenance_step(job->ledger);
    for (;;) {
        respite_time start = respite_now();
        rsp_query step[] = {rsp_query_lapse(most), rsp_query_purge(most),
                            rsp_query_purge_history()};
        respite_code code = rsp_background_query(job, RSP_CHANNEL_WRITE, step, RSP_COUNT(step),
                                                 RSP_STEP_TIMEOUT, error);
        if (code != RESPITE_OK)
            return code;
        *lapsed += step[0].changed;
        if ((step[0].changed < most && step[1].changed < most) || respite_now() >= until ||
            job->stopping)
            return RESPITE_OK;
        rsp_rest_after_step(start);
    }
}

static void do_round(rsp_background *job, respite_time until)
{
    respite_time start = respite_now();
    respite_error error;
    int64_t lapsed = 0;
    respite_code code = sweep(job, until, &lapsed, &error);
    if (lapsed > 0)
        rsp_monitor_log(job->monitor, "ledger: %" PRId64 " %s unknown: the lease ran out", lapsed,
                        lapsed == 1 ? "record is" : "records are");
    /* A round with nothing to write can succeed where claims fail, as on a full disk. */
    if (code == RESPITE_OK)
        rsp_monitor_note_up(job->monitor, respite_ledger_name(job->ledger),
                            start - RSP_LONGEST_ROUND / 2);
    else if (!job->stopping)
        rsp_monitor_note_down(job->monitor, &error);
}

static void maintain(rsp_background *job)
{
    const rsp_maintenance *maintenance = (rsp_maintenance *)job;
    while (!job->stopping) {
        respite_time start = respite_now(), until = start + maintenance->interval;
        pthread_mutex_unlock(&job->mutex);
        do_round(job, until);
        pthread_mutex_lock(&job->mutex);
        while (!job->stopping &&
               rsp_condition_wait(&job->changed, &job->mutex, start + maintenance->interval))
            continue;
    }
}

respite_code rsp_maintenance_start(rsp_maintenance *maintenance, respite_error *error)
{
    maintenance->interval = RSP_LONGEST_ROUND;
    return rsp_background_start(&maintenance->job, "ledger-maintain", 1, maintain, error);
}

void rsp_maintenance_set_interval(rsp_maintenance *maintenance, respite_time interval)
{
    pthread_mutex_lock(&maintenance->job.mutex);
    maintenance->interval = interval;
    pthread_cond_broadcast(&maintenance->job.changed);
    pthread_mutex_unlock(&maintenance->job.mutex);
}
