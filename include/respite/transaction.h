/*
 * Idempotency keys inside your own transaction, on your own sqlite3 * or PGconn *. The claim, your
 * work and the stored answer commit together or not at all, so a request that is sent until it is
 * answered takes effect exactly once. Link with `pkg-config --libs respite-ledger`.
 *
 *   BEGIN (on SQLite, BEGIN IMMEDIATE);
 *   if (!respite_claim(keys, &request, &answer, &error)) {
 *       ROLLBACK;
 *       send(&answer);                        a replay or a refusal
 *   } else if (work(&answer) && respite_store(keys, &answer, &error) == RESPITE_OK && COMMIT) {
 *       send(&answer);
 *   } else {
 *       ROLLBACK;
 *       send(503);                            also if COMMIT was lost: the retry finds out
 *   }
 *
 * Threads. A respite_keys goes with its connection: one thread at a time, on one side of a fork.
 *
 * Waits. Statements wait as long as your connection is set to. No setting of it is changed.
 */
#ifndef RESPITE_TRANSACTION_H
#define RESPITE_TRANSACTION_H

#include <respite/respite.h>

#ifdef __cplusplus
extern "C" {
#endif

struct sqlite3;
struct pg_conn; /* PGconn */

/* One service's keys, as seen through one connection. */
typedef struct respite_keys respite_keys;

/*
 * Each borrows a connection that has no transaction open, and creates the ledger's tables if they
 * are missing. `service` keeps these keys apart from others in the database, so renaming it
 * forgets them. `policy` gives the `idempotency` settings; it is copied, and may be NULL for the
 * defaults. Its routes are not followed: for one, give respite_config_route()'s policy to a
 * respite_keys of its own. Returns NULL on failure.
 */
RESPITE_API RESPITE_MUST_USE respite_keys *respite_keys_sqlite(struct sqlite3 *connection,
                                                               const char *service,
                                                               const respite_policy *policy,
                                                               respite_error *error);
RESPITE_API RESPITE_MUST_USE respite_keys *respite_keys_postgres(struct pg_conn *connection,
                                                                 const char *service,
                                                                 const respite_policy *policy,
                                                                 respite_error *error);

/* Does not touch the connection. Accepts NULL. */
RESPITE_API void respite_keys_free(respite_keys *keys);

typedef struct respite_field {
    const char *name, *value;
} respite_field;

/* A request as your server received it. Start from zero. */
typedef struct respite_incoming {
    const char *method;
    const char *target;           /* path and query, as sent */
    const respite_field *headers; /* all of them, repeats included */
    size_t header_count;
    const void *body;
    size_t body_size;
    respite_time deadline; /* cuts idempotency.wait; 0 or RESPITE_NEVER for none */
    uint64_t reserved[4];
} respite_incoming;

/* An answer, yours or Respite's. Start from zero. Framing, such as Content-Length, is left out. */
typedef struct respite_answer {
    int status;
    const respite_field *headers;
    size_t header_count;
    const void *body;
    size_t body_size;
    uint64_t reserved[4];
} respite_answer;

/*
 * Call it first in the transaction. True means: do the work, then call respite_store(). That is
 * also the result, with nothing recorded, for a method not in idempotency.methods, and for a
 * request without a key under idempotency.required=false.
 *
 * False means: do nothing, roll back, and send `answer`, whose pointers last until the next claim
 * on `keys`. If that is because something failed, or no transaction was open, it is a 503 and
 * `error` says why; otherwise `error` is set to RESPITE_OK.
 */
RESPITE_API RESPITE_MUST_USE bool respite_claim(respite_keys *keys, const respite_incoming *request,
                                                respite_answer *answer, respite_error *error);

/*
 * Stores the answer to the latest claim, in the same transaction. Its status is from 200 to 499:
 * for a failure, roll back instead. Roll back if this fails, too. A claim that is committed with
 * no answer is never run again: its key is unknown, and gets a 502 until someone resolves it.
 */
RESPITE_API RESPITE_MUST_USE respite_code respite_store(respite_keys *keys,
                                                        const respite_answer *answer,
                                                        respite_error *error);

/* ---- Work that is no HTTP request, such as a queue's message ---- */

/* Start from zero. */
typedef struct respite_task {
    const char *key;     /* the message's id: 1 to 255 printable ASCII characters */
    const void *payload; /* it must be the same bytes each time, unless idempotency.match=key */
    size_t payload_size;
    respite_time deadline; /* cuts idempotency.wait; 0 or RESPITE_NEVER for none */
    uint64_t reserved[4];
} respite_task;

/* After any but CLAIMED, do nothing and roll back. */
typedef enum respite_task_state {
    RESPITE_TASK_FAILED,   /* `error` says why: leave the message for later */
    RESPITE_TASK_CLAIMED,  /* do the work, call respite_store_task(), and commit */
    RESPITE_TASK_DONE,     /* it has been done: acknowledge the message */
    RESPITE_TASK_BUSY,     /* another transaction is at it: leave the message for later */
    RESPITE_TASK_RETRY,    /* see respite_keys_must_retry(): begin again */
    RESPITE_TASK_MISMATCH, /* the key was used with another payload */
    RESPITE_TASK_UNKNOWN   /* a claim was committed with no result; a person must resolve it */
} respite_task_state;

/*
 * As respite_claim(). For DONE, `*result` and `*result_size` give what was stored, until the next
 * claim on `keys`; `*result` is NULL if that was over idempotency.max_body, and for any other
 * state. Either pointer may be NULL.
 */
RESPITE_API RESPITE_MUST_USE respite_task_state respite_claim_task(respite_keys *keys,
                                                                   const respite_task *task,
                                                                   const void **result,
                                                                   size_t *result_size,
                                                                   respite_error *error);

/* As respite_store(). `result` is any bytes, and may be NULL if `size` is 0. */
RESPITE_API RESPITE_MUST_USE respite_code respite_store_task(respite_keys *keys, const void *result,
                                                             size_t size, respite_error *error);

/* ---- For both ---- */

/*
 * Whether the latest claim or store failed only because of another transaction: a serialization
 * failure, a deadlock, or a lock that was not had in time. Roll back, and run it all again.
 */
RESPITE_API bool respite_keys_must_retry(const respite_keys *keys);

/*
 * Deletes up to `limit` records that are past their idempotency.ttl, in or out of a transaction.
 * Call it now and then, and again while `count`, which may be NULL, reaches `limit`.
 */
RESPITE_API RESPITE_MUST_USE respite_code respite_keys_purge(respite_keys *keys, int64_t limit,
                                                             int64_t *count, respite_error *error);

#ifdef __cplusplus
}
#endif

#endif
