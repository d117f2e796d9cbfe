/* Writes advice into a copy of the file's tree, as pasting it would, and has `check` read that. */
#include "tune/amend.h"

#include "check/check.h"
#include "config/arena.h"

#include <stdio.h>
#include <stdlib.h>

/* Past any file's end. `check` tells by its line whether a route has a value of its own. */
#define FIRST_ADDED_LINE (1U << 30)

typedef struct editor {
    const rsp_document *document;
    rsp_arena arena;
    unsigned line;
    bool failed; /* memory ran out, so some edits were not made */
} editor;

static const rsp_node nothing = {.kind = RSP_NODE_EMPTY, .text = "", .written = ""};

static const rsp_node *value_of(const rsp_node *mapping, const char *key)
{
    const rsp_entry *entry = rsp_node_find(mapping, key);
    return entry ? entry->value : &nothing;
}

static const rsp_node *scalar(editor *self, const char *text)
{
    rsp_node *node = rsp_arena_take(&self->arena, sizeof *node);
    const char *copy = rsp_arena_copy(&self->arena, rsp_text_of(text));
    self->failed |= !node || !copy;
    if (self->failed)
        return &nothing;
    *node = (rsp_node){RSP_NODE_SCALAR, self->line, self->document, copy, copy};
    return node;
}

/* A copy with room for `extra` more entries, which `*entries` may change; or NULL. */
static rsp_node *copy_of(editor *self, const rsp_node *node, rsp_node_kind kind, size_t extra,
                         rsp_entry **entries)
{
    rsp_node *copy = rsp_arena_take(&self->arena, sizeof *copy);
    *entries = rsp_arena_take(&self->arena, (node->count + extra) * sizeof **entries);
    self->failed |= !copy || !*entries;
    if (self->failed)
        return NULL;
    for (size_t i = 0; i < node->count; i++)
        (*entries)[i] = node->entries[i];
    *copy = *node;
    copy->kind = kind;
    copy->document = self->document;
    copy->entries = *entries;
    return copy;
}

static const rsp_node *with(editor *self, const rsp_node *mapping, const char *key,
                            const rsp_node *value)
{
    const rsp_entry *found = rsp_node_find(mapping, key);
    rsp_entry *entries = NULL;
    rsp_node *copy = copy_of(self, mapping, RSP_NODE_MAPPING, 1, &entries);
    if (!copy)
        return mapping;
    entries[found ? (size_t)(found - mapping->entries) : copy->count++] =
        (rsp_entry){key, self->line++, value};
    return copy;
}

/* A setting may be written nested or dotted, and must stay written once. */
static const rsp_node *with_setting(editor *self, const rsp_node *scope, const tune_assignment *set)
{
    const char *dot = strchr(set->name, '.');
    const char *group =
        rsp_arena_copy(&self->arena, (rsp_text){set->name, (size_t)(dot - set->name)});
    const rsp_node *value = scalar(self, set->value.text);
    self->failed |= !group;
    if (group && rsp_node_find(value_of(scope, group), dot + 1))
        return with(self, scope, group, with(self, value_of(scope, group), dot + 1, value));
    return with(self, scope, set->name, value);
}

static const rsp_node *with_advice(editor *self, const rsp_node *scope, const tune_advice *advice)
{
    tune_assignments all = tune_advice_assignments(advice, TUNE_EVERY_SETTING);
    for (size_t i = 0; i < all.count; i++)
        scope = with_setting(self, scope, &all.items[i]);
    return scope;
}

/* `advice` is the dependency's, and then that of each route. */
static const rsp_node *amend_dependency(editor *self, const rsp_node *node,
                                        const tune_advice *advice)
{
    size_t route_count = advice->dependency->group_count - 1;
    rsp_entry *routes = NULL;
    rsp_node *list =
        copy_of(self, value_of(node, "routes"), RSP_NODE_LIST, route_count + 1, &routes);
    for (size_t i = 0; list && i < route_count; i++) {
        const tune_advice *route = &advice[i + 1];
        const rsp_node *amended =
            with_advice(self, route->group->is_new ? &nothing : routes[i].value, route);
        if (!route->group->is_new)
            routes[i].value = amended;
        else if (amended != &nothing)
            routes[list->count++] = (rsp_entry){
                "", self->line++, with(self, amended, "prefix", scalar(self, route->group->route))};
    }
    return list ? with(self, with_advice(self, node, advice), "routes", list) : node;
}

typedef struct trial {
    tune_advice *advice;
    size_t count;
    const rsp_document *document;
    check_report before;
    char objection[sizeof(respite_error)];
} trial;

static respite_config *read_amended(const trial *self, respite_error *error)
{
    editor edit = {self->document, .line = FIRST_ADDED_LINE};
    rsp_entry root = rsp_document_entry(self->document);
    rsp_entry *entries = NULL;
    const rsp_node *all =
        copy_of(&edit, value_of(root.value, "dependencies"), RSP_NODE_MAPPING, 0, &entries);
    for (size_t i = 0; all && i < self->count; i += self->advice[i].dependency->group_count) {
        const rsp_config_dependency *configured = self->advice[i].dependency->configured;
        rsp_entry *entry =
            configured ? &entries[configured - self->before.config->dependencies] : NULL;
        if (entry)
            entry->value = amend_dependency(&edit, entry->value, &self->advice[i]);
    }
    root.value = with(&edit, root.value, "dependencies", all);
    if (edit.failed)
        rsp_fail_memory(error);
    respite_config *config = edit.failed ? NULL : rsp_config_read(&root, NULL, error);
    rsp_arena_free(&edit.arena);
    return config;
}

static bool was_found(const check_report *before, const check_finding *finding)
{
    for (const check_finding *old = before->findings;
         old < before->findings + before->finding_count; old++) {
        if (strcmp(old->rule, finding->rule) == 0 &&
            strcmp(old->dependency->name, finding->dependency->name) == 0 &&
            strcmp(old->route ? old->route->shown : "",
                   finding->route ? finding->route->shown : "") == 0)
            return true;
    }
    return false;
}

/* Leaves `objection` empty if the changes that are now advised cause no new finding. */
static respite_code try_advice(trial *self, respite_error *error)
{
    self->objection[0] = '\0';
    respite_error refusal;
    respite_config *config = read_amended(self, &refusal);
    if (!config) {
        snprintf(self->objection, sizeof self->objection, "it contradicts another setting");
        return refusal.code == RESPITE_ERROR_MEMORY ? rsp_fail_memory(error) : RESPITE_OK;
    }
    check_report after;
    respite_code code = check_run(config, &after, error);
    for (size_t i = 0; !code && !*self->objection && i < after.finding_count; i++) {
        const check_finding *finding = &after.findings[i];
        if (!was_found(&self->before, finding))
            snprintf(self->objection, sizeof self->objection,
                     "`respite check` would then report %s for %.100s: %.300s", finding->rule,
                     finding->dependency->name, finding->message);
    }
    check_report_free(&after);
    respite_config_free(config);
    return code;
}

typedef struct candidate {
    tune_advice *advice;
    tune_setting setting;
} candidate;

static void set_advised(const candidate *first, size_t count, bool is_advised)
{
    for (size_t i = 0; i < count; i++)
        first[i].advice->changes[first[i].setting].is_advised = is_advised;
}

/* Takes them all if it can, and else each half, so that a few conflicts cost a few trials. */
// NOLINTNEXTLINE(misc-no-recursion): it halves `count`.
static respite_code admit(trial *self, const candidate *first, size_t count, respite_error *error)
{
    set_advised(first, count, true);
    respite_code code = try_advice(self, error);
    if (code || !*self->objection)
        return code;
    set_advised(first, count, false);
    if (count == 1) {
        tune_advice_withhold(first->advice, first->setting, self->objection);
        return RESPITE_OK;
    }
    code = admit(self, first, count / 2, error);
    return code ? code : admit(self, first + count / 2, count - count / 2, error);
}

respite_code tune_withhold_conflicts(tune_advice *advice, size_t count,
                                     const rsp_document *document, const respite_config *config,
                                     respite_error *error)
{
    candidate *candidates = calloc(count * TUNE_SETTING_COUNT, sizeof *candidates);
    if (!candidates)
        return rsp_fail_memory(error);
    size_t found = 0;
    for (size_t i = 0; i < count * TUNE_SETTING_COUNT; i++) {
        candidate each = {&advice[i / TUNE_SETTING_COUNT], (tune_setting)(i % TUNE_SETTING_COUNT)};
        if (each.advice->changes[each.setting].is_advised && each.advice->group->scope)
            candidates[found++] = each;
    }
    trial self = {advice, count, document};
    respite_code code = check_run(config, &self.before, error);
    if (!code && found > 0)
        code = admit(&self, candidates, found, error);
    check_report_free(&self.before);
    free(candidates);
    return code;
}
