/* An answer as it is collected, and the memory behind a respite_response. */
#ifndef RSP_CLIENT_RESPONSE_H
#define RSP_CLIENT_RESPONSE_H

#include "base/buffer.h"
#include "idempotency/answer.h"

#include <respite/curl.h>

/* Start from {0}. */
typedef struct rsp_curl_head {
    int status;
    rsp_buffer text; /* the status line, then each name and value, all ending in a NUL */
    size_t count;
} rsp_curl_head;

/* Forgets any earlier head, such as a 100's. */
void rsp_curl_head_start(rsp_curl_head *head, int status, rsp_text status_line);
void rsp_curl_head_add(rsp_curl_head *head, rsp_header header);

/* A line that starts with a space goes on with the last value (RFC 9112, section 5.2). */
void rsp_curl_head_continue(rsp_curl_head *head, rsp_text more);

/* False without memory. */
bool rsp_curl_head_copy(rsp_curl_head *to, const rsp_curl_head *from);

/* Appends it as HTTP/1.1 writes it, with the empty line. */
void rsp_curl_head_write(const rsp_curl_head *head, rsp_buffer *out);

/* The first value of this name, or NULL. */
const char *rsp_curl_head_find(const rsp_curl_head *head, const char *name);

void rsp_response_init(respite_response *response);

/* Leaves it with no answer. */
void rsp_response_forget_answer(respite_response *response);

/* Moves the head into the response, in place of its answer. False without memory. */
bool rsp_response_take_head(respite_response *response, rsp_curl_head *head);

/* After that: copies in what is known of the redirects that led to it. False without memory. */
bool rsp_response_set_redirects(respite_response *response, size_t count, rsp_text heads,
                                const char *url);

/* Moves the body in, which may be empty. */
void rsp_response_take_body(respite_response *response, rsp_buffer *body);

/* Its answer, as the ledger takes one. The list of headers is kept in `headers`. False without
 * memory. */
bool rsp_response_view(const respite_response *response, rsp_buffer *headers,
                       rsp_whole_answer *view);

/* Makes sure of room for one more attempt. */
bool rsp_response_expect_attempt(respite_response *response);

/* Adds an open attempt in that room, and returns its index. */
size_t rsp_response_add_attempt(respite_response *response);

/* Valid until more room is made. */
respite_attempt *rsp_response_attempt(respite_response *response, size_t index);

#endif
