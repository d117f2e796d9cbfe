#include "rig.h"

#include <ctype.h>
#include <stdio.h>

#define MAX_FIELDS 16

struct rig rig;

static char body[MAX_BODY];
static const proxy_destination destination = {"shop", "shop.test:80", "/v2", false};

static void make_body(void)
{
    static const char prefix[] = {0, 0, 0, (MESSAGE - 5) / 256, (char)((MESSAGE - 5) % 256)};
    for (size_t i = 0; i < MAX_BODY; i++)
        body[i] = (char)(i % MESSAGE < sizeof prefix ? prefix[i % MESSAGE] : (char)(i % 127));
}

static rsp_fields parse_fields(const char *lines, rsp_header items[MAX_FIELDS])
{
    size_t count = 0;
    for (rsp_text rest = rsp_text_of(lines); rest.size > 0;) {
        rsp_text value = rsp_text_split(&rest, '\n'), name = rsp_text_split(&value, ':');
        items[count++] = (rsp_header){name, rsp_text_trim(value)};
    }
    return (rsp_fields){items, count};
}

static void show_fields(rsp_fields fields, char *text, size_t room)
{
    size_t size = (size_t)snprintf(text, room, "\n");
    for (size_t i = 0; i < fields.count; i++) {
        for (size_t k = 0; k < fields.items[i].name.size; k++)
            text[size++] = (char)tolower(fields.items[i].name.data[k]);
        size += (size_t)snprintf(text + size, room - size, ": %.*s\n",
                                 RSP_TEXT_ARGS(fields.items[i].value));
    }
}

bool says(const received *message, const char *line)
{
    char wanted[256];
    snprintf(wanted, sizeof wanted, line[strlen(line) - 1] == ':' ? "\n%s" : "\n%s\n", line);
    return strstr(message->head, wanted) || strstr(message->trailers, wanted);
}

static void receive(received *message, const rsp_part *part)
{
    assert_true(message->has_head == !part->head);
    assert_false(message->is_whole);
    if (part->head) {
        message->has_head = true;
        message->status = part->head->status;
        message->has_body = part->head->has_body;
        show_fields(part->head->fields, message->head, sizeof message->head);
    }
    assert_true(message->has_body || (part->last && part->data.size == 0));
    bool is_ours = says(message, "proxy-status:") || says(message, "content-type: text/plain");
    if (!is_ours && part->data.size > 0)
        assert_true(memcmp(part->data.data, body + message->size, part->data.size) == 0);
    message->size += part->data.size;
    message->unconsumed += part->data.size;
    message->is_whole = part->last;
    show_fields(part->trailers, message->trailers, sizeof message->trailers);
}

/* ---- The caller ---- */

void caller_reads(size_t count)
{
    scripted_caller *caller = &rig.caller;
    caller->answer.unconsumed -= count;
    caller->exchange->ops->consumed(caller->exchange, count);
}

static void on_reply(proxy_caller *base, const rsp_part *part)
{
    scripted_caller *caller = PROXY_OWNER(base, scripted_caller, caller);
    assert_non_null(caller->exchange);
    assert_false(caller->is_calling);
    if (part->head && part->head->status == 100) {
        assert_false(caller->answer.has_head);
        caller->was_asked_to_continue = true;
        return;
    }
    receive(&caller->answer, part);
    assert_true(caller->answer.unconsumed <= 2 * PROXY_WINDOW);
    if (part->last)
        caller->exchange = NULL;
    else if (rig.reads_at_once)
        caller_reads(caller->answer.unconsumed);
}

static void on_request_consumed(proxy_caller *base, size_t count)
{
    scripted_caller *caller = PROXY_OWNER(base, scripted_caller, caller);
    assert_non_null(caller->exchange);
    assert_in_range(count, 1, caller->unconsumed);
    caller->unconsumed -= count;
}

static void on_caller_reset(proxy_caller *base, proxy_trouble trouble, const char *note)
{
    (void)trouble;
    (void)note;
    scripted_caller *caller = PROXY_OWNER(base, scripted_caller, caller);
    assert_non_null(caller->exchange);
    assert_false(caller->is_calling);
    caller->exchange = NULL;
    caller->answer.was_reset = true;
}

static void send_request(const rsp_head *head, size_t size, bool last)
{
    scripted_caller *caller = &rig.caller;
    rsp_part part = {head, {body + caller->sent, size}, last};
    caller->sent += size;
    caller->unconsumed += size;
    caller->sent_last = last;
    caller->is_calling = true;
    caller->exchange->ops->send(caller->exchange, &part);
    caller->is_calling = false;
}

bool request(const char *method, const char *fields, size_t size, bool last)
{
    static const proxy_caller_ops ops = {on_reply, on_request_consumed, on_caller_reset};
    assert_true(proxy_exchanges_are_done(&rig.exchanges));
    memset(rig.attempts, 0, sizeof rig.attempts);
    rig.stream_count = rig.attempt_count = 0;
    rig.is_granted = rig.is_settled = false;
    rig.caller = (scripted_caller){.caller.ops = &ops};
    rig.caller.exchange = proxy_exchange_open(&rig.exchanges, &rig.target, &rig.caller.caller,
                                              &(proxy_arrival){rig.loop.now, "192.0.2.1"});
    rsp_header items[MAX_FIELDS];
    rsp_head head = {.method = rsp_text_of(method),
                     .target = rsp_text_of("/orders"),
                     .authority = rsp_text_of("proxy.test"),
                     .fields = parse_fields(fields, items),
                     .length = -1,
                     .has_body = size > 0 || !last};
    if (rig.caller.exchange)
        send_request(&head, size, last);
    return rig.caller.exchange != NULL;
}

void request_more(size_t size, bool last)
{
    send_request(NULL, size, last);
}

void caller_leaves(void)
{
    proxy_upstream *exchange = rig.caller.exchange;
    rig.caller.exchange = NULL;
    exchange->ops->reset(exchange, PROXY_TROUBLE_CANCELLED);
}

void caller_errs(int status)
{
    rig.caller.sent_last = rig.caller.is_calling = true;
    rig.caller.exchange->ops->refuse(rig.caller.exchange, NULL, status, "it is malformed");
    rig.caller.is_calling = false;
}

/* ---- The pool ---- */

static void enter(scripted_stream *stream, proxy_stage stage)
{
    stream->stage = stage;
    stream->attempt->ops->progress(stream->attempt, stage);
}

void stream_connects(scripted_stream *stream)
{
    enter(stream, PROXY_READY);
}

void stream_writes(scripted_stream *stream)
{
    size_t count = stream->request.unconsumed;
    stream->request.unconsumed = 0;
    enter(stream, stream->request.is_whole ? PROXY_SENT : PROXY_SENDING);
    if (count > 0)
        stream->attempt->ops->consumed(stream->attempt, count);
}

void stream_breaks(scripted_stream *stream, proxy_trouble trouble)
{
    proxy_caller *attempt = stream->attempt;
    stream->attempt = NULL;
    attempt->ops->reset(attempt, trouble, NULL);
}

static void on_request(proxy_upstream *upstream, const rsp_part *part)
{
    scripted_stream *stream = PROXY_OWNER(upstream, scripted_stream, upstream);
    assert_non_null(stream->attempt);
    assert_false(stream->is_calling);
    assert_true(stream->stage >= PROXY_READY);
    if (part->head)
        snprintf(stream->target, sizeof stream->target, "%.*s%.*s",
                 RSP_TEXT_ARGS(part->head->authority), RSP_TEXT_ARGS(part->head->target));
    receive(&stream->request, part);
    assert_true(stream->request.unconsumed <= PROXY_WINDOW);
    if (rig.writes_at_once)
        stream_writes(stream);
}

static void on_answer_consumed(proxy_upstream *upstream, size_t count)
{
    scripted_stream *stream = PROXY_OWNER(upstream, scripted_stream, upstream);
    assert_non_null(stream->attempt);
    assert_in_range(count, 1, stream->unconsumed);
    stream->unconsumed -= count;
}

static void on_stream_reset(proxy_upstream *upstream, proxy_trouble why)
{
    (void)why;
    scripted_stream *stream = PROXY_OWNER(upstream, scripted_stream, upstream);
    assert_non_null(stream->attempt);
    assert_false(stream->is_calling);
    stream->attempt = NULL;
    stream->request.was_reset = true;
}

static bool is_delivered(proxy_upstream *upstream)
{
    scripted_stream *stream = PROXY_OWNER(upstream, scripted_stream, upstream);
    assert_int_equal(stream->stage, PROXY_SENT);
    return !stream->is_undelivered;
}

static void send_answer(scripted_stream *stream, const rsp_head *head, size_t size, bool last,
                        rsp_fields trailers)
{
    proxy_caller *attempt = stream->attempt;
    rsp_part part = {head, {body + stream->sent, size}, last, trailers};
    stream->sent += size;
    stream->unconsumed += size;
    if (last)
        stream->attempt = NULL;
    stream->is_calling = true;
    attempt->ops->send(attempt, &part);
    stream->is_calling = false;
}

void answer(scripted_stream *stream, int status, const char *fields, size_t size, bool last)
{
    rsp_header items[MAX_FIELDS];
    rsp_head head = {.status = status,
                     .fields = parse_fields(fields, items),
                     .length = -1,
                     .has_body = size > 0 || !last};
    stream->status = status;
    send_answer(stream, &head, size, last, (rsp_fields){0});
}

void answer_more(scripted_stream *stream, size_t size, const char *trailers)
{
    rsp_header items[MAX_FIELDS];
    send_answer(stream, NULL, size, trailers != NULL,
                parse_fields(trailers ? trailers : "", items));
}

static void connect_stream(proxy_connector *connector, proxy_caller *attempt,
                           const proxy_demand *demand)
{
    (void)connector;
    static const proxy_upstream_ops ops = {on_request, on_answer_consumed, on_stream_reset,
                                           .is_delivered = is_delivered};
    assert_true(rig.stream_count < MAX_STREAMS);
    assert_true(demand->policy->idempotency.keys != RSP_KEYS_ENFORCE ||
                (rig.is_granted && !rig.is_settled));
    assert_true(attempt->send_by <= rsp_call_deadline(demand->call) + rig.loop.suspended);
    rsp_choose_endpoint(demand->call, demand->lane, &rig.endpoint, 1, rig.loop.now);
    scripted_stream *stream = &rig.streams[rig.stream_count++];
    *stream = (scripted_stream){.upstream.ops = &ops, .attempt = attempt};
    attempt->ops->attach(attempt, &stream->upstream, &destination, false);
    enter(stream, rig.connects_at_once ? PROXY_READY : PROXY_CONNECTING);
}

/* ---- The rig ---- */

static void hold(proxy_target *target)
{
    (void)target;
    rig.holds++;
}

static void drop(proxy_target *target)
{
    (void)target;
    rig.holds--;
}

static rsp_ledger_service *ledger_of(proxy_exchanges *exchanges)
{
    return (rsp_ledger_service *)exchanges; /* The doubles never look inside. */
}

static void on_ended(proxy_exchanges *exchanges)
{
    assert_true(proxy_exchanges_are_done(exchanges));
}

static respite_time virtual_now(void *context)
{
    (void)context;
    return rig.loop.now;
}

static void never_sleep(respite_time until, void *context)
{
    (void)until;
    (void)context;
    fail();
}

void rig_open(const char *settings)
{
    if (body[4] == 0)
        make_body();
    memset(&rig, 0, sizeof rig);
    rig.loop.now = 1000 * RESPITE_SECOND;
    rig.loop.memory.meter = &rig.meter;
    rig.meter.limit = 256 << 20;
    respite_set_clock(&(respite_clock){virtual_now, never_sleep});
    rig.connects_at_once = rig.writes_at_once = rig.reads_at_once = true;

    char text[512];
    respite_error error;
    snprintf(text, sizeof text, "dependencies: {shop: {%s}}", settings);
    if (!(rig.config = rsp_config_parse("rig.yaml", rsp_text_of(text), NULL, &error))) {
        fail_msg("%s", error.message);
        return;
    }
    const rsp_config_dependency *config = &rig.config->dependencies[0];
    rig.target =
        (proxy_target){.connector = {connect_stream},
                       .config = config,
                       .dependency = respite_open_policy("shop", config->scope.policy, NULL),
                       .warned = &rig.warned,
                       .hold = hold,
                       .drop = drop};
    respite_seed(rig.target.dependency, 1);
    rig.endpoint = rsp_endpoint_hold(rig.target.dependency, "shop");
    rig.exchanges = (proxy_exchanges){.loop = &rig.loop,
                                      .refused = &rig.refused,
                                      .ledger = ledger_of,
                                      .ended = on_ended,
                                      .random = {1}};
}

void rig_close(void)
{
    run();
    assert_true(proxy_exchanges_are_done(&rig.exchanges));
    assert_null(rig.caller.exchange);
    for (size_t i = 0; i < rig.stream_count; i++)
        assert_null(rig.streams[i].attempt);
    assert_null(rig.loop.timers.root);
    assert_int_equal(rig.holds, 0);
    assert_int_equal(rig.is_granted, rig.is_settled);
    assert_int_equal(rig.meter.used + rig.loop.memory.unreported, 0);
    assert_int_equal(rsp_dependency_status_at(rig.target.dependency, rig.loop.now).in_flight, 0);
    proxy_memory_clear(&rig.loop.memory);
    rsp_endpoint_drop(rig.target.dependency, rig.endpoint);
    respite_close(rig.target.dependency);
    respite_config_free(rig.config);
}
