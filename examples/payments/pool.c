/*
 * A few database connections, shared by all requests and never used past a request's deadline.
 * To Respite's engine the database is a dependency like any other: it works out each deadline,
 * queues requests for a connection, and retries a connection that fails.
 */
#include "pool.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>

#define POOL_SIZE 8

/* How often the watchdog looks again at a connection that is overdue. */
#define WATCHDOG_PAUSE (5 * RESPITE_MILLISECOND)

typedef struct slot {
    database db;
    bool taken;
} slot;

struct pool {
    const char *location;
    respite_dependency *dependency;
    pthread_t watchdog;
    pthread_mutex_t lock; /* for `closing`, `taken` and deadlines, and for closing a socket */
    pthread_cond_t changed;
    bool closing;
    slot slots[POOL_SIZE];
};

/* libpq would wait for ever on a server that has frozen. Returns when to look again. */
static respite_time cut_overdue_connections(pool *self, respite_time now)
{
    respite_time next = RESPITE_NEVER;
    for (slot *each = self->slots; each < self->slots + POOL_SIZE; each++) {
        if (!each->taken)
            continue;
        bool overdue = each->db.deadline <= now;
        if (overdue && each->db.socket >= 0)
            shutdown(each->db.socket, SHUT_RDWR);
        respite_time due = overdue ? now + WATCHDOG_PAUSE : each->db.deadline;
        next = due < next ? due : next;
    }
    return next;
}

static void *watch(void *context)
{
    pool *self = context;
    pthread_mutex_lock(&self->lock);
    while (!self->closing) {
        respite_time next = cut_overdue_connections(self, respite_now());
        struct timespec until = {next / RESPITE_SECOND, next % RESPITE_SECOND};
        pthread_cond_clockwait(&self->changed, &self->lock, CLOCK_MONOTONIC, &until);
    }
    pthread_mutex_unlock(&self->lock);
    return NULL;
}

static respite_dependency *open_dependency(respite_error *error)
{
    char settings[256];
    snprintf(settings, sizeof settings,
             "limit.concurrency=%d limit.queue=1000 timeout.queue=5s timeout.total=5s "
             "timeout.attempt=5s retry.attempts=5 backoff.base=20ms breaker.enabled=false",
             POOL_SIZE);
    return respite_open("database", settings, error);
}

pool *pool_new(const char *location, respite_error *error)
{
    *error = (respite_error){RESPITE_ERROR_SYSTEM, "out of memory or threads"};
    pool *self = malloc(sizeof *self);
    if (!self)
        return NULL;
    *self = (pool){.location = location,
                   .dependency = open_dependency(error),
                   .lock = PTHREAD_MUTEX_INITIALIZER,
                   .changed = PTHREAD_COND_INITIALIZER};
    for (size_t i = 0; i < POOL_SIZE; i++)
        self->slots[i].db.socket = -1;
    if (self->dependency && pthread_create(&self->watchdog, NULL, watch, self) == 0)
        return self;
    respite_close(self->dependency);
    free(self);
    return NULL;
}

static void disconnect(pool *self, database *db)
{
    db_close(db);
    pthread_mutex_lock(&self->lock);
    if (db->socket >= 0)
        close(db->socket);
    db->socket = -1;
    pthread_mutex_unlock(&self->lock);
}

void pool_free(pool *self)
{
    pthread_mutex_lock(&self->lock);
    self->closing = true;
    pthread_cond_signal(&self->changed);
    pthread_mutex_unlock(&self->lock);
    pthread_join(self->watchdog, NULL);
    for (size_t i = 0; i < POOL_SIZE; i++)
        disconnect(self, &self->slots[i].db);
    respite_close(self->dependency);
    free(self);
}

/* One is always free, since the engine lets in no more requests than there are slots. */
static slot *take_slot(pool *self, respite_time deadline)
{
    pthread_mutex_lock(&self->lock);
    slot *found = self->slots;
    while (found->taken)
        found++;
    found->taken = true;
    found->db.deadline = deadline;
    pthread_cond_signal(&self->changed);
    pthread_mutex_unlock(&self->lock);
    return found;
}

static void return_slot(pool *self, slot *used)
{
    pthread_mutex_lock(&self->lock);
    used->taken = false;
    pthread_mutex_unlock(&self->lock);
}

static respite_result attempt(pool *self, database *db, pool_work *work, void *context)
{
    if (db->handle && !db->driver->reset(db))
        disconnect(self, db);
    respite_result result = RESPITE_UNSENT;
    db->error = (respite_error){RESPITE_ERROR_MEMORY, "out of memory"};
    if (db->handle || db_open(db, self->location))
        result = work(db, context) ? RESPITE_HEALTHY : RESPITE_LOST;
    if (result != RESPITE_HEALTHY)
        fprintf(stderr, "example-payments: database: %s\n", db->error.message);
    if (result == RESPITE_UNSENT || !db->driver->reset(db))
        disconnect(self, db);
    return result;
}

respite_reason pool_use(pool *self, respite_time callers_deadline, pool_work *work, void *context)
{
    respite_call call;
    respite_begin(&call, self->dependency, 0); /* not repeatable: work is never started twice */
    respite_set_deadline(&call, callers_deadline);
    respite_time deadline = RESPITE_NEVER;
    while (respite_next(&call)) {
        deadline = respite_attempt_deadline(&call, 0);
        slot *used = take_slot(self, deadline);
        respite_result result = attempt(self, &used->db, work, context);
        return_slot(self, used);
        respite_report(&call, result);
    }
    bool late = respite_end(&call) != RESPITE_SUCCEEDED && respite_now() >= deadline;
    return late ? RESPITE_REASON_DEADLINE : respite_call_reason(&call);
}
