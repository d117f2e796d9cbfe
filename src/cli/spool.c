/* Bytes set aside in a file that has no name, so that they cost no memory and outlive nothing. */
#include "cli/spool.h"

#include "base/units.h"
#include "cli/descriptors.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/statvfs.h>
#include <unistd.h>

#define MEBIBYTE (1024 * 1024)

static const char *folder(void)
{
    const char *chosen = getenv("TMPDIR");
    return chosen && *chosen ? chosen : P_tmpdir;
}

static respite_code fail_to_write(respite_error *error)
{
    return rsp_fail(error, RESPITE_ERROR_SYSTEM, "cannot write in %s: %s (set TMPDIR)", folder(),
                    strerror(errno));
}

static respite_code create(cli_spool *spool, respite_error *error)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/respite-XXXXXX", folder());
    spool->fd = mkostemp(path, O_CLOEXEC);
    if (spool->fd < 0)
        return fail_to_write(error);
    unlink(path);

    struct statvfs disk;
    if (spool->limit == 0 && fstatvfs(spool->fd, &disk) == 0)
        spool->limit = (int64_t)(disk.f_bavail * disk.f_frsize / 2 / MEBIBYTE * MEBIBYTE);
    return RESPITE_OK;
}

respite_code cli_spool_append(cli_spool *spool, const char *data, size_t size, respite_error *error)
{
    if (size == 0)
        return RESPITE_OK;
    respite_code code = spool->size == 0 ? create(spool, error) : RESPITE_OK;
    if (code != RESPITE_OK)
        return code;

    spool->size += (int64_t)size;
    if (spool->limit > 0 && spool->size > spool->limit)
        code = rsp_fail(error, RESPITE_ERROR_INVALID, "it is over the %s that may be kept in %s",
                        rsp_show_size(spool->limit).text, folder());
    else if (!cli_write_fully(spool->fd, data, size))
        code = fail_to_write(error);
    if (code != RESPITE_OK)
        cli_spool_empty(spool);
    return code;
}

ssize_t cli_spool_read(const cli_spool *spool, int64_t offset, char *data, size_t size)
{
    return offset < spool->size ? pread(spool->fd, data, size, offset) : 0;
}

void cli_spool_empty(cli_spool *spool)
{
    if (spool->size > 0)
        cli_close(&spool->fd);
    spool->size = 0;
}
