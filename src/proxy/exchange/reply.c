#include "proxy/exchange/reply.h"

#include <stdio.h>

/* Lists the fields of a head or of trailers anew, with ours in place of the dependency's. */
static bool restate(proxy_reply *reply, proxy_field_list *list, rsp_fields fields, bool is_head,
                    const proxy_verdict *verdict)
{
    const proxy_request *request = reply->request;
    if (!proxy_field_list_open(list, &reply->loop->memory, fields.count + PROXY_VERDICT_FIELDS + 1,
                               PROXY_COUNT_SIZE))
        return false;
    for (size_t i = 0; i < fields.count; i++) {
        rsp_text name = fields.items[i].name;
        if (!proxy_verdict_replaces(verdict, name, request->is_grpc) &&
            !proxy_request_replaces_key(request, name) && (is_head || proxy_may_trail(name)))
            proxy_field_list_add(list, fields.items[i]);
    }
    if (is_head != reply->verdict_trails)
        proxy_verdict_put(verdict, list, request->is_grpc);
    if (is_head && request->has_added_key)
        proxy_field_list_put(list, request->policy->idempotency.source, request->added_key);
    return true;
}

static void note_grpc_code(proxy_reply *reply, rsp_fields fields)
{
    rsp_text value = rsp_fields_find(fields, RSP_HEADER_GRPC_STATUS);
    if (!value.data)
        return;
    rsp_grpc_answer answer;
    rsp_grpc_answer_init(&answer, 200);
    rsp_grpc_answer_read_field(&answer, rsp_text_of(RSP_HEADER_GRPC_STATUS), value);
    reply->grpc_code = answer.code;
    reply->has_grpc_code = answer.code != RSP_GRPC_NO_CODE;
}

/* A gRPC status in a head settles nothing until the stream ends, so neither can the verdict. */
static bool restate_head(proxy_reply *reply, proxy_field_list *list, rsp_head *head, bool is_last,
                         const proxy_verdict *verdict)
{
    if (reply->request->is_grpc) {
        note_grpc_code(reply, head->fields);
        reply->verdict_trails =
            head->status == 200 && head->has_body && !(reply->has_grpc_code && is_last);
    }
    if (reply->verdict_trails)
        head->length = -1; /* HTTP/1.1 has no trailers after a stated length */
    if (!restate(reply, list, head->fields, true, verdict))
        return false;
    head->fields = proxy_field_list_view(list);
    return true;
}

static void pass(proxy_reply *reply, const rsp_part *part)
{
    proxy_caller *caller = reply->caller;
    if (part->head)
        reply->status = part->head->status;
    if (reply->verdict_trails) {
        rsp_grpc_count_messages(&reply->messages, part->data);
        note_grpc_code(reply, part->trailers);
    }
    if (reply->unconsumed == 0)
        reply->since = reply->loop->now;
    reply->sent += (int64_t)part->data.size;
    reply->unconsumed += part->data.size;
    if (part->last)
        proxy_reply_lose_caller(reply);
    caller->ops->send(caller, part);
}

static void send_part(proxy_reply *reply, const rsp_part *part, const proxy_verdict *verdict)
{
    proxy_field_list fields = {0}, trailers = {0};
    rsp_part restated = *part;
    rsp_head head;
    if (part->head) {
        head = *part->head;
        restated.head = &head;
    }
    bool has_room = !part->head || restate_head(reply, &fields, &head, part->last, verdict);
    if (has_room && part->last && (part->trailers.count > 0 || reply->verdict_trails))
        has_room = restate(reply, &trailers, part->trailers, false, verdict);
    restated.trailers = proxy_field_list_view(&trailers);
    if (has_room)
        pass(reply, &restated);
    else
        proxy_reply_reset(reply, PROXY_TROUBLE_EXHAUSTED);
    proxy_field_list_close(&fields);
    proxy_field_list_close(&trailers);
}

/* A gRPC client reads no field of a gateway's HTTP error, and so would miss the verdict. */
static void send_as_grpc_status(proxy_reply *reply, int status, const proxy_verdict *verdict)
{
    rsp_grpc_answer answer;
    rsp_grpc_answer_init(&answer, status);
    char code[4], message[64];
    snprintf(code, sizeof code, "%d",
             proxy_verdict_grpc_code(verdict, rsp_grpc_code_seen(&answer)));
    snprintf(message, sizeof message, "respite: the dependency answered with HTTP status %d",
             status);
    rsp_header fields[] = {{rsp_text_of("Content-Type"), rsp_text_of(RSP_GRPC_CONTENT_TYPE)},
                           {rsp_text_of(RSP_HEADER_GRPC_STATUS), rsp_text_of(code)},
                           {rsp_text_of(RSP_HEADER_GRPC_MESSAGE), rsp_text_of(message)}};
    rsp_head head = {.status = 200,
                     .phrase = rsp_text_of("OK"),
                     .fields = {fields, RSP_COUNT(fields)},
                     .length = -1};
    send_part(reply, &(rsp_part){&head, .last = true}, verdict);
}

void proxy_reply_send(proxy_reply *reply, const rsp_part *part, const proxy_verdict *verdict)
{
    const rsp_head *head = part->head;
    if (!reply->caller)
        return;
    if (head && reply->request->is_grpc && head->status != 200 &&
        !rsp_fields_find(head->fields, RSP_HEADER_GRPC_STATUS).data)
        send_as_grpc_status(reply, head->status, verdict);
    else
        send_part(reply, part, verdict);
}

void proxy_reply_continue(proxy_reply *reply)
{
    rsp_head head = {.status = 100, .phrase = rsp_text_of("Continue"), .length = -1};
    if (reply->caller && reply->status == 0)
        reply->caller->ops->send(reply->caller, &(rsp_part){.head = &head});
}

void proxy_reply_reset(proxy_reply *reply, proxy_trouble trouble)
{
    proxy_caller *caller = reply->caller;
    if (!caller)
        return;
    proxy_reply_lose_caller(reply);
    caller->ops->reset(caller, trouble, NULL);
}

void proxy_reply_consumed(proxy_reply *reply, size_t count)
{
    reply->unconsumed -= count;
    reply->since = reply->loop->now;
}

void proxy_reply_lose_caller(proxy_reply *reply)
{
    reply->caller = NULL;
    reply->unconsumed = 0;
    reply->since = reply->loop->now;
}
