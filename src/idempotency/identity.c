/*
 * What makes two requests one operation. The bytes that are hashed are part of the ledger's format:
 * a change to them would have old keys refused, or forgotten. A field is its length in decimal, a
 * colon and its bytes. Headers go in order of lower-case name, so reordering a setting is harmless.
 *
 *   scope        for each name in `scope`: a field for each of its values, then ";"
 *                The first half of the SHA-256, in hexadecimal; or "" if there was no value.
 *   fingerprint  the fields key, method and target; two fields, lower-case name and value, for
 *                each `bind` header that is there; then ";" and the body. The whole SHA-256.
 *   content      the same up to the ";"; then "key", or the body's canonical form (content.h).
 */
#include "idempotency/content.h"

#include "base/units.h"

#include <stdio.h>
#include <stdlib.h>

#define USUAL_FIELDS 250 /* room for them spares growing the buffer by steps */

static char lower(char c)
{
    return (char)(c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c);
}

static bool name_precedes(const char *a, const char *b)
{
    while (*a && lower(*a) == lower(*b))
        a++, b++;
    return lower(*a) < lower(*b);
}

/* The first name that sorts after `previous`, or NULL. Start from "". */
static const char *next_name(const rsp_list *names, const char *previous)
{
    const char *next = NULL;
    for (size_t i = 0; i < names->count; i++) {
        const char *name = names->items[i];
        if (name_precedes(previous, name) && (!next || name_precedes(name, next)))
            next = name;
    }
    return next;
}

static void put_field(rsp_buffer *out, rsp_text field)
{
    rsp_buffer_printf(out, "%zu:", field.size);
    rsp_buffer_append(out, field.data, field.size);
}

static void put_name(rsp_buffer *out, const char *name)
{
    size_t size = strlen(name);
    put_field(out, (rsp_text){name, size});
    for (size_t i = out->size - size; !out->failed && i < out->size; i++)
        out->data[i] = lower(out->data[i]);
}

static bool has_any(const rsp_keyed_request *request, const rsp_list *names)
{
    for (size_t n = 0; n < names->count; n++) {
        for (size_t i = 0; i < request->header_count; i++) {
            if (rsp_text_is_nocase(request->headers[i].name, names->items[n]))
                return true;
        }
    }
    return false;
}

bool rsp_request_has_identity(const respite_policy *policy, const rsp_keyed_request *request)
{
    return has_any(request, &policy->idempotency.bind) ||
           has_any(request, &policy->idempotency.scope);
}

/* Hashes `fields`, which it frees, and then `rest`. */
static bool digest(rsp_buffer *fields, rsp_text rest, const rsp_record_tools *tools,
                   unsigned char out[RSP_DIGEST_SIZE])
{
    bool done = !fields->failed && tools->digest(rsp_buffer_text(fields), rest, out);
    rsp_buffer_free(fields);
    return done;
}

static bool digest_scope(rsp_buffer *fields, const rsp_record_tools *tools,
                         char scope[RSP_SCOPE_SIZE])
{
    unsigned char bytes[RSP_DIGEST_SIZE];
    if (!digest(fields, rsp_text_of(""), tools, bytes))
        return false;
    for (size_t i = 0; i < RSP_SCOPE_SIZE - 1; i++)
        scope[i] = "0123456789abcdef"[i % 2 ? bytes[i / 2] & 0xf : bytes[i / 2] >> 4];
    scope[RSP_SCOPE_SIZE - 1] = '\0';
    return true;
}

bool rsp_scope_of_value(rsp_text value, const rsp_record_tools *tools, char scope[RSP_SCOPE_SIZE])
{
    rsp_buffer fields = {0};
    put_field(&fields, value);
    rsp_buffer_puts(&fields, ";");
    return digest_scope(&fields, tools, scope);
}

static bool take_scope(const rsp_list *names, const rsp_keyed_request *request,
                       const rsp_record_tools *tools, char scope[RSP_SCOPE_SIZE])
{
    if (!has_any(request, names))
        return true;
    rsp_buffer fields = {0};
    for (const char *name = next_name(names, ""); name; name = next_name(names, name)) {
        for (size_t i = 0; i < request->header_count; i++) {
            if (rsp_text_is_nocase(request->headers[i].name, name))
                put_field(&fields, rsp_text_trim(request->headers[i].value));
        }
        rsp_buffer_puts(&fields, ";");
    }
    return digest_scope(&fields, tools, scope);
}

static bool take_content(rsp_match match, rsp_text fields, const rsp_keyed_request *request,
                         const rsp_record_tools *tools, rsp_identity *identity)
{
    rsp_buffer canonical = {0};
    if (match == RSP_MATCH_KEY)
        rsp_buffer_puts(&canonical, "key");
    identity->has_content =
        match == RSP_MATCH_KEY ||
        (match == RSP_MATCH_CONTENT && rsp_content_canonicalize(request, tools, &canonical));
    bool done = !canonical.failed &&
                (!identity->has_content ||
                 tools->digest(fields, rsp_buffer_text(&canonical), identity->content));
    rsp_buffer_free(&canonical);
    return done;
}

static bool take_fingerprints(const respite_policy *policy, const rsp_keyed_request *request,
                              const rsp_record_tools *tools, rsp_identity *identity)
{
    const rsp_list *names = &policy->idempotency.bind;
    rsp_buffer fields = {0};
    rsp_buffer_reserve(&fields, USUAL_FIELDS);
    put_field(&fields, rsp_text_of(identity->key));
    put_field(&fields, request->method);
    put_field(&fields, request->target);
    for (const char *name = next_name(names, ""); name; name = next_name(names, name)) {
        for (size_t i = 0; i < request->header_count; i++) {
            if (!rsp_text_is_nocase(request->headers[i].name, name))
                continue;
            put_name(&fields, name);
            put_field(&fields, rsp_text_trim(request->headers[i].value));
        }
    }
    rsp_buffer_puts(&fields, ";");
    fields.failed =
        fields.failed || !take_content(policy->idempotency.match, rsp_buffer_text(&fields), request,
                                       tools, identity);
    return digest(&fields, request->body, tools, identity->fingerprint);
}

static rsp_decision take_key_from_body(const respite_policy *policy, rsp_text body,
                                       const rsp_record_tools *tools, char key[RESPITE_KEY_SIZE])
{
    rsp_buffer found = {0};
    rsp_json_lookup lookup = tools->json_id(body, policy->idempotency.source, &found);
    rsp_decision decision = RSP_DECISION_CLAIM;
    if (found.failed)
        decision = RSP_DECISION_UNREACHABLE;
    else if (lookup == RSP_JSON_ABSENT)
        decision = policy->idempotency.required ? RSP_DECISION_NO_KEY : RSP_DECISION_PASS;
    else if (!rsp_text_is_key(rsp_buffer_text(&found)))
        decision = RSP_DECISION_BAD_KEY;
    else
        memcpy(key, found.data, found.size + 1);
    rsp_buffer_free(&found);
    return decision;
}

static rsp_decision take_url(const respite_policy *policy, rsp_text body,
                             const rsp_record_tools *tools, rsp_identity *identity)
{
    rsp_buffer id = {0};
    if (policy->reconcile.id)
        tools->json_id(body, policy->reconcile.id, &id);
    else
        rsp_buffer_puts(&id, identity->key);

    rsp_buffer url = {.failed = id.failed};
    bool usable =
        id.failed || rsp_reconcile_expand(&url, policy->reconcile.url, rsp_buffer_text(&id));
    rsp_buffer_free(&id);
    if (!usable)
        return RSP_DECISION_NO_ID;
    identity->reconcile_url = rsp_buffer_take(&url);
    return identity->reconcile_url ? RSP_DECISION_CLAIM : RSP_DECISION_UNREACHABLE;
}

rsp_decision rsp_identify(const respite_policy *policy, const rsp_keyed_request *request,
                          const rsp_record_tools *tools, rsp_identity *identity)
{
    *identity = (rsp_identity){0};
    rsp_decision decision = rsp_rule_on_key(policy, request, identity->key);
    if (decision != RSP_DECISION_CLAIM)
        return decision;
    if (!rsp_body_fits_ledger(policy, request->body.size))
        return RSP_DECISION_TOO_LARGE;
    if (rsp_key_is_in_body(policy))
        decision = take_key_from_body(policy, request->body, tools, identity->key);
    if (decision != RSP_DECISION_CLAIM)
        return decision;
    if (!take_scope(&policy->idempotency.scope, request, tools, identity->scope) ||
        !take_fingerprints(policy, request, tools, identity))
        return RSP_DECISION_UNREACHABLE;
    return policy->reconcile.url ? take_url(policy, request->body, tools, identity) : decision;
}
