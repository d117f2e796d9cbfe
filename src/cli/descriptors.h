/* Reading, writing and closing file descriptors. */
#ifndef CLI_DESCRIPTORS_H
#define CLI_DESCRIPTORS_H

#include <stdbool.h>
#include <stddef.h>

/* Reads all of `size` bytes, or sets errno and returns false. */
bool cli_read_at(int fd, void *data, size_t size, size_t offset);

/* Writes everything, waiting as long as it takes. Sets errno if it returns false. */
bool cli_write_fully(int fd, const char *data, size_t size);

/*
 * Keeps our files and sockets out of a closed stdin, stdout or stderr, where messages would land in
 * them. Reading and writing there still fail, and a command that we run finds it closed.
 */
void cli_reserve_standard_descriptors(void);

/* Closes a descriptor unless it is -1 already, and leaves -1. */
void cli_close(int *fd);

#endif
