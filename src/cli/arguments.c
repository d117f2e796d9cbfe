#include "cli/arguments.h"

#include "policy/settings.h"

#include <getopt.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

#define MAX_FLAGS 128

/* What getopt_long() returns for a long option: this plus its index in the parser's table. */
#define LONG_BASE (UCHAR_MAX + 1)

/* What it returns for an operand, when its letters start with a dash. */
#define OPERAND 1

/* The table holds the command's flags, then --help, then the settings. */
typedef struct parser {
    const cli_command *command;
    cli_arguments *arguments;
    char **argv;
    size_t option_room;
    struct option table[MAX_FLAGS + 1 + RSP_MAX_SETTINGS + 1];
    size_t count;
    char letters[sizeof "+:h" + 2 * MAX_FLAGS];
} parser;

static void add_long(parser *self, const char *name, int has_arg)
{
    self->table[self->count] = (struct option){name, has_arg, NULL, LONG_BASE + (int)self->count};
    self->count++;
}

static void build_tables(parser *self)
{
    const cli_command *command = self->command;
    char *letter = stpcpy(self->letters, command->operands_end_flags ? "+:h" : "-:h");
    for (const cli_flag *flag = command->flags; flag < command->flags + command->flag_count;
         flag++) {
        int has_arg = cli_flag_needs_value(flag) ? required_argument : optional_argument;
        add_long(self, flag->name, flag->value ? has_arg : no_argument);
        if (flag->letter)
            *letter++ = flag->letter;
        if (flag->letter && cli_flag_needs_value(flag))
            *letter++ = ':';
    }
    add_long(self, "help", no_argument);
    for (size_t i = 0; command->takes_settings && i < rsp_setting_count; i++)
        add_long(self, rsp_settings[i].name, required_argument);
}

/* The name in "--name=value", which is all that a message may show: the value could be secret. */
static rsp_text name_in(const char *word)
{
    return (rsp_text){word + 2, strcspn(word + 2, "=")};
}

static cli_parsed refuse_unknown(const parser *self, const char *flag, const char *close)
{
    const cli_command *command = self->command;
    if (command->explain && command->explain(flag))
        return CLI_MISUSED;
    if (close)
        return cli_fail(CLI_MISUSED, "unknown option %s; did you mean --%s?", flag, close);
    return cli_fail(CLI_MISUSED, "unknown option %s; see respite %s --help", flag, command->name);
}

static cli_parsed refuse_long(const parser *self, const char *word)
{
    char flag[64];
    snprintf(flag, sizeof flag, "--%.*s", RSP_TEXT_ARGS(name_in(word)));
    rsp_nearest nearest = {.typed = flag + 2};
    for (size_t i = 0; i < self->count; i++)
        rsp_nearest_offer(&nearest, self->table[i].name);
    return refuse_unknown(self, flag, rsp_nearest_if_close(&nearest));
}

static cli_parsed refuse(const parser *self, int code)
{
    const char *fault = code == ':' ? "needs a value" : "takes no value";
    if (optopt == 0)
        return refuse_long(self, self->argv[optind - 1]);
    if (optopt >= LONG_BASE)
        cli_fail(0, "--%s %s", self->table[optopt - LONG_BASE].name, fault);
    else if (code == ':')
        cli_fail(0, "-%c %s", optopt, fault);
    else
        return refuse_unknown(self, (const char[]){'-', (char)optopt, '\0'}, NULL);
    return CLI_MISUSED;
}

static cli_parsed take_flag(parser *self, size_t flag)
{
    cli_arguments *arguments = self->arguments;
    if (arguments->option_count == self->option_room) {
        self->option_room = 2 * self->option_room + 8;
        cli_option *options = realloc(arguments->options, self->option_room * sizeof *options);
        if (!options)
            return cli_fail(CLI_MISUSED, "out of memory");
        arguments->options = options;
    }
    arguments->options[arguments->option_count++] =
        (cli_option){flag, optarg, arguments->operand_count};
    return CLI_PARSED;
}

static cli_parsed take_long(parser *self, size_t index)
{
    /* getopt_long() accepts abbreviations, which a later release's new flag could break. */
    const char *word = self->argv[optarg == self->argv[optind - 1] ? optind - 2 : optind - 1];
    const char *name = self->table[index].name;
    if (!rsp_text_is(name_in(word), name))
        return refuse_long(self, word);
    if (index < self->command->flag_count)
        return take_flag(self, index);
    if (index == self->command->flag_count)
        return CLI_HELP_WANTED;

    respite_error error;
    if (respite_policy_set(self->arguments->settings, name, optarg, &error) != RESPITE_OK)
        return cli_fail(CLI_MISUSED, "--%s", error.message);
    return CLI_PARSED;
}

static cli_parsed take_operand(parser *self, char *word)
{
    self->arguments->operands[self->arguments->operand_count++] = word;
    return CLI_PARSED;
}

static cli_parsed take(parser *self, int code)
{
    if (code == OPERAND)
        return take_operand(self, optarg);
    if (code == '?' || code == ':')
        return refuse(self, code);
    if (code >= LONG_BASE)
        return take_long(self, (size_t)(code - LONG_BASE));
    for (size_t i = 0; i < self->command->flag_count; i++) {
        if (self->command->flags[i].letter == code)
            return take_flag(self, i);
    }
    return CLI_HELP_WANTED;
}

cli_parsed cli_parse(const cli_command *command, int argc, char **argv, cli_arguments *arguments)
{
    *arguments = (cli_arguments){.operands = calloc((size_t)argc, sizeof *argv),
                                 .settings = respite_policy_new(NULL, NULL)};
    if (!arguments->operands || !arguments->settings)
        return cli_fail(CLI_MISUSED, "out of memory");
    parser self = {.command = command, .arguments = arguments, .argv = argv};
    build_tables(&self);

    cli_parsed parsed = CLI_PARSED;
    int code = 0;
    while (parsed == CLI_PARSED &&
           (code = getopt_long(argc, argv, self.letters, self.table, NULL)) != -1)
        parsed = take(&self, code);
    for (int rest = optind; rest < argc; rest++)
        take_operand(&self, argv[rest]);
    return parsed;
}

void cli_arguments_free(cli_arguments *arguments)
{
    free(arguments->options);
    free(arguments->operands);
    respite_policy_free(arguments->settings);
}

static const cli_option *last_use(const cli_arguments *arguments, size_t flag)
{
    for (size_t i = arguments->option_count; i-- > 0;) {
        if (arguments->options[i].flag == flag)
            return &arguments->options[i];
    }
    return NULL;
}

bool cli_has(const cli_arguments *arguments, size_t flag)
{
    return last_use(arguments, flag) != NULL;
}

const char *cli_value(const cli_arguments *arguments, size_t flag)
{
    const cli_option *option = last_use(arguments, flag);
    return option ? option->value : NULL;
}
