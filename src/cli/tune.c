/* respite tune: recommends settings from access logs. */
#include "cli/deliver.h"
#include "cli/descriptors.h"
#include "cli/terminal.h"
#include "tune/log.h"
#include "tune/report/report.h"
#include "tune/scenario.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

enum { CONFIG, JSON, SCENARIO, HTML };

static const cli_flag flags[] = {
    [CONFIG] = {"config", 'c', "FILE", "Show only what would change in this configuration"},
    [JSON] = {"json", 0, NULL, "Print the figures and the advice as JSON"},
    [SCENARIO] = {"scenario", 0, "FILE",
                  "Also write a scenario for `respite sim`, fitted to the log"},
    [HTML] = {"html", 0, "FILE", "Also write a page that plots the latency and the timeouts"}};

/* ---- Reading ---- */

typedef struct progress {
    double read, total; /* bytes; the total is 0 if it is not known */
} progress;

static bool is_standard_input(const char *path)
{
    return strcmp(path, "-") == 0;
}

static void show_progress(size_t bytes, void *context)
{
    progress *self = context;
    self->read += (double)bytes;
    char label[40];
    snprintf(label, sizeof label, "%.0f MB of log", self->read / 1e6);
    cli_progress_bar(self->read < self->total ? self->read / self->total : -1, label);
}

/* Also finds a mistyped file name at once, and not after the earlier logs have been read. */
static respite_code measure(char *const *paths, progress *self, respite_error *error)
{
    bool has_end = true;
    for (; *paths; paths++) {
        struct stat status;
        if ((is_standard_input(*paths) ? fstat(STDIN_FILENO, &status) : stat(*paths, &status)) != 0)
            return rsp_fail(error, RESPITE_ERROR_INVALID, "%s: %s", *paths, strerror(errno));
        has_end &= S_ISREG(status.st_mode);
        self->total = has_end ? self->total + (double)status.st_size : 0;
    }
    return RESPITE_OK;
}

static respite_code read_log(tune_survey *survey, const char *path, progress *shown,
                             respite_error *error)
{
    if (is_standard_input(path))
        return tune_log_read(survey, STDIN_FILENO, "standard input", show_progress, shown, error);
    int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return rsp_fail(error, RESPITE_ERROR_INVALID, "%s: %s", path, strerror(errno));
    respite_code code = tune_log_read(survey, file, path, show_progress, shown, error);
    close(file);
    return code;
}

static respite_code read_logs(tune_survey *survey, char *const *paths, respite_error *error)
{
    progress shown = {0};
    respite_code code = measure(paths, &shown, error);
    for (size_t i = 0; !code && paths[i]; i++) {
        int64_t calls = survey->calls;
        int64_t skipped = survey->skipped_lines;
        code = read_log(survey, paths[i], &shown, error);
        if (!code && survey->calls == calls && survey->skipped_lines > skipped)
            cli_say(CLI_YELLOW, "%s: no line is from an access log; if it is compressed, use zcat",
                    paths[i]);
    }
    if (!code && survey->calls == 0)
        return rsp_fail(error, RESPITE_ERROR_INVALID,
                        "there are no calls to learn from; record some with "
                        "`respite proxy --access-log FILE`");
    return code ? code : tune_survey_finish(survey, error);
}

/* ---- Writing ---- */

static bool write_scenario(const tune_report *report, const char *path)
{
    rsp_buffer text = {0};
    size_t left_out = tune_write_scenario(report->advice, report->count, &text);
    if (left_out > 0)
        cli_say(CLI_YELLOW,
                "%s has room only for the busiest: %zu dependencies and routes are left out", path,
                left_out);
    if (text.size > 0 || text.failed)
        return cli_deliver(&text, path);
    return cli_fail(false, "cannot write %s: no call in the log made an attempt", path);
}

static int write_all(const tune_report *report, const cli_arguments *arguments)
{
    rsp_buffer text = {0};
    bool written = true;
    if (cli_has(arguments, SCENARIO))
        written &= write_scenario(report, cli_value(arguments, SCENARIO));
    if (cli_has(arguments, HTML)) {
        tune_write_html(report, &text);
        written &= cli_deliver(&text, cli_value(arguments, HTML));
    }
    sim_palette palette = cli_palette_of_stdout();
    if (cli_has(arguments, JSON))
        tune_write_json(report, &text);
    else
        tune_write_text(report, &palette, &text);
    written &= cli_deliver(&text, NULL);
    return written ? CLI_EXIT_OK : CLI_EXIT_FAILED;
}

/* ---- The command ---- */

static int tune(const cli_arguments *arguments, const rsp_document *document,
                const respite_config *config)
{
    static char dash[] = "-";
    static char *const standard_input[] = {dash, NULL};
    respite_error error;
    tune_survey survey;
    tune_report report = {0};
    respite_code code = tune_survey_init(&survey, config, &error);
    if (!code)
        code = read_logs(&survey, arguments->operand_count ? arguments->operands : standard_input,
                         &error);
    if (!code)
        code = tune_run(&survey, document, &report, &error);
    cli_progress_clear();
    int status = code ? cli_fail_to_report(&error) : write_all(&report, arguments);
    tune_report_free(&report);
    tune_survey_free(&survey);
    return status;
}

/* In `--scenario *.log`, the first log would pass for the output, and not be among the operands. */
static bool would_overwrite_input(const cli_arguments *arguments, const char *output)
{
    struct stat status;
    if (!output || stat(output, &status) != 0 || !S_ISREG(status.st_mode))
        return false;
    int file = open(output, O_RDONLY | O_CLOEXEC);
    bool is_log = file >= 0 && tune_is_log(file);
    cli_close(&file);
    return is_log || cli_would_overwrite_input(arguments, cli_value(arguments, CONFIG), output);
}

static int run(const cli_arguments *arguments)
{
    if (arguments->operand_count == 0 && isatty(STDIN_FILENO))
        return cli_fail(CLI_EXIT_USAGE, "tune takes access logs: files, or - for standard input");
    if (would_overwrite_input(arguments, cli_value(arguments, SCENARIO)) ||
        would_overwrite_input(arguments, cli_value(arguments, HTML)))
        return cli_fail(CLI_EXIT_USAGE,
                        "--scenario and --html cannot write to a file that is read, or over a log");
    if (!cli_has(arguments, CONFIG))
        return tune(arguments, NULL, NULL);

    respite_error error;
    rsp_document *document = rsp_document_load(cli_value(arguments, CONFIG), &error);
    rsp_entry root = document ? rsp_document_entry(document) : (rsp_entry){0};
    respite_config *config = document ? rsp_config_read(&root, NULL, &error) : NULL;
    int status = config ? tune(arguments, document, config) : cli_fail_to_report(&error);
    respite_config_free(config);
    rsp_document_free(document);
    return status;
}

const cli_command cli_tune = {
    .name = "tune",
    .summary = "Recommend settings from the proxy's access logs",
    .usage = "[options] LOG...",
    .description =
        "Shows each dependency's and route's latency, how often each attempt succeeds, and the "
        "peak in flight. It recommends timeout.attempt, retry.attempts and hedge.after, and "
        "routes, each with its evidence and its simulated effect, as YAML to paste. A LOG of - is "
        "standard input.\n\n"
        "  respite tune -c respite.yaml calls.log\n"
        "  zcat calls.log.*.gz | respite tune - calls.log --html latency.html\n"
        "  respite tune calls.log --scenario fitted.yaml && respite sim fitted.yaml",
    .flags = flags,
    .flag_count = RSP_COUNT(flags),
    .run = run};
