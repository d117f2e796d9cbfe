/*
 * Keeps one kind of frame from nghttp2: a caller's RST_STREAM for a stream that it never opened.
 * gRPC's C core sends those for calls that end before their head has left. Its servers pass over
 * them, while nghttp2 would end the connection and every call on it (RFC 9113, section 6.4).
 */
#ifndef PROXY_H2_SCREEN_H
#define PROXY_H2_SCREEN_H

#include "base/text.h"

#include <stdint.h>

#define PROXY_H2_FRAME_HEADER_SIZE 9

/* Start from {0}, at the connection's first byte. */
typedef struct proxy_h2_screen {
    bool has_begun;
    bool drops;           /* the current frame */
    size_t left;          /* of the preface, or of the current frame's payload */
    uint32_t last_opened; /* the highest stream that a head has named */
    size_t header_size;   /* of a frame header that a read has cut */
    char header[PROXY_H2_FRAME_HEADER_SIZE];
} proxy_h2_screen;

/* Takes from the front of `input`, and returns what nghttp2 is to have of that, perhaps nothing. */
rsp_text proxy_h2_screen_next(proxy_h2_screen *screen, rsp_text *input);

#endif
