#include "proxy/telemetry/queue.h"

#include "base/error.h"
#include "base/threads.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <time.h>

#define BUFFER_SIZE (4 << 20)
#define MAX_TEXT 2048
#define CLOSE_SECONDS 2

/* In a buffer: followed by the entry, and then by its texts' bytes. */
typedef struct frame {
    _Alignas(max_align_t) size_t size;
} frame;

struct proxy_queue {
    proxy_consumer consumer;
    pthread_t thread;
    _Atomic int64_t dropped;
    char *draining; /* the thread's own */

    pthread_mutex_t lock;
    pthread_cond_t changed;
    char *filling;
    size_t filled, count;
    bool nudged, closing;
};

static size_t kept_size(rsp_text text)
{
    return text.size < MAX_TEXT ? text.size : MAX_TEXT;
}

static size_t frame_size(const proxy_queue *queue, const rsp_text *texts, size_t size)
{
    for (size_t i = 0; i < queue->consumer.text_count; i++)
        size += kept_size(texts[i]);
    return (size + 2 * sizeof(frame) - 1) / sizeof(frame) * sizeof(frame);
}

static void copy_entry(const proxy_queue *queue, void *room, const void *entry, size_t size)
{
    rsp_text *texts = memcpy(room, entry, size);
    char *bytes = (char *)room + size;
    for (size_t i = 0; i < queue->consumer.text_count; i++) {
        size_t kept = kept_size(texts[i]);
        texts[i] = (rsp_text){kept > 0 ? memcpy(bytes, texts[i].data, kept) : "", kept};
        bytes += kept;
    }
}

void proxy_queue_push(proxy_queue *queue, const void *entry, size_t size)
{
    size_t needed = frame_size(queue, entry, size);
    pthread_mutex_lock(&queue->lock);
    if (queue->filled + needed <= BUFFER_SIZE && queue->count < queue->consumer.most) {
        frame *added = (void *)(queue->filling + queue->filled);
        added->size = needed;
        copy_entry(queue, added + 1, entry, size);
        queue->filled += needed;
        if (++queue->count == 1 || queue->count == queue->consumer.enough)
            pthread_cond_signal(&queue->changed);
    } else {
        queue->dropped++;
    }
    pthread_mutex_unlock(&queue->lock);
}

static void raise_flag(proxy_queue *queue, bool *flag)
{
    pthread_mutex_lock(&queue->lock);
    *flag = true;
    pthread_cond_signal(&queue->changed);
    pthread_mutex_unlock(&queue->lock);
}

void proxy_queue_nudge(proxy_queue *queue)
{
    raise_flag(queue, &queue->nudged);
}

int64_t proxy_queue_dropped(proxy_queue *queue)
{
    return queue->dropped;
}

void proxy_queue_count_dropped(proxy_queue *queue, size_t count)
{
    queue->dropped += (int64_t)count;
}

/* Entries gather, so that a busy loop does not pay to wake this thread for each. */
static void await_round(proxy_queue *queue)
{
    while (queue->count == 0 && !queue->nudged && !queue->closing)
        pthread_cond_wait(&queue->changed, &queue->lock);
    respite_time until = respite_now() + queue->consumer.delay;
    while (queue->count < queue->consumer.enough && !queue->nudged && !queue->closing &&
           rsp_condition_wait(&queue->changed, &queue->lock, until))
        continue;
}

static void *consume(void *argument)
{
    proxy_queue *queue = argument;
    for (bool closing = false; !closing;) {
        pthread_mutex_lock(&queue->lock);
        await_round(queue);
        char *full = queue->filling;
        size_t size = queue->filled;
        closing = queue->closing;
        queue->filling = queue->draining;
        queue->draining = full;
        queue->filled = queue->count = 0;
        queue->nudged = false;
        pthread_mutex_unlock(&queue->lock);

        for (size_t at = 0; at < size;) {
            const frame *each = (const void *)(full + at);
            queue->consumer.take(queue->consumer.context, each + 1);
            at += each->size;
        }
        queue->consumer.flush(queue->consumer.context);
    }
    return NULL;
}

static void free_queue(proxy_queue *queue)
{
    pthread_cond_destroy(&queue->changed);
    pthread_mutex_destroy(&queue->lock);
    free(queue->filling);
    free(queue->draining);
    free(queue);
}

proxy_queue *proxy_queue_open(const proxy_consumer *consumer, respite_error *error)
{
    proxy_queue *queue = malloc(sizeof *queue);
    if (!queue) {
        rsp_fail_memory(error);
        return NULL;
    }
    *queue =
        (proxy_queue){*consumer, .draining = malloc(BUFFER_SIZE), .filling = malloc(BUFFER_SIZE)};
    pthread_mutex_init(&queue->lock, NULL);
    rsp_condition_init(&queue->changed);
    if (!queue->draining || !queue->filling)
        rsp_fail_memory(error);
    else if (rsp_thread_start(&queue->thread, consumer->name, consume, queue, error) == RESPITE_OK)
        return queue;
    free_queue(queue);
    return NULL;
}

bool proxy_queue_close(proxy_queue *queue)
{
    raise_flag(queue, &queue->closing);
    struct timespec until;
    clock_gettime(CLOCK_REALTIME, &until);
    until.tv_sec += CLOSE_SECONDS;
    if (pthread_timedjoin_np(queue->thread, NULL, &until) != 0) {
        rsp_thread_leave_behind(queue->thread);
        return false;
    }
    free_queue(queue);
    return true;
}
