/* An HTTP/2 codec on a loop of this thread, with the other end of its socket in our hands. */
#ifndef FUZZ_H2_STAGE_H
#define FUZZ_H2_STAGE_H

#include "http/message.h"
#include "io/socket.h"

typedef struct h2_stage {
    proxy_loop *loop;
    proxy_socket *socket; /* for the codec to take over */
    int peer;
} h2_stage;

h2_stage h2_stage_open(void);

/*
 * Writes `bytes` to the codec, with a turn of its loop at each "@@" and at the end. Then it hangs
 * up. After that the codec must have given back all its memory.
 */
void h2_stage_play(h2_stage *stage, rsp_text bytes);

/* What has come of one message. Start from {0}. */
typedef struct h2_message {
    bool has_head, ended;
    int64_t length, size;
} h2_message;

/* Requires that the part keeps what http/message.h promises, and could be written as HTTP/1.1. */
void h2_message_check(h2_message *message, const rsp_part *part);

#endif
