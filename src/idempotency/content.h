/* What `idempotency.match: content` ignores in a body. */
#ifndef RSP_IDEMPOTENCY_CONTENT_H
#define RSP_IDEMPOTENCY_CONTENT_H

#include "idempotency/record.h"

/*
 * Appends a form of the body that is the same for any order of JSON's members, spacing of its
 * tokens, or multipart boundary. It is part of the ledger's format. False for any other kind of
 * body, and for one that services could read in more than one way: only its own bytes match that.
 * Check `out->failed` first.
 */
bool rsp_content_canonicalize(const rsp_keyed_request *request, const rsp_record_tools *tools,
                              rsp_buffer *out);

/* The part of that for a JSON text. */
bool rsp_json_canonicalize(rsp_text json, rsp_buffer *out);

#endif
