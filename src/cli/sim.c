/* respite sim: compares policies in a simulated outage. */
#include "cli/deliver.h"
#include "cli/terminal.h"
#include "config/config.h"
#include "sim/report/report.h"
#include "sim/scenario/builtin.h"

#include <stdlib.h>
#include <unistd.h>

enum { LIST, PRINT, CONFIG, DEPENDENCY, SEED, FULL, JSON, TIMELINE, HTML, SVG };

static const cli_flag flags[] = {
    [LIST] = {"list", 0, NULL, "List the built-in scenarios"},
    [PRINT] = {"print", 0, "NAME", "Print a built-in scenario's file, to start your own from"},
    [CONFIG] = {"config", 'c', "FILE",
                "A configuration: the system to simulate, or a policy to add"},
    [DEPENDENCY] = {"dependency", 0, "NAME", "The one to fail, or whose policy to add"},
    [SEED] = {"seed", 0, "N", "The same seed gives the same run (default 1)"},
    [FULL] = {"full", 0, NULL, "Simulate every instance, where the scenario takes a sample"},
    [JSON] = {"json", 0, NULL, "Print every figure as JSON, instead of the table"},
    [TIMELINE] = {"timeline", 0, NULL, "The same, with load, goodput and latency over time"},
    [HTML] = {"html", 0, "FILE", "Also write a page with the table and plots"},
    [SVG] = {"svg", 0, "FILE", "Also write the plots alone, as a picture"}};

/* ---- The scenario ---- */

/* NULL if there is none of that name; `nearest` then has the likeliest. */
static const sim_builtin *find_builtin(rsp_nearest *nearest)
{
    for (const sim_builtin *builtin = sim_builtins; builtin->name; builtin++) {
        if (strcmp(builtin->name, nearest->typed) == 0)
            return builtin;
        rsp_nearest_offer(nearest, builtin->name);
    }
    return NULL;
}

static void fail_unknown(const rsp_nearest *nearest, const char *what, respite_error *error)
{
    const char *close = rsp_nearest_if_close(nearest);
    rsp_fail(error, RESPITE_ERROR_INVALID, "%s: there is no such %s%s%s (see --list)",
             nearest->typed, what, close ? "; the nearest is " : "", close ? close : "");
}

static sim_scenario *load_scenario(const char *name, respite_error *error)
{
    rsp_nearest nearest = {.typed = name};
    const sim_builtin *builtin = find_builtin(&nearest);
    if (builtin)
        return sim_scenario_parse(name, rsp_text_of(builtin->text), error);
    if (strpbrk(name, "./") || access(name, F_OK) == 0)
        return sim_scenario_load(name, error);
    fail_unknown(&nearest, "file or built-in scenario", error);
    return NULL;
}

static respite_code add_users_policy(sim_scenario *scenario, const char *path, const char *name,
                                     respite_error *error)
{
    respite_config *config = respite_config_load(path, error);
    if (!config)
        return error->code;
    if (!name && config->dependency_count == 1)
        name = respite_config_name(config, 0);
    if (!name)
        rsp_fail(error, RESPITE_ERROR_INVALID,
                 "%s has several dependencies: choose one, as with --dependency %s", path,
                 respite_config_name(config, 0));
    const respite_policy *policy = name ? respite_config_policy(config, name, error) : NULL;
    respite_code code =
        policy ? sim_scenario_add_policy(scenario, name, policy, error) : error->code;
    respite_config_free(config);
    return code;
}

/* ---- Output ---- */

static bool write_file(const sim_comparison *comparison, const char *path,
                       void (*write)(const sim_comparison *, rsp_buffer *))
{
    if (!path)
        return true;
    rsp_buffer text = {0};
    write(comparison, &text);
    return cli_deliver(&text, path);
}

static int report(const sim_comparison *comparison, const cli_arguments *arguments)
{
    sim_palette palette = cli_palette_of_stdout();
    rsp_buffer text = {0};
    if (cli_has(arguments, JSON) || cli_has(arguments, TIMELINE))
        sim_write_json(comparison, cli_has(arguments, TIMELINE), &text);
    else
        sim_write_text(comparison, &palette, &text);
    bool written = write_file(comparison, cli_value(arguments, HTML), sim_write_html);
    written &= write_file(comparison, cli_value(arguments, SVG), sim_write_svg);
    written &= cli_deliver(&text, NULL);
    return written ? CLI_EXIT_OK : CLI_EXIT_FAILED;
}

static int report_rehearsal(const sim_rehearsal *rehearsal, const cli_arguments *arguments)
{
    sim_palette palette = cli_palette_of_stdout();
    rsp_buffer text = {0};
    bool written = true;
    if (cli_has(arguments, HTML)) {
        sim_write_rehearsal_html(rehearsal, &text);
        written = cli_deliver(&text, cli_value(arguments, HTML));
    }
    if (cli_has(arguments, JSON) || cli_has(arguments, TIMELINE))
        sim_write_rehearsal_json(rehearsal, cli_has(arguments, TIMELINE), &text);
    else
        sim_write_rehearsal_text(rehearsal, &palette, &text);
    written &= cli_deliver(&text, NULL);
    return written ? CLI_EXIT_OK : CLI_EXIT_FAILED;
}

static void show_progress(double done, const char *policy, void *context)
{
    (void)context;
    cli_progress_bar(done, policy);
}

/* ---- The command's four forms ---- */

static int list(void)
{
    rsp_buffer text = {0};
    for (const sim_builtin *builtin = sim_builtins; builtin->name; builtin++) {
        sim_scenario *scenario =
            sim_scenario_parse(builtin->name, rsp_text_of(builtin->text), NULL);
        if (scenario)
            rsp_buffer_printf(&text, "%-12s%.*s\n", builtin->name,
                              (int)strcspn(scenario->about, "."), scenario->about);
        text.failed |= !scenario;
        sim_scenario_free(scenario);
    }
    return cli_deliver(&text, NULL) ? CLI_EXIT_OK : CLI_EXIT_FAILED;
}

static int print(const char *name)
{
    rsp_nearest nearest = {.typed = name};
    const sim_builtin *builtin = find_builtin(&nearest);
    if (!builtin) {
        respite_error error;
        fail_unknown(&nearest, "built-in scenario", &error);
        return cli_fail(CLI_EXIT_USAGE, "%s", error.message);
    }
    rsp_buffer text = {0};
    rsp_buffer_puts(&text, builtin->text);
    return cli_deliver(&text, NULL) ? CLI_EXIT_OK : CLI_EXIT_FAILED;
}

static sim_comparison *compare(sim_scenario *scenario, const cli_arguments *arguments, int64_t seed,
                               respite_error *error)
{
    const char *config = cli_value(arguments, CONFIG);
    if (config &&
        add_users_policy(scenario, config, cli_value(arguments, DEPENDENCY), error) != RESPITE_OK)
        return NULL;
    if (cli_has(arguments, FULL))
        scenario->sample = RSP_ONE;
    sim_comparison *comparison = sim_compare(scenario, (uint64_t)seed, show_progress, NULL, error);
    cli_progress_clear();
    return comparison;
}

static int simulate(const cli_arguments *arguments, int64_t seed)
{
    respite_error error;
    sim_scenario *scenario = load_scenario(arguments->operands[0], &error);
    sim_comparison *comparison = scenario ? compare(scenario, arguments, seed, &error) : NULL;
    int status = comparison ? report(comparison, arguments) : cli_fail_to_report(&error);
    free(comparison);
    sim_scenario_free(scenario);
    return status;
}

static int rehearse(const cli_arguments *arguments, int64_t seed)
{
    if (cli_has(arguments, SVG))
        return cli_fail(CLI_EXIT_USAGE,
                        "--svg draws a scenario's plots; with -c alone, use --html");
    const char *only = cli_value(arguments, DEPENDENCY);
    respite_error error;
    sim_system system = {0};
    sim_rehearsal rehearsal = {&system, (uint64_t)seed};
    respite_config *config = respite_config_load(cli_value(arguments, CONFIG), &error);
    bool done = config && !sim_system_build(&system, config, only, &error) &&
                !sim_rehearse(&rehearsal, only, show_progress, NULL, &error);
    cli_progress_clear();
    int status = done ? report_rehearsal(&rehearsal, arguments) : cli_fail_to_report(&error);
    sim_rehearsal_free(&rehearsal);
    sim_system_free(&system);
    respite_config_free(config);
    return status;
}

static int run(const cli_arguments *arguments)
{
    if (cli_has(arguments, LIST) || cli_has(arguments, PRINT)) {
        if (arguments->operand_count > 0 || arguments->option_count > 1)
            return cli_fail(CLI_EXIT_USAGE, "--list and --print take nothing else");
        return cli_has(arguments, LIST) ? list() : print(cli_value(arguments, PRINT));
    }
    if (arguments->operand_count > 1 ||
        (arguments->operand_count == 0 && !cli_has(arguments, CONFIG)))
        return cli_fail(CLI_EXIT_USAGE, "sim takes one scenario: a file, or a name from `respite "
                                        "sim --list`; or a configuration, as -c FILE");
    const char *config = cli_value(arguments, CONFIG);
    if (cli_would_overwrite_input(arguments, config, cli_value(arguments, HTML)) ||
        cli_would_overwrite_input(arguments, config, cli_value(arguments, SVG)))
        return cli_fail(CLI_EXIT_USAGE, "--html and --svg cannot write to a file that is read");
    const char *typed = cli_value(arguments, SEED);
    int64_t seed = 1;
    if (typed && (!rsp_parse_count(rsp_text_of(typed), &seed) || seed == INT64_MAX))
        return cli_fail(CLI_EXIT_USAGE, "--seed takes a whole number of up to 18 digits, not %s",
                        typed);
    if (cli_has(arguments, DEPENDENCY) && !cli_has(arguments, CONFIG))
        return cli_fail(CLI_EXIT_USAGE, "--dependency needs -c FILE, to find it in");
    return arguments->operand_count == 1 ? simulate(arguments, seed) : rehearse(arguments, seed);
}

const cli_command cli_sim = {
    .name = "sim",
    .summary = "Compare policies in a simulated outage",
    .usage = "[options] NAME|FILE\n-c FILE [options]\n--list\n--print NAME",
    .description =
        "Plays a scenario once for each of its policies, and compares them. A scenario is a YAML "
        "file of fleets, servers and faults. Every simulated instance runs the engine that the "
        "proxy and the libraries run, in virtual time.\n\n"
        "With -c and no scenario, it builds the system that the configuration describes, plays an "
        "outage and a stall at each dependency in turn, and shows who suffers and for how long.\n\n"
        "  respite sim -c respite.yaml\n"
        "  respite sim metastable --html report.html\n"
        "  respite sim storm -c respite.yaml --dependency pricing\n"
        "  respite sim --print stall > mine.yaml && respite sim mine.yaml",
    .flags = flags,
    .flag_count = RSP_COUNT(flags),
    .run = run};
