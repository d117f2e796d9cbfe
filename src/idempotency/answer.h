/* Answers as the ledger stores them. answer.c describes the encoding. */
#ifndef RSP_IDEMPOTENCY_ANSWER_H
#define RSP_IDEMPOTENCY_ANSWER_H

#include "base/buffer.h"
#include "http/names.h"

/* A view of a whole answer. */
typedef struct rsp_whole_answer {
    int status;
    rsp_text phrase; /* may be empty */
    const rsp_header *headers;
    size_t header_count;
    rsp_text body;
    const rsp_header *trailers;
    size_t trailer_count;
} rsp_whole_answer;

/* A view of an encoded answer. */
typedef struct rsp_stored_answer {
    int status;
    rsp_text phrase;
    rsp_text headers; /* with the trailers among them; each is fit to be sent */
    rsp_text body;
} rsp_stored_answer;

/* Appends its encoding, less cookies, framing, hop-by-hop fields and Respite's own. */
void rsp_stored_answer_encode(rsp_buffer *out, const rsp_whole_answer *answer);

/*
 * Takes any bytes, and returns false unless they are such an encoding. A trailer that is unfit to
 * send is skipped instead: release 0.1.0 may have stored a header of the name that marks trailers.
 */
bool rsp_stored_answer_decode(rsp_text encoded, rsp_stored_answer *answer);

/* Each takes the next of its kind off the front of a copy of `headers`. False after the last. */
bool rsp_stored_header_next(rsp_text *fields, rsp_header *header);
bool rsp_stored_trailer_next(rsp_text *fields, rsp_header *trailer);

/* Whether it reports a success: by its grpc-status if it is gRPC's, or else by its status. */
bool rsp_stored_answer_succeeded(const rsp_stored_answer *answer);

#endif
