/* Builds the tree from libyaml's events, and stops at the first that passes a limit. */
#include "config/tree.h"

#include <search.h>
#include <yaml.h>

/* Text copied from a web page is full of these. YAML takes them for letters. */
#define NO_BREAK_SPACE "\xC2\xA0"

typedef struct anchor {
    const char *name;
    const rsp_node *node;
} anchor;

typedef struct builder {
    rsp_document *document;
    rsp_text text;
    respite_error *error;
    yaml_parser_t parser;
    yaml_event_t event; /* the latest */
    void *anchors;      /* a tsearch() tree */
    rsp_buffer entries; /* a stack: those of the lists and mappings that are still open */
    size_t values, bytes;
    unsigned depth;
} builder;

/* ---- Events ---- */

static rsp_text text_of_line(rsp_text text, size_t index)
{
    const char *end = memchr(text.data, '\n', text.size);
    for (; end && index > 0; index--) {
        text = rsp_text_skip(text, (size_t)(end + 1 - text.data));
        end = memchr(text.data, '\n', text.size);
    }
    return (rsp_text){text.data, end ? (size_t)(end - text.data) : text.size};
}

static bool has(rsp_text line, const char *part)
{
    return memmem(line.data, line.size, part, strlen(part)) != NULL;
}

/* libyaml says what it expected. For the commonest slips, say what to do. */
static const char *advice_for(rsp_text text, size_t index)
{
    rsp_text line = text_of_line(text, index);
    rsp_text indent = {line.data, (size_t)(rsp_text_trim(line).data - line.data)};
    if (has(indent, "\t"))
        return "; indent with spaces, not tabs";
    if (has(line, "```"))
        return "; remove the ``` line";
    /* This one shows only once the next line fails to continue it. */
    if (has(line, NO_BREAK_SPACE) ||
        (index > 0 && has(text_of_line(text, index - 1), NO_BREAK_SPACE)))
        return "; replace the no-break space on this line or the one above with a plain space";
    if (has(line, "${"))
        return "; inside {...} or [...], put quotes around a value that uses ${NAME}";
    return "";
}

static respite_code fail_to_decode(const builder *b)
{
    unsigned line = 1;
    for (size_t i = 0; i < b->parser.problem_offset && i < b->text.size; i++)
        line += b->text.data[i] == '\n';
    return rsp_document_fail(b->document, line, b->error, "%s; save the file as UTF-8 text",
                             b->parser.problem);
}

static respite_code fail_to_parse(const builder *b)
{
    const yaml_parser_t *parser = &b->parser;
    if (parser->error == YAML_MEMORY_ERROR || !parser->problem)
        return rsp_fail_memory(b->error);
    if (parser->error == YAML_READER_ERROR)
        return fail_to_decode(b);
    unsigned line = (unsigned)parser->problem_mark.line + 1;
    const char *advice = advice_for(b->text, parser->problem_mark.line);
    if (!parser->context || parser->context_mark.line == parser->problem_mark.line)
        return rsp_document_fail(b->document, line, b->error, "not valid YAML: %s%s",
                                 parser->problem, advice);
    return rsp_document_fail(b->document, line, b->error, "not valid YAML: %s, %s from line %zu%s",
                             parser->problem, parser->context, parser->context_mark.line + 1,
                             advice);
}

static respite_code advance(builder *b)
{
    yaml_event_delete(&b->event);
    return yaml_parser_parse(&b->parser, &b->event) ? RESPITE_OK : fail_to_parse(b);
}

static unsigned event_line(const builder *b)
{
    return (unsigned)b->event.start_mark.line + 1;
}

/* Counts what the current event adds to the document as it would be with no aliases. */
static respite_code charge(builder *b, size_t values, size_t bytes, unsigned depth)
{
    b->values += values;
    b->bytes += bytes;
    if (b->depth + depth > RSP_DOCUMENT_MAX_DEPTH)
        return rsp_document_fail(b->document, event_line(b), b->error,
                                 "nesting is deeper than the limit of %d levels",
                                 RSP_DOCUMENT_MAX_DEPTH);
    if (b->values > RSP_DOCUMENT_MAX_VALUES || b->bytes > RSP_DOCUMENT_MAX_TEXT)
        return rsp_document_fail(b->document, event_line(b), b->error,
                                 "with its aliases expanded, the file is past the limit of %d "
                                 "values and %dMiB of text",
                                 RSP_DOCUMENT_MAX_VALUES, RSP_DOCUMENT_MAX_TEXT >> 20);
    return RESPITE_OK;
}

/* ---- Anchors ---- */

static int compare_anchors(const void *a, const void *b)
{
    return strcmp(((const anchor *)a)->name, ((const anchor *)b)->name);
}

static void leave_to_arena(void *memory)
{
    (void)memory;
}

/* A later anchor of the same name takes over, as YAML says. */
static respite_code remember(builder *b, const yaml_char_t *name, const rsp_node *node)
{
    if (!name)
        return RESPITE_OK;
    anchor *added = rsp_arena_take(&b->document->arena, sizeof *added);
    if (added)
        added->name = rsp_arena_copy(&b->document->arena, rsp_text_of((const char *)name));
    anchor **kept = added && added->name ? tsearch(added, &b->anchors, compare_anchors) : NULL;
    if (!kept)
        return rsp_fail_memory(b->error);
    (*kept)->node = node;
    return RESPITE_OK;
}

static respite_code read_alias(builder *b, const rsp_node **node)
{
    anchor wanted = {(const char *)b->event.data.alias.anchor, NULL};
    anchor *const *found = tfind(&wanted, &b->anchors, compare_anchors);
    if (!found)
        return rsp_document_fail(b->document, event_line(b), b->error,
                                 "the alias *%.100s has no anchor above it", wanted.name);
    *node = (*found)->node;
    if ((*node)->values == 0)
        return rsp_document_fail(b->document, event_line(b), b->error,
                                 "the alias *%.100s is inside its own anchor", wanted.name);
    return charge(b, (*node)->values, (*node)->bytes, (*node)->depth);
}

/* ---- Nodes ---- */

/* Other programs give tags such as !include a meaning, so passing over one would misread it. */
static respite_code check_tag(const builder *b, const yaml_char_t *tag)
{
    static const char *const plain[] = {"!",           YAML_STR_TAG, YAML_INT_TAG, YAML_FLOAT_TAG,
                                        YAML_BOOL_TAG, YAML_SEQ_TAG, YAML_MAP_TAG};
    if (!tag)
        return RESPITE_OK;
    for (size_t i = 0; i < RSP_COUNT(plain); i++)
        if (strcmp((const char *)tag, plain[i]) == 0)
            return RESPITE_OK;
    return rsp_document_fail(b->document, event_line(b), b->error,
                             "YAML tags are not supported; put quotes around a value that starts "
                             "with \"!\"");
}

static rsp_node *new_node(builder *b, rsp_node_kind kind)
{
    rsp_node *node = rsp_arena_take(&b->document->arena, sizeof *node);
    if (node)
        *node = (rsp_node){kind, event_line(b), b->document, "", ""};
    return node;
}

static bool is_null(const yaml_event_t *event, rsp_text text)
{
    return event->data.scalar.plain_implicit &&
           (text.size == 0 || rsp_text_is(text, "~") || rsp_text_is_nocase(text, "null"));
}

static respite_code read_scalar(builder *b, bool is_key, rsp_node *node)
{
    rsp_text text = {(const char *)b->event.data.scalar.value, b->event.data.scalar.length};
    node->values = 1;
    if (!is_key && is_null(&b->event, text)) {
        node->kind = RSP_NODE_EMPTY;
        return charge(b, 1, 0, 0);
    }
    if (memchr(text.data, '\0', text.size))
        return rsp_document_fail(b->document, node->line, b->error, "a value cannot hold a NUL");
    node->text = node->written = rsp_arena_copy(&b->document->arena, text);
    if (!node->text)
        return rsp_fail_memory(b->error);
    respite_code code = RESPITE_OK;
    if (!is_key)
        code = rsp_tree_substitute(b->document, node, RSP_DOCUMENT_MAX_TEXT - b->bytes, b->error);
    node->bytes = strlen(node->text);
    return code ? code : charge(b, 1, node->bytes, 0);
}

static respite_code read_node(builder *b, bool is_key, const rsp_node **node);

static respite_code read_key(builder *b, rsp_entry *entry)
{
    const rsp_node *key = NULL;
    respite_code code = read_node(b, true, &key);
    if (code)
        return code;
    if (key->kind != RSP_NODE_SCALAR || key->text[0] == '\0')
        return rsp_document_fail(b->document, entry->line, b->error, "a key must be a name");
    if (key->from_environment || strstr(key->text, "${"))
        return rsp_document_fail(b->document, entry->line, b->error,
                                 "${NAME} works in values, but not in keys");
    if (strstr(key->text, NO_BREAK_SPACE))
        return rsp_document_fail(b->document, entry->line, b->error,
                                 "replace the no-break space on this line with a plain space");
    entry->key = key->text;
    return advance(b);
}

/* Pushes the entries of the list or mapping that has just begun. */
static respite_code read_entries(builder *b, rsp_node_kind kind)
{
    respite_code code = advance(b);
    while (!code && b->event.type != YAML_SEQUENCE_END_EVENT &&
           b->event.type != YAML_MAPPING_END_EVENT) {
        rsp_entry entry = {"", event_line(b), NULL};
        if (kind == RSP_NODE_MAPPING)
            code = read_key(b, &entry);
        if (!code)
            code = read_node(b, false, &entry.value);
        if (!code)
            code = advance(b);
        rsp_buffer_append(&b->entries, &entry, sizeof entry);
    }
    return !code && b->entries.failed ? rsp_fail_memory(b->error) : code;
}

static void weigh(rsp_node *node)
{
    node->values = 1;
    node->depth = 1;
    for (size_t i = 0; i < node->count; i++) {
        const rsp_entry *entry = &node->entries[i];
        node->values += entry->value->values + (node->kind == RSP_NODE_MAPPING);
        node->bytes += entry->value->bytes + strlen(entry->key);
        node->from_environment |= entry->value->from_environment;
        if (entry->value->depth >= node->depth)
            node->depth = entry->value->depth + 1;
    }
}

static respite_code read_collection(builder *b, rsp_node *node)
{
    size_t base = b->entries.size;
    respite_code code = charge(b, 1, 0, 1);
    b->depth++;
    if (!code)
        code = read_entries(b, node->kind);
    b->depth--;
    if (code)
        return code;

    rsp_text own = rsp_text_skip(rsp_buffer_text(&b->entries), base);
    b->entries.size = base;
    node->entries = (const void *)rsp_arena_copy(&b->document->arena, own);
    if (!node->entries)
        return rsp_fail_memory(b->error);
    node->count = own.size / sizeof(rsp_entry);
    if (node->kind == RSP_NODE_MAPPING)
        code = rsp_tree_merge(b->document, node, b->error);
    weigh(node);
    return code;
}

/* What an event that begins a node says of it. */
typedef struct opening {
    rsp_node_kind kind;
    const yaml_char_t *anchor, *tag;
} opening;

static opening opening_of(const yaml_event_t *event)
{
    if (event->type == YAML_SCALAR_EVENT)
        return (opening){RSP_NODE_SCALAR, event->data.scalar.anchor, event->data.scalar.tag};
    if (event->type == YAML_SEQUENCE_START_EVENT)
        return (opening){RSP_NODE_LIST, event->data.sequence_start.anchor,
                         event->data.sequence_start.tag};
    return (opening){RSP_NODE_MAPPING, event->data.mapping_start.anchor,
                     event->data.mapping_start.tag};
}

/* Reads from the node's first event to its last. charge() bounds the recursion. */
static respite_code read_node(builder *b, bool is_key, const rsp_node **node)
{
    if (b->event.type == YAML_ALIAS_EVENT)
        return read_alias(b, node);
    opening start = opening_of(&b->event);
    rsp_node *made = new_node(b, start.kind);
    if (!made)
        return rsp_fail_memory(b->error);
    *node = made;
    respite_code code = check_tag(b, start.tag);
    if (!code)
        code = remember(b, start.anchor, made);
    if (code)
        return code;
    return start.kind == RSP_NODE_SCALAR ? read_scalar(b, is_key, made) : read_collection(b, made);
}

/* ---- Documents ---- */

/* An empty document, such as a stray "---" leaves, is not a second one. */
static respite_code read_document(builder *b)
{
    unsigned line = event_line(b);
    const rsp_node *root = b->document->root;
    respite_code code = advance(b);
    if (!code)
        code = read_node(b, false, &root);
    if (code)
        return code;
    if (root->kind != RSP_NODE_EMPTY) {
        if (b->document->root->kind != RSP_NODE_EMPTY)
            return rsp_document_fail(b->document, line, b->error,
                                     "a second YAML document starts here; a file holds only one");
        b->document->root = root;
    }
    return advance(b);
}

static respite_code read_stream(builder *b)
{
    b->document->root = new_node(b, RSP_NODE_EMPTY);
    respite_code code = b->document->root ? advance(b) : rsp_fail_memory(b->error);
    while (!code && b->event.type != YAML_STREAM_END_EVENT)
        code = b->event.type == YAML_DOCUMENT_START_EVENT ? read_document(b) : advance(b);
    return code;
}

respite_code rsp_tree_build(rsp_document *document, rsp_text text, respite_error *error)
{
    builder b = {.document = document, .text = text, .error = error};
    if (!yaml_parser_initialize(&b.parser))
        return rsp_fail_memory(error);
    yaml_parser_set_input_string(&b.parser, (const unsigned char *)text.data, text.size);
    respite_code code = read_stream(&b);
    yaml_event_delete(&b.event);
    yaml_parser_delete(&b.parser);
    tdestroy(b.anchors, leave_to_arena);
    rsp_buffer_free(&b.entries);
    return code;
}
