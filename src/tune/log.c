#include "tune/log.h"

#include <errno.h>
#include <unistd.h>

/* The proxy cuts each field short, so a longer line than this is another program's. */
#define LONGEST_LINE (128 << 10)

typedef struct reader {
    tune_survey *survey;
    bool in_long_line;
    size_t size;
    char bytes[LONGEST_LINE];
} reader;

static respite_code take_line(reader *self, rsp_text line, respite_error *error)
{
    bool is_long = self->in_long_line;
    self->in_long_line = false;
    tune_call call;
    if (!is_long && tune_call_parse(line, &call))
        return tune_survey_add(self->survey, &call, error);
    if (is_long || rsp_text_trim(line).size > 0)
        self->survey->skipped_lines++;
    return RESPITE_OK;
}

/* Leaves only the start of an unfinished line in the buffer. */
static respite_code take_lines(reader *self, respite_error *error)
{
    rsp_text rest = {self->bytes, self->size};
    respite_code code = RESPITE_OK;
    for (const char *end; !code && (end = memchr(rest.data, '\n', rest.size));) {
        size_t size = (size_t)(end - rest.data);
        code = take_line(self, (rsp_text){rest.data, size}, error);
        rest = rsp_text_skip(rest, size + 1);
    }
    self->in_long_line |= rest.size == LONGEST_LINE;
    self->size = rest.size % LONGEST_LINE;
    memmove(self->bytes, rest.data, self->size);
    return code;
}

bool tune_is_log(int file)
{
    char start[LONGEST_LINE];
    ssize_t size = pread(file, start, sizeof start, 0);
    tune_call call;
    for (rsp_text rest = {start, (size_t)rsp_max(size, 0)}; rest.size > 0;) {
        if (tune_call_parse(rsp_text_split(&rest, '\n'), &call))
            return true;
    }
    return false;
}

respite_code tune_log_read(tune_survey *survey, int file, const char *name, tune_progress progress,
                           void *context, respite_error *error)
{
    reader self = {.survey = survey};
    for (ssize_t size;
         (size = read(file, self.bytes + self.size, LONGEST_LINE - self.size)) != 0;) {
        if (size < 0 && errno == EINTR)
            continue;
        if (size < 0)
            return rsp_fail(error, RESPITE_ERROR_INVALID, "%s: %s", name, strerror(errno));
        self.size += (size_t)size;
        respite_code code = take_lines(&self, error);
        if (code)
            return code;
        progress((size_t)size, context);
    }
    respite_code code = take_line(&self, (rsp_text){self.bytes, self.size}, error);
    tune_survey_end_log(survey);
    return code;
}
