#include "proxy/server/notify.h"

#include "io/address.h"
#include "proxy/telemetry/log.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

void proxy_notify(const char *format, ...)
{
    struct sockaddr_un manager = {.sun_family = AF_UNIX};
    const char *path = getenv("NOTIFY_SOCKET");
    size_t size = path ? strlen(path) : 0;
    if (size == 0 || size > sizeof manager.sun_path)
        return;
    memcpy(manager.sun_path, path, size);
    if (path[0] == '@') /* the abstract namespace */
        manager.sun_path[0] = '\0';

    char message[128];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);

    /* A manager that is busy is worth a short wait: it stops a service that never says READY. */
    int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (fd < 0 ||
        setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &(struct timeval){1}, sizeof(struct timeval)) !=
            0 ||
        sendto(fd, message, strlen(message), MSG_NOSIGNAL, (struct sockaddr *)&manager,
               (socklen_t)(offsetof(struct sockaddr_un, sun_path) + size)) < 0)
        proxy_log("warning: cannot notify the service manager: %s", strerror(errno));
    if (fd >= 0)
        close(fd);
}
