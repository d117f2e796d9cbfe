/* The codec towards a dependency, over a pair of sockets, with a caller that the test plays. */
#include "base/buffer.h"
#include "proxy/h1/h1.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <unistd.h>

#include <cmocka.h>

typedef struct rig {
    proxy_caller caller;
    proxy_upstream *upstream; /* NULL once it has reset the stream */
    proxy_stage stage;
    proxy_trouble trouble;
    size_t consumed;
    int dependency;
    rsp_buffer arrived;
    proxy_meter meter;
    proxy_loop loop;
} rig;

static void on_consumed(proxy_caller *caller, size_t count)
{
    PROXY_OWNER(caller, rig, caller)->consumed += count;
}

static void on_reset(proxy_caller *caller, proxy_trouble trouble, const char *note)
{
    (void)note;
    rig *self = PROXY_OWNER(caller, rig, caller);
    self->upstream = NULL;
    self->trouble = trouble;
    proxy_loop_break(&self->loop);
}

static void on_attach(proxy_caller *caller, proxy_upstream *upstream,
                      const proxy_destination *destination, bool reused)
{
    (void)destination, (void)reused;
    PROXY_OWNER(caller, rig, caller)->upstream = upstream;
}

static void on_progress(proxy_caller *caller, proxy_stage stage)
{
    PROXY_OWNER(caller, rig, caller)->stage = stage;
}

static void ignore(proxy_outbound *connection)
{
    (void)connection;
}

static int set_up(void **state)
{
    static const proxy_caller_ops ops = {NULL, on_consumed, on_reset, on_attach, on_progress};
    rig *self = *state = calloc(1, sizeof *self);
    int ends[2];
    if (!self || socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) != 0)
        return -1;
    assert_int_equal(proxy_loop_open(&self->loop, &self->meter, NULL), RESPITE_OK);
    self->caller = (proxy_caller){&ops, RESPITE_NEVER};
    self->dependency = ends[1];
    proxy_outbound *connection =
        proxy_h1_outbound_open(&self->loop, proxy_socket_open(&self->loop, ends[0]));
    connection->changed = connection->closed = ignore;
    return connection->ops->open_stream(connection, &self->caller, NULL) ? 0 : -1;
}

static int tear_down(void **state)
{
    rig *self = *state;
    if (self->upstream)
        self->upstream->ops->reset(self->upstream, PROXY_TROUBLE_CANCELLED);
    proxy_loop_finish(&self->loop);
    proxy_memory_trim(&self->loop.memory);
    assert_int_equal(self->meter.used, 0);
    proxy_loop_close(&self->loop);
    rsp_buffer_free(&self->arrived);
    close(self->dependency);
    free(self);
    return 0;
}

/* It runs the loop's tasks, and waits for nothing. */
static void send_part(rig *self, rsp_part part)
{
    self->upstream->ops->send(self->upstream, &part);
    proxy_loop_break(&self->loop);
    proxy_loop_run(&self->loop);
}

static rsp_head post(int64_t length)
{
    return (rsp_head){rsp_text_of("POST"), rsp_text_of("/"), rsp_text_of("a"), .length = length,
                      .has_body = true};
}

static rsp_text arrived(rig *self)
{
    char piece[4096];
    for (ssize_t count = 0; (count = read(self->dependency, piece, sizeof piece)) > 0;)
        rsp_buffer_append(&self->arrived, piece, (size_t)count);
    return rsp_buffer_text(&self->arrived);
}

static respite_time cutoff_now(const rig *self)
{
    return respite_now() + self->loop.suspended;
}

/* The loop's own idea of the time is from before the cutoff, as after a stop. */
static void a_late_request_never_leaves(void **state)
{
    rig *self = *state;
    rsp_head head = post(1);
    self->caller.send_by = cutoff_now(self);
    send_part(self, (rsp_part){&head, rsp_text_of("x"), .last = true});
    assert_int_equal(self->trouble, PROXY_TROUBLE_TIMED_OUT);
    assert_int_equal(self->stage, PROXY_READY);
    assert_int_equal(arrived(self).size, 0);
}

static void bytes_that_waited_for_room_do_not_leave_late(void **state)
{
    static char body[4 << 20];
    rig *self = *state;
    rsp_head head = post(sizeof body);
    send_part(self, (rsp_part){&head, {body, sizeof body}, .last = true});
    size_t in_time = arrived(self).size;
    self->caller.send_by = cutoff_now(self);
    proxy_loop_run(&self->loop);
    assert_int_equal(self->trouble, PROXY_TROUBLE_TIMED_OUT);
    assert_int_equal(self->stage, PROXY_SENDING);
    assert_int_equal(arrived(self).size, in_time);
}

static void the_last_byte_waits_for_the_last_part(void **state)
{
    rig *self = *state;
    rsp_head head = post(2);
    send_part(self, (rsp_part){&head, rsp_text_of("xy")});
    assert_true(
        rsp_text_is(arrived(self), "POST / HTTP/1.1\r\nHost: a\r\nContent-Length: 2\r\n\r\nx"));
    assert_int_equal(self->consumed, 2);
    assert_int_equal(self->stage, PROXY_SENDING);
    send_part(self, (rsp_part){.last = true});
    assert_true(
        rsp_text_is(arrived(self), "POST / HTTP/1.1\r\nHost: a\r\nContent-Length: 2\r\n\r\nxy"));
    assert_int_equal(self->stage, PROXY_SENT);
}

static void with_no_content_that_is_the_heads(void **state)
{
    rig *self = *state;
    rsp_head head = post(0);
    send_part(self, (rsp_part){&head});
    assert_true(
        rsp_text_is(arrived(self), "POST / HTTP/1.1\r\nHost: a\r\nContent-Length: 0\r\n\r"));
}

static void trailers_turn_a_length_into_chunks(void **state)
{
    rig *self = *state;
    rsp_head head = post(2);
    rsp_header digest = {rsp_text_of("Digest"), rsp_text_of("d")};
    send_part(self, (rsp_part){&head, rsp_text_of("xy"), true, {&digest, 1}});
    assert_true(rsp_text_is(arrived(self), "POST / HTTP/1.1\r\nHost: a\r\n"
                                           "Transfer-Encoding: chunked\r\n\r\n"
                                           "2\r\nxy\r\n0\r\nDigest: d\r\n\r\n"));
}

#define CASE(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        CASE(a_late_request_never_leaves),
        CASE(bytes_that_waited_for_room_do_not_leave_late),
        CASE(the_last_byte_waits_for_the_last_part),
        CASE(with_no_content_that_is_the_heads),
        CASE(trailers_turn_a_length_into_chunks),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
