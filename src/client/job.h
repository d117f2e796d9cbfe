/*
 * The state of one respite_perform(), and the files that share it:
 *
 *   perform.c   the loop: asks the engine what to do, and waits
 *   request.c   checks a request, and puts it on an easy handle
 *   lane.c      takes one attempt through its hops
 *   route.c     finds a hop's way to a connection
 *   ending.c    ends an attempt
 *   redirect.c  where an answer leads, and what may go along
 *   receive.c   takes an answer to memory or to the sink
 *   enforce.c   the steps at the ledger, before and after
 */
#ifndef RSP_CLIENT_JOB_H
#define RSP_CLIENT_JOB_H

#include "client/pool.h"
#include "client/response.h"
#include "client/transfer.h"
#include "idempotency/store.h"

#include <stdatomic.h>

typedef struct rsp_job rsp_job;

/* One request of an attempt: the first, or one that a redirect asked for. */
typedef struct rsp_hop {
    rsp_url url;
    rsp_site *site;

    bool looked_up;       /* this hop has asked for the site's name */
    bool proxy_looked_up; /* and for the proxy's */
    bool curl_resolves;   /* libcurl needs a name that we cannot know, and may look it up */
    bool name_refused;    /* it wanted to, and was stopped */
    rsp_query *lookup;
    rsp_origin proxy; /* what `lookup` is about, if there is a link */

    rsp_link *link;
    rsp_address address;     /* the one that was last chosen, or "" */
    size_t untried;          /* addresses that are left to try after this one */
    respite_time connect_by; /* with any address; 0 until the first is tried */
    respite_time address_by; /* with this one */
    size_t body_offset;
    bool redirects; /* its answer leads elsewhere, and that body is not wanted */
} rsp_hop;

typedef struct rsp_lane {
    rsp_job *job;
    unsigned index;
    bool open;
    size_t attempt; /* in the response's list */
    respite_time started;
    rsp_transfer *transfer;

    rsp_hop hop;
    rsp_addresses tried; /* by this hop */
    unsigned redirects;
    bool foreign;   /* a redirect has left the first origin */
    bool as_get;    /* a redirect has turned the request into a GET */
    bool our_fault; /* the job's error says what stopped this attempt */

    rsp_buffer header_list; /* of struct curl_slist */
    rsp_head head;
    rsp_buffer body; /* what the sink has not been given */
    size_t body_size;
    bool streaming; /* the response has its head, and the sink its body so far */
} rsp_lane;

struct rsp_job {
    respite_request request; /* first, as the call's context is the job; with defaults filled in */
    respite_response *response;
    respite_dependency *dependency;
    const respite_policy *policy;
    rsp_pool *pool;
    rsp_curl_call curl;
    respite_time now;

    rsp_url url;                /* borrowed; none if the request's is a path */
    struct curl_slist *headers; /* one array, which points to the request's strings */
    size_t header_count;

    rsp_lane lanes[RSP_LANES];
    size_t last_ended; /* the attempt that a sleep would follow */
    bool news;         /* for the progress callback */
    bool sink_used;    /* it holds bytes of some answer */
    atomic_int wake_fd;

    rsp_claim *claim;
    rsp_claim_ending claim_ending; /* of the last attempt; `answer` is added when settling */
    rsp_buffer loaded_body;        /* from `source`, for the ledger's fingerprint */
};

static inline respite_call *rsp_lane_call(const rsp_lane *lane)
{
    return &lane->job->curl.call;
}

/* ---- request.c ---- */

/* Checks the request, and fills in its defaults, `url` and `headers`. */
respite_code rsp_request_accept(rsp_job *job, respite_error *error);

/* Sets up the link's handle for the hop. False after rsp_lane_blame_us(). */
bool rsp_request_apply(rsp_lane *lane);

/* ---- lane.c ---- */

/* There must be room in the response for another attempt. It may end at once. */
void rsp_lane_start(rsp_job *job, unsigned index);

/* What an open lane waits for: any of these sockets, or that moment. */
const rsp_sockets *rsp_lane_sockets(const rsp_lane *lane);
respite_time rsp_lane_due(const rsp_lane *lane);

/* `polled` is a copy of its sockets, with poll()'s results. */
void rsp_lane_drive(rsp_lane *lane, const struct pollfd *polled, size_t count);

/* ---- route.c. Each leaves a lookup or a transfer running, or ends the attempt. ---- */

void rsp_route_begin(rsp_lane *lane);
void rsp_route_end_lookup(rsp_lane *lane);

/* After a transfer that ended for want of a name. */
void rsp_route_supply_name(rsp_lane *lane, CURLcode result);

/* If the hop could not connect and has another address to try; else it returns false. */
bool rsp_route_try_next(rsp_lane *lane);

/* ---- ending.c ---- */

void rsp_lane_close_link(rsp_lane *lane);
void rsp_lane_leave_hop(rsp_lane *lane);

/* `unfollowed` says why a redirect is the last word, or is NULL. */
void rsp_lane_end_with_answer(rsp_lane *lane, const char *unfollowed);

/* These end the attempt where it stands. */
void rsp_lane_fail(rsp_lane *lane, rsp_cause cause, const char *detail);
void rsp_lane_time_out(rsp_lane *lane);
void rsp_lane_fail_for_memory(rsp_lane *lane);

/* Notes why a step of ours failed, even inside libcurl's callbacks, and returns false. */
RSP_PRINTF(3) bool rsp_lane_blame_us(rsp_lane *lane, respite_code code, const char *format, ...);
void rsp_lane_fail_as_blamed(rsp_lane *lane);

/* Lets go of an attempt that the engine has closed. */
void rsp_lane_drop(rsp_lane *lane);

/* ---- redirect.c ---- */

/* Whether the head that has come is a redirect that we should follow. */
bool rsp_redirect_is_due(const rsp_lane *lane);

/* Reads where it leads, and notes what that changes. Returns NULL, or why it cannot be followed. */
const char *rsp_redirect_follow(rsp_lane *lane, rsp_url *next);

/* Whether one of the request's headers belongs on this hop. */
bool rsp_redirect_keeps_header(const rsp_lane *lane, rsp_text name);

/* ---- receive.c ---- */

/* libcurl's callbacks, whose context is a lane. */
size_t rsp_receive_header(char *line, size_t one, size_t size, void *context);
size_t rsp_receive_body(char *data, size_t one, size_t size, void *context);

/* Makes the lane's whole answer the response's. False after rsp_lane_blame_us(). */
bool rsp_receive_keep(rsp_lane *lane);

/* Has the sink forget what it was given, if it can. False if it tried, and failed. */
bool rsp_receive_rewind(rsp_job *job);

/* At the call's end: gives the sink what was held back. */
void rsp_receive_deliver(rsp_job *job);

/* ---- enforce.c ---- */

bool rsp_enforce_applies(const rsp_job *job);

/* Gets a claim; or stops the call, with the ledger's answer in the response. */
void rsp_enforce_admit(rsp_job *job);

/* Records how the claim's attempts ended. */
void rsp_enforce_settle(rsp_job *job);

#endif
