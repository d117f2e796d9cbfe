/*
 * c-ares's own search gives up at a domain that gets SERVFAIL, and waits for both families however
 * long one takes. The C library does neither, so the search is made here, as it makes it.
 */
#include "dns/lookup.h"

#include "base/text.h"
#include "base/units.h"

#define CARES_NO_DEPRECATED /* what replaces these functions needs c-ares 1.28 */
#include <ares.h>
#include <resolv.h>
#include <stdio.h>
#include <stdlib.h>

#define PER_FAMILY (RSP_MAX_ADDRESSES / 2)
#define TRIES 5 /* each waits twice as long as the last */
#define LONGEST_FIRST_WAIT (2 * RESPITE_SECOND)
#define WAIT_FOR_IPV6 (50 * RESPITE_MILLISECOND) /* the resolution delay of RFC 8305, section 3 */
#define LEAST_TTL RESPITE_SECOND                 /* /etc/hosts has none, and some servers give 0 */
#define PARTIAL_TTL (5 * RESPITE_SECOND)         /* while one family's query goes unanswered */

struct rsp_lookup {
    ares_channel channel;
    rsp_socket_watcher watcher;
    void *context;
    respite_time now, first_wait;

    struct __res_state config; /* for its search list and ndots */
    bool has_config;
    size_t domain_count;
    size_t as_is_step; /* where the name itself comes among the domains */
    size_t step;

    int unanswered;       /* of this step's two queries */
    respite_time move_on; /* when to stop waiting for the second of them */
    bool done;
    rsp_lookup_result result;
    char host[];
};

/* ---- Collecting addresses ---- */

static void add_address(rsp_lookup_result *result, sa_family_t family, const void *bytes, int ttl)
{
    rsp_ip ip = {.family = family};
    size_t of_family = 0;
    memcpy(ip.bytes, bytes, family == AF_INET ? sizeof(struct in_addr) : sizeof(struct in6_addr));
    for (size_t i = 0; i < result->count; i++) {
        if (rsp_ip_is_same(&result->addresses[i], &ip))
            return;
        of_family += result->addresses[i].family == family;
    }
    if (of_family < PER_FAMILY)
        result->addresses[result->count++] = ip;
    result->ttl = rsp_min(result->ttl, rsp_max(ttl * RESPITE_SECOND, LEAST_TTL));
}

/* That one domain lacks the name does not make up for another that could not say. */
static void note_failure(rsp_lookup_result *result, int status)
{
    bool denied = status == ARES_ENOTFOUND || status == ARES_ENODATA || status == ARES_EBADNAME;
    if (denied && result->failure)
        return;
    result->failure = ares_strerror(status);
    if (!denied)
        result->status = status == ARES_ETIMEOUT ? RSP_LOOKUP_TIMED_OUT : RSP_LOOKUP_FAILED;
}

static void end_query(rsp_lookup *lookup, int status, respite_time wait_for_other)
{
    if (status == ARES_ECANCELLED || status == ARES_EDESTRUCTION)
        return;
    if (status != ARES_SUCCESS)
        note_failure(&lookup->result, status);
    lookup->move_on = lookup->now + (--lookup->unanswered > 0 ? wait_for_other : 0);
}

/* Time for a lost query to be sent again, and answered. */
static respite_time one_resend(const rsp_lookup *lookup)
{
    return lookup->first_wait + lookup->first_wait / 2;
}

static void on_ipv4(void *context, int status, int timeouts, unsigned char *reply, int size)
{
    (void)timeouts;
    rsp_lookup *lookup = context;
    struct ares_addrttl found[PER_FAMILY];
    int count = PER_FAMILY;
    if (status == ARES_SUCCESS)
        status = ares_parse_a_reply(reply, size, NULL, found, &count);
    for (int i = 0; status == ARES_SUCCESS && i < count; i++)
        add_address(&lookup->result, AF_INET, &found[i].ipaddr, found[i].ttl);
    bool decides = lookup->result.count > 0 || status == ARES_ENOTFOUND;
    end_query(lookup, status, rsp_min(decides ? WAIT_FOR_IPV6 : RESPITE_NEVER, one_resend(lookup)));
}

/* Many machines have no route for IPv6, and some servers wrongly deny a name that lacks it. */
static void on_ipv6(void *context, int status, int timeouts, unsigned char *reply, int size)
{
    (void)timeouts;
    rsp_lookup *lookup = context;
    struct ares_addr6ttl found[PER_FAMILY];
    int count = PER_FAMILY;
    if (status == ARES_SUCCESS)
        status = ares_parse_aaaa_reply(reply, size, NULL, found, &count);
    for (int i = 0; status == ARES_SUCCESS && i < count; i++)
        add_address(&lookup->result, AF_INET6, &found[i].ip6addr, found[i].ttl);
    end_query(lookup, status, lookup->result.count > 0 ? one_resend(lookup) : RESPITE_NEVER / 2);
}

static void on_hosts_file(void *context, int status, int timeouts, struct ares_addrinfo *found)
{
    (void)status, (void)timeouts;
    if (!found)
        return;
    for (const struct ares_addrinfo_node *node = found->nodes; node; node = node->ai_next) {
        const void *address = node->ai_addr;
        if (node->ai_family == AF_INET)
            add_address(context, AF_INET, &((const struct sockaddr_in *)address)->sin_addr, 0);
        else
            add_address(context, AF_INET6, &((const struct sockaddr_in6 *)address)->sin6_addr, 0);
    }
    ares_freeaddrinfo(found);
}

/* ---- The search ---- */

/* resolv.conf(5): a name with fewer than ndots dots is tried under each domain first. */
static void plan_search(rsp_lookup *lookup)
{
    size_t dots = 0;
    const char *end = lookup->host;
    for (; *end; end++)
        dots += *end == '.';
    if (dots > 0 && end[-1] == '.')
        return;
    lookup->has_config = res_ninit(&lookup->config) == 0;
    while (lookup->has_config && lookup->config.dnsrch[lookup->domain_count])
        lookup->domain_count++;
    lookup->as_is_step = dots < lookup->config.ndots ? lookup->domain_count : 0;
}

static void ask(rsp_lookup *lookup)
{
    char name[2 * NS_MAXDNAME];
    size_t step = lookup->step++;
    const char *domain =
        step == lookup->as_is_step ? "" : lookup->config.dnsrch[step - (step > lookup->as_is_step)];
    snprintf(name, sizeof name, "%s%s%s", lookup->host, *domain ? "." : "", domain);

    /* The C library shows only the first six domains. Any others are left to c-ares's search. */
    bool list_is_cut = lookup->domain_count == MAXDNSRCH && !*domain && step > 0;
    void (*query)(ares_channel, const char *, int, int, ares_callback, void *) = ares_query;
    if (list_is_cut)
        query = ares_search;
    lookup->unanswered = 2;
    lookup->move_on = RESPITE_NEVER;
    query(lookup->channel, name, ns_c_in, ns_t_a, on_ipv4, lookup);
    query(lookup->channel, name, ns_c_in, ns_t_aaaa, on_ipv6, lookup);
}

static void finish(rsp_lookup *lookup)
{
    rsp_lookup_result *result = &lookup->result;
    lookup->done = true;
    if (result->count > 0) {
        result->status = RSP_LOOKUP_FOUND;
        result->failure = NULL;
    } else if (!result->failure) {
        note_failure(result, ARES_ENODATA);
    }
    if (lookup->unanswered > 0)
        result->ttl = rsp_min(result->ttl, PARTIAL_TTL);
}

static void advance(rsp_lookup *lookup)
{
    while (!lookup->done && lookup->now >= lookup->move_on) {
        ares_cancel(lookup->channel);
        if (lookup->result.count > 0 || lookup->step > lookup->domain_count ||
            lookup->result.status == RSP_LOOKUP_TIMED_OUT)
            finish(lookup);
        else
            ask(lookup);
    }
}

/* ---- Its life ---- */

static void on_socket(void *context, ares_socket_t fd, int read, int write)
{
    rsp_lookup *lookup = context;
    lookup->watcher(lookup->context, fd, read, write);
}

static int open_channel(rsp_lookup *lookup)
{
    static char hosts_file_only[] = "f";
    struct ares_options options = {.timeout = (int)(lookup->first_wait / RESPITE_MILLISECOND) + 1,
                                   .tries = TRIES,
                                   .lookups = hosts_file_only,
                                   .sock_state_cb = on_socket,
                                   .sock_state_cb_data = lookup};
    return ares_init_options(&lookup->channel, &options,
                             ARES_OPT_TIMEOUTMS | ARES_OPT_TRIES | ARES_OPT_LOOKUPS |
                                 ARES_OPT_SOCK_STATE_CB);
}

static void search(rsp_lookup *lookup)
{
    int status = open_channel(lookup);
    if (status != ARES_SUCCESS) {
        note_failure(&lookup->result, status);
        finish(lookup);
        return;
    }
    struct ares_addrinfo_hints hints = {
        .ai_flags = ARES_AI_NOSORT, .ai_family = AF_UNSPEC, .ai_socktype = SOCK_STREAM};
    ares_getaddrinfo(lookup->channel, lookup->host, NULL, &hints, on_hosts_file, &lookup->result);
    plan_search(lookup);
    advance(lookup);
}

/* These names are loopback whatever any server says (RFC 6761, section 6.3). */
static bool is_localhost(rsp_text host)
{
    if (host.size > 0 && host.data[host.size - 1] == '.')
        host.size--;
    const char *dot = memrchr(host.data, '.', host.size);
    size_t last_label = dot ? (size_t)(dot - host.data) + 1 : 0;
    return rsp_text_is_nocase(rsp_text_skip(host, last_label), "localhost");
}

rsp_lookup *rsp_lookup_start(const char *host, respite_time patience, respite_time now,
                             rsp_socket_watcher watcher, void *context)
{
    size_t host_size = strlen(host) + 1;
    rsp_lookup *lookup = malloc(sizeof *lookup + host_size);
    if (!lookup)
        return NULL;
    *lookup = (rsp_lookup){.watcher = watcher,
                           .context = context,
                           .now = now,
                           .first_wait = rsp_min(patience / 4, LONGEST_FIRST_WAIT),
                           .move_on = now,
                           .result = {.status = RSP_LOOKUP_DENIED, .ttl = RESPITE_NEVER}};
    memcpy(lookup->host, host, host_size);
    if (is_localhost(rsp_text_of(host))) {
        add_address(&lookup->result, AF_INET, (unsigned char[]){127, 0, 0, 1}, INT32_MAX);
        add_address(&lookup->result, AF_INET6, &in6addr_loopback, INT32_MAX);
        finish(lookup);
    } else {
        search(lookup);
    }
    return lookup;
}

respite_time rsp_lookup_due(const rsp_lookup *lookup, respite_time now)
{
    struct timeval left;
    if (lookup->done)
        return now;
    if (!ares_timeout(lookup->channel, NULL, &left))
        return lookup->move_on;
    return rsp_min(lookup->move_on,
                   now + left.tv_sec * RESPITE_SECOND + left.tv_usec * RSP_MICROSECOND);
}

void rsp_lookup_drive(rsp_lookup *lookup, int readable, int writable, respite_time now)
{
    if (lookup->done)
        return;
    lookup->now = now;
    ares_process_fd(lookup->channel, readable, writable);
    advance(lookup);
}

const rsp_lookup_result *rsp_lookup_result_of(const rsp_lookup *lookup)
{
    return lookup->done ? &lookup->result : NULL;
}

void rsp_lookup_free(rsp_lookup *lookup)
{
    if (!lookup)
        return;
    if (lookup->channel)
        ares_destroy(lookup->channel);
    if (lookup->has_config)
        res_nclose(&lookup->config);
    free(lookup);
}
