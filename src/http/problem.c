/* Written without a JSON library, since librespite needs libc alone. */
#include "http/problem.h"

#include <inttypes.h>

const char *rsp_problem_title(int status)
{
    static const struct {
        int status;
        const char *title;
    } titles[] = {
        {400, "Bad Request"},
        {408, "Request Timeout"},
        {409, "Conflict"},
        {410, "Gone"},
        {413, "Content Too Large"},
        {417, "Expectation Failed"},
        {422, "Unprocessable Content"},
        {429, "Too Many Requests"},
        {431, "Request Header Fields Too Large"},
        {500, "Internal Server Error"},
        {501, "Not Implemented"},
        {502, "Bad Gateway"},
        {503, "Service Unavailable"},
        {504, "Gateway Timeout"},
    };
    for (size_t i = 0; i < RSP_COUNT(titles); i++) {
        if (titles[i].status == status)
            return titles[i].title;
    }
    return status < 500 ? "Client Error" : "Server Error";
}

static void write_escaped(rsp_buffer *out, const char *string)
{
    while (*string) {
        size_t plain = 0;
        while ((unsigned char)string[plain] >= ' ' && !strchr("\"\\", string[plain]))
            plain++;
        rsp_buffer_append(out, string, plain);
        string += plain;
        if (*string)
            rsp_buffer_printf(out, "\\u%04x", (unsigned)*string++);
    }
}

void rsp_problem_write(rsp_buffer *out, const rsp_problem *problem)
{
    rsp_buffer_printf(out, "{\"title\": \"%s\", \"status\": %d, \"detail\": \"",
                      rsp_problem_title(problem->status), problem->status);
    write_escaped(out, problem->detail);
    if (problem->note) {
        rsp_buffer_puts(out, ": ");
        write_escaped(out, problem->note);
    }
    rsp_buffer_printf(out, "\", \"outcome\": \"%s\", \"reason\": \"%s\", \"failure\": ",
                      respite_outcome_name(problem->outcome), respite_reason_name(problem->reason));
    if (problem->failure == RESPITE_FAILURE_NONE)
        rsp_buffer_puts(out, "null");
    else
        rsp_buffer_printf(out, "\"%s\"", respite_failure_name(problem->failure));
    rsp_buffer_printf(out, ", \"attempts\": %" PRId64 ", \"dependency\": \"", problem->attempts);
    write_escaped(out, problem->dependency);
    rsp_buffer_puts(out, "\"}\n");
}
