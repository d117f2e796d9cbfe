/* Making a configuration, from a file or from flags, and the keys at its top level. */
#include "base/units.h"
#include "config/dependencies.h"

#include <stdlib.h>

#define DEFAULT_DRAIN (30 * RESPITE_SECOND)
#define DEFAULT_MAX_CONNECTIONS 20000
#define DEFAULT_MAX_BUFFERED (256 << 20)

#define MOST_THREADS 256
#define MOST_CONNECTIONS 10000000
#define LEAST_BUFFERED (INT64_C(64) << 10)
#define MOST_BUFFERED (INT64_C(1) << 40)

static const char *const top_keys[] = {"admin",        "ledger",          "threads",
                                       "drain",        "max_connections", "max_buffered",
                                       "dependencies", "defaults",        NULL};

static respite_code read_ledger(const rsp_entry *entry, char **ledger, respite_error *error)
{
    const char *text = "";
    respite_code code = rsp_entry_text(entry, &text, error);
    if (code || !entry)
        return code;
    if (text[0] == '\0')
        return rsp_entry_fail(entry, error, "expected a file's path or a postgresql:// URL");
    free(*ledger);
    *ledger = rsp_document_path(strstr(text, "://") ? NULL : entry->value->document, text);
    return *ledger ? RESPITE_OK : rsp_fail_memory(error);
}

static respite_code read_top(respite_config *config, const rsp_entry *root, respite_error *error)
{
    const rsp_node *top = root->value;
    respite_code code = rsp_entry_expect_keys(root, top_keys, error);
    if (!code)
        code = rsp_entry_address(rsp_node_find(top, "admin"), &config->admin, error);
    if (!code)
        code = read_ledger(rsp_node_find(top, "ledger"), &config->ledger, error);
    if (!code)
        code = rsp_entry_count(rsp_node_find(top, "threads"), 1, MOST_THREADS, &config->threads,
                               error);
    if (!code)
        code = rsp_entry_duration(rsp_node_find(top, "drain"), 0, RSP_DAY, &config->drain, error);
    if (!code)
        code = rsp_entry_count(rsp_node_find(top, "max_connections"), 1, MOST_CONNECTIONS,
                               &config->max_connections, error);
    if (!code)
        code = rsp_entry_size(rsp_node_find(top, "max_buffered"), LEAST_BUFFERED, MOST_BUFFERED,
                              &config->max_buffered, error);
    return code;
}

respite_config *rsp_config_read(const rsp_entry *root, const respite_policy *flags,
                                respite_error *error)
{
    const rsp_document *document = root->value->document;
    respite_config *config = malloc(sizeof *config);
    if (config)
        *config = (respite_config){.path = document ? strdup(rsp_document_name(document)) : NULL,
                                   .drain = DEFAULT_DRAIN,
                                   .max_connections = DEFAULT_MAX_CONNECTIONS,
                                   .max_buffered = DEFAULT_MAX_BUFFERED};
    if (!config || (document && !config->path))
        rsp_fail_memory(error);
    else if (read_top(config, root, error) == RESPITE_OK &&
             rsp_dependencies_read(config, root, flags, error) == RESPITE_OK)
        return config;
    respite_config_free(config);
    return NULL;
}

/* Frees the document, which may be NULL after a failure. */
static respite_config *consume(rsp_document *document, const respite_policy *flags,
                               respite_error *error)
{
    if (!document)
        return NULL;
    rsp_entry root = rsp_document_entry(document);
    respite_config *config = rsp_config_read(&root, flags, error);
    rsp_document_free(document);
    return config;
}

respite_config *rsp_config_load(const char *path, const respite_policy *flags, respite_error *error)
{
    return consume(rsp_document_load(path, error), flags, error);
}

respite_config *rsp_config_parse(const char *name, rsp_text text, const respite_policy *flags,
                                 respite_error *error)
{
    return consume(rsp_document_parse(name, text, error), flags, error);
}

respite_config *respite_config_load(const char *path, respite_error *error)
{
    if (path)
        return rsp_config_load(path, NULL, error);
    rsp_fail(error, RESPITE_ERROR_INVALID, "a configuration file's path is needed");
    return NULL;
}

void respite_config_free(respite_config *config)
{
    if (!config)
        return;
    for (size_t i = 0; i < config->dependency_count; i++)
        rsp_dependency_free(&config->dependencies[i]);
    free(config->dependencies);
    free(config->by_name);
    rsp_address_free(&config->admin);
    free(config->ledger);
    free(config->path);
    free(config);
}

/* ---- Flags are read as a tree with no document, so that they follow a file's rules. ---- */

static rsp_node scalar_of(const char *text)
{
    return (rsp_node){.kind = RSP_NODE_SCALAR, .text = text, .written = text};
}

static rsp_node mapping_of(const rsp_entry *entries, size_t count)
{
    return (rsp_node){
        .kind = RSP_NODE_MAPPING, .text = "", .written = "", .entries = entries, .count = count};
}

respite_config *rsp_config_single(const char *name, const char *listen, const char *to,
                                  const respite_policy *flags, respite_error *error)
{
    const rsp_node values[] = {scalar_of(listen ? listen : ""), scalar_of(to ? to : "")};
    const rsp_entry settings[] = {{"listen", 0, &values[0]}, {"url", 0, &values[1]}};
    const rsp_node dependency = mapping_of(settings, RSP_COUNT(settings));
    const rsp_entry named = {name, 0, &dependency};
    const rsp_node dependencies = mapping_of(&named, 1);
    const rsp_entry listed = {"dependencies", 0, &dependencies};
    const rsp_node top = mapping_of(&listed, 1);
    return rsp_config_read(&(rsp_entry){"", 0, &top}, flags, error);
}

respite_code rsp_config_set(respite_config *config, const char *key, const char *value,
                            respite_error *error)
{
    if (!value)
        return RESPITE_OK;
    const rsp_node scalar = scalar_of(value);
    const rsp_entry entry = {key, 0, &scalar};
    const rsp_node top = mapping_of(&entry, 1);
    return read_top(config, &(rsp_entry){"", 0, &top}, error);
}
