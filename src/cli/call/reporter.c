#include "cli/call/reporter.h"

#include "base/units.h"
#include "cli/messages.h"
#include "cli/terminal.h"
#include "http/request.h"
#include "idempotency/record.h"

#include <respite/http.h>

#include <inttypes.h>

#define QUIET_START RESPITE_SECOND /* an attempt that is done by then shows no progress */

void cli_call_reporter_on_event(cli_call_reporter *reporter, const respite_event *event)
{
    if (event->kind == RESPITE_EVENT_ATTEMPT)
        reporter->retry_after = event->ending->retry_after;
    if (event->kind == RESPITE_EVENT_SLEEP && !reporter->quiet &&
        event->attempt <= reporter->response->attempt_count)
        cli_say_retry(reporter->target->loaded.policy, event->attempt,
                      reporter->response->attempts[event->attempt - 1].detail, event->duration);
}

/* ---- Progress ---- */

static rsp_shown show_bytes(int64_t bytes)
{
    static const char *const units[] = {"KiB", "MiB", "GiB", "TiB"};
    double amount = (double)bytes / 1024;
    size_t unit = 0;
    for (; amount >= 1000 && unit + 1 < RSP_COUNT(units); unit++)
        amount /= 1024;
    rsp_shown shown;
    snprintf(shown.text, sizeof shown.text, "%.1f %s", amount, units[unit]);
    return shown;
}

static void show_transfer(const char *verb, int64_t done, int64_t total)
{
    if (total > 0)
        cli_progress("%s %s of %s (%.0f%%)", verb, show_bytes(done).text, show_bytes(total).text,
                     100.0 * (double)done / (double)total);
    else
        cli_progress("%s %s", verb, show_bytes(done).text);
}

void cli_call_reporter_show(const cli_call_reporter *reporter, const respite_progress *progress)
{
    const respite_policy *policy = reporter->target->loaded.policy;
    respite_time now = respite_now();
    if (progress->action == RESPITE_ACTION_SLEEP)
        cli_show_countdown(policy, (unsigned)progress->attempt_count + 1, progress->until, now);
    else if (now - reporter->began < QUIET_START)
        return;
    else if (progress->received > 0)
        show_transfer("received", progress->received, progress->to_receive);
    else if (progress->sent < progress->to_send)
        show_transfer("sent", progress->sent, progress->to_send);
    else
        cli_progress("attempt %zu of %" PRId64 ": waiting (%" PRId64 "s so far)",
                     progress->attempt_count, policy->retry.attempts,
                     (now - reporter->began) / RESPITE_SECOND);
}

/* ---- The end ---- */

/* So that the advice can be pasted into a shell. */
static void append_word(rsp_buffer *out, const char *word)
{
    static const char plain[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-./:@";
    if (word[strspn(word, plain)] == '\0') {
        rsp_buffer_puts(out, word);
        return;
    }
    rsp_buffer_puts(out, "'");
    for (; *word; word++)
        rsp_buffer_append(out, *word == '\'' ? "'\\''" : word, *word == '\'' ? 4 : 1);
    rsp_buffer_puts(out, "'");
}

static void advise_on_ledger(const cli_call_reporter *reporter, rsp_buffer *advice)
{
    char key[RESPITE_KEY_SIZE]; /* as the ledger has it, without any quotes */
    const char *sent = reporter->response->key;
    bool is_read = respite_read_key(sent, strlen(sent), key, NULL) == RESPITE_OK;
    rsp_buffer_puts(advice, "This key will not be sent again. Find out, then run `respite ledger "
                            "resolve --ledger ");
    append_word(advice, reporter->ledger_name);
    rsp_buffer_puts(advice, key[0] == '-' ? " -- " : " ");
    append_word(advice, is_read ? key : sent);
    rsp_buffer_puts(advice, "` with --applied or --not-applied");
    if (reporter->target->loaded.policy->reconcile.url)
        rsp_buffer_puts(advice, "; or have `respite ledger reconcile` ask");
}

/* Under enforce: whether the doubt is in a record, rather than only in the caller's mind. */
static bool is_on_record(const cli_call_reporter *reporter)
{
    const respite_response *response = reporter->response;
    if (!rsp_takes_key(reporter->target->loaded.policy, rsp_text_of(reporter->target->method)))
        return false;
    return response->attempt_count > 0 || response->replayed ||
           response->status == rsp_reply_of(RSP_DECISION_UNKNOWN).status;
}

static void advise(const cli_call_reporter *reporter)
{
    const respite_response *response = reporter->response;
    rsp_keys keys = reporter->target->loaded.policy->idempotency.keys;
    rsp_buffer advice = {0};
    /* These say that the key is busy, misused or done, which no one can resolve. */
    if (response->reason == RESPITE_REASON_LEDGER && response->status < 500)
        return;
    if (keys == RSP_KEYS_ENFORCE && response->key[0] && is_on_record(reporter)) {
        advise_on_ledger(reporter, &advice);
    } else if (keys == RSP_KEYS_ENFORCE && response->key[0]) {
        rsp_buffer_puts(&advice, "The ledger cannot say. Check before you send it again, and keep "
                                 "the same key");
    } else if (response->status == rsp_reply_of(RSP_DECISION_MISMATCH).status && response->key[0]) {
        rsp_buffer_puts(&advice, "If it knows this key from another request, send that one again "
                                 "to learn how it ended. A new operation needs a new key");
    } else if (keys == RSP_KEYS_SEND && response->key[0]) {
        rsp_buffer_puts(&advice, "To finish it safely, run this again with --in-doubt --key=");
        append_word(&advice, response->key);
    } else {
        rsp_buffer_puts(&advice, "Check before you send it again. If the server honours "
                                 "Idempotency-Key, --key makes such calls safe to retry");
    }
    cli_say(CLI_BOLD, "outcome unknown: the server may have applied this request. %s.",
            rsp_buffer_text(&advice).data);
    rsp_buffer_free(&advice);
}

const char *cli_call_last_failure(const respite_response *response)
{
    for (size_t i = response->attempt_count; i-- > 0;) {
        if (!response->attempts[i].dropped)
            return response->attempts[i].detail;
    }
    return NULL;
}

static void say_why(const cli_call_reporter *reporter, const respite_error *local_error)
{
    const respite_response *response = reporter->response;
    const respite_policy *policy = reporter->target->loaded.policy;
    const respite_error *ours = local_error->code ? local_error : &response->error;
    respite_time total_ends = rsp_add(reporter->began, policy->timeout.total);
    cli_stop stop = {.reason = response->reason,
                     .attempts = (unsigned)response->attempt_count,
                     .what = cli_call_last_failure(response),
                     .retry_after = reporter->retry_after,
                     .callers_deadline = reporter->callers_deadline < total_ends,
                     .time_left = rsp_min(reporter->callers_deadline, total_ends) - respite_now(),
                     .total = response->reason == RESPITE_REASON_RETRY_AFTER
                                  ? reporter->target->longest_sleep
                                  : 0};
    if (response->reason == RESPITE_REASON_LEDGER && response->replayed) {
        cli_say(CLI_RED, "not sent again: the ledger has this key's answer, a %d",
                response->status);
        return;
    }
    if (response->reason == RESPITE_REASON_CANCELLED)
        stop.what = NULL;
    else if (ours->code && (stop.attempts == 0 || ours->code != RESPITE_ERROR_LEDGER))
        stop = (cli_stop){.attempts = stop.attempts, .why = ours->message};
    cli_say_stop(policy, &stop);
}

void cli_call_reporter_end(const cli_call_reporter *reporter, const respite_error *local_error)
{
    const respite_response *response = reporter->response;
    if (response->outcome != RESPITE_SUCCEEDED)
        say_why(reporter, local_error);
    if (response->attempt_count > 0 && response->error.code == RESPITE_ERROR_LEDGER)
        cli_say(CLI_YELLOW, "the ledger has not recorded this yet: %s", response->error.message);
    if (response->outcome == RESPITE_UNKNOWN)
        advise(reporter);
}
