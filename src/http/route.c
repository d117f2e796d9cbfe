/*
 * Which route a request takes.
 *
 * A path is read from its end, where a ".." comes before the segment that it cancels. Only the
 * front of the result can match a prefix, so a ring that keeps the latest bytes is room enough.
 */
#include "http/route.h"

#include "http/request.h"
#include "policy/settings.h"

/* Ways in which some servers read a path, and RFC 3986 does not. */
enum {
    ENCODED_SLASH = 1 << 0, /* %2F parts segments */
    BACKSLASH = 1 << 1,     /* so do \ and %5C */
    PARAMETERS = 1 << 2,    /* a segment ends at ; */
    EMPTY_COUNTS = 1 << 3,  /* in a//.. the dots cancel the empty segment, not the a */
    AUTHORITY = 1 << 4      /* in //a/b the a is a host */
};

typedef struct ring {
    char bytes[RSP_MAX_PREFIX];
    size_t count;
} ring;

static void prepend(ring *r, char c)
{
    r->count++;
    r->bytes[-r->count % RSP_MAX_PREFIX] = c;
}

static size_t unroll(const ring *r, char normal[RSP_MAX_PREFIX])
{
    size_t size = r->count < RSP_MAX_PREFIX ? r->count : RSP_MAX_PREFIX;
    for (size_t i = 0; i < size; i++)
        normal[i] = r->bytes[(i - r->count) % RSP_MAX_PREFIX];
    return size;
}

static int hex_value(char c)
{
    if (rsp_is_digit(c))
        return c - '0';
    int letter = (c | 0x20) - 'a';
    return letter >= 0 && letter < 6 ? letter + 10 : -1;
}

typedef struct character {
    char value;
    bool encoded;
} character;

/* Takes the last character, decoded, off a text that is not empty. */
static character take_last(rsp_text *text)
{
    const char *end = text->data + text->size;
    if (text->size >= 3 && end[-3] == '%' && hex_value(end[-2]) >= 0 && hex_value(end[-1]) >= 0) {
        text->size -= 3;
        return (character){(char)(hex_value(end[-2]) * 16 + hex_value(end[-1])), true};
    }
    text->size--;
    return (character){end[-1], false};
}

static bool parts_segments(character c, unsigned quirks)
{
    if (c.value == '/')
        return !c.encoded || quirks & ENCODED_SLASH;
    return c.value == '\\' && quirks & BACKSLASH;
}

/* Takes the last segment, and the slash before it, off a path. */
static rsp_text take_segment(rsp_text *path, unsigned quirks)
{
    size_t start = path->size;
    size_t end = path->size;
    while (path->size > 0) {
        character c = take_last(path);
        if (parts_segments(c, quirks))
            break;
        start = path->size;
        if (c.value == ';' && quirks & PARAMETERS)
            end = start;
    }
    return (rsp_text){path->data + start, end - start};
}

/* 1 for ".", 2 for "..", 0 for an empty segment, and -1 for a name. */
static int count_dots(rsp_text segment)
{
    int dots = 0;
    while (segment.size > 0)
        if (take_last(&segment).value != '.' || ++dots > 2)
            return -1;
    return dots;
}

/* A slash inside a segment stays encoded, and so must the sign that encodes it. */
static void prepend_segment(ring *r, rsp_text segment)
{
    while (segment.size > 0) {
        char c = take_last(&segment).value;
        if (c == '/' || c == '%') {
            prepend(r, c == '/' ? 'F' : '5');
            prepend(r, '2');
            c = '%';
        }
        prepend(r, c);
    }
    prepend(r, '/');
}

static rsp_text skip_authority(rsp_text path)
{
    size_t at = 2;
    while (at < path.size && path.data[at] != '/' && path.data[at] != '?' && path.data[at] != '#')
        at++;
    return rsp_text_skip(path, at);
}

/* With `as_folder`, the result always ends in a slash. */
static size_t normalise(rsp_text path, unsigned quirks, bool as_folder, char normal[RSP_MAX_PREFIX])
{
    ring r;
    r.count = 0;
    if (quirks & AUTHORITY)
        path = skip_authority(path);
    rsp_text peek = path;
    if (as_folder || count_dots(take_segment(&peek, quirks)) >= 0)
        prepend(&r, '/');

    size_t cancelled = 0;
    while (path.size > 0) {
        rsp_text segment = take_segment(&path, quirks);
        int dots = count_dots(segment);
        if (dots == 2)
            cancelled++;
        else if (cancelled > 0 && (dots < 0 || (dots == 0 && quirks & EMPTY_COUNTS)))
            cancelled--;
        else if (dots < 0)
            prepend_segment(&r, segment);
    }
    return unroll(&r, normal);
}

size_t rsp_path_normalise(rsp_text path, char normal[RSP_MAX_PREFIX])
{
    return normalise(path, 0, false, normal);
}

static bool starts_with_slashes(rsp_text text)
{
    return text.size >= 2 && text.data[0] == '/' && text.data[1] == '/';
}

rsp_text rsp_target_path(rsp_text target)
{
    size_t size = 0;
    while (size < target.size && target.data[size] != '?' && target.data[size] != '#')
        size++;
    target.size = size;
    const char *slash = size > 0 ? memchr(target.data, '/', size) : NULL;
    if (!slash || slash == target.data || slash[-1] != ':')
        return target;
    rsp_text rest = rsp_text_skip(target, (size_t)(slash - target.data));
    return starts_with_slashes(rest) ? skip_authority(rest) : rest;
}

/* ---- Matching ---- */

static bool takes_method(const rsp_route_rule *route, rsp_text method)
{
    for (size_t i = 0; i < route->methods.count; i++)
        if (rsp_text_is_nocase(method, route->methods.items[i]))
            return true;
    return route->methods.count == 0;
}

static bool takes_path(const rsp_route_rule *route, rsp_text path, bool any_case)
{
    if (path.size < route->prefix_size)
        return false;
    path.size = route->prefix_size;
    return any_case ? rsp_text_same_nocase(path, (rsp_text){route->prefix, route->prefix_size})
                    : memcmp(path.data, route->prefix, path.size) == 0;
}

bool rsp_route_rule_covers(const rsp_route_rule *earlier, const rsp_route_rule *later)
{
    if (!takes_path(earlier, (rsp_text){later->prefix, later->prefix_size}, false))
        return false;
    for (size_t i = 0; i < later->methods.count; i++)
        if (!takes_method(earlier, rsp_text_of(later->methods.items[i])))
            return false;
    return later->methods.count > 0 || earlier->methods.count == 0;
}

static const rsp_route_rule *first_match(const respite_policy *dependency, rsp_text method,
                                         rsp_text path, bool any_case)
{
    for (size_t i = 0; i < dependency->route_count; i++) {
        const rsp_route_rule *route = &dependency->routes[i];
        if (takes_path(route, path, any_case) && takes_method(route, method))
            return route;
    }
    return NULL;
}

static bool is_enforced(const respite_policy *dependency, const rsp_route_rule *route,
                        rsp_text method)
{
    const respite_policy *policy = route ? route->policy : dependency;
    return policy->idempotency.keys == RSP_KEYS_ENFORCE && rsp_takes_key(policy, method);
}

static bool is_enforced_anywhere(const respite_policy *dependency, rsp_text method)
{
    for (size_t i = 0; i < dependency->route_count; i++)
        if (is_enforced(dependency, &dependency->routes[i], method))
            return true;
    return is_enforced(dependency, NULL, method);
}

/* Those that could change how this path reads. An ordinary path has none. */
static unsigned quirks_of(rsp_text path)
{
    unsigned quirks = starts_with_slashes(path) ? AUTHORITY : 0;
    bool has_dots = false;
    for (char after = '\0'; path.size > 0;) {
        character c = take_last(&path);
        quirks |= c.value == '/' && c.encoded ? ENCODED_SLASH : 0;
        quirks |= c.value == '\\' ? BACKSLASH : 0;
        quirks |= c.value == ';' ? PARAMETERS : 0;
        has_dots |= c.value == '.' && after == '.';
        after = c.value;
    }
    return quirks | (has_dots ? EMPTY_COUNTS : 0);
}

/* Tries the path as each kind of server would read it, and as one that ignores case. */
static const rsp_route_rule *prefer_enforced(const respite_policy *dependency, rsp_text method,
                                             rsp_text path, const rsp_route_rule *standard)
{
    char normal[RSP_MAX_PREFIX];
    unsigned possible = quirks_of(path);
    for (unsigned quirks = 0; quirks <= possible; quirks++) {
        if (quirks & ~possible)
            continue;
        rsp_text reading = {normal, normalise(path, quirks, true, normal)};
        const rsp_route_rule *exact = first_match(dependency, method, reading, false);
        if (is_enforced(dependency, exact, method))
            return exact;
        const rsp_route_rule *loose = first_match(dependency, method, reading, true);
        if (is_enforced(dependency, loose, method))
            return loose;
    }
    return standard;
}

const rsp_route_rule *rsp_route_find(const respite_policy *policy, rsp_text method, rsp_text target)
{
    if (policy->route_count == 0)
        return NULL;
    char normal[RSP_MAX_PREFIX];
    rsp_text path = rsp_target_path(target);
    rsp_text reading = {normal, rsp_path_normalise(path, normal)};
    const rsp_route_rule *route = first_match(policy, method, reading, false);
    if (is_enforced(policy, route, method) || !is_enforced_anywhere(policy, method))
        return route;
    return prefer_enforced(policy, method, path, route);
}

/* What follows the endpoint's own path, or nothing if `path` does not lie under that. */
static rsp_text path_under(const char *endpoint, rsp_text path)
{
    rsp_text base = rsp_target_path(rsp_text_of(endpoint));
    base.size -= base.size > 0 && base.data[base.size - 1] == '/';
    bool is_under = path.size > base.size && memcmp(path.data, base.data, base.size) == 0 &&
                    path.data[base.size] == '/';
    return rsp_text_skip(path, is_under ? base.size : path.size);
}

rsp_text rsp_routed_path(const respite_policy *policy, rsp_text method, rsp_text path)
{
    for (size_t i = 0; policy->route_count > 0 && i < policy->url.count; i++) {
        rsp_text rest = path_under(policy->url.items[i], path);
        if (rest.size == 0 || rest.size == path.size)
            continue;
        const rsp_route_rule *route = rsp_route_find(policy, method, rest);
        const rsp_route_rule *whole = rsp_route_find(policy, method, path);
        if (route && (!whole || route < whole || is_enforced(policy, route, method)))
            return rest;
    }
    return path;
}

void rsp_request_policy_choose(rsp_request_policy *chosen, const respite_policy *dependency,
                               const respite_policy *per_call, rsp_text method, rsp_text target)
{
    chosen->route = rsp_route_find(dependency, method, target);
    chosen->policy = chosen->route ? chosen->route->policy : dependency;
    chosen->per_call = per_call;
    if (!per_call)
        return;
    const rsp_route_rule *own = rsp_route_find(per_call, method, target);
    if (own)
        chosen->per_call = own->policy;
    rsp_policy_merge(&chosen->merged, chosen->policy, chosen->per_call, method);
    chosen->policy = &chosen->merged;
    if (!chosen->route)
        chosen->route = own;
}
