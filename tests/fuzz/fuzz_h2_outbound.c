/*
 * A dependency's frames, in answer to four requests. Only sound answers come out, every stream ends
 * once, and none that has been answered is called unprocessed.
 */
#include "fuzz/fuzz.h"
#include "fuzz/h2_stage.h"
#include "proxy/h2/h2.h"

typedef struct attempt {
    const char *method;
    size_t body_size;
    bool is_whole;
    bool gives_up; /* once its answer has begun */
    proxy_caller caller;
    proxy_upstream *upstream; /* NULL once it has ended */
    h2_message answer;
} attempt;

static bool has_closed;

static attempt *live_attempt(proxy_caller *caller)
{
    attempt *self = PROXY_OWNER(caller, attempt, caller);
    REQUIRE(self->upstream);
    return self;
}

static void receive(proxy_caller *caller, const rsp_part *part)
{
    attempt *self = live_attempt(caller);
    proxy_upstream *upstream = self->upstream;
    h2_message_check(&self->answer, part);
    if (part->last || self->gives_up)
        self->upstream = NULL;
    if (part->last)
        return;
    if (self->gives_up)
        upstream->ops->reset(upstream, PROXY_TROUBLE_CANCELLED);
    else
        upstream->ops->consumed(upstream, part->data.size);
}

static void consumed(proxy_caller *caller, size_t count)
{
    attempt *self = live_attempt(caller);
    REQUIRE(count <= self->body_size);
    self->body_size -= count;
}

static void reset(proxy_caller *caller, proxy_trouble trouble, const char *note)
{
    (void)note;
    attempt *self = live_attempt(caller);
    REQUIRE(trouble != PROXY_TROUBLE_NONE);
    REQUIRE(trouble != PROXY_TROUBLE_UNPROCESSED || !self->answer.has_head);
    self->upstream = NULL;
}

static void attach(proxy_caller *caller, proxy_upstream *upstream,
                   const proxy_destination *destination, bool reused)
{
    (void)destination, (void)reused;
    PROXY_OWNER(caller, attempt, caller)->upstream = upstream;
}

static void progress(proxy_caller *caller, proxy_stage stage)
{
    static const char body[70000];
    attempt *self = live_attempt(caller);
    rsp_head head = {rsp_text_of(self->method), rsp_text_of("/"), rsp_text_of("x"), .length = -1,
                     .has_body = self->body_size > 0};
    if (stage == PROXY_READY)
        self->upstream->ops->send(self->upstream,
                                  &(rsp_part){&head, {body, self->body_size}, self->is_whole});
}

static void changed(proxy_outbound *connection)
{
    REQUIRE(!has_closed && connection->streams <= 4);
}

static void closed(proxy_outbound *connection)
{
    changed(connection);
    has_closed = true;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const proxy_caller_ops ops = {receive, consumed, reset, attach, progress};
    static const proxy_destination destination = {"x", "x", ""};
    attempt attempts[] = {
        {"GET", 0, true}, {"HEAD", 0, true}, {"POST", 70000, true}, {"POST", 10, false, true}};
    h2_stage stage = h2_stage_open();
    proxy_outbound *connection = proxy_h2_outbound_open(stage.loop, stage.socket);
    REQUIRE(connection);
    connection->changed = changed;
    connection->closed = closed;
    has_closed = false;
    for (size_t i = 0; i < RSP_COUNT(attempts); i++) {
        attempts[i].caller = (proxy_caller){&ops, RESPITE_NEVER};
        REQUIRE(connection->ops->open_stream(connection, &attempts[i].caller, &destination));
    }
    h2_stage_play(&stage, fuzz_text(data, size));
    REQUIRE(has_closed);
    for (size_t i = 0; i < RSP_COUNT(attempts); i++)
        REQUIRE(!attempts[i].upstream);
    return 0;
}
