/*
 * Preloaded into a program under test, this points every c-ares channel at $MOCK_NAME_SERVER.
 * /etc/resolv.conf cannot name a port, and changing it would take root.
 */
#include <ares.h>
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

__attribute__((visibility("default"))) int
ares_init_options(ares_channel *channelptr, struct ares_options *options, int optmask)
{
    int (*real)(ares_channel *, struct ares_options *, int);
    void *symbol = dlsym(RTLD_NEXT, "ares_init_options");
    memcpy((void *)&real, (const void *)&symbol, sizeof real); /* ISO C has no cast for this. */

    int status = real(channelptr, options, optmask);
    if (status != ARES_SUCCESS)
        return status;
    return ares_set_servers_ports_csv(*channelptr, getenv("MOCK_NAME_SERVER"));
}
