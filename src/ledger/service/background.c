#include "ledger/service/background.h"

void rsp_background_init(rsp_background *job, respite_ledger *ledger, rsp_monitor *monitor)
{
    *job = (rsp_background){ledger, monitor};
    pthread_mutex_init(&job->mutex, NULL);
    rsp_condition_init(&job->changed);
}

static void *run_thread(void *context)
{
    rsp_background *job = context;
    pthread_mutex_lock(&job->mutex);
    job->run(job);
    job->running--;
    pthread_cond_broadcast(&job->changed);
    pthread_mutex_unlock(&job->mutex);
    return NULL;
}

respite_code rsp_background_start(rsp_background *job, const char *name, size_t threads,
                                  void (*run)(rsp_background *job), respite_error *error)
{
    respite_code code = RESPITE_OK;
    pthread_mutex_lock(&job->mutex);
    job->run = run;
    while (code == RESPITE_OK && job->started < threads) {
        code = rsp_thread_start(&job->threads[job->started], name, run_thread, job, error);
        job->running = job->started += code == RESPITE_OK;
    }
    pthread_mutex_unlock(&job->mutex);
    return code;
}

respite_code rsp_background_query(rsp_background *job, rsp_channel channel, rsp_query *queries,
                                  size_t count, respite_time timeout, respite_error *error)
{
    rsp_batch batch = {queries, count, respite_now() + timeout, &job->stopping};
    return rsp_database_run(job->ledger->database, channel, &batch, error);
}

void rsp_background_stop(rsp_background *job)
{
    pthread_mutex_lock(&job->mutex);
    job->stopping = true;
    pthread_cond_broadcast(&job->changed);
    pthread_mutex_unlock(&job->mutex);
}

bool rsp_background_join(rsp_background *job, respite_time until)
{
    pthread_mutex_lock(&job->mutex);
    while (job->running > 0 && rsp_condition_wait(&job->changed, &job->mutex, until))
        continue;
    bool ended = job->running == 0;
    pthread_mutex_unlock(&job->mutex);
    for (size_t i = 0; i < job->started; i++) {
        if (ended)
            pthread_join(job->threads[i], NULL);
        else
            rsp_thread_leave_behind(job->threads[i]);
    }
    return ended;
}

void rsp_background_destroy(rsp_background *job)
{
    pthread_cond_destroy(&job->changed);
    pthread_mutex_destroy(&job->mutex);
}
