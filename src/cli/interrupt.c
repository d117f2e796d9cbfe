#include "cli/interrupt.h"

#include <signal.h>
#include <stdio.h>

int cli_die_of(int number)
{
    if (number != SIGQUIT) {
        fflush(NULL);
        signal(number, SIG_DFL);
        raise(number);
    }
    return CLI_EXIT_SIGNALLED + number;
}
