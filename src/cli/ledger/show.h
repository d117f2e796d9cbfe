/* Records of the ledger as a table, as JSON, and in full. */
#ifndef CLI_LEDGER_SHOW_H
#define CLI_LEDGER_SHOW_H

#include "base/buffer.h"

#include <respite/ledger.h>

#include <stdio.h>

struct json_t;

/* What a table shows for no scope, and so what --scope takes for it. */
#define CLI_NO_SCOPE "-"

#define CLI_RECORD_COLUMNS 7

typedef enum cli_record_style {
    CLI_RECORD_TABLE,
    CLI_RECORD_JSON,
    CLI_RECORD_FULL
} cli_record_style;

/* Prints records as they come, in bounded memory. Set the first two members. */
typedef struct cli_record_printer {
    FILE *stream;
    cli_record_style style;
    /* Optional: a list from cli_add_history(). Each record takes its own entries from it. */
    struct json_t *history;
    size_t count;
    bool failed;      /* memory ran out */
    rsp_buffer cells; /* of a table's rows that wait for their widths, each with its NUL */
    int widths[CLI_RECORD_COLUMNS];
} cli_record_printer;

/* False if memory ran out. */
bool cli_add_history(struct json_t *history, const respite_resolution *entry);

void cli_print_record(cli_record_printer *printer, const respite_record *record);

/* Prints what is left, with the keys that have only a history, and frees what it held. */
void cli_finish_records(cli_record_printer *printer);

/* Prints "KEY (DEPENDENCY, scope SCOPE)", which is safe on a terminal. */
void cli_name_record(FILE *stream, const respite_record *record);

#endif
