#include "proxy/exchange/answer.h"

#include "proxy/exchange/forward.h"

void proxy_answer_init(proxy_answer *answer, proxy_memory *memory, bool is_recorded)
{
    memset(answer, 0, offsetof(proxy_answer, hints));
    answer->spool.body.memory = memory;
    answer->spool.is_recording = is_recorded;
}

/* ---- What it says ---- */

static void read_head(proxy_answer *answer, const rsp_head *head, bool is_grpc)
{
    answer->status = head->status;
    answer->is_grpc_stream = is_grpc && head->status == 200;
    rsp_grpc_answer_init(&answer->hints, head->status);
    for (size_t i = 0; i < head->fields.count; i++) {
        rsp_header field = head->fields.items[i];
        if (rsp_text_is_nocase(field.name, "Content-Type"))
            answer->is_event_stream =
                rsp_text_is_nocase(rsp_text_split(&field.value, ';'), "text/event-stream");
        else if (is_grpc)
            rsp_grpc_answer_read_field(&answer->hints, field.name, field.value);
        else
            rsp_answer_read_header(&answer->hints.http, field.name, field.value);
    }
}

bool proxy_answer_read(proxy_answer *answer, rsp_part *part, const proxy_request *request,
                       const proxy_destination *destination)
{
    if (part->head)
        read_head(answer, part->head, request->is_grpc);
    for (size_t i = 0; answer->is_grpc_stream && i < part->trailers.count; i++)
        rsp_grpc_answer_read_field(&answer->hints, part->trailers.items[i].name,
                                   part->trailers.items[i].value);
    answer->has_data |= part->data.size > 0;
    answer->owed += part->data.size;
    if (!part->head || answer->status / 100 != 3)
        return true;
    if (!proxy_spool_add(&answer->spool, &(rsp_part){.head = part->head}))
        return false;
    proxy_turn_location_back(&answer->spool.fields, request, destination);
    part->head = &answer->spool.head;
    return true;
}

void proxy_answer_judge(proxy_answer *answer, const respite_call *call,
                        const proxy_request *request, const rsp_grpc_attempt *attempt, bool is_last)
{
    if (!request->is_grpc)
        answer->ending = rsp_judge_answer(call, attempt->request, &answer->hints.http);
    else if (is_last || !answer->is_grpc_stream)
        answer->ending = rsp_grpc_judge(call, attempt, &answer->hints);
}

void proxy_answer_tell_ledger(const proxy_answer *answer, const proxy_request *request,
                              rsp_claim_ending *ending, rsp_whole_answer *whole)
{
    const proxy_spool *spool = &answer->spool;
    ending->whole = answer->is_whole;
    if (!request->is_grpc && answer->status != 0)
        rsp_claim_ending_read_head(ending, request->policy, &answer->hints.http);
    else if (answer->is_whole)
        rsp_claim_ending_read_grpc(ending, answer->ending.status, &answer->ending);
    if (!whole || !answer->is_whole || answer->is_too_long)
        return;
    *whole = (rsp_whole_answer){.status = answer->status,
                                .phrase = spool->head.phrase,
                                .headers = spool->fields.items,
                                .header_count = spool->fields.count,
                                .body = proxy_bytes_text(&spool->body),
                                .trailers = spool->trailers.items,
                                .trailer_count = spool->trailers.count};
    ending->answer = whole;
}

/* ---- Where it goes ---- */

/* Of a failure that may be retried we hold half a window. The rest waits in its connection. */
static bool can_hold(const proxy_bytes *body, const respite_policy *policy, bool is_claimed)
{
    size_t size = proxy_bytes_size(body);
    if (!is_claimed)
        return size < PROXY_WINDOW / 2;
    return rsp_body_fits_ledger(policy, size) &&
           proxy_memory_has_room(body->memory, (int64_t)size, 0);
}

bool proxy_answer_hold(proxy_answer *answer, const rsp_part *part, const respite_policy *policy,
                       bool is_claimed)
{
    if (!proxy_spool_add(&answer->spool, part))
        return false;
    answer->is_whole = part->last;
    if (part->data.size > 0 && !can_hold(&answer->spool.body, policy, is_claimed)) {
        answer->is_too_long = true;
        answer->spool.is_recording = false;
    }
    return true;
}

void proxy_answer_pass(proxy_answer *answer, const rsp_part *part, proxy_reply *reply,
                       const proxy_verdict *verdict)
{
    rsp_part passed = *part;
    if (!passed.head && !answer->spool.head_taken)
        passed.head = &answer->spool.head;
    proxy_spool_skip_head(&answer->spool);
    answer->is_whole = part->last;
    proxy_reply_send(reply, &passed, verdict);
}

void proxy_answer_pour(proxy_answer *answer, proxy_reply *reply, const proxy_verdict *verdict)
{
    rsp_part part;
    while (reply->caller && proxy_spool_take(&answer->spool, proxy_reply_room(reply), &part))
        proxy_reply_send(reply, &part, verdict);
}

void proxy_answer_discard(proxy_answer *answer)
{
    proxy_spool_skip_backlog(&answer->spool);
    proxy_spool_trim(&answer->spool);
}

size_t proxy_answer_take_credit(proxy_answer *answer, size_t backlog)
{
    size_t credit = answer->owed > backlog ? answer->owed - backlog : 0;
    answer->owed -= credit;
    return credit;
}

void proxy_answer_clear(proxy_answer *answer)
{
    proxy_spool_clear(&answer->spool);
}
