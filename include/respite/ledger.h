/*
 * The ledger: a durable table of idempotency keys, in a SQLite file or in PostgreSQL. Give one to
 * a request under `idempotency.keys=enforce`, and that request is sent at most once. Link with
 * `pkg-config --libs respite-ledger`.
 *
 * A ledger may be used by any number of threads, and by both sides of a fork: fork() waits for
 * steps in progress, and each side then connects again. Its first keyed request starts up to three
 * threads, which block all signals.
 */
#ifndef RESPITE_LEDGER_H
#define RESPITE_LEDGER_H

#include <respite/respite.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct respite_ledger respite_ledger;

enum {
    RESPITE_LEDGER_EXISTING = 1 << 0, /* create neither file nor tables: fail if they are missing */
    RESPITE_LEDGER_LAZY = 1 << 1      /* connect at the first use, which then reports any failure */
};

typedef struct respite_ledger_options {
    unsigned flags;
    /* Bounds each step of the functions here; 0 means 5s. Requests use their timeout.ledger. */
    respite_time timeout;
    uint64_t reserved[6];
} respite_ledger_options;

/* `location` is a file's path or a postgresql:// URL. `options` may be NULL. NULL on failure. */
RESPITE_API RESPITE_MUST_USE respite_ledger *
respite_ledger_open(const char *location, const respite_ledger_options *options,
                    respite_error *error);

/*
 * Frees the ledger, once its requests have ended. If answers are still waiting to be written it
 * tries for one more timeout, and returns an error if any is left: that key becomes unknown.
 * Accepts NULL.
 */
RESPITE_API respite_code respite_ledger_close(respite_ledger *ledger, respite_error *error);

/* Its location without any password, for messages. It lives as long as the ledger. */
RESPITE_API const char *respite_ledger_name(const respite_ledger *ledger);

/* ---- Records ------------------------------------------------------------------------------- */

typedef enum respite_record_state {
    RESPITE_RECORD_IN_FLIGHT = 1 << 0,
    RESPITE_RECORD_DONE = 1 << 1,
    RESPITE_RECORD_UNKNOWN = 1 << 2 /* also a record in flight whose lease has run out */
} respite_record_state;

/* "in_flight", "done" or "unknown". A static string. */
RESPITE_API const char *respite_record_state_name(respite_record_state state);

/*
 * Valid during the callback that receives it. Later releases may append members. Times are Unix
 * milliseconds on the database's clock, or 0 where they do not apply.
 */
typedef struct respite_record {
    const char *key, *dependency;
    const char *scope; /* a digest of the `idempotency.scope` headers in hexadecimal, or "" */
    const char *route; /* the prefix of the proxy's route, or "" */
    respite_record_state state;
    int status;                /* of the stored answer, or 0 with none */
    int64_t answer_size;       /* bytes stored for it */
    int64_t read_ms;           /* when this was read */
    int64_t claimed_ms;        /* when the key was claimed */
    int64_t ended_ms;          /* when its attempt ended, or its lease ran out */
    int64_t expires_ms;        /* when its lease ends, if in flight; its ttl, if done */
    const char *reconcile_url; /* or NULL */
    int64_t queries;           /* status queries that a proxy has made in vain */
} respite_record;

/* Chooses records. A member that is NULL or 0 matches all, and so does a NULL filter. */
typedef struct respite_record_filter {
    const char *key, *dependency, *scope;
    unsigned states; /* a sum of respite_record_state */
    uint64_t reserved[6];
} respite_record_filter;

/* Returns whether to go on. It may use the ledger. */
typedef bool (*respite_record_visitor)(const respite_record *record, void *context);

/* Visits records that have not expired, in order of key, a few hundred to a step. */
RESPITE_API RESPITE_MUST_USE respite_code respite_ledger_list(respite_ledger *ledger,
                                                              const respite_record_filter *filter,
                                                              respite_record_visitor visit,
                                                              void *context, respite_error *error);

/*
 * Settles an unknown record on your word. With RESPITE_SUCCEEDED its key replays a 200; with
 * RESPITE_FAILED the key is free again. `scope` is as a record has it; NULL means "". Gives
 * RESPITE_ERROR_INVALID if there is no such record, or if it is not unknown.
 */
RESPITE_API RESPITE_MUST_USE respite_code respite_ledger_resolve(respite_ledger *ledger,
                                                                 const char *dependency,
                                                                 const char *scope, const char *key,
                                                                 respite_outcome outcome,
                                                                 respite_error *error);

/* A person's word on a record. Start from zero. */
typedef struct respite_resolution {
    const char *key, *dependency, *scope;
    respite_outcome outcome;
    /* UTF-8, of up to 1,000 bytes. Either may be NULL; `by` is then this process's user@host. */
    const char *by, *why;
    int64_t at_ms; /* in a history: when, in Unix milliseconds */
    uint64_t reserved[4];
} respite_resolution;

/* The same, with who and why. Both functions add an entry to the key's history. */
RESPITE_API RESPITE_MUST_USE respite_code respite_ledger_resolve_with(
    respite_ledger *ledger, const respite_resolution *resolution, respite_error *error);

/* Returns whether to go on. The entry is valid during the call, which may use the ledger. */
typedef bool (*respite_resolution_visitor)(const respite_resolution *entry, void *context);

/*
 * Visits the resolutions of a key, by dependency and scope, and oldest first. Each is kept for its
 * record's idempotency.ttl, even if the key is free or has been used again.
 */
RESPITE_API RESPITE_MUST_USE respite_code respite_ledger_history(respite_ledger *ledger,
                                                                 const char *key,
                                                                 respite_resolution_visitor visit,
                                                                 void *context,
                                                                 respite_error *error);

/* Deletes expired records in small steps, between which claims go on. `count` may be NULL. */
RESPITE_API RESPITE_MUST_USE respite_code respite_ledger_purge(respite_ledger *ledger,
                                                               int64_t *count,
                                                               respite_error *error);

/* ---- Reconciliation ------------------------------------------------------------------------ */

/* One status query in progress. */
typedef struct respite_inquiry respite_inquiry;

/* Adds a header of the query's answer, which matters only under reconcile.replay. */
RESPITE_API void respite_inquiry_header(respite_inquiry *inquiry, const char *name,
                                        const char *value);

/* Gives the query's whole answer, after its headers. `body` is NULL if it was too large to keep. */
RESPITE_API void respite_inquiry_answer(respite_inquiry *inquiry, int status, const void *body,
                                        size_t size);

/* Says why no answer came, for the report. */
RESPITE_API void respite_inquiry_fail(respite_inquiry *inquiry, const char *why);

typedef struct respite_reconciler {
    /* GETs record->reconcile_url, following no redirect, and tells `inquiry` how that went. */
    void (*fetch)(const respite_record *record, respite_inquiry *inquiry, void *context);
    /*
     * Optional: what became of each record, with a phrase for a person. SUCCEEDED is applied, and
     * FAILED is not applied, with its key free again.
     */
    void (*report)(const respite_record *record, respite_outcome outcome, const char *why,
                   void *context);
    void *context;
    uint64_t reserved[5];
} respite_reconciler;

/*
 * Asks once about each unknown record that the filter matches, and settles those that it can.
 * `unsettled`, which may be NULL, counts the rest, those without a URL among them.
 */
RESPITE_API RESPITE_MUST_USE respite_code respite_ledger_reconcile(
    respite_ledger *ledger, const respite_record_filter *filter,
    const respite_reconciler *reconciler, int64_t *unsettled, respite_error *error);

#ifdef __cplusplus
}
#endif

#endif
