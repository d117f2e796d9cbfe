/* How `call` and `run` end when a signal has interrupted them. */
#ifndef CLI_INTERRUPT_H
#define CLI_INTERRUPT_H

/* A shell shows a death by signal N as this plus N. */
#define CLI_EXIT_SIGNALLED 128

/*
 * Ends the process by that signal. A shell abandons its script on Ctrl-C only if its child dies of
 * SIGINT: after an exit with 130 it would go on to the next request. Returns the status to exit
 * with where dying is not possible, as for PID 1, or would leave a core file.
 */
int cli_die_of(int number);

#endif
