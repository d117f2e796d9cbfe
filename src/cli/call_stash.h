/* Bytes that must wait, of any length. Most are few, and never need a spool's file. */
#ifndef CLI_CALL_STASH_H
#define CLI_CALL_STASH_H

#include "cli/spool.h"
#include "core/buffer.h"

#define CLI_STASH_MEMORY ((size_t)1 << 20)

/* Start from {0}. All the bytes are in one of the two. */
typedef struct cli_stash {
    rsp_buffer memory;
    cli_spool spool;
} cli_stash;

static inline size_t cli_stash_size(const cli_stash *stash)
{
    return stash->memory.size + (size_t)stash->spool.size;
}

respite_code cli_stash_append(cli_stash *stash, const void *data, size_t size,
                              respite_error *error);

/* These two read all of `size` bytes, or set errno and return false. */
bool cli_stash_read(const cli_stash *stash, void *data, size_t size, size_t offset);
bool cli_read_at(int fd, void *data, size_t size, size_t offset);

void cli_stash_empty(cli_stash *stash);

#endif
