/* The `respite` program: finds the subcommand, reads its arguments, and runs it. */
#include "base/threads.h"
#include "cli/arguments.h"
#include "cli/help/help.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

const cli_command *const cli_commands[] = {&cli_call,  &cli_run, &cli_proxy, &cli_ledger,
                                           &cli_check, &cli_sim, &cli_tune,  NULL};

static const cli_command *find_command(const char *name)
{
    rsp_nearest nearest = {.typed = name};
    for (size_t i = 0; cli_commands[i]; i++) {
        if (strcmp(cli_commands[i]->name, name) == 0)
            return cli_commands[i];
        rsp_nearest_offer(&nearest, cli_commands[i]->name);
    }
    const char *close = strpbrk(name, ":/") ? NULL : rsp_nearest_if_close(&nearest);
    if (close)
        cli_fail(0, "unknown command %s; did you mean %s?", rsp_quote(rsp_text_of(name)).text,
                 close);
    else /* It may well be a URL, with a password in it. */
        cli_fail(0, "the first argument must be a command; see respite --help");
    return NULL;
}

/* `respite help [COMMAND | settings | man [COMMAND] | markdown | bash]` */
static int help(char **words)
{
    bool as_man = words[0] && strcmp(words[0], "man") == 0;
    const char *topic = words[as_man];
    if (!topic) {
        as_man ? cli_print_man(NULL) : cli_print_overview();
    } else if (strcmp(topic, "settings") == 0) {
        cli_print_settings();
    } else if (strcmp(topic, "markdown") == 0) {
        cli_print_settings_page();
    } else if (strcmp(topic, "bash") == 0) {
        cli_print_completion();
    } else {
        const cli_command *command = find_command(topic);
        if (!command)
            return CLI_EXIT_USAGE;
        as_man ? cli_print_man(command) : cli_print_help(command);
    }
    return CLI_EXIT_OK;
}

static int run(int argc, char **argv)
{
    const cli_command *command = find_command(argv[0]);
    if (!command)
        return CLI_EXIT_USAGE;
    cli_arguments arguments;
    cli_parsed parsed = cli_parse(command, argc, argv, &arguments);
    arguments.command_line = argv - 1;
    int status = parsed == CLI_MISUSED ? CLI_EXIT_USAGE : CLI_EXIT_OK;
    if (parsed == CLI_HELP_WANTED)
        cli_print_help(command);
    else if (parsed == CLI_PARSED)
        status = command->run(&arguments);
    cli_arguments_free(&arguments);
    return status;
}

static int dispatch(int argc, char **argv)
{
    if (argc < 1) {
        cli_print_overview();
        return CLI_EXIT_USAGE;
    }
    rsp_text first = rsp_text_of(argv[0]);
    if (rsp_text_is(first, "help") || rsp_text_is(first, "--help") || rsp_text_is(first, "-h"))
        return help(argv + 1);
    if (rsp_text_is(first, "--version") || rsp_text_is(first, "-V")) {
        printf("respite %s\n", respite_version());
        return CLI_EXIT_OK;
    }
    return run(argc, argv);
}

int main(int argc, char **argv)
{
    int status = dispatch(argc - 1, argv + 1);
    if (fflush(stdout) != 0 && status == CLI_EXIT_OK)
        status = cli_fail(CLI_EXIT_FAILED, "cannot write the output: %s", strerror(errno));
    /* A crash on the way out would replace the status, which may be a payment's outcome. */
    if (rsp_thread_was_left_behind())
        _Exit(status);
    return status;
}
