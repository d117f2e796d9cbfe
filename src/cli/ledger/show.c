#include "cli/ledger/show.h"

#include "base/units.h"
#include "cli/terminal.h"

#include <inttypes.h>
#include <jansson.h>
#include <time.h>

/* Enough to tell any two tenants apart; --scope takes a prefix. */
#define SCOPE_DIGITS_SHOWN 12
#define ROWS_ALIGNED_AT_ONCE 1000

/* Other programs can write to a ledger, so none of its text may steer the terminal. */
static void put_text(rsp_buffer *out, rsp_text text)
{
    for (size_t i = 0; i < text.size; i++) {
        unsigned char c = (unsigned char)text.data[i];
        bool c1 = c == 0xc2 && i + 1 < text.size && (unsigned char)text.data[i + 1] < 0xa0;
        rsp_buffer_append(out, c < ' ' || c == 0x7f || c1 ? "?" : &text.data[i], 1);
        i += c1;
    }
}

static void print_text(FILE *stream, rsp_text text)
{
    rsp_buffer safe = {0};
    put_text(&safe, text);
    fputs(rsp_buffer_text(&safe).data, stream);
    rsp_buffer_free(&safe);
}

static rsp_text short_scope(const respite_record *record)
{
    const char *scope = *record->scope ? record->scope : CLI_NO_SCOPE;
    return (rsp_text){scope, strnlen(scope, SCOPE_DIGITS_SHOWN)};
}

/* A query string may hold a secret. */
static rsp_text shown_url(const char *url)
{
    return (rsp_text){url, strcspn(url, "?#")};
}

static rsp_shown show_moment(int64_t ms)
{
    rsp_shown shown = {""};
    struct tm parts;
    if (gmtime_r(&(time_t){ms / 1000}, &parts))
        strftime(shown.text, sizeof shown.text, "%Y-%m-%dT%H:%M:%SZ", &parts);
    return shown;
}

/* In its largest whole unit, since an age is for a glance. */
static rsp_shown show_age(int64_t ms)
{
    static const struct {
        int64_t seconds;
        char unit;
    } units[] = {{86400, 'd'}, {3600, 'h'}, {60, 'm'}, {1, 's'}};
    size_t i = 0;
    int64_t seconds = rsp_max(ms, 0) / 1000;
    while (i + 1 < RSP_COUNT(units) && seconds < 2 * units[i].seconds)
        i++;
    rsp_shown shown;
    snprintf(shown.text, sizeof shown.text, "%" PRId64 "%c", seconds / units[i].seconds,
             units[i].unit);
    return shown;
}

void cli_name_record(FILE *stream, const respite_record *record)
{
    print_text(stream, rsp_text_of(record->key));
    fputs(" (", stream);
    print_text(stream, rsp_text_of(record->dependency));
    if (*record->scope) {
        fputs(", scope ", stream);
        print_text(stream, short_scope(record));
    }
    fputs(")", stream);
}

/* ---- The table ---- */

static int width_of(const char *cell)
{
    int width = 0;
    for (; *cell; cell++)
        width += (*cell & 0xc0) != 0x80;
    return width;
}

static void add_row(cli_record_printer *printer, const rsp_text cells[CLI_RECORD_COLUMNS])
{
    for (size_t i = 0; i < CLI_RECORD_COLUMNS; i++) {
        size_t start = printer->cells.size;
        put_text(&printer->cells, cells[i]);
        rsp_buffer_append(&printer->cells, "", 1);
        if (!printer->cells.failed)
            printer->widths[i] =
                (int)rsp_max(printer->widths[i], width_of(printer->cells.data + start));
    }
}

static void print_rows(cli_record_printer *printer)
{
    enum { STATE_COLUMN = 3 };
    printer->failed |= printer->cells.failed;
    for (size_t at = 0, n = 0; !printer->failed && at < printer->cells.size; n++) {
        const char *cell = printer->cells.data + at;
        size_t column = n % CLI_RECORD_COLUMNS;
        at += strlen(cell) + 1;
        if (column == STATE_COLUMN && strcmp(cell, "unknown") == 0)
            fprintf(printer->stream, "%s%s%s", cli_paint(printer->stream, CLI_YELLOW), cell,
                    cli_paint(printer->stream, CLI_PLAIN));
        else
            fputs(cell, printer->stream);
        if (column + 1 == CLI_RECORD_COLUMNS)
            fputc('\n', printer->stream);
        else
            fprintf(printer->stream, "%*s", printer->widths[column] - width_of(cell) + 2, "");
    }
    rsp_buffer_clear(&printer->cells);
}

static void add_heading(cli_record_printer *printer)
{
    static const char *const titles[CLI_RECORD_COLUMNS] = {"KEY",    "DEPENDENCY", "SCOPE", "STATE",
                                                           "STATUS", "CLAIMED",    "AGE"};
    rsp_text cells[CLI_RECORD_COLUMNS];
    for (size_t i = 0; i < CLI_RECORD_COLUMNS; i++)
        cells[i] = rsp_text_of(titles[i]);
    add_row(printer, cells);
}

static void print_in_table(cli_record_printer *printer, const respite_record *record)
{
    if (printer->count == 0)
        add_heading(printer);
    rsp_shown status = record->status ? rsp_show_decimal(record->status, 1) : (rsp_shown){"-"};
    rsp_shown claimed = show_moment(record->claimed_ms);
    rsp_shown age = show_age(record->read_ms - record->claimed_ms);
    add_row(printer,
            (rsp_text[]){rsp_text_of(record->key), rsp_text_of(record->dependency),
                         short_scope(record), rsp_text_of(respite_record_state_name(record->state)),
                         rsp_text_of(status.text), rsp_text_of(claimed.text),
                         rsp_text_of(age.text)});
    if ((printer->count + 1) % ROWS_ALIGNED_AT_ONCE == 0)
        print_rows(printer);
}

/* ---- History: each item of the list is [key, dependency, scope, entry] ---- */

enum { KEY, DEPENDENCY, SCOPE, ENTRY };

bool cli_add_history(json_t *history, const respite_resolution *entry)
{
    json_t *shown = json_pack("{s:s, s:o?, s:s, s:o?}", "at", show_moment(entry->at_ms).text, "by",
                              json_string(entry->by), "action",
                              entry->outcome == RESPITE_SUCCEEDED ? "applied" : "not-applied",
                              "why", json_string(entry->why));
    return json_array_append_new(history, json_pack("[o, o, o, o]", json_string_nocheck(entry->key),
                                                    json_string_nocheck(entry->dependency),
                                                    json_string_nocheck(entry->scope), shown)) == 0;
}

static const char *part_of(const json_t *item, size_t part)
{
    return json_string_value(json_array_get(item, part));
}

/* A new list, or NULL. */
static json_t *take_history(cli_record_printer *printer, const respite_record *record)
{
    json_t *own = printer->history ? json_array() : NULL;
    for (size_t i = 0; i < json_array_size(printer->history);) {
        const json_t *item = json_array_get(printer->history, i);
        if (strcmp(part_of(item, DEPENDENCY), record->dependency) != 0 ||
            strcmp(part_of(item, SCOPE), record->scope) != 0) {
            i++;
            continue;
        }
        printer->failed |= json_array_append(own, json_array_get(item, ENTRY)) != 0;
        json_array_remove(printer->history, i);
    }
    return own;
}

/* With no state, it stands for a key that has only a history. */
static const char *state_of(const respite_record *record)
{
    return record->state ? respite_record_state_name(record->state) : "free";
}

/* ---- JSON ---- */

static json_t *json_moment(int64_t ms)
{
    return ms != 0 ? json_string(show_moment(ms).text) : json_null();
}

static json_t *json_url(const char *url)
{
    return url ? json_stringn(url, shown_url(url).size) : NULL;
}

/* Text that is not UTF-8, which only the C API can have stored, comes out as null. */
static void print_as_json(cli_record_printer *printer, const respite_record *record,
                          json_t *history)
{
    json_t *object = json_pack(
        "{s:o?, s:o?, s:o?, s:s, s:o?, s:o?, s:o, s:o, s:o, s:o?, s:I, s:O*}", "key",
        json_string(record->key), "dependency", json_string(record->dependency), "scope",
        json_string(record->scope), "state", state_of(record), "status",
        record->status ? json_integer(record->status) : NULL, "route",
        *record->route ? json_string(record->route) : NULL, "claimed_at",
        json_moment(record->claimed_ms), "ended_at", json_moment(record->ended_ms), "expires_at",
        json_moment(record->expires_ms), "reconcile_url", json_url(record->reconcile_url),
        "queries", (json_int_t)record->queries, "history", history);
    fputs(printer->count == 0 ? "[\n  " : ",\n  ", printer->stream);
    printer->failed |= !object;
    json_dumpf(object, printer->stream, JSON_ENSURE_ASCII);
    json_decref(object);
}

/* ---- In full ---- */

static void print_field(FILE *stream, const char *label, rsp_text value, const char *suffix)
{
    if (value.size == 0)
        return;
    fprintf(stream, "%-12s", label);
    print_text(stream, value);
    fprintf(stream, "%s\n", suffix);
}

static void print_moment(FILE *stream, const char *label, int64_t ms, int64_t now_ms)
{
    if (ms > now_ms)
        fprintf(stream, "%-12s%s, in %s\n", label, show_moment(ms).text,
                show_age(ms - now_ms).text);
    else if (ms != 0)
        fprintf(stream, "%-12s%s, %s ago\n", label, show_moment(ms).text,
                show_age(now_ms - ms).text);
}

static void print_resolution(FILE *stream, const json_t *entry)
{
    const char *by = json_string_value(json_object_get(entry, "by"));
    const char *why = json_string_value(json_object_get(entry, "why"));
    fprintf(stream, "%-12s%s, %s, by ", "resolved", json_string_value(json_object_get(entry, "at")),
            json_string_value(json_object_get(entry, "action")));
    print_text(stream, rsp_text_of(by ? by : "?"));
    fputs(why ? ": " : "", stream);
    print_text(stream, rsp_text_of(why ? why : ""));
    fputc('\n', stream);
}

static void print_in_full(FILE *stream, const respite_record *record, const json_t *history)
{
    print_field(stream, "key", rsp_text_of(record->key), "");
    print_field(stream, "dependency", rsp_text_of(record->dependency), "");
    print_field(stream, "scope", rsp_text_of(record->scope), "");
    print_field(stream, "route", rsp_text_of(record->route), "");
    print_field(stream, "state", rsp_text_of(state_of(record)), "");
    print_moment(stream, "claimed", record->claimed_ms, record->read_ms);
    print_moment(stream, "ended", record->ended_ms, record->read_ms);
    print_moment(stream, record->state == RESPITE_RECORD_DONE ? "expires" : "lease ends",
                 record->expires_ms, record->read_ms);
    if (record->status != 0)
        fprintf(stream, "%-12s%d, %" PRId64 " bytes stored, with its headers\n", "answer",
                record->status, record->answer_size);
    if (record->reconcile_url) {
        rsp_text url = shown_url(record->reconcile_url);
        print_field(stream, "reconcile", url, record->reconcile_url[url.size] ? "?..." : "");
    }
    if (record->queries > 0)
        fprintf(stream, "%-12s%" PRId64 " in vain\n", "queries", record->queries);
    for (size_t i = 0; i < json_array_size(history); i++)
        print_resolution(stream, json_array_get(history, i));
}

void cli_print_record(cli_record_printer *printer, const respite_record *record)
{
    json_t *history = take_history(printer, record);
    if (printer->style == CLI_RECORD_TABLE) {
        print_in_table(printer, record);
    } else if (printer->style == CLI_RECORD_JSON) {
        print_as_json(printer, record, history);
    } else {
        fputs(printer->count > 0 ? "\n" : "", printer->stream);
        print_in_full(printer->stream, record, history);
    }
    json_decref(history);
    printer->count++;
}

void cli_finish_records(cli_record_printer *printer)
{
    for (json_t *item; (item = json_incref(json_array_get(printer->history, 0))); json_decref(item))
        cli_print_record(printer, &(respite_record){part_of(item, KEY), part_of(item, DEPENDENCY),
                                                    part_of(item, SCOPE), .route = ""});
    if (printer->style == CLI_RECORD_JSON)
        fputs(printer->count == 0 ? "[]\n" : "\n]\n", printer->stream);
    print_rows(printer);
    rsp_buffer_free(&printer->cells);
}
