/*
 * A bounded queue from the event loops to a thread of its own. Loops copy entries into one of two
 * fixed buffers while the thread works through the other, so a slow consumer costs entries, which
 * are counted, and never holds up a call.
 */
#ifndef PROXY_TELEMETRY_QUEUE_H
#define PROXY_TELEMETRY_QUEUE_H

#include "base/text.h"

#include <respite/respite.h>

typedef struct proxy_queue proxy_queue;

/* Its functions run on the queue's thread. */
typedef struct proxy_consumer {
    const char *name; /* of the thread */
    void *context;
    void (*take)(void *context, const void *entry);
    void (*flush)(void *context); /* after the last entry of each round, and after a nudge */
    size_t text_count;            /* every entry begins with this many rsp_text */
    size_t most;                  /* entries that may wait */
    respite_time delay;           /* how long they gather before a round, */
    size_t enough;                /* unless there are this many */
} proxy_consumer;

/* NULL on failure. */
proxy_queue *proxy_queue_open(const proxy_consumer *consumer, respite_error *error);

/* Copies an entry and its texts, each cut at 2,048 bytes. It neither allocates nor waits for I/O.
 */
void proxy_queue_push(proxy_queue *queue, const void *entry, size_t size);

/* Starts a round now. */
void proxy_queue_nudge(proxy_queue *queue);

/* Entries lost so far: those that found no room, and those that the consumer reports. */
int64_t proxy_queue_dropped(proxy_queue *queue);
void proxy_queue_count_dropped(proxy_queue *queue, size_t count);

/* Waits up to 2s for the last round. False if the thread is stuck: its context must then stay. */
bool proxy_queue_close(proxy_queue *queue);

/* For an entry's texts. */
static inline rsp_text proxy_text_or_empty(const char *string)
{
    return rsp_text_of(string ? string : "");
}

#endif
