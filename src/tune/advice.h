/* What to change for one group of calls, and why. */
#ifndef TUNE_ADVICE_H
#define TUNE_ADVICE_H

#include "tune/survey.h"

typedef enum tune_setting {
    TUNE_TIMEOUT,
    TUNE_ATTEMPTS,
    TUNE_HEDGE,
    TUNE_SETTING_COUNT
} tune_setting;

extern const char *const tune_setting_names[TUNE_SETTING_COUNT];

/* A simulated run. */
typedef struct tune_effect {
    bool is_known;
    double success, p99_ms, p999_ms, requests; /* the last, for each call */
    double longest_ms;                         /* that a call could take */
} tune_effect;

typedef struct tune_change {
    bool is_advised;
    int64_t number; /* of nanoseconds or attempts */
    rsp_shown value;
    char evidence[400];
    tune_effect effect; /* of this change alone */
} tune_change;

typedef struct tune_advice {
    const tune_dependency *dependency;
    const tune_group *group;
    const struct tune_advice *parent; /* for a route, the advice for its dependency */
    /* The configuration's; or the defaults, with whatever the log shows to differ from them. */
    respite_policy *present;
    tune_change changes[TUNE_SETTING_COUNT];
    tune_effect before, after;
    unsigned simulated_settings; /* those that `after` is of */
    rsp_buffer notes;            /* lines on what is not advised, and why */
} tune_advice;

/* Fills in `present`, `changes` but for their effects, and `notes`. The rest must be set. */
respite_code tune_advise(tune_advice *advice, respite_error *error);

void tune_advice_free(tune_advice *advice);

/* A bit for each setting that it would change. */
unsigned tune_advice_settings(const tune_advice *advice);

/* Takes back a change, and says why in the notes. */
void tune_advice_withhold(tune_advice *advice, tune_setting setting, const char *why);

/* A line of configuration. */
typedef struct tune_assignment {
    const char *name;
    rsp_shown value;
    bool is_kept; /* it is as at present, and would otherwise move with another setting */
} tune_assignment;

typedef struct tune_assignments {
    tune_assignment items[TUNE_SETTING_COUNT + 2];
    size_t count;
} tune_assignments;

#define TUNE_EVERY_SETTING ((1U << TUNE_SETTING_COUNT) - 1)

/* What must be written down to make the changes that `settings` has a bit for, and no other. */
tune_assignments tune_advice_assignments(const tune_advice *advice, unsigned settings);

bool tune_assignments_have(const tune_assignments *all, const char *name);

/* A setting's present value. */
rsp_shown tune_advice_present(const tune_advice *advice, const char *name);

#endif
