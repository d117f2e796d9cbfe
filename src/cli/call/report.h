/* --report: the outcome of a call and of each attempt, for programs. */
#ifndef CLI_CALL_REPORT_H
#define CLI_CALL_REPORT_H

#include <respite/curl.h>

/* One line of JSON, for the caller to free(). NULL without memory. */
char *cli_call_report(const respite_response *response);

#endif
