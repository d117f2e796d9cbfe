/* Help for a terminal. */
#include "cli/help/help.h"

#include "cli/terminal.h"

#define WIDTH 100
#define HELP_COLUMN 36

/* Fills lines with words, the first from `column` and the others from `indent`. */
static void print_wrapped(rsp_text text, int column, int indent)
{
    for (bool is_first = true; (text = rsp_text_trim(text)).size > 0; is_first = false) {
        rsp_text word = {text.data,
                         (size_t)rsp_min((int64_t)strcspn(text.data, " \n"), (int64_t)text.size)};
        if (!is_first && column + 1 + (int)word.size > WIDTH)
            column = printf("\n%*s", indent, "") - 1;
        else if (!is_first)
            column += printf(" ");
        column += printf("%.*s", RSP_TEXT_ARGS(word));
        text = rsp_text_skip(text, word.size);
    }
    putchar('\n');
}

static void print_heading(const char *heading)
{
    printf("\n%s%s%s\n", cli_paint(stdout, CLI_BOLD), heading, cli_paint(stdout, CLI_PLAIN));
}

static void print_entry(const char *term, const char *meaning, int indent)
{
    int column = printf("  %s", term);
    if (column + 2 > indent)
        column = printf("\n") - 1;
    printf("%*s", indent - column, "");
    print_wrapped(rsp_text_of(meaning), indent, indent);
}

static void print_setting(const rsp_setting *setting)
{
    rsp_buffer term = {0};
    rsp_buffer meaning = {0};
    rsp_buffer part = {0};
    rsp_buffer_printf(&term, "--%s %s", setting->name, cli_setting_placeholder(setting));
    rsp_buffer_puts(&meaning, setting->help);
    if (setting->type == RSP_TYPE_CHOICE)
        rsp_buffer_printf(&meaning, ". One of %s", cli_setting_values(setting, &part));
    rsp_buffer_printf(&meaning, " [%s]", cli_setting_default(setting, &part));
    print_entry(rsp_buffer_text(&term).data, rsp_buffer_text(&meaning).data, HELP_COLUMN);
    rsp_buffer_free(&term);
    rsp_buffer_free(&meaning);
    rsp_buffer_free(&part);
}

static void print_settings(bool (*uses)(const char *setting))
{
    print_heading("Settings [default; preset's default]");
    for (size_t i = 0; i < rsp_setting_count; i++) {
        if (!uses || uses(rsp_settings[i].name))
            print_setting(&rsp_settings[i]);
    }
    putchar('\n');
    print_wrapped(rsp_text_of(cli_settings_syntax), 0, 0);
}

void cli_print_settings(void)
{
    print_settings(NULL);
}

void cli_print_overview(void)
{
    printf("respite: " CLI_TAGLINE "\n\nUsage: respite COMMAND [options]\n");
    print_heading("Commands");
    for (const cli_command *const *each = cli_commands; *each; each++)
        print_entry((*each)->name, (*each)->summary, 12);
    printf("\n`respite COMMAND --help` explains one, `respite help settings` lists the settings,\n"
           "and `respite --version` prints the version.\n");
}

static void print_description(const char *description)
{
    while (*description) {
        bool is_verbatim = false;
        rsp_text block = cli_next_block(&description, &is_verbatim);
        if (is_verbatim)
            printf("%.*s\n", RSP_TEXT_ARGS(block));
        else
            print_wrapped(block, 0, 0);
    }
}

void cli_print_help(const cli_command *command)
{
    const char *lead = "Usage:";
    for (rsp_text forms = rsp_text_of(command->usage); forms.size > 0; lead = "") {
        rsp_text form = rsp_text_split(&forms, '\n');
        printf("%-6s respite %s %.*s\n", lead, command->name, RSP_TEXT_ARGS(form));
    }
    putchar('\n');
    print_description(command->description);

    print_heading("Options");
    rsp_buffer synopsis = {0};
    for (const cli_flag *flag = command->flags; flag < command->flags + command->flag_count; flag++)
        print_entry(cli_flag_synopsis(flag, &synopsis), flag->help, HELP_COLUMN);
    rsp_buffer_free(&synopsis);
    if (command->takes_settings)
        print_settings(command->uses);
}
