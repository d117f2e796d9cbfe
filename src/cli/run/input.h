/* Gives every attempt the same stdin: a file is rewound, and a stream is kept as it is read. */
#ifndef CLI_RUN_INPUT_H
#define CLI_RUN_INPUT_H

#include "cli/spool.h"

#include <poll.h>

typedef enum cli_input_kind {
    CLI_INPUT_SHARED, /* a terminal or another device, or closed: each attempt just inherits it */
    CLI_INPUT_FILE,
    CLI_INPUT_STREAM
} cli_input_kind;

typedef struct cli_input {
    cli_input_kind kind;
    off_t start;         /* where a file stood */
    respite_error lost;  /* why the stream cannot be given again; RESPITE_OK while it can */
    bool unreadable;     /* worse: the running attempt was given only a part of it */
    cli_spool kept;      /* all that has been taken from the stream */
    bool keeping;        /* false in the last attempt */
    bool ended;          /* the stream has no more */
    bool untouched;      /* no attempt has read any of it, so it is shown but not yet taken */
    size_t shown;        /* how much of it is in `pipe` in that way */
    int pipe;            /* to the running attempt, or -1 */
    int64_t replayed;    /* how much of `kept` that attempt has had */
    size_t sent, loaded; /* of `chunk` */
    char chunk[CLI_SPOOL_CHUNK];
} cli_input;

/* `limit` is as for a spool. */
void cli_input_open(cli_input *input, int64_t limit);
void cli_input_close(cli_input *input);

/* Sets `theirs` to the attempt's stdin, for the caller to close; or to -1 if it inherits ours. */
bool cli_input_begin(cli_input *input, bool last_attempt, int *theirs);
void cli_input_end(cli_input *input);

/* What to poll for, and what to do when that is ready. Neither blocks. */
struct pollfd cli_input_interest(const cli_input *input);
void cli_input_pump(cli_input *input, short events);

#endif
