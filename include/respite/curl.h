/*
 * Respite's HTTP client, on libcurl. Link with `pkg-config --libs respite-curl`.
 *
 *   respite_request charge = {.method = "POST", .url = url, .body = json, .body_size = size};
 *   respite_response response;
 *   respite_outcome outcome = respite_perform(payments, &charge, &response);
 *   respite_response_free(&response);
 *
 * If you have easy handles or a multi loop already, see respite_curl_begin() below.
 */
#ifndef RESPITE_CURL_H
#define RESPITE_CURL_H

#include <respite/http.h>
#include <respite/respite.h>

#include <curl/curl.h>

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Responses ----------------------------------------------------------------------------- */

typedef struct respite_response_header {
    const char *name, *value;
} respite_response_header;

/* How one attempt went. */
typedef struct respite_attempt {
    respite_failure failure;
    int status;            /* 0 if none came */
    bool timed_out;        /* one of our timeouts ended it */
    bool dropped;          /* it lost a hedge, and `failure` is where it had got to */
    respite_time duration; /* RESPITE_NEVER while it is open */
    respite_time sleep;    /* the backoff that followed it */
    char detail[160];      /* what went wrong, for people; "" after a success */
    uint64_t reserved[4];
} respite_attempt;

/* Filled in by respite_perform(), whatever it held. Its pointers last until it is freed. */
typedef struct respite_response {
    respite_outcome outcome;
    respite_reason reason;

    /* The last attempt's answer, or the ledger's. With no whole answer, `status` is 0. */
    int status;
    const char *status_line; /* "HTTP/1.1 201 Created"; never NULL */
    const respite_response_header *headers;
    size_t header_count;
    const char *body; /* never NULL, and a NUL follows it; empty if a sink took it */
    size_t body_size;
    bool replayed; /* a ledger gave it, ours or the dependency's */

    const respite_attempt *attempts; /* in the order started */
    size_t attempt_count;
    char key[RESPITE_KEY_SIZE]; /* the request's idempotency key, or "" */

    /*
     * Set when the trouble is on our side: a bad request (then nothing was sent), no memory, a
     * failing callback, a ledger that fails or refuses. It can accompany a success that the ledger
     * failed to record.
     */
    respite_error error;

    /* The redirects that led to the answer. A sink sees these too. */
    size_t redirect_count;
    const char *redirect_heads; /* each status line, its headers and an empty line; never NULL */
    const char *redirect_url;   /* where the last one led, or NULL */

    void *reserved[9];
} respite_response;

/* The first header of this name, whatever its case, or NULL. */
RESPITE_API const char *respite_response_find(const respite_response *response, const char *name);

/* Frees what the response points to. Calling it again is harmless. */
RESPITE_API void respite_response_free(respite_response *response);

/* ---- Requests ------------------------------------------------------------------------------ */

/* Valid during the callback. Later releases may append members. */
typedef struct respite_progress {
    respite_action action; /* RESPITE_ACTION_WAIT while attempts are open; or SLEEP, or QUEUE */
    respite_time until;    /* when that ends, at the latest */
    const respite_attempt *attempts; /* so far */
    size_t attempt_count;
    int64_t sent, to_send, received, to_receive; /* bytes of body; an unknown total is 0 */
} respite_progress;

/* What a judge makes of an answer. It starts from zero, which changes nothing. */
typedef struct respite_verdict {
    bool failed;    /* whatever its status says, this is no success */
    bool transient; /* it failed, and another attempt may do better */
    /*
     * It failed, and the API promises that such an answer applied nothing. Without this, a write
     * that got a 2xx is still perhaps applied: it is repeated only where that is safe anyway.
     */
    bool not_applied;
    bool throttled;           /* as `transient`; and limit.rate heeds it as it does a 429 */
    respite_time retry_after; /* the least wait before another attempt */
    uint64_t reserved[4];
} respite_verdict;

struct respite_ledger;

/*
 * Start from zero: only `url` is needed. All of it is borrowed until respite_perform() returns.
 * Callbacks run on the calling thread, are given `context`, and spend the attempt's time. A C++
 * exception from one ends the call and frees its slot, but one from `source`, `sink` or `rewind`
 * may cost the memory of a libcurl handle; <respite/respite.hpp> avoids that.
 */
typedef struct respite_request { /* NOLINT(clang-analyzer-optin.performance.Padding): the ABI */
    const char *method;          /* by default GET, or POST if there is a body */
    const char *url; /* http:// or https://; or "/path", which follows the dependency's `url` */

    /* "Name: value", ending in NULL. As in curl, "Name:" removes one and "Name;" is empty. */
    const char *const *headers;

    const void *body;
    size_t body_size;

    /*
     * Sent as Idempotency-Key, or whichever header idempotency.source names. Under `keys: send`, a
     * request with none gets a new one if its method is in idempotency.methods.
     */
    const char *key;

    /* Needed under `keys: enforce`. See <respite/ledger.h>. */
    struct respite_ledger *ledger;

    /* When our own caller stops waiting, on respite_now()'s clock; 0 or RESPITE_NEVER for none. */
    respite_time deadline;

    respite_canceller *canceller;

    /*
     * In place of the policy of the dependency or its route, as for respite_set_policy(). `tls`
     * stays the dependency's. `url`, `backup`, `protocol`, `idempotency.*` and `reconcile.*` stay
     * unless it sets them. Only by setting `retry.methods` can it make a method repeatable.
     */
    const respite_policy *policy;

    size_t max_response; /* the longest body to keep in memory; by default 64 MiB */

    /* All in one attempt. Another origin gets no key, and no header that may be a secret. */
    bool follow_redirects;

    /*
     * This resumes a call whose outcome was unknown. Under `keys: enforce` leave it out, as the
     * ledger knows: with it, a request that has no record is not sent, and `error` says so.
     */
    bool in_doubt;

    void *context;

    /* In place of `body`: fills `buffer` with `size` bytes from `offset`, the same every time. */
    bool (*source)(void *buffer, size_t size, size_t offset, void *context);

    /*
     * Takes the final answer's body in pieces. `response` has its status and headers. Returning
     * false ends the call. Once the sink has been given a byte there is no retry, unless...
     */
    bool (*sink)(const respite_response *response, const void *data, size_t size, void *context);

    /* ...this can make the sink forget it all. Also called if that answer broke off for good. */
    bool (*rewind)(void *context);

    /* Called when an attempt starts or ends, and about ten times a second. */
    void (*progress)(const respite_progress *progress, void *context);

    /*
     * Sets any other option, on a handle that keeps none from earlier hooks, before each transfer;
     * an attempt may make several. Respite then sets its own: the URL, method, headers, bodies,
     * redirects, timeouts and their callbacks. Returning false ends the call.
     */
    bool (*configure)(CURL *easy, void *context);

    /*
     * Judges each whole answer, for APIs that say "throttled" or "error" in a 200. A sink is given
     * nothing until then, except that a body over 1 MiB is streamed and not judged.
     */
    void (*judge)(const respite_response *response, respite_verdict *verdict, void *context);

    /* Called after each transfer, but for the loser of a hedge, for curl_easy_getinfo(). */
    void (*inspect)(CURL *easy, void *context);

    /* As CURLOPT_PROXY, but its lookup keeps to timeout.dns. NULL leaves it to the environment. */
    const char *proxy;

    /*
     * The sink holds this many bytes of the answer already, which are trusted: ask for the rest.
     * It implies `resume`. If the server sends it all, `rewind` is called, or else the call fails.
     * A 416 that gives no other length is a success. The body of a failure stays in the response.
     */
    uint64_t resume_from;

    /*
     * A GET's answer that breaks off goes on in the sink from where it stopped, if a strong
     * validator shows that it is the same. The response keeps the first answer's head.
     */
    bool resume;

    unsigned char ip_version; /* 4 or 6 to use only such addresses of a name; 0 for both */
    int max_redirects;        /* under `follow_redirects`; 0 means 20, and -1 none */

    void *reserved[3];
} respite_request;

/*
 * Makes the call, and blocks until it ends. Thread-safe; connections are kept in `dependency` for
 * later calls. Always free the response. In this call's events, `call_context` points to a copy
 * of the request.
 */
RESPITE_API RESPITE_MUST_USE respite_outcome respite_perform(respite_dependency *dependency,
                                                             const respite_request *request,
                                                             respite_response *response);

/* ---- Your own handles ---------------------------------------------------------------------- */

/*
 *   respite_curl_call get;
 *   if (respite_curl_begin(&get, prices, &(respite_curl_options){.method = "GET"}, &error))
 *       return error.code;
 *   while (respite_next(&get.call)) {
 *       respite_curl_prepare(&get, 0, easy);
 *       respite_curl_finish(&get, 0, curl_easy_perform(easy));
 *   }
 *   respite_outcome outcome = respite_end(&get.call);
 */

/* Drive `call` like any other. Do not move this between begin and end. */
typedef struct respite_curl_call {
    respite_call call;
    uint64_t opaque[256];
} respite_curl_call;

/* What Respite cannot read back from a handle. Start from zero. Borrowed until the call ends. */
typedef struct respite_curl_options {
    const char *method;         /* the one that your handle sends; needed, as safety rests on it */
    struct curl_slist *headers; /* in place of CURLOPT_HTTPHEADER */
    const char *key;            /* as in respite_request */
    unsigned flags;             /* RESPITE_IN_DOUBT, _WITHIN_RETRY; _HEDGEABLE with two handles */
    const respite_policy *policy; /* in place of respite_set_policy() */

    curl_write_callback header_function; /* in place of CURLOPT_HEADERFUNCTION */
    void *header_data;

    /*
     * The handle's URL or its path, which chooses the dependency's route. Without it a write that
     * turns out to be on a route under `keys: enforce` fails, unsent.
     */
    const char *url;

    void *reserved[5];
} respite_curl_options;

/*
 * In place of respite_begin(): works out what is safe, and makes a key if one is due. If it fails
 * no call has begun. It refuses a POST or PATCH under `keys: enforce`, which needs
 * respite_perform().
 */
RESPITE_API RESPITE_MUST_USE respite_code respite_curl_begin(respite_curl_call *call,
                                                             respite_dependency *dependency,
                                                             const respite_curl_options *options,
                                                             respite_error *error);

/* The call's idempotency key, or "". It lives as long as `call`. */
RESPITE_API const char *respite_curl_key(const respite_curl_call *call);

/*
 * Readies `easy` for the attempt that was just allowed in `lane`: timeouts, headers, key, and the
 * guard against libcurl's hidden resends. It takes over these options, and the callbacks' data:
 *
 *   HTTPHEADER  HEADERFUNCTION  PREREQFUNCTION  SOCKOPTFUNCTION  XFERINFOFUNCTION  NOPROGRESS
 *   TIMEOUT_MS  CONNECTTIMEOUT_MS  MAXAGE_CONN  FRESH_CONNECT  NOSIGNAL  SUPPRESS_CONNECT_HEADERS
 *
 * For a PUT or DELETE it sets POSTREDIR too, and HTTP_VERSION unless `protocol` is auto.
 *
 * The bodies stay yours: rewind the request's and discard the last answer's, or call
 * respite_hand_on() once you cannot.
 */
RESPITE_API void respite_curl_prepare(respite_curl_call *call, unsigned lane, CURL *easy);

/*
 * When the transfer's present wait runs out. It moves as the transfer does, EARLIER too: once the
 * request has left, timeout.headers may end before timeout.connect would have. So ask again after
 * every call into libcurl, and set your timer anew, as examples/libuv.c does.
 *
 * Once it has passed, remove the handle and finish with CURLE_OPERATION_TIMEDOUT; or call
 * curl_multi_perform(), which ends it. curl_easy_perform() keeps timeout.attempt exactly, but
 * notices the shorter ceilings up to a second late; from libcurl 8.20 it keeps only the sum of
 * timeout.dns, timeout.connect and timeout.tls.
 */
RESPITE_API respite_time respite_curl_deadline(const respite_curl_call *call, unsigned lane);

/* Whether the attempt in `lane` still counts. Drop a hedge's loser: remove it, and finish it. */
RESPITE_API bool respite_curl_is_wanted(const respite_curl_call *call, unsigned lane);

/* Tells the call how the transfer ended, and takes Respite's callbacks and headers off `easy`. */
RESPITE_API void respite_curl_finish(respite_curl_call *call, unsigned lane, CURLcode result);

#ifdef __cplusplus
}
#endif

#endif
