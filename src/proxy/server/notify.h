/* Tells a service manager how the proxy stands, by the protocol of sd_notify(3). */
#ifndef PROXY_SERVER_NOTIFY_H
#define PROXY_SERVER_NOTIFY_H

#include "base/error.h"

/* Sends lines such as "READY=1". It does nothing unless NOTIFY_SOCKET is set. */
RSP_PRINTF(1) void proxy_notify(const char *format, ...);

#endif
