#include "client/site.h"

#include "base/buffer.h"
#include "base/units.h"
#include "http/request.h"

#include <stdlib.h>

/* Labels read "https://host:443" for a site, and "https://host:443 (10.0.0.7)" for an address. */
static rsp_endpoint *hold_endpoint(respite_dependency *dependency, const rsp_site *site,
                                   const rsp_address *address)
{
    const rsp_list *urls = &respite_dependency_policy(dependency)->url;
    char *configured = site->configured ? rsp_endpoint_label(urls, site->configured) : NULL;
    if (site->configured && !configured)
        return NULL;
    rsp_buffer label = {0};
    if (configured)
        rsp_buffer_puts(&label, configured);
    else
        rsp_buffer_printf(&label, "%s://%s:%d", site->origin.secure ? "https" : "http",
                          site->origin.host, site->origin.port);
    if (address)
        rsp_buffer_printf(&label, " (%s)", address->text);
    rsp_endpoint *endpoint = label.failed ? NULL : rsp_endpoint_hold(dependency, label.data);
    rsp_buffer_free(&label);
    free(configured);
    return endpoint;
}

static void drop_endpoints(respite_dependency *dependency, rsp_endpoint **endpoints)
{
    for (size_t i = 0; i < RSP_MAX_KNOWN && endpoints[i]; i++)
        rsp_endpoint_drop(dependency, endpoints[i]);
}

rsp_site *rsp_site_new(respite_dependency *dependency, const rsp_origin *origin,
                       const char *configured)
{
    rsp_site *site = calloc(1, sizeof *site);
    if (!site)
        return NULL;
    site->origin = *origin;
    site->named =
        !rsp_origin_is_numeric(origin) && !(configured && rsp_endpoint_socket(configured));
    site->configured = configured ? strdup(configured) : NULL;
    if (site->configured)
        site->endpoints[0] = hold_endpoint(dependency, site, NULL);
    if (!configured || site->endpoints[0])
        return site;
    rsp_site_free(dependency, site);
    return NULL;
}

void rsp_site_free(respite_dependency *dependency, rsp_site *site)
{
    drop_endpoints(dependency, site->endpoints);
    free(site->configured);
    free(site);
}

bool rsp_site_learn(respite_dependency *dependency, rsp_site *site, const rsp_query *lookup,
                    respite_time now)
{
    const rsp_addresses *found = &lookup->addresses;
    rsp_endpoint *endpoints[RSP_MAX_KNOWN] = {NULL};
    bool several = found->count > 1;
    for (size_t i = 0; (several || site->configured) && i < found->count; i++) {
        endpoints[i] = hold_endpoint(dependency, site, several ? &found->items[i] : NULL);
        if (!endpoints[i]) {
            drop_endpoints(dependency, endpoints);
            return false;
        }
    }
    drop_endpoints(dependency, site->endpoints);
    memcpy(site->endpoints, endpoints, sizeof endpoints);
    site->addresses = *found;
    site->expires = rsp_add(now, lookup->ttl);
    return true;
}

/* Lists the untried addresses; with `shunned`, only those of the other family. */
static size_t list_untried(const rsp_site *site, const rsp_addresses *tried,
                           const rsp_address *shunned, size_t *indexes)
{
    size_t count = 0;
    for (size_t i = 0; i < site->addresses.count; i++) {
        const rsp_address *address = &site->addresses.items[i];
        if (rsp_addresses_find(tried, address) == tried->count &&
            !(shunned && (shunned->text[0] == '[') == (address->text[0] == '[')))
            indexes[count++] = i;
    }
    return count;
}

size_t rsp_site_choose(rsp_site *site, respite_call *call, unsigned lane,
                       const rsp_addresses *tried, rsp_address *address, respite_time now)
{
    size_t indexes[RSP_MAX_KNOWN];
    size_t untried = list_untried(site, tried, NULL, indexes);
    bool chosen_already = rsp_addresses_find(&site->addresses, address) < site->addresses.count &&
                          rsp_addresses_find(tried, address) == tried->count;
    if (untried == 0 || chosen_already)
        return untried;
    /* Where one address cannot be reached, often none of its family can (RFC 8305, section 4). */
    size_t count = 0;
    if (tried->count > 0)
        count = list_untried(site, tried, &tried->items[tried->count - 1], indexes);
    if (count == 0)
        count = untried;

    size_t chosen = 0;
    if (site->addresses.count > 1) {
        rsp_endpoint *candidates[RSP_MAX_KNOWN];
        for (size_t i = 0; i < count; i++)
            candidates[i] = site->endpoints[indexes[i]];
        chosen = rsp_choose_endpoint(call, lane, candidates, count, now);
    }
    *address = site->addresses.items[indexes[chosen]];
    return untried;
}

rsp_link *rsp_site_take(rsp_site *site, const rsp_address *address)
{
    for (rsp_link **at = &site->idle; *at; at = &(*at)->next) {
        rsp_link *link = *at;
        if (strcmp(link->address.text, address->text) == 0) {
            *at = link->next;
            link->next = NULL;
            return link;
        }
    }
    return NULL;
}

void rsp_site_sweep(rsp_site *site, const respite_policy *policy, respite_time now,
                    rsp_link **spent)
{
    int64_t kept[RSP_MAX_KNOWN + 1] = {0};
    for (rsp_link **at = &site->idle; *at;) {
        rsp_link *link = *at;
        size_t address = rsp_addresses_find(&site->addresses, &link->address);
        bool withdrawn = link->address.text[0] && address == site->addresses.count;
        bool surplus = withdrawn || kept[address]++ >= policy->limit.idle_connections;
        respite_time idle = now - link->idle_since;
        if (idle >= policy->timeout.idle || (surplus && idle >= RSP_SURPLUS_IDLE)) {
            *at = link->next;
            link->next = *spent;
            *spent = link;
        } else {
            at = &link->next;
        }
    }
}
