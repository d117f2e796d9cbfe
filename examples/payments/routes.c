/* Which handler serves which request. */
#include "routes.h"

#include <fnmatch.h>
#include <microhttpd.h>
#include <stdio.h>
#include <string.h>

#define LONGEST_ID 255

static const struct {
    const char *method, *pattern;
    handler *handle;
} routes[] = {
    {"POST", "/v1/charges", create_charge},         {"GET", "/v1/charges", list_charges},
    {"GET", "/v1/charges/by-order/*", find_charge}, {"GET", "/carts/*", get_cart},
    {"GET", "/carts/*/items/*", get_item},          {"PUT", "/carts/*/items/*", set_item},
    {"PATCH", "/carts/*/items/*", add_to_item},     {"POST", "/customers", upsert_customer},
};

/* Decodes in place, and says whether the result is text that both databases can hold. */
static bool decode_id(char *id)
{
    size_t size = MHD_http_unescape(id);
    json_t *text = json_string(id);
    bool valid = text && size == strlen(id) && size >= 1 && size <= LONGEST_ID;
    json_decref(text);
    return valid;
}

/* The path is cut up before it is decoded, so that an id may hold a slash. */
static bool read_ids(exchange *ex, const char *pattern, char *path)
{
    size_t count = 0;
    for (char *segment; (segment = strsep(&path, "/")) != NULL;) {
        if (*pattern == '*') {
            if (!decode_id(segment))
                return false;
            ex->ids[count++] = segment;
        }
        pattern += strcspn(pattern, "/") + 1;
    }
    return true;
}

handler *route(exchange *ex, char *path)
{
    path[strcspn(path, "?")] = '\0';
    const char *method = strcmp(ex->request.method, "HEAD") == 0 ? "GET" : ex->request.method;
    char allowed[64] = "";
    for (size_t i = 0; i < sizeof routes / sizeof routes[0]; i++) {
        if (fnmatch(routes[i].pattern, path, FNM_PATHNAME) != 0)
            continue;
        if (strcmp(routes[i].method, method) == 0) {
            if (read_ids(ex, routes[i].pattern, path))
                return routes[i].handle;
            respond_problem(ex, 400, "invalid", "An id is 1 to 255 bytes of UTF-8.");
            return NULL;
        }
        size_t used = strlen(allowed);
        snprintf(allowed + used, sizeof allowed - used, "%s%s", used ? ", " : "", routes[i].method);
    }
    if (!allowed[0])
        respond_problem(ex, 404, "not_found", "There is no such path.");
    else if (respond_problem(ex, 405, "invalid", "That method does not apply here."))
        respond_header(ex, "Allow", allowed);
    return NULL;
}
