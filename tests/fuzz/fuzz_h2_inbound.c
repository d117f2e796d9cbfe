/*
 * A caller's frames, after its preface. Only sound requests come out, and every stream that is
 * opened ends once. A path's last letter says how its request is answered.
 */
#include "fuzz/fuzz.h"
#include "fuzz/h2_stage.h"
#include "proxy/h2/h2.h"

typedef struct service {
    proxy_upstream upstream;
    proxy_caller *caller;
    h2_message request;
    char manner;
} service;

static proxy_inbound inbound;
static size_t live;
static bool has_closed;

static void finish(proxy_upstream *upstream)
{
    free(PROXY_OWNER(upstream, service, upstream));
    live--;
}

static void answer_and_finish(proxy_upstream *upstream, const rsp_part *part)
{
    proxy_caller *caller = PROXY_OWNER(upstream, service, upstream)->caller;
    caller->ops->send(caller, part);
    finish(upstream);
}

/* Bodies are echoed, but 'h' holds, 'b' breaks off, 'e' answers early and 'd' starts a drain. */
static void serve(proxy_upstream *upstream, const rsp_part *part)
{
    service *self = PROXY_OWNER(upstream, service, upstream);
    proxy_caller *caller = self->caller;
    h2_message_check(&self->request, part);
    rsp_head head = {.status = 200, .length = -1, .has_body = true};
    rsp_part echo = *part;
    if (part->head) {
        rsp_text target = part->head->target;
        self->manner = *(target.size > 0 ? &target.data[target.size - 1] : "");
        head.fields = part->head->fields;
        echo.head = &head;
    }
    echo.last |= self->manner == 'e';
    if (self->manner == 'd')
        inbound.ops->drain(&inbound);
    if (self->manner == 'h')
        return;
    caller->ops->consumed(caller, part->data.size);
    if (self->manner == 'b') {
        caller->ops->send(caller, &(rsp_part){echo.head, echo.data});
        caller->ops->reset(caller, PROXY_TROUBLE_BROKE, NULL);
        finish(upstream);
    } else if (echo.last) {
        answer_and_finish(upstream, &echo);
    } else {
        caller->ops->send(caller, &echo);
    }
}

static void consumed(proxy_upstream *upstream, size_t count)
{
    service *self = PROXY_OWNER(upstream, service, upstream);
    REQUIRE((int64_t)count <= self->request.size);
}

static void reset(proxy_upstream *upstream, proxy_trouble why)
{
    REQUIRE(why == PROXY_TROUBLE_CANCELLED);
    finish(upstream);
}

static void refuse(proxy_upstream *upstream, const rsp_head *known, int status, const char *detail)
{
    (void)known, (void)detail;
    service *self = PROXY_OWNER(upstream, service, upstream);
    rsp_head head = {.status = status, .length = -1};
    bool has_answered = self->request.has_head && self->manner != 'h';
    answer_and_finish(upstream, &(rsp_part){has_answered ? NULL : &head, .last = true});
}

static proxy_upstream *open_service(proxy_handler *handler, proxy_caller *caller,
                                    const proxy_arrival *arrival)
{
    (void)handler, (void)arrival;
    static const proxy_upstream_ops ops = {serve, consumed, reset, refuse};
    service *self = malloc(sizeof *self);
    REQUIRE(self);
    *self = (service){{&ops, RESPITE_SECOND}, caller};
    live++;
    return &self->upstream;
}

static void closed(proxy_inbound *connection)
{
    (void)connection;
    REQUIRE(!has_closed && live == 0);
    has_closed = true;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static proxy_handler handler = {open_service};
    char preface[] = "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n";
    h2_stage stage = h2_stage_open();
    inbound =
        (proxy_inbound){stage.loop, &handler, "", .accepted = stage.loop->now, .closed = closed};
    has_closed = false;
    REQUIRE(proxy_h2_inbound_open(&inbound, stage.socket, preface, sizeof preface - 1));
    h2_stage_play(&stage, fuzz_text(data, size));
    REQUIRE(has_closed);
    return 0;
}
