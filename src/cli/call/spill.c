#include "cli/call/spill.h"

#include <errno.h>
#include <unistd.h>

respite_code cli_spill_append(cli_spill *stash, const void *data, size_t size, respite_error *error)
{
    if (cli_spill_size(stash) + size <= CLI_SPILL_MEMORY) {
        rsp_buffer_append(&stash->memory, data, size);
        return stash->memory.failed ? rsp_fail_memory(error) : RESPITE_OK;
    }
    respite_code code =
        cli_spool_append(&stash->spool, stash->memory.data, stash->memory.size, error);
    rsp_buffer_free(&stash->memory);
    return code ? code : cli_spool_append(&stash->spool, data, size, error);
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

bool cli_spill_read(const cli_spill *stash, void *data, size_t size, size_t offset)
{
    if (stash->spool.size > 0)
        return cli_read_at(stash->spool.fd, data, size, offset);
    memcpy(data, rsp_buffer_text(&stash->memory).data + offset, size);
    return true;
}

void cli_spill_empty(cli_spill *stash)
{
    rsp_buffer_free(&stash->memory);
    cli_spool_empty(&stash->spool);
}
