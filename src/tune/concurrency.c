#include "tune/concurrency.h"

#include "base/units.h"

/* Instants are at least a mean call over this apart, so that the ring spans many calls. */
#define INSTANTS_PER_CALL 128

static tune_instant *instant(tune_concurrency *self, size_t index)
{
    return &self->ring[(self->oldest + index) % TUNE_INSTANTS];
}

static void drop_oldest(tune_concurrency *self)
{
    const tune_instant *oldest = instant(self, 0);
    self->open += oldest->first_of;
    self->peak = rsp_max(self->peak, rsp_max(self->open, 1));
    self->open -= oldest->last_of;
    self->oldest++;
    self->count--;
}

static size_t count_until(tune_concurrency *self, respite_time time)
{
    size_t low = 0;
    size_t high = self->count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (instant(self, middle)->time <= time)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static void add_instant(tune_concurrency *self, respite_time time)
{
    if (self->count == 0)
        self->from = time;
    else if ((double)(time - instant(self, self->count - 1)->time) <=
             self->mean / INSTANTS_PER_CALL)
        return;
    if (self->count == TUNE_INSTANTS)
        drop_oldest(self);
    *instant(self, self->count++) = (tune_instant){time};
}

void tune_concurrency_add(tune_concurrency *self, respite_time ended, respite_time duration)
{
    /* Threads write a little out of order. More than that is the next of several joined logs. */
    if (self->count > 0 && ended < instant(self, self->count - 1)->time - RESPITE_SECOND)
        tune_concurrency_flush(self);
    self->mean += ((double)duration - self->mean) / TUNE_INSTANTS;
    add_instant(self, ended);

    /* The log rounds times down to the millisecond. */
    size_t first = count_until(self, ended + RESPITE_MILLISECOND / 2 - duration);
    size_t end = count_until(self, ended);
    if (first < end) {
        instant(self, first)->first_of++;
        instant(self, end - 1)->last_of++;
    }
}

void tune_concurrency_flush(tune_concurrency *self)
{
    if (self->count > 0)
        self->span = rsp_add(self->span, instant(self, self->count - 1)->time - self->from);
    while (self->count > 0)
        drop_oldest(self);
}
