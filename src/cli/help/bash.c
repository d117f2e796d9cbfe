/* Completion for bash. */
#include "cli/help/help.h"

#include <stdio.h>

static void print_choices(const rsp_setting *setting)
{
    if (setting->type == RSP_TYPE_BOOL)
        printf("    --%s) words='true false' ;;\n", setting->name);
    if (!setting->choices)
        return;
    printf("    --%s) words='", setting->name);
    for (size_t i = 0; setting->choices[i]; i++)
        printf("%s%s", i > 0 ? " " : "", setting->choices[i]);
    printf("' ;;\n");
}

/* Forms such as "list [options]" and "show|resolve KEY" start with words that can be typed. */
static void print_verbs(const cli_command *command)
{
    printf("    %s) verbs='", command->name);
    for (rsp_text forms = rsp_text_of(command->usage); forms.size > 0;) {
        const char *form = rsp_text_split(&forms, '\n').data;
        size_t size = strspn(form, "abcdefghijklmnopqrstuvwxyz|");
        for (size_t i = 0; i < size; i++)
            printf("%c%s", form[i] == '|' ? ' ' : form[i], i + 1 == size ? " " : "");
    }
    printf("'");
}

static void print_command(const cli_command *command)
{
    print_verbs(command);
    printf(" flags=\"--help");
    for (size_t i = 0; i < command->flag_count; i++)
        printf(" --%s", command->flags[i].name);
    printf("%s\" ;;\n", command->takes_settings ? " $settings" : "");
}

void cli_print_completion(void)
{
    printf("# shellcheck shell=bash\n_respite() {\n"
           "  local current=${COMP_WORDS[COMP_CWORD]} words='' verbs='' flags='' settings='");
    for (size_t i = 0; i < rsp_setting_count; i++)
        printf(" --%s", rsp_settings[i].name);
    printf("'\n  case ${COMP_WORDS[1]} in\n");
    for (const cli_command *const *each = cli_commands; *each; each++)
        print_command(*each);
    printf("  esac\n  [[ $COMP_CWORD == 2 ]] && words=$verbs\n"
           "  [[ $current == -* ]] && words=$flags\n"
           "  [[ $COMP_CWORD == 1 ]] && words='help --version");
    for (const cli_command *const *each = cli_commands; *each; each++)
        printf(" %s", (*each)->name);
    printf("'\n  case ${COMP_WORDS[COMP_CWORD-1]} in\n");
    for (size_t i = 0; i < rsp_setting_count; i++)
        print_choices(&rsp_settings[i]);
    printf("  esac\n  mapfile -t COMPREPLY < <(compgen -W \"$words\" -- \"$current\")\n}\n"
           "complete -o default -F _respite respite\n");
}
