/* Settling a record on a person's word, and the history of that. */
#include "ledger/maintenance.h"

#include <jansson.h>
#include <pwd.h>
#include <stdio.h>
#include <unistd.h>

#define LONGEST_NOTE 1000

static respite_code check_note(const char *note, const char *what, respite_error *error)
{
    if (!note)
        return RESPITE_OK;
    if (strlen(note) > LONGEST_NOTE)
        return rsp_fail(error, RESPITE_ERROR_INVALID, "%s is over %d bytes", what, LONGEST_NOTE);
    json_t *valid = json_string(note);
    json_decref(valid);
    return valid ? RESPITE_OK : rsp_fail(error, RESPITE_ERROR_INVALID, "%s is not UTF-8", what);
}

static void name_this_user(char *name, size_t size)
{
    char host[256] = "", strings[4096];
    struct passwd entry, *found = NULL;
    gethostname(host, sizeof host - 1);
    if (getpwuid_r(getuid(), &entry, strings, sizeof strings, &found) == 0 && found)
        snprintf(name, size, "%.200s@%s", found->pw_name, host);
    else
        snprintf(name, size, "uid %u@%s", (unsigned)getuid(), host);
}

typedef struct resolving {
    respite_ledger *ledger;
    respite_resolution resolution;
    rsp_buffer answer;
    respite_code code;
    respite_error error;
} resolving;

/* The lock comes first, so that the history has an entry only if this is what settles it. */
static respite_code settle_and_note(resolving *work, const rsp_record *record)
{
    const respite_resolution *given = &work->resolution;
    bool applied = given->outcome == RESPITE_SUCCEEDED;
    rsp_locator locator = rsp_record_locator(record);
    rsp_settlement settlement = {applied ? RSP_NEXT_DONE : RSP_NEXT_RELEASED,
                                 rsp_buffer_text(&work->answer)};
    rsp_query queries[] = {
        rsp_query_lock(locator, record->token),
        rsp_query_add_history(locator, record->token, applied, given->by, given->why),
        rsp_query_settle(locator, record->token, &settlement)};
    bool settled = false;
    respite_code code =
        rsp_commit_settlement(work->ledger, queries, RSP_COUNT(queries), &settled, &work->error);
    if (code != RESPITE_OK || settled)
        return code;
    return rsp_fail(&work->error, RESPITE_ERROR_INVALID,
                    "the record was settled by someone else meanwhile");
}

static bool resolve_record(const respite_record *record, void *context)
{
    resolving *work = context;
    work->code = record->state == RESPITE_RECORD_UNKNOWN
                     ? settle_and_note(work, (const rsp_record *)record)
                     : rsp_fail(&work->error, RESPITE_ERROR_INVALID,
                                "the record is %s; only an unknown one can be resolved",
                                respite_record_state_name(record->state));
    return false;
}

respite_code respite_ledger_resolve_with(respite_ledger *ledger,
                                         const respite_resolution *resolution, respite_error *error)
{
    if (!resolution || !resolution->dependency || !resolution->key ||
        (resolution->outcome != RESPITE_SUCCEEDED && resolution->outcome != RESPITE_FAILED))
        return rsp_fail(error, RESPITE_ERROR_INVALID,
                        "resolving needs a dependency, a key, and succeeded or failed");
    if (check_note(resolution->by, "the name", error) ||
        check_note(resolution->why, "the reason", error))
        return RESPITE_ERROR_INVALID;

    char user[512];
    resolving work = {ledger, *resolution};
    if (!resolution->by) {
        name_this_user(user, sizeof user);
        work.resolution.by = user;
    }
    rsp_reconcile_encode_applied(&work.answer);
    work.code = rsp_fail(&work.error, RESPITE_ERROR_INVALID, "no record has that key");
    respite_record_filter filter = {resolution->key, resolution->dependency,
                                    resolution->scope ? resolution->scope : ""};
    respite_code code = work.answer.failed
                            ? rsp_fail_memory(error)
                            : respite_ledger_list(ledger, &filter, resolve_record, &work, error);
    rsp_buffer_free(&work.answer);
    if (code != RESPITE_OK || work.code == RESPITE_OK)
        return code;
    return rsp_fail(error, work.code, "%s", work.error.message);
}

respite_code respite_ledger_resolve(respite_ledger *ledger, const char *dependency,
                                    const char *scope, const char *key, respite_outcome outcome,
                                    respite_error *error)
{
    return respite_ledger_resolve_with(
        ledger, &(respite_resolution){key, dependency, scope, outcome}, error);
}

/* ---- History ---- */

enum { DEPENDENCY, SCOPE, BY, WHY, STRINGS, APPLIED = STRINGS, AT };

typedef struct history {
    rsp_buffer entries; /* of respite_resolution, as yet without their strings */
    rsp_buffer strings; /* those, each with its NUL */
} history;

static bool add_entry(const rsp_sql_value *columns, void *context)
{
    history *found = context;
    respite_resolution entry = {.outcome =
                                    columns[APPLIED].integer ? RESPITE_SUCCEEDED : RESPITE_FAILED,
                                .at_ms = columns[AT].integer};
    rsp_buffer_append(&found->entries, &entry, sizeof entry);
    for (size_t i = 0; i < STRINGS; i++) {
        rsp_text text = columns[i].bytes.data ? columns[i].bytes : rsp_text_of("");
        rsp_buffer_printf(&found->strings, "%.*s%c", RSP_TEXT_ARGS(text), '\0');
    }
    return !found->entries.failed && !found->strings.failed;
}

static void visit_entries(const history *found, const char *key, respite_resolution_visitor visit,
                          void *context)
{
    respite_resolution *entries = (void *)found->entries.data;
    const char *next = found->strings.data;
    for (size_t n = 0; n < found->entries.size / sizeof *entries; n++) {
        respite_resolution *entry = &entries[n];
        const char **members[STRINGS] = {&entry->dependency, &entry->scope, &entry->by,
                                         &entry->why};
        for (size_t i = 0; i < STRINGS; next += strlen(next) + 1)
            *members[i++] = next;
        entry->key = key;
        entry->why = *entry->why ? entry->why : NULL;
        if (!visit(entry, context))
            return;
    }
}

respite_code respite_ledger_history(respite_ledger *ledger, const char *key,
                                    respite_resolution_visitor visit, void *context,
                                    respite_error *error)
{
    if (!key || !visit)
        return rsp_fail(error, RESPITE_ERROR_INVALID, "a history needs a key and a visitor");
    history found = {0};
    rsp_query query = {.sql = "SELECT dependency, scope, resolved_by, why, applied, resolved_at"
                              " FROM respite_history WHERE key = $1 AND expires_at > {now}"
                              " ORDER BY dependency, scope, resolved_at",
                       .parameters = {rsp_sql_text(key)},
                       .on_row = add_entry,
                       .context = &found};
    /* A ledger that could not be upgraded has no such table. */
    rsp_batch connecting = {.deadline = respite_now() + ledger->timeout};
    respite_code code = rsp_database_run(ledger->database, RSP_CHANNEL_SURVEY, &connecting, error);
    if (code == RESPITE_OK && !rsp_database_is_outdated(ledger->database))
        code =
            rsp_database_ask(ledger->database, RSP_CHANNEL_SURVEY, &query, ledger->timeout, error);
    if (code == RESPITE_OK)
        visit_entries(&found, key, visit, context);
    rsp_buffer_free(&found.entries);
    rsp_buffer_free(&found.strings);
    return code;
}
