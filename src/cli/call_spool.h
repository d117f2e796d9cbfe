/* Bytes that must wait, of any length: in memory at first, then in a nameless temporary file. */
#ifndef CLI_CALL_SPOOL_H
#define CLI_CALL_SPOOL_H

#include "core/buffer.h"

#include <stdio.h>

/* Start from {0}. Its functions leave errno set when they return false. */
typedef struct cli_spool {
    rsp_buffer memory;
    FILE *file; /* once it is set, all the bytes are there */
    size_t size;
} cli_spool;

#define CLI_SPOOL_MEMORY ((size_t)1 << 20)

bool cli_spool_append(cli_spool *spool, const void *data, size_t size);
bool cli_spool_read(cli_spool *spool, void *data, size_t size, size_t offset);

/* Leaves it as {0}. */
void cli_spool_free(cli_spool *spool);

/* Where its file is made. */
const char *cli_spool_folder(void);

/* Reads all of `size` bytes, or fails. */
bool cli_read_at(int fd, void *data, size_t size, size_t offset);

#endif
