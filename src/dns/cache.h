/*
 * What is known of one name's addresses, and the order in which an attempt tries them. It does no
 * I/O and takes no lock: its owner looks the name up when told to, and guards it.
 *
 * An address keeps its slot for as long as the name has it. So the owner keeps what it has for each
 * address, such as an endpoint and idle connections, in arrays of RSP_MAX_ADDRESSES.
 */
#ifndef RSP_DNS_CACHE_H
#define RSP_DNS_CACHE_H

#include "dns/lookup.h"
#include "engine/driver.h"

/* A set of slots, with a bit for each. */
typedef uint64_t rsp_slots;

static inline bool rsp_slots_have(rsp_slots slots, size_t slot)
{
    return (slots >> slot & 1) != 0;
}

/* Start from {0}. Others may read `known` and `addresses`. */
typedef struct rsp_address_cache {
    rsp_slots known;
    rsp_ip addresses[RSP_MAX_ADDRESSES];
    respite_time expires;
    bool unanswered; /* the last lookup brought no word, so the old addresses serve */
} rsp_address_cache;

/* Whether a lookup is due. */
static inline bool rsp_cache_is_stale(const rsp_address_cache *cache, respite_time now)
{
    return !cache->known || now >= cache->expires;
}

/* Whether attempts should use the old addresses, rather than wait for the lookup that is due. */
static inline bool rsp_cache_serves_stale(const rsp_address_cache *cache)
{
    return cache->known && cache->unanswered;
}

/*
 * Takes a lookup's result; NULL stands for one that ran out of time. Addresses stay until a name
 * server says otherwise. Returns the slots that were emptied, filled, or given another address.
 */
rsp_slots rsp_cache_learn(rsp_address_cache *cache, const rsp_lookup_result *result,
                          respite_time now);

/* The slot of an address, or RSP_MAX_ADDRESSES if the name does not have it. */
size_t rsp_cache_find(const rsp_address_cache *cache, const rsp_ip *ip);

/* The addresses that one attempt has tried. Start from {0}. */
typedef struct rsp_address_tries {
    rsp_slots slots;
    sa_family_t last_family;
} rsp_address_tries;

static inline bool rsp_cache_has_untried(const rsp_address_cache *cache,
                                         const rsp_address_tries *tries)
{
    return (cache->known & ~tries->slots) != 0;
}

/* Counts the addresses of any other family as tried. */
void rsp_cache_keep_to_family(const rsp_address_cache *cache, rsp_address_tries *tries,
                              sa_family_t family);

/* Notes that the attempt tries this slot. */
void rsp_cache_try(const rsp_address_cache *cache, rsp_address_tries *tries, size_t slot);

/*
 * Has the engine choose among the untried addresses, of which there must be one; notes the try, and
 * returns its slot. `endpoints` has an endpoint for each known slot.
 */
size_t rsp_cache_choose(const rsp_address_cache *cache, rsp_address_tries *tries,
                        rsp_endpoint *const *endpoints, respite_call *call, unsigned lane,
                        respite_time now);

#endif
