/* From a survey of the logs to advice that has been simulated and checked. */
#ifndef TUNE_TUNE_H
#define TUNE_TUNE_H

#include "tune/advice.h"

typedef struct tune_report {
    const tune_survey *survey; /* borrowed */
    tune_advice *advice;       /* for each group of each dependency, in the survey's order */
    size_t count;
} tune_report;

/* `document` is what the survey's configuration was read from. Free the report either way. */
respite_code tune_run(const tune_survey *survey, const rsp_document *document, tune_report *report,
                      respite_error *error);

void tune_report_free(tune_report *report);

#endif
