/* The manual's reference page of settings. */
#include "cli/help/help.h"

#include <stdio.h>

static const char introduction[] =
    "# Settings\n\n"
    "<!-- Written by `respite help markdown`, from the table in src/policy/settings.c. -->\n\n"
    "A setting has one name everywhere: `timeout: {attempt: 2s}` in a [file](configuration.md),\n"
    "`--timeout.attempt 2s` as a flag, and `\"timeout.attempt=2s\"` in C.\n"
    "[Choosing timeouts and retries](policy.md) explains how they work together.\n\n";

static const char legend[] =
    "\n\nAfter a default come those of the presets that change it. `respite call` starts from\n"
    "`internet`, and `respite run` from `job`. A route can override any setting not marked †.\n\n"
    "| Setting | Default | Values | Meaning |\n|---|---|---|---|\n";

void cli_print_settings_page(void)
{
    printf("%s%s%s", introduction, cli_settings_syntax, legend);
    rsp_buffer part = {0};
    for (const rsp_setting *each = rsp_settings; each < rsp_settings + rsp_setting_count; each++) {
        printf("| `%s`%s | %s ", each->name, each->sharing == RSP_SHARED ? " †" : "",
               cli_setting_default(each, &part));
        printf("| %s | %s |\n", cli_setting_values(each, &part), each->help);
    }
    rsp_buffer_free(&part);
}
