/*
 * A YAML file as a tree with line numbers, and typed values from it. Aliases, << merges and
 * ${NAME} are already resolved. Every error about the text starts "file:line: ".
 */
#ifndef RSP_CONFIG_DOCUMENT_H
#define RSP_CONFIG_DOCUMENT_H

#include "policy/settings.h"

#define RSP_DOCUMENT_MAX_BYTES (16 << 20)
#define RSP_DOCUMENT_MAX_DEPTH 32
/* With every alias and ${NAME} written out, a document has at most so many values and bytes. */
#define RSP_DOCUMENT_MAX_VALUES 2000000
#define RSP_DOCUMENT_MAX_TEXT (64 << 20)

typedef struct rsp_document rsp_document;
typedef struct rsp_node rsp_node;

typedef enum rsp_node_kind {
    RSP_NODE_EMPTY, /* nothing, ~ or null; it passes for a mapping with no entries */
    RSP_NODE_SCALAR,
    RSP_NODE_LIST,
    RSP_NODE_MAPPING
} rsp_node_kind;

/* A mapping's entry or a list's item. */
typedef struct rsp_entry {
    const char *key; /* unique in its mapping; "" for an item */
    unsigned line;   /* of the key, or of the item */
    const rsp_node *value;
} rsp_entry;

/* Lives as long as its document. An alias is the very node that its anchor names. */
struct rsp_node {
    rsp_node_kind kind;
    unsigned line;
    const rsp_document *document; /* NULL for a value that stands for a flag */
    const char *text;             /* a scalar's value, with no NUL inside; otherwise "" */
    const char *written;          /* the same before ${NAME} was replaced: the one to show */
    const rsp_entry *entries;     /* of a list or mapping, in the file's order */
    size_t count;
    size_t values, bytes;  /* all that it holds, with aliases written out */
    unsigned depth;        /* of the lists and mappings in it, itself included */
    bool from_environment; /* it is, or holds, a value that used ${NAME} */
};

/* Each returns NULL on failure. `name` stands for the file in errors and for relative paths. */
rsp_document *rsp_document_load(const char *path, respite_error *error);
rsp_document *rsp_document_parse(const char *name, rsp_text text, respite_error *error);

/* Accepts NULL. */
void rsp_document_free(rsp_document *document);

const char *rsp_document_name(const rsp_document *document);

/* `path`, started at the document's folder if it is relative. The caller free()s it; or NULL. */
char *rsp_document_path(const rsp_document *document, const char *path);

/* ---- Finding one's way ---- */

/* Fails with RESPITE_ERROR_INVALID and "file:line: ...". */
RSP_PRINTF(4)
respite_code rsp_document_fail(const rsp_document *document, unsigned line, respite_error *error,
                               const char *format, ...);

/* The same at an entry: "file:line: key: ...". */
RSP_PRINTF(3)
respite_code rsp_entry_fail(const rsp_entry *entry, respite_error *error, const char *format, ...);

/* The root as an entry with no key, for the functions below. */
rsp_entry rsp_document_entry(const rsp_document *document);

/* A list's length, where a single value stands for a list of one. */
size_t rsp_entry_length(const rsp_entry *list);

/* Item `index` of such a list as an entry under the list's own key, so that errors name that. */
rsp_entry rsp_entry_item(const rsp_entry *list, size_t index);

/* NULL if `mapping` has no such key, or is not a mapping. */
const rsp_entry *rsp_node_find(const rsp_node *mapping, const char *key);

/* Refuses a value of another kind. An empty value passes for a mapping or a list. */
respite_code rsp_entry_expect(const rsp_entry *entry, rsp_node_kind kind, respite_error *error);

/* Refuses all but a mapping with keys from `keys`, which ends in NULL, and suggests a close one. */
respite_code rsp_entry_expect_keys(const rsp_entry *entry, const char *const *keys,
                                   respite_error *error);

/* ---- Typed values ---- */

/*
 * Each takes what rsp_node_find() returned. With a NULL entry it succeeds and leaves `*value`
 * alone, so put the default there first. `min` and `max` are allowed values.
 */
respite_code rsp_entry_text(const rsp_entry *entry, const char **value, respite_error *error);
respite_code rsp_entry_bool(const rsp_entry *entry, bool *value, respite_error *error);
respite_code rsp_entry_choice(const rsp_entry *entry, const char *const *choices, int *value,
                              respite_error *error); /* `choices` ends in NULL */
respite_code rsp_entry_count(const rsp_entry *entry, int64_t min, int64_t max, int64_t *value,
                             respite_error *error);
respite_code rsp_entry_duration(const rsp_entry *entry, respite_time min, respite_time max,
                                respite_time *value, respite_error *error);
respite_code rsp_entry_size(const rsp_entry *entry, int64_t min, int64_t max, int64_t *value,
                            respite_error *error);
/* These two are in millionths, bounds included: 2.5; and 10% or 0.1. */
respite_code rsp_entry_decimal(const rsp_entry *entry, int64_t min, int64_t max, int64_t *value,
                               respite_error *error);
respite_code rsp_entry_ratio(const rsp_entry *entry, int64_t min, int64_t max, int64_t *value,
                             respite_error *error);

/* Adds a list's words to `list`, each parsed as an item of `type`. `what` is for the error. */
respite_code rsp_entry_words(const rsp_entry *entry, rsp_setting_type type, const char *what,
                             rsp_list *list, respite_error *error);

/* ---- Settings ---- */

/* Where each row of the settings table was set. */
typedef struct rsp_origins {
    unsigned lines[RSP_MAX_SETTINGS];        /* 0 if not in the file */
    bool from_environment[RSP_MAX_SETTINGS]; /* its value used ${NAME} */
} rsp_origins;

typedef struct rsp_apply_options {
    const char *const *other_keys; /* keys that the caller reads itself; ends in NULL; or NULL */
    bool in_route;                 /* the policy is a route's: see rsp_sharing */
    rsp_origins *origins;          /* updated for each setting applied; or NULL */
} rsp_apply_options;

/*
 * Applies a mapping such as {timeout: {attempt: 1s}, retry.attempts: 2} to `policy`, which a
 * failure may leave partly changed. `entry` and `options` may be NULL. The caller runs
 * rsp_policy_check() once the policy is complete.
 */
respite_code rsp_entry_apply(const rsp_entry *entry, const rsp_apply_options *options,
                             respite_policy *policy, respite_error *error);

#endif
