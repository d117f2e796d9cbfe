/* Bytes set aside in a file that has no name, so that they cost no memory and outlive nothing. */
#ifndef CLI_SPOOL_H
#define CLI_SPOOL_H

#include "base/error.h"

#include <sys/types.h>

/* As much as a pipe holds by default. */
#define CLI_SPOOL_CHUNK 65536

/* Start from zero. The file is made at the first append. */
typedef struct cli_spool {
    int64_t limit; /* with 0, half of what is free, so that an endless stream fills no disk */
    int64_t size;
    int fd; /* valid while `size` is not 0 */
} cli_spool;

/* A failure, which past the limit is RESPITE_ERROR_INVALID, empties the spool. */
respite_code cli_spool_append(cli_spool *spool, const char *data, size_t size,
                              respite_error *error);

/* As pread(). */
ssize_t cli_spool_read(const cli_spool *spool, int64_t offset, char *data, size_t size);

void cli_spool_empty(cli_spool *spool);

#endif
