#include "ledger/transaction_message.h"

#include <stdlib.h>

static rsp_text body_of(const void *body, size_t size)
{
    return body ? (rsp_text){body, size} : rsp_text_of("");
}

static respite_code view_fields(const respite_field *fields, size_t count, rsp_header **headers,
                                respite_error *error)
{
    *headers = NULL;
    for (size_t i = 0; i < count; i++)
        if (!fields || !fields[i].name || !fields[i].value)
            return rsp_fail(error, RESPITE_ERROR_INVALID, "header %zu has no name or no value", i);
    *headers = calloc(count + 1, sizeof **headers);
    if (!*headers)
        return rsp_fail_memory(error);
    for (size_t i = 0; i < count; i++)
        (*headers)[i] =
            (rsp_header){rsp_text_of(fields[i].name), rsp_text_trim(rsp_text_of(fields[i].value))};
    return RESPITE_OK;
}

respite_code rsp_view_incoming(const respite_incoming *incoming, rsp_keyed_request *request,
                               rsp_header **headers, respite_error *error)
{
    if (!incoming->method || !incoming->target || (!incoming->body && incoming->body_size > 0))
        return rsp_fail(error, RESPITE_ERROR_INVALID,
                        "the request's method, target or body is NULL");
    respite_code code = view_fields(incoming->headers, incoming->header_count, headers, error);
    *request =
        (rsp_keyed_request){rsp_text_of(incoming->method), rsp_text_of(incoming->target), *headers,
                            incoming->header_count, body_of(incoming->body, incoming->body_size)};
    return code;
}

static respite_code check_headers(const rsp_header *headers, size_t count, respite_error *error)
{
    for (size_t i = 0; i < count; i++)
        if (!rsp_text_is_token(headers[i].name) || !rsp_text_is_field_value(headers[i].value))
            return rsp_fail(error, RESPITE_ERROR_INVALID,
                            "header %zu of the answer has a character that HTTP forbids", i);
    return RESPITE_OK;
}

respite_code rsp_encode_answer(const respite_answer *answer, rsp_buffer *out, respite_error *error)
{
    if (answer->status < 200 || answer->status >= 500)
        return rsp_fail(error, RESPITE_ERROR_INVALID,
                        "a stored answer's status is from 200 to 499, not %d: roll back instead",
                        answer->status);
    if (!answer->body && answer->body_size > 0)
        return rsp_fail(error, RESPITE_ERROR_INVALID, "the answer's body is NULL");
    rsp_header *headers = NULL;
    respite_code code = view_fields(answer->headers, answer->header_count, &headers, error);
    if (!headers)
        return code;
    code = check_headers(headers, answer->header_count, error);
    if (code == RESPITE_OK)
        rsp_stored_answer_encode(
            out, &(rsp_whole_answer){answer->status, rsp_text_of(""), headers, answer->header_count,
                                     body_of(answer->body, answer->body_size)});
    free(headers);
    return out->failed ? rsp_fail_memory(error) : code;
}

typedef struct header_writer {
    rsp_buffer *out;
    size_t count;
} header_writer;

static void write_header(header_writer *writer, rsp_header header)
{
    rsp_buffer_printf(writer->out, "%.*s%c%.*s%c", RSP_TEXT_ARGS(header.name), '\0',
                      RSP_TEXT_ARGS(header.value), '\0');
    writer->count++;
}

static void write_pair(header_writer *writer, const char *name, const char *value)
{
    write_header(writer, (rsp_header){rsp_text_of(name), rsp_text_of(value)});
}

static size_t write_headers(const rsp_reply *reply, const rsp_whole_answer *rendered,
                            rsp_buffer *out)
{
    header_writer writer = {out};
    for (size_t i = 0; i < rendered->header_count; i++)
        write_header(&writer, rendered->headers[i]);
    if (reply->forbids_retry) {
        write_pair(&writer, RSP_HEADER_SHOULD_RETRY, "false");
        write_pair(&writer, RSP_HEADER_STRIPE_SHOULD_RETRY, "false");
    }
    write_pair(&writer, RSP_HEADER_OUTCOME, respite_outcome_name(reply->outcome));
    write_pair(&writer, RSP_HEADER_REASON, respite_reason_name(RESPITE_REASON_LEDGER));
    write_pair(&writer, RSP_HEADER_ATTEMPTS, "0");
    return writer.count;
}

static const char *take_string(const char **strings)
{
    const char *string = *strings;
    *strings += strlen(string) + 1;
    return string;
}

bool rsp_answer_of_reply(const rsp_reply *reply, const respite_policy *policy, const char *service,
                         rsp_answer_memory *memory, respite_answer *answer)
{
    const rsp_whole_answer *rendered = &memory->rendered.answer;
    rsp_buffer *out = &memory->strings;
    size_t count = 0;
    if (rsp_reply_render(reply, policy, service, &memory->rendered)) {
        count = write_headers(reply, rendered, out);
        memory->fields = calloc(count, sizeof *memory->fields);
    }
    if (out->failed || !memory->fields) {
        *answer =
            (respite_answer){.status = rsp_reply_of(RSP_DECISION_UNREACHABLE).status, .body = ""};
        return false;
    }

    const char *strings = out->data;
    for (size_t i = 0; i < count; i++) {
        memory->fields[i].name = take_string(&strings);
        memory->fields[i].value = take_string(&strings);
    }
    *answer = (respite_answer){reply->status, memory->fields, count, rendered->body.data,
                               rendered->body.size};
    return true;
}

void rsp_answer_memory_free(rsp_answer_memory *memory)
{
    rsp_buffer_free(&memory->strings);
    rsp_rendered_reply_free(&memory->rendered);
    rsp_answer_hold_drop(memory->stored);
    free(memory->fields);
    *memory = (rsp_answer_memory){0};
}
