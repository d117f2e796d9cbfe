/* Holds advice against the configuration that it is for. */
#ifndef TUNE_AMEND_H
#define TUNE_AMEND_H

#include "tune/advice.h"

/*
 * Withholds each change that would have the file refused, or give `check` something new to find.
 * `document` is the file, and `config` what it reads as. A dependency's advice is followed by that
 * of its routes.
 */
respite_code tune_withhold_conflicts(tune_advice *advice, size_t count,
                                     const rsp_document *document, const respite_config *config,
                                     respite_error *error);

#endif
