#include "ledger/sql/sql.h"

respite_code rsp_sql_do(rsp_session *session, const char *sql, respite_error *error)
{
    rsp_query query = {.sql = sql};
    return rsp_sql_run(session, &query, 1, error);
}

bool rsp_sql_keep_integer(const rsp_sql_value *columns, void *context)
{
    *(int64_t *)context = columns[0].integer;
    return true;
}

/* Appends the meaning of what `sql` starts with, and returns the length of that. */
static size_t translate_start(const rsp_dialect *dialect, const char *sql, rsp_buffer *out)
{
    const char *const words[][2] = {
        {"{now}", dialect->now},
        {"{text}", dialect->text},
        {"{bytes}", dialect->bytes},
        {"{row}", dialect->row},
        {"{online}", dialect->online},
        {"{state_first}", dialect->state_first},
        {"{skip_locked}", dialect->skip_locked},
    };
    for (size_t i = 0; *sql == '{' && i < RSP_COUNT(words); i++) {
        size_t size = strlen(words[i][0]);
        if (strncmp(sql, words[i][0], size) == 0) {
            rsp_buffer_puts(out, words[i][1]);
            return size;
        }
    }
    if (*sql == '$') {
        rsp_buffer_append(out, &dialect->parameter, 1);
        return 1;
    }
    size_t size = 1 + strcspn(sql + 1, "{$");
    rsp_buffer_append(out, sql, size);
    return size;
}

char *rsp_sql_translate(const rsp_dialect *dialect, const char *sql)
{
    rsp_buffer out = {0};
    while (*sql)
        sql += translate_start(dialect, sql, &out);
    return rsp_buffer_take(&out);
}
