/* Man pages, in roff. */
#include "cli/help/help.h"

#include <stdio.h>

static void print_escaped(rsp_text text)
{
    for (size_t i = 0; i < text.size; i++) {
        if (i == 0 || text.data[i - 1] == '\n')
            fputs("\\&", stdout); /* or a leading dot would be a request */
        if (text.data[i] == '\\')
            fputs("\\e", stdout);
        else if (text.data[i] == '-')
            fputs("\\-", stdout);
        else if (text.data[i] == '\'')
            fputs("\\(aq", stdout);
        else
            putchar(text.data[i]);
    }
    putchar('\n');
}

static void print_entry(const char *term, const char *meaning)
{
    fputs(".TP\n.B ", stdout);
    print_escaped(rsp_text_of(term));
    print_escaped(rsp_text_of(meaning));
}

static void print_title(const char *suffix, const char *summary)
{
    const char *dash = *suffix ? "\\-" : "";
    printf(".TH respite%s%s 1 \"\" \"Respite %s\"\n.nh\n.ad l\n", dash, suffix, respite_version());
    printf(".SH NAME\nrespite%s%s \\- ", dash, suffix);
    print_escaped(rsp_text_of(summary));
}

static void print_settings(void)
{
    printf(".SH SETTINGS\nEach is a key of the configuration file, and a flag of the commands that "
           "make calls.\n");
    print_escaped(rsp_text_of(cli_settings_syntax));
    rsp_buffer part = {0};
    for (const rsp_setting *each = rsp_settings; each < rsp_settings + rsp_setting_count; each++) {
        print_entry(each->name, each->help);
        printf(".br\nTakes %s.\n", cli_setting_values(each, &part));
        printf("Default: ");
        print_escaped(rsp_text_of(cli_setting_default(each, &part)));
    }
    rsp_buffer_free(&part);
}

static void print_program_page(void)
{
    print_title("", CLI_TAGLINE);
    printf(".SH SYNOPSIS\n.B respite\nCOMMAND [options]\n.SH COMMANDS\n");
    for (const cli_command *const *each = cli_commands; *each; each++) {
        printf(".TP\n.BR respite\\-%s (1)\n", (*each)->name);
        print_escaped(rsp_text_of((*each)->summary));
    }
    print_settings();
}

static void print_description(const char *description)
{
    printf(".SH DESCRIPTION\n");
    while (*description) {
        bool is_verbatim = false;
        rsp_text block = cli_next_block(&description, &is_verbatim);
        if (block.size == 0) {
            printf(".PP\n");
            continue;
        }
        fputs(is_verbatim ? ".nf\n" : "", stdout);
        print_escaped(block);
        fputs(is_verbatim ? ".fi\n" : "", stdout);
    }
}

static void print_command_page(const cli_command *command)
{
    print_title(command->name, command->summary);
    printf(".SH SYNOPSIS\n");
    for (rsp_text forms = rsp_text_of(command->usage); forms.size > 0;) {
        printf(".B respite %s\n", command->name);
        print_escaped(rsp_text_split(&forms, '\n'));
        printf(".br\n");
    }
    print_description(command->description);

    printf(".SH OPTIONS\n");
    rsp_buffer synopsis = {0};
    for (const cli_flag *flag = command->flags; flag < command->flags + command->flag_count; flag++)
        print_entry(cli_flag_synopsis(flag, &synopsis), flag->help);
    rsp_buffer_free(&synopsis);
    if (command->takes_settings)
        print_entry("--SETTING VALUE", "A setting from respite(1), such as --timeout.attempt 2s");
    printf(".SH SEE ALSO\n.BR respite (1)\n");
}

void cli_print_man(const cli_command *command)
{
    if (command)
        print_command_page(command);
    else
        print_program_page();
}
