/* `respite call`: calls each URL in turn, and makes one exit status of them. */
#include "cli/call/perform.h"
#include "cli/descriptors.h"
#include "cli/interrupt.h"
#include "cli/terminal.h"
#include "policy/policy.h"

#include <respite/ledger.h>

#include <stdatomic.h>

/* ---- Signals ---- */

static _Atomic(respite_canceller *) canceller;
static volatile sig_atomic_t interruption;

static void on_signal(int number)
{
    interruption = number;
    respite_canceller *current = canceller;
    if (current)
        respite_canceller_fire(current);
}

/* A signal that we were started to ignore, as under nohup, stays ignored. A second one kills. */
static void handle_signals(void (*handler)(int))
{
    static const int numbers[] = {SIGINT, SIGTERM, SIGHUP};
    struct sigaction action = {.sa_handler = handler, .sa_flags = (int)SA_RESETHAND};
    for (size_t i = 0; i < RSP_COUNT(numbers); i++) {
        struct sigaction before;
        if (sigaction(numbers[i], NULL, &before) == 0 && before.sa_handler != SIG_IGN)
            sigaction(numbers[i], &action, NULL);
    }
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
}

/* A canceller stays fired, and a call may fire its own, so each gets a new one. */
static respite_code ready_canceller(cli_call_context *context, respite_error *error)
{
    context->canceller = respite_canceller_new(error);
    respite_canceller_free(atomic_exchange(&canceller, context->canceller));
    if (interruption)
        on_signal(interruption);
    return context->canceller ? RESPITE_OK : error->code;
}

/* ---- What the calls share ---- */

/* Calls to one host share its connections, unless a file's routes could give them other keys. */
static respite_code ready_dependency(cli_call_context *context, const cli_call_target *target,
                                     respite_error *error)
{
    if (context->dependency && !cli_has(context->arguments, CALL_CONFIG) &&
        strcmp(respite_dependency_name(context->dependency), target->name.data) == 0)
        return RESPITE_OK;
    respite_close(context->dependency);
    context->dependency = respite_open_policy(target->name.data, target->loaded.policy, error);
    return context->dependency ? RESPITE_OK : error->code;
}

static respite_code ready_ledger(cli_call_context *context, const cli_call_target *target,
                                 respite_error *error)
{
    if (context->ledger || !target->ledger)
        return RESPITE_OK;
    respite_ledger_options options = {.flags = RESPITE_LEDGER_LAZY,
                                      .timeout = target->loaded.policy->timeout.ledger};
    context->ledger = respite_ledger_open(target->ledger, &options, error);
    return context->ledger ? RESPITE_OK : error->code;
}

static respite_code open_summary(cli_output *output, const char *name, respite_error *error)
{
    if (name && !cli_output_open(output, name, true))
        *error = output->error;
    return error->code;
}

static bool commit_summary(cli_output *output, bool shows_errors)
{
    bool saved = output->kind == CLI_OUTPUT_CLOSED || cli_output_commit(output);
    if (!saved && shows_errors)
        cli_say(CLI_RED, "%s", output->error.message);
    return saved;
}

/* ---- The calls ---- */

static int call_one(cli_call_context *context, const cli_call_target *target)
{
    respite_error error = {0};
    if (ready_dependency(context, target, &error) || ready_ledger(context, target, &error) ||
        ready_canceller(context, &error))
        return cli_fail(CLI_EXIT_USAGE, "%s", error.message);
    return cli_call_perform(context, target);
}

/* Exit 1 promises that nothing was applied, and 2 that nothing was sent, whichever URL failed. */
static int call_all(cli_call_context *context, bool shows_errors)
{
    const cli_call_plan *plan = context->plan;
    bool stops_early = cli_has(context->arguments, CALL_FAIL_EARLY);
    bool failed = false;
    bool may_have_applied = false;
    size_t done = 0;
    do {
        const cli_call_target *target = &plan->targets[done];
        int status = call_one(context, target);
        if (status == CLI_EXIT_USAGE && done == 0)
            return status;
        failed |= status != CLI_EXIT_OK;
        may_have_applied |=
            status == CLI_EXIT_UNKNOWN || (status == CLI_EXIT_OK && !cli_call_only_reads(target));
    } while (++done < plan->target_count && !interruption && !(failed && stops_early));
    failed |= done < plan->target_count;
    failed |= !commit_summary(context->dump, shows_errors);
    failed |= !commit_summary(context->report, shows_errors);
    if (!failed)
        return CLI_EXIT_OK;
    return may_have_applied ? CLI_EXIT_UNKNOWN : CLI_EXIT_FAILED;
}

int cli_call_run(const cli_arguments *arguments)
{
    cli_call_plan plan = {0};
    cli_output report = {0};
    cli_output dump = {0};
    cli_call_context context = {.arguments = arguments,
                                .plan = &plan,
                                .interruption = &interruption,
                                .callers_deadline = cli_callers_deadline(respite_now()),
                                .report = &report,
                                .dump = &dump};
    bool shows_errors = cli_call_shows_errors(arguments);
    respite_error error = {0};
    cli_reserve_standard_descriptors();
    if (!cli_call_plan_read(&plan, arguments, &error))
        handle_signals(on_signal);
    bool is_ready = !error.code &&
                    !open_summary(&report, cli_value(arguments, CALL_REPORT), &error) &&
                    !open_summary(&dump, cli_value(arguments, CALL_DUMP_HEADER), &error);
    int status =
        is_ready ? call_all(&context, shows_errors) : cli_fail(CLI_EXIT_USAGE, "%s", error.message);
    if (respite_ledger_close(context.ledger, &error) && shows_errors)
        cli_say(CLI_YELLOW, "%s", error.message);
    cli_output_close(&report);
    cli_output_close(&dump);
    handle_signals(SIG_DFL);
    respite_canceller_free(context.canceller);
    respite_close(context.dependency);
    cli_call_plan_free(&plan);
    /* Ctrl-C must stop the script even if it came too late to stop the call. */
    bool dies = interruption == SIGINT || (interruption && status != CLI_EXIT_OK);
    return dies ? cli_die_of(interruption) : status;
}
