#include "cli/call/answer.h"

#include "policy/policy.h"

static bool has(const cli_call_answer *answer, cli_call_flag flag)
{
    return cli_has(answer->arguments, flag);
}

static bool check(cli_call_answer *answer, const cli_output *output, bool done)
{
    if (!done)
        answer->error = output->error;
    return done;
}

bool cli_call_answer_open(cli_call_answer *answer, const cli_call_plan *plan,
                          const cli_call_target *target, const volatile sig_atomic_t *stop)
{
    cli_output *output = &answer->output;
    bool direct = has(answer, CALL_NO_BUFFER) || target->loaded.policy->preset == RSP_PRESET_STREAM;
    output->stop = stop;
    if (target->file && has(answer, CALL_CREATE_DIRS) &&
        cli_make_folders(target->file, &answer->error))
        return false;
    if (!check(answer, output, cli_output_open(output, target->file, direct)))
        return false;
    /* As in curl, -C 0 starts the file anew. */
    int64_t size = plan->continue_at != 0 ? cli_output_continue(output) : 0;
    answer->held = plan->continue_at == CLI_CALL_AT_END ? size : plan->continue_at;
    return true;
}

static bool write_heads(cli_call_answer *answer, cli_output *output,
                        const respite_response *response)
{
    rsp_buffer head = {0};
    /* HTTP/2 has no reason phrase, and curl keeps the space before it. */
    bool lacks_phrase = strchr(response->status_line, ' ') == strrchr(response->status_line, ' ');
    rsp_buffer_printf(&head, "%s%s%s\r\n", response->redirect_heads, response->status_line,
                      lacks_phrase ? " " : "");
    for (size_t i = 0; i < response->header_count; i++)
        rsp_buffer_printf(&head, "%s: %s\r\n", response->headers[i].name,
                          response->headers[i].value);
    rsp_buffer_puts(&head, "\r\n");
    bool written = head.failed
                       ? !rsp_fail_memory(&answer->error)
                       : check(answer, output, cli_output_write(output, head.data, head.size));
    rsp_buffer_free(&head);
    return written;
}

static bool dump_heads(cli_call_answer *answer, const respite_response *response)
{
    return answer->dump->kind == CLI_OUTPUT_CLOSED || write_heads(answer, answer->dump, response);
}

/* -D's headers come before the body, and only once no other answer can take their place. */
static bool begin(cli_call_answer *answer, const respite_response *response)
{
    if (answer->has_begun)
        return true;
    answer->has_begun = true;
    if (answer->output.kind == CLI_OUTPUT_DIRECT && !dump_heads(answer, response))
        return false;
    return !(has(answer, CALL_INCLUDE) || has(answer, CALL_HEAD)) ||
           write_heads(answer, &answer->output, response);
}

/* Nothing but the file's own bytes may be added to a part of it. */
static bool is_out_of_place(const cli_call_answer *answer, const respite_response *response)
{
    return (answer->output.kind == CLI_OUTPUT_CONTINUED || answer->held > 0) &&
           response->status >= 300;
}

bool cli_call_answer_write(cli_call_answer *answer, const respite_response *response,
                           const void *data, size_t size)
{
    if (is_out_of_place(answer, response) || has(answer, CALL_HEAD) ||
        (has(answer, CALL_FAIL) && response->status >= 400))
        return true;
    answer->received += (int64_t)size;
    return begin(answer, response) &&
           check(answer, &answer->output, cli_output_write(&answer->output, data, size));
}

/* Under -C, whoever reads a stream holds a part that we cannot take back. */
bool cli_call_answer_can_rewind(const cli_call_answer *answer)
{
    cli_output_kind kind = answer->output.kind;
    return kind != CLI_OUTPUT_DIRECT && (kind != CLI_OUTPUT_HELD || answer->held == 0);
}

bool cli_call_answer_rewind(cli_call_answer *answer)
{
    answer->has_begun = false;
    answer->received = 0;
    return check(answer, &answer->output, cli_output_rewind(&answer->output));
}

/* A file is replaced only by a success; a stream gets whichever answer came last. */
static bool is_wanted(const cli_call_answer *answer, const respite_response *response)
{
    if (is_out_of_place(answer, response))
        return false;
    if (answer->output.kind != CLI_OUTPUT_REPLACED)
        return true;
    if (response->status >= 400 && has(answer, CALL_FAIL_WITH_BODY))
        return true;
    return response->outcome == RESPITE_SUCCEEDED && response->status != 304;
}

bool cli_call_answer_commit(cli_call_answer *answer, const respite_response *response)
{
    if (response->status == 0 || response->reason == RESPITE_REASON_CANCELLED)
        return true;
    bool is_direct = answer->output.kind == CLI_OUTPUT_DIRECT;
    bool wanted = is_wanted(answer, response);
    if (!(is_direct && (wanted || answer->has_begun)) && !dump_heads(answer, response))
        return false;
    if (is_out_of_place(answer, response) && response->outcome == RESPITE_SUCCEEDED &&
        response->status < 400 && response->status != 304)
        return !rsp_fail(&answer->error, RESPITE_ERROR_SYSTEM,
                         "its answer, a %d, is no part of the file: give -L to follow it",
                         response->status);
    return !wanted || (begin(answer, response) &&
                       check(answer, &answer->output, cli_output_commit(&answer->output)));
}

void cli_call_answer_close(cli_call_answer *answer)
{
    cli_output_close(&answer->output);
}
