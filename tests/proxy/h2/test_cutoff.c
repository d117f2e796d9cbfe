/* A head that is found late as frames are made leaves no trace, not even in HPACK's tables. */
#include "engine/rig.h"

#include "proxy/h2/h2.h"

#include <nghttp2/nghttp2.h>
#include <unistd.h>

typedef struct attempt {
    proxy_caller caller;
    proxy_upstream *upstream;
    proxy_stage stage;
    proxy_trouble trouble;
} attempt;

static proxy_loop loop;

static void on_reset(proxy_caller *caller, proxy_trouble trouble, const char *note)
{
    (void)note;
    PROXY_OWNER(caller, attempt, caller)->trouble = trouble;
}

static void on_attach(proxy_caller *caller, proxy_upstream *upstream,
                      const proxy_destination *destination, bool reused)
{
    (void)destination, (void)reused;
    PROXY_OWNER(caller, attempt, caller)->upstream = upstream;
}

static void on_progress(proxy_caller *caller, proxy_stage stage)
{
    PROXY_OWNER(caller, attempt, caller)->stage = stage;
}

static void ignore(proxy_outbound *connection)
{
    (void)connection;
}

static void stop(proxy_loop_message *message)
{
    (void)message;
    proxy_loop_break(&loop);
}

static void turn(void)
{
    proxy_loop_message message = {.deliver = stop};
    proxy_loop_post(&loop, &message);
    proxy_loop_run(&loop);
}

static void start(proxy_outbound *connection, attempt *self, respite_time send_by)
{
    static const proxy_caller_ops ops = {
        .reset = on_reset, .attach = on_attach, .progress = on_progress};
    static const proxy_destination destination = {"shop", "shop", ""};
    rsp_head head = {rsp_text_of("POST"), rsp_text_of("/"), rsp_text_of("shop"), .length = -1};
    *self = (attempt){{&ops, send_by}};
    assert_true(connection->ops->open_stream(connection, &self->caller, &destination));
    self->upstream->ops->send(self->upstream, &(rsp_part){&head, .last = true});
}

/* The highest stream that a server could read, or 0. */
static int32_t last_request_in(int fd)
{
    uint8_t bytes[1024];
    nghttp2_session_callbacks *callbacks = NULL;
    nghttp2_session *server = NULL;
    assert_int_equal(nghttp2_session_callbacks_new(&callbacks), 0);
    assert_int_equal(nghttp2_session_server_new(&server, callbacks, NULL), 0);
    ssize_t size = read(fd, bytes, sizeof bytes);
    assert_int_equal(nghttp2_session_mem_recv(server, bytes, (size_t)size), size);
    assert_null(nghttp2_session_find_stream(server, 1));
    int32_t last = nghttp2_session_get_last_proc_stream_id(server);
    bool is_whole = nghttp2_session_get_stream_remote_close(server, last) == 1;
    nghttp2_session_del(server);
    nghttp2_session_callbacks_del(callbacks);
    return is_whole ? last : 0;
}

static void the_head_after_a_late_one_can_be_read(void **state)
{
    (void)state;
    proxy_meter meter = {.limit = INT64_MAX};
    int ends[2];
    assert_int_equal(proxy_loop_open(&loop, &meter, NULL), RESPITE_OK);
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends), 0);
    proxy_outbound *connection = proxy_h2_outbound_open(&loop, proxy_socket_open(&loop, ends[0]));
    connection->changed = connection->closed = ignore;
    attempt late, timely;
    start(connection, &late, loop.now + loop.suspended);
    start(connection, &timely, RESPITE_NEVER);
    turn();
    assert_int_equal(late.trouble, PROXY_TROUBLE_TIMED_OUT);
    assert_int_equal(late.stage, PROXY_READY);
    assert_int_equal(timely.stage, PROXY_SENT);
    assert_int_equal(last_request_in(ends[1]), 3);

    timely.upstream->ops->reset(timely.upstream, PROXY_TROUBLE_CANCELLED);
    connection->ops->close(connection);
    close(ends[1]);
    proxy_loop_finish(&loop);
    proxy_loop_close(&loop);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(the_head_after_a_late_one_can_be_read)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
