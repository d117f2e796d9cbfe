/* What the parts of the document reader share. */
#ifndef RSP_CONFIG_TREE_H
#define RSP_CONFIG_TREE_H

#include "config/arena.h"
#include "config/document.h"

struct rsp_document {
    rsp_arena arena; /* holds the name, the nodes and their text */
    const char *name;
    const rsp_node *root;
};

/* Reads `text` into document->root. */
respite_code rsp_tree_build(rsp_document *document, rsp_text text, respite_error *error);

/* Replaces a mapping's `<<` with the entries that it names, and refuses a repeated key. */
respite_code rsp_tree_merge(rsp_document *document, rsp_node *mapping, respite_error *error);

/* Sets a scalar's `text` from its `written`, replacing each ${NAME}, in at most `room` bytes. */
respite_code rsp_tree_substitute(rsp_document *document, rsp_node *scalar, size_t room,
                                 respite_error *error);

/* Refuses the key of `entry`, and suggests `nearest` if that is not NULL. */
respite_code rsp_entry_fail_unknown(const rsp_entry *entry, const char *nearest,
                                    respite_error *error);

/* `names` ends in NULL. */
bool rsp_names_have(const char *const *names, const char *name);

#endif
