/* Turns the loop by hand, so that an input plays the same way every time. */
#include "fuzz/h2_stage.h"

#include "fuzz/fuzz.h"

#include <unistd.h>

static proxy_meter meter = {.limit = 1 << 20};
static proxy_loop loop;

static void stop(proxy_loop_message *message)
{
    (void)message;
    proxy_loop_break(&loop);
}

static void turn(const h2_stage *stage)
{
    static proxy_loop_message message = {.deliver = stop};
    static char written[1 << 16];
    proxy_loop_post(&loop, &message);
    proxy_loop_run(&loop);
    while (recv(stage->peer, written, sizeof written, 0) > 0)
        continue;
}

h2_stage h2_stage_open(void)
{
    static bool has_loop;
    REQUIRE(has_loop || proxy_loop_open(&loop, &meter, NULL) == RESPITE_OK);
    has_loop = true;
    int ends[2];
    REQUIRE(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) == 0);
    h2_stage stage = {&loop, proxy_socket_open(&loop, ends[0]), ends[1]};
    REQUIRE(stage.socket);
    return stage;
}

void h2_stage_play(h2_stage *stage, rsp_text bytes)
{
    turn(stage);
    while (bytes.size > 0) {
        const char *mark = memmem(bytes.data, bytes.size, "@@", 2);
        size_t size = mark ? (size_t)(mark - bytes.data) : bytes.size;
        send(stage->peer, bytes.data, size < PROXY_READ_SIZE ? size : (size_t)PROXY_READ_SIZE,
             MSG_NOSIGNAL);
        bytes = rsp_text_skip(bytes, mark ? size + 2 : size);
        turn(stage);
    }
    shutdown(stage->peer, SHUT_RDWR);
    turn(stage);
    turn(stage);
    close(stage->peer);
    proxy_memory_trim(&loop.memory);
    REQUIRE(meter.used == 0 && proxy_timers_next(&loop.timers) == RESPITE_NEVER);
}

static void check_fields(rsp_fields fields)
{
    for (size_t i = 0; i < fields.count; i++) {
        rsp_header field = fields.items[i];
        REQUIRE(rsp_text_is_token(field.name) && rsp_text_is_field_value(field.value));
        REQUIRE(!rsp_header_is_hop_by_hop(field.name) && !rsp_text_is_nocase(field.name, "Host") &&
                !rsp_text_is_nocase(field.name, "Content-Length"));
    }
}

static bool is_one_word(rsp_text text)
{
    return rsp_text_is_field_value(text) && !memchr(text.data, ' ', text.size) &&
           !memchr(text.data, '\t', text.size);
}

static void check_head(h2_message *message, const rsp_part *part)
{
    const rsp_head *head = part->head;
    REQUIRE(head->has_body || (part->last && part->data.size == 0));
    REQUIRE(head->status >= 200 || (head->status == 0 && rsp_text_is_token(head->method)));
    REQUIRE(is_one_word(head->target) && is_one_word(head->authority));
    check_fields(head->fields);
    message->has_head = true;
    message->length = head->has_body ? head->length : -1;
}

void h2_message_check(h2_message *message, const rsp_part *part)
{
    REQUIRE(!message->ended && message->has_head == !part->head);
    if (part->head)
        check_head(message, part);
    message->size += (int64_t)part->data.size;
    message->ended = part->last;
    REQUIRE(part->last || part->trailers.count == 0);
    check_fields(part->trailers);
    if (message->length >= 0)
        REQUIRE(part->last ? message->size == message->length : message->size <= message->length);
}
