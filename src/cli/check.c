/* respite check: what a configuration's timeouts and retries add up to. */
#include "check/show.h"
#include "cli/deliver.h"
#include "cli/terminal.h"

enum { FLAG_CONFIG, FLAG_JSON, FLAG_QUIET };

static const cli_flag flags[] = {
    [FLAG_CONFIG] = {"config", 'c', "FILE", "The file, named as the other commands name it"},
    [FLAG_JSON] = {"json", 0, NULL, "Print the findings and figures as JSON"},
    [FLAG_QUIET] = {"quiet", 'q', NULL, "Print the findings alone"},
};

static void show_summary(const check_report *report, const check_palette *palette, rsp_buffer *out)
{
    size_t findings = report->finding_count;
    size_t dependencies = report->config->dependency_count;
    if (findings == 0)
        rsp_buffer_printf(out, "%sNo findings", palette->good);
    else
        rsp_buffer_printf(out, "\n%s%zu finding%s", palette->bad, findings,
                          findings == 1 ? "" : "s");
    rsp_buffer_printf(out, "%s in %zu %s.\n", palette->plain, dependencies,
                      dependencies == 1 ? "dependency" : "dependencies");
}

static void show(const check_report *report, const cli_arguments *arguments, rsp_buffer *out)
{
    const check_palette palette = {.plain = cli_paint(stdout, CLI_PLAIN),
                                   .bold = cli_paint(stdout, CLI_BOLD),
                                   .dim = cli_paint(stdout, CLI_DIM),
                                   .good = cli_paint(stdout, CLI_GREEN),
                                   .bad = cli_paint(stdout, CLI_RED)};
    if (cli_has(arguments, FLAG_JSON)) {
        check_show_json(report, out);
    } else if (cli_has(arguments, FLAG_QUIET)) {
        check_show_findings(report, &palette, out);
    } else {
        check_show_timelines(report, &palette, out);
        check_show_tree(report, &palette, out);
        check_show_findings(report, &palette, out);
        show_summary(report, &palette, out);
    }
}

static int print(const check_report *report, const cli_arguments *arguments)
{
    rsp_buffer out = {0};
    show(report, arguments, &out);
    if (!cli_deliver(&out, NULL))
        return CLI_EXIT_USAGE; /* 1 would mean findings */
    return report->finding_count > 0 ? CLI_EXIT_FAILED : CLI_EXIT_OK;
}

static int run(const cli_arguments *arguments)
{
    const char *flagged = cli_value(arguments, FLAG_CONFIG);
    if (arguments->operand_count != (flagged ? 0 : 1))
        return cli_fail(CLI_EXIT_USAGE, "check takes one file, as in `respite check respite.yaml`");

    respite_error error;
    respite_config *config =
        respite_config_load(flagged ? flagged : arguments->operands[0], &error);
    if (!config)
        return cli_fail(CLI_EXIT_USAGE, "%s", error.message);
    check_report report;
    int status = check_run(config, &report, &error) == RESPITE_OK
                     ? print(&report, arguments)
                     : cli_fail(CLI_EXIT_USAGE, "%s", error.message);
    check_report_free(&report);
    respite_config_free(config);
    return status;
}

const cli_command cli_check = {
    .name = "check",
    .summary = "Find timeouts and retries that go wrong together",
    .usage = "[options] FILE",
    .description =
        "Draws the worst case of each dependency and route in a configuration file, and the call "
        "chains between them. Each finding gives a line, the arithmetic and a value that fixes "
        "it. Nothing is sent.\n"
        "\n"
        "The more facts a dependency states, the more can be checked:\n"
        "\n"
        "  calls: [NAME, ...]   the dependencies that it calls in turn\n"
        "  caller_deadline: 5s  how long your own caller waits for you\n"
        "  server_timeout: 1s   how long its server works on a request\n"
        "  server_idle: 60s     how long its server keeps an idle connection\n"
        "  rate: 100            your calls to it each second\n"
        "  workers: 200         your threads or workers that those calls can hold\n"
        "\n"
        "`accept: [RULE, ...]` waives rules for a dependency or a route. `respite proxy --test` "
        "also tries the certificates.\n"
        "\n"
        "Exits 0 with no findings, 1 with some, and 2 if the file cannot be read.",
    .flags = flags,
    .flag_count = RSP_COUNT(flags),
    .run = run,
};
