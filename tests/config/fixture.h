/* What the configuration's tests share. */
#ifndef TESTS_CONFIG_FIXTURE_H
#define TESTS_CONFIG_FIXTURE_H

#include "config/route.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>

#include <cmocka.h>

static inline respite_config *config_of(const char *text)
{
    respite_error error;
    respite_config *config = rsp_config_parse("etc/r.yaml", rsp_text_of(text), NULL, &error);
    if (!config) {
        fail_msg("%s", error.message);
        abort(); /* the analyser does not know that fail_msg() never returns */
    }
    return config;
}

static inline void assert_holds(const char *text, const char *part)
{
    if (!strstr(text, part))
        fail_msg("'%s' is not in '%s'", part, text);
}

#endif
