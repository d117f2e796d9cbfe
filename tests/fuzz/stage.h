/* The whole proxy on a thread of this process, between a caller and a dependency that we play. */
#ifndef FUZZ_STAGE_H
#define FUZZ_STAGE_H

#include "base/buffer.h"

#define STAGE_MAX_CONNECTIONS 16

/* All that the proxy wrote. Start from {0}. */
typedef struct stage_record {
    rsp_buffer to_caller;
    rsp_buffer to_dependency[STAGE_MAX_CONNECTIONS]; /* one for each connection that it made */
    size_t connections;
} stage_record;

/*
 * The caller writes `request`. The dependency meets the first bytes on each connection with
 * `answer`, and then has no more to say. Once all is quiet the caller leaves, and the proxy must
 * let go of it. Paths under /keyed have `keys: send`.
 */
void stage_play(rsp_text request, rsp_text answer, stage_record *record);

void stage_record_free(stage_record *record);

#endif
