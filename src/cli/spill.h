/* A buffer of any length: in memory while it is small, and then in a temporary file. */
#ifndef CLI_SPILL_H
#define CLI_SPILL_H

#include "base/buffer.h"
#include "cli/spool.h"

#define CLI_SPILL_MEMORY ((size_t)1 << 20)

/* Start from {0}. All the bytes are in one of the two. */
typedef struct cli_spill {
    rsp_buffer memory;
    cli_spool spool;
} cli_spill;

static inline size_t cli_spill_size(const cli_spill *spill)
{
    return spill->memory.size + (size_t)spill->spool.size;
}

respite_code cli_spill_append(cli_spill *spill, const void *data, size_t size,
                              respite_error *error);

/* As cli_read_at(). */
bool cli_spill_read(const cli_spill *spill, void *data, size_t size, size_t offset);

void cli_spill_empty(cli_spill *spill);

#endif
