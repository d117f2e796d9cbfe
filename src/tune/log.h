/* Reads a log of any length, in a fixed buffer. */
#ifndef TUNE_LOG_H
#define TUNE_LOG_H

#include "tune/survey.h"

/* Told after each block how many bytes it had. */
typedef void (*tune_progress)(size_t bytes, void *context);

/* Whether any of its first lines is a call. False for a pipe, which it leaves unread. */
bool tune_is_log(int file);

/* Adds the calls that `file` has to the survey. `name` is for errors. */
respite_code tune_log_read(tune_survey *survey, int file, const char *name, tune_progress progress,
                           void *context, respite_error *error);

#endif
