/* The proxy as a process. */
#ifndef PROXY_SERVER_SERVER_H
#define PROXY_SERVER_SERVER_H

#include "config/config.h"

typedef struct proxy_options {
    /* Reads the configuration: at start, and on another thread for each SIGHUP. NULL on failure. */
    respite_config *(*load)(const void *context, respite_error *error);
    const void *context;
    const char *access_log;    /* a path, "-" or NULL */
    char *const *command_line; /* for a successor */
} proxy_options;

/* Does all that a start does, but listen or touch the ledger. */
respite_code proxy_try(const proxy_options *options, respite_error *error);

/* Serves until it is stopped or replaced, and drains. It fails only if it cannot start. */
respite_code proxy_serve(const proxy_options *options, respite_error *error);

#endif
