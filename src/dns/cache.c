#include "dns/cache.h"

#include "base/units.h"

#define ASK_AGAIN RESPITE_SECOND /* after a lookup that brought no word */

_Static_assert(RSP_MAX_ADDRESSES <= 64, "rsp_slots has a bit for each address");

static rsp_slots only(size_t slot)
{
    return UINT64_C(1) << slot;
}

size_t rsp_cache_find(const rsp_address_cache *cache, const rsp_ip *ip)
{
    for (rsp_slots left = cache->known; left; left &= left - 1) {
        size_t slot = (size_t)__builtin_ctzll(left);
        if (rsp_ip_is_same(&cache->addresses[slot], ip))
            return slot;
    }
    return RSP_MAX_ADDRESSES;
}

static rsp_slots find(const rsp_address_cache *cache, const rsp_ip *ip)
{
    size_t slot = rsp_cache_find(cache, ip);
    return slot < RSP_MAX_ADDRESSES ? only(slot) : 0;
}

rsp_slots rsp_cache_learn(rsp_address_cache *cache, const rsp_lookup_result *result,
                          respite_time now)
{
    cache->unanswered =
        !result || (result->status != RSP_LOOKUP_FOUND && result->status != RSP_LOOKUP_DENIED);
    cache->expires = rsp_add(now, cache->unanswered ? ASK_AGAIN : result->ttl);
    if (cache->unanswered)
        return 0;

    rsp_slots before = cache->known, kept = 0;
    for (size_t i = 0; i < result->count; i++)
        kept |= find(cache, &result->addresses[i]);
    cache->known = kept;
    for (size_t i = 0; i < result->count; i++) {
        if (find(cache, &result->addresses[i]))
            continue;
        size_t slot = (size_t)__builtin_ctzll(~cache->known);
        cache->addresses[slot] = result->addresses[i];
        cache->known |= only(slot);
    }
    return (before | cache->known) & ~kept;
}

void rsp_cache_keep_to_family(const rsp_address_cache *cache, rsp_address_tries *tries,
                              sa_family_t family)
{
    for (size_t slot = 0; slot < RSP_MAX_ADDRESSES; slot++) {
        if (rsp_slots_have(cache->known, slot) && cache->addresses[slot].family != family)
            tries->slots |= only(slot);
    }
}

void rsp_cache_try(const rsp_address_cache *cache, rsp_address_tries *tries, size_t slot)
{
    tries->slots |= only(slot);
    tries->last_family = cache->addresses[slot].family;
}

static size_t list_untried(const rsp_address_cache *cache, const rsp_address_tries *tries,
                           sa_family_t avoided, size_t *slots)
{
    size_t count = 0;
    for (rsp_slots left = cache->known & ~tries->slots; left; left &= left - 1) {
        size_t slot = (size_t)__builtin_ctzll(left);
        if (cache->addresses[slot].family != avoided)
            slots[count++] = slot;
    }
    return count;
}

size_t rsp_cache_choose(const rsp_address_cache *cache, rsp_address_tries *tries,
                        rsp_endpoint *const *endpoints, respite_call *call, unsigned lane,
                        respite_time now)
{
    size_t slots[RSP_MAX_ADDRESSES];
    rsp_endpoint *candidates[RSP_MAX_ADDRESSES];
    /* Where one address cannot be reached, often none of its family can (RFC 8305, section 4). */
    size_t count = list_untried(cache, tries, tries->last_family, slots);
    if (count == 0)
        count = list_untried(cache, tries, AF_UNSPEC, slots);
    for (size_t i = 0; i < count; i++)
        candidates[i] = endpoints[slots[i]];
    size_t slot = slots[rsp_choose_endpoint(call, lane, candidates, count, now)];
    rsp_cache_try(cache, tries, slot);
    return slot;
}
