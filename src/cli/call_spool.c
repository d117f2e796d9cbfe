#include "cli/call_spool.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <unistd.h>

const char *cli_spool_folder(void)
{
    const char *folder = getenv("TMPDIR");
    return folder && *folder ? folder : "/tmp";
}

static bool move_to_file(cli_spool *spool)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/respite-XXXXXX", cli_spool_folder());
    int fd = mkostemp(path, O_CLOEXEC);
    if (fd < 0)
        return false;
    unlink(path);
    spool->file = fdopen(fd, "w+");
    if (!spool->file) {
        close(fd);
        return false;
    }
    rsp_text held = rsp_buffer_text(&spool->memory);
    bool moved = fwrite(held.data, 1, held.size, spool->file) == held.size;
    rsp_buffer_free(&spool->memory);
    return moved;
}

bool cli_spool_append(cli_spool *spool, const void *data, size_t size)
{
    spool->size += size;
    if (!spool->file && spool->size > CLI_SPOOL_MEMORY && !move_to_file(spool))
        return false;
    if (spool->file)
        return fwrite(data, 1, size, spool->file) == size && fflush(spool->file) == 0;
    rsp_buffer_append(&spool->memory, data, size);
    return !spool->memory.failed;
}

bool cli_read_at(int fd, void *data, size_t size, size_t offset)
{
    for (size_t done = 0; done < size;) {
        ssize_t got = pread(fd, (char *)data + done, size - done, (off_t)(offset + done));
        if (got == 0)
            errno = ENODATA;
        if (got <= 0)
            return false;
        done += (size_t)got;
    }
    return true;
}

bool cli_spool_read(cli_spool *spool, void *data, size_t size, size_t offset)
{
    if (spool->file)
        return cli_read_at(fileno(spool->file), data, size, offset);
    memcpy(data, rsp_buffer_text(&spool->memory).data + offset, size);
    return true;
}

void cli_spool_free(cli_spool *spool)
{
    rsp_buffer_free(&spool->memory);
    if (spool->file)
        fclose(spool->file);
    *spool = (cli_spool){0};
}
