/* Counts the unknown records for the gauges and /status: the more there are, the less often. */
#ifndef RSP_LEDGER_SERVICE_SURVEY_H
#define RSP_LEDGER_SERVICE_SURVEY_H

#include "ledger/service/background.h"

struct json_t;

typedef struct rsp_survey {
    rsp_background job;
    rsp_buffer dependencies; /* of respite_dependency *: those whose gauges it sets */
    respite_time interval;
    struct rsp_tally *tallies; /* from the last count */
    rsp_page oldest;
} rsp_survey;

/* From zero, once `job` has been initialised. */
respite_code rsp_survey_start(rsp_survey *survey, respite_error *error);

/* Takes over `dependencies`, and never touches the earlier ones again. */
void rsp_survey_configure(rsp_survey *survey, rsp_buffer *dependencies, respite_time interval);

/* Gives the number of unknown records, and a new JSON list of the oldest. */
struct json_t *rsp_survey_describe(rsp_survey *survey, int64_t *unknown);

/* Once its thread has ended. */
void rsp_survey_destroy(rsp_survey *survey);

#endif
