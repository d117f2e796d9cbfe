/*
 * Preloaded into a program under test, this points every c-ares channel at $MOCK_NAME_SERVER.
 * /etc/resolv.conf cannot name a port, and changing it would take root. It also keeps the C
 * library, which libcurl may fall back on, from asking any name server.
 */
#define CARES_NO_DEPRECATED
#include <ares.h>
#include <dlfcn.h>
#include <netdb.h>
#include <stdlib.h>
#include <string.h>

#define EXPORTED __attribute__((visibility("default")))

#if ARES_VERSION >= 0x011600
typedef const struct ares_options channel_options;
#else
typedef struct ares_options channel_options;
#endif

/* ISO C has no cast from what dlsym() returns to a function. */
static void find_real(const char *name, void *function)
{
    void *symbol = dlsym(RTLD_NEXT, name);
    memcpy(function, (const void *)&symbol, sizeof symbol);
}

EXPORTED int ares_init_options(ares_channel *channelptr, channel_options *options, int optmask)
{
    int (*real)(ares_channel *, channel_options *, int) = NULL;
    find_real("ares_init_options", (void *)&real);
    int status = real(channelptr, options, optmask);
    if (status != ARES_SUCCESS)
        return status;
    return ares_set_servers_ports_csv(*channelptr, getenv("MOCK_NAME_SERVER"));
}

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): glibc's are reserved */
EXPORTED int getaddrinfo(const char *name, const char *service, const struct addrinfo *hints,
                         struct addrinfo **found)
{
    int (*real)(const char *, const char *, const struct addrinfo *, struct addrinfo **) = NULL;
    find_real("getaddrinfo", (void *)&real);
    struct addrinfo numeric = hints ? *hints : (struct addrinfo){0};
    numeric.ai_flags |= AI_NUMERICHOST;
    return real(name && strcmp(name, "localhost") == 0 ? "127.0.0.1" : name, service, &numeric,
                found);
}
