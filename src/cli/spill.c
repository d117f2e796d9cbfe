#include "cli/spill.h"

#include "cli/descriptors.h"

respite_code cli_spill_append(cli_spill *spill, const void *data, size_t size, respite_error *error)
{
    if (cli_spill_size(spill) + size <= CLI_SPILL_MEMORY) {
        rsp_buffer_append(&spill->memory, data, size);
        return spill->memory.failed ? rsp_fail_memory(error) : RESPITE_OK;
    }
    respite_code code =
        cli_spool_append(&spill->spool, spill->memory.data, spill->memory.size, error);
    rsp_buffer_free(&spill->memory);
    return code ? code : cli_spool_append(&spill->spool, data, size, error);
}

bool cli_spill_read(const cli_spill *spill, void *data, size_t size, size_t offset)
{
    if (spill->spool.size > 0)
        return cli_read_at(spill->spool.fd, data, size, offset);
    memcpy(data, rsp_buffer_text(&spill->memory).data + offset, size);
    return true;
}

void cli_spill_empty(cli_spill *spill)
{
    rsp_buffer_free(&spill->memory);
    cli_spool_empty(&spill->spool);
}
