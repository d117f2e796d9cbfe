/* What a call's sink holds, and how an answer that broke off goes on in it. */
#ifndef RSP_CLIENT_SINK_H
#define RSP_CLIENT_SINK_H

#include "client/request.h"

/* All its members are private. Errors go to the response. */
typedef struct rsp_sink {
    const respite_request *request;
    respite_response *response;
    bool may_resume;

    uint64_t size;     /* of what it holds */
    bool used;         /* it has been given a head or bytes since it was last rewound */
    bool is_current;   /* what it holds belongs to the latest attempt's answer */
    bool is_copied;    /* the response's body is a copy of what it holds, and not the rest of it */
    bool has_old_part; /* it starts with the bytes of `resume_from` */
    bool is_resumable; /* the next attempt asks for the rest */
    rsp_curl_head first; /* of the answer to go on with, unless that is the old part alone */
    int64_t total;       /* that answer's whole length, or -1 */
    rsp_buffer source;   /* where redirects led to it, less any query */
    rsp_buffer lines;    /* Range and If-Range */
    struct curl_slist range[2];
} rsp_sink;

/* It is harmless for a request that has no sink. */
respite_code rsp_sink_init(rsp_sink *sink, const rsp_request *request, respite_response *response);
void rsp_sink_free(rsp_sink *sink);

/* Before an attempt: rewinds, unless it can go on. False if that failed. */
bool rsp_sink_begin_attempt(rsp_sink *sink);

/* The headers with which that attempt asks for the rest, or NULL. */
struct curl_slist *rsp_sink_range(rsp_sink *sink);

typedef enum rsp_fit {
    RSP_FIT_APART,     /* the answer has nothing to do with what the sink holds */
    RSP_FIT_CONTINUES, /* its body is the rest of that */
    RSP_FIT_COMPLETE,  /* it says that the old part is the whole */
    RSP_FIT_WRONG      /* it is some other part, and of no use */
} rsp_fit;

/* How an answer meets that question. `source` is where redirects led, or "". */
rsp_fit rsp_sink_fit(const rsp_sink *sink, const rsp_curl_head *head, const char *source);

/* Has the next attempt ask for all of it. False if it could not be rewound for that. */
bool rsp_sink_give_up_resuming(rsp_sink *sink);

/* Whether a failure's body must stay out, as it would spoil a part that has to be kept. */
bool rsp_sink_keeps_part(const rsp_sink *sink);

/*
 * The answer with this head, APART or CONTINUES, is about to be written. For the latter, `head`
 * becomes the first answer's. False on failure.
 */
bool rsp_sink_open(rsp_sink *sink, rsp_fit fit, rsp_curl_head *head, const char *source);

/* Whether, should that answer break off, another attempt could be of use. */
bool rsp_sink_allows_retry(const rsp_sink *sink);

bool rsp_sink_write(rsp_sink *sink, rsp_text data);

/* Whether the parts of a resumed answer add up to its length. */
bool rsp_sink_is_whole(const rsp_sink *sink);

/* Says whether the response will have a copy of all that the sink was given. */
static inline void rsp_sink_note_copy(rsp_sink *sink, bool is_copied)
{
    sink->is_copied = is_copied;
}

/* Whether the response still has the answer's whole body. */
static inline bool rsp_sink_leaves_body(const rsp_sink *sink)
{
    return !sink->used || sink->is_copied;
}

/* At the call's end: writes the body that was held back in the response, or rewinds. */
void rsp_sink_finish(rsp_sink *sink);

#endif
