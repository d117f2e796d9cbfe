/* Writes a problem's fields and its JSON. */
#include "proxy/exchange/problem.h"

#include "idempotency/record.h"

#include <jansson.h>

const char *proxy_problem_title(int status)
{
    switch (status) {
    case 400:
        return "Bad Request";
    case 408:
        return "Request Timeout";
    case 417:
        return "Expectation Failed";
    case 431:
        return "Request Header Fields Too Large";
    case 501:
        return "Not Implemented";
    case 502:
        return "Bad Gateway";
    case 504:
        return "Gateway Timeout";
    default:
        return "Service Unavailable";
    }
}

void proxy_problem_put_fields(proxy_bytes *out, const char *error)
{
    proxy_put_text(out, "Content-Type", RSP_PROBLEM_TYPE);
    proxy_put_text(out, "Cache-Control", "no-store");
    proxy_bytes_puts(out, "Proxy-Status: respite; error=");
    proxy_bytes_puts(out, error);
    proxy_bytes_puts(out, "\r\n");
}

char *proxy_problem_json(const proxy_problem *problem)
{
    bool has_failure = problem->failure != RESPITE_FAILURE_NONE;
    json_t *json =
        json_pack("{s:s, s:i, s:s++, s:s, s:s, s:s?, s:i, s:s}", "title",
                  proxy_problem_title(problem->status), "status", problem->status, "detail",
                  problem->detail, problem->note ? ": " : "", problem->note ? problem->note : "",
                  "outcome", respite_outcome_name(problem->verdict.outcome), "reason",
                  respite_reason_name(problem->verdict.reason), "failure",
                  has_failure ? respite_failure_name(problem->failure) : NULL, "attempts",
                  (int)problem->verdict.attempts, "dependency", problem->dependency);
    char *text = json_dumps(json, 0);
    json_decref(json);
    return text;
}
