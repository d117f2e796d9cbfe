/* --capture: holds an attempt's stdout back until it is known to be the last. */
#ifndef CLI_RUN_CAPTURE_H
#define CLI_RUN_CAPTURE_H

#include "cli/spool.h"

typedef struct cli_capture {
    bool enabled;
    int pipe; /* from the running attempt; -1 before it starts and once that has closed it */
    cli_spool held;
    respite_error lost; /* why the output could not be held; RESPITE_OK while it is */
} cli_capture;

/* Sets `theirs` to the attempt's stdout, for the caller to close; or to -1 if it inherits ours. */
bool cli_capture_begin(cli_capture *capture, int *theirs);

/* Holds what is waiting in `pipe`, without blocking. */
void cli_capture_pump(cli_capture *capture);
void cli_capture_end(cli_capture *capture);

/* Writes what is held to stdout, and lets go of it. Sets errno if it returns false. */
bool cli_capture_release(cli_capture *capture);

#endif
