/* Colour, and a line of progress, where a person is looking. */
#ifndef CLI_TERMINAL_H
#define CLI_TERMINAL_H

#include "base/buffer.h"

#include <stdio.h>

typedef enum cli_colour { CLI_PLAIN, CLI_BOLD, CLI_DIM, CLI_RED, CLI_GREEN, CLI_YELLOW } cli_colour;

/* The sequence that turns a colour on, or "" off a terminal and under NO_COLOR. */
const char *cli_paint(FILE *stream, cli_colour colour);

/* Draws or redraws one line on stderr, if that is a terminal. */
RSP_PRINTF(1) void cli_progress(const char *format, ...);

/* The same, a few times a second, with a bar for `done`, from 0 to 1; or none, if it is -1. */
void cli_progress_bar(double done, const char *label);

/* Erases that line, if it is showing. */
void cli_progress_clear(void);

/* Prints "respite: ..." on stderr, in place of any progress line. */
RSP_PRINTF(2) void cli_say(cli_colour colour, const char *format, ...);

#endif
