/* A connection to a dependency that the test plays by hand: late heads, and silence. */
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
static proxy_outbound *connection; /* NULL once it has closed */
static int far_end;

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

static void ignore(proxy_outbound *changed)
{
    (void)changed;
}

static void on_closed(proxy_outbound *closed)
{
    (void)closed;
    connection = NULL;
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

/* Runs the timers as if the clock had gone on from `from` to `to`, and sends what they cause. */
static void pass_time(respite_time from, respite_time to)
{
    for (loop.now = from; loop.now <= to; loop.now += 50 * MS)
        proxy_timers_run(&loop.timers, loop.now);
    turn();
}

static void start(attempt *self, respite_time send_by)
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

static int open_connection(void **state)
{
    (void)state;
    static proxy_meter meter = {.limit = INT64_MAX};
    int ends[2];
    assert_int_equal(proxy_loop_open(&loop, &meter, NULL), RESPITE_OK);
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends), 0);
    far_end = ends[1];
    connection = proxy_h2_outbound_open(&loop, proxy_socket_open(&loop, ends[0]));
    connection->changed = ignore;
    connection->closed = on_closed;
    return 0;
}

static int close_connection(void **state)
{
    (void)state;
    if (connection)
        connection->ops->close(connection);
    close(far_end);
    proxy_loop_finish(&loop);
    proxy_loop_close(&loop);
    return 0;
}

/* One that is found late as frames are made leaves no trace, not even in HPACK's tables. */
static void the_head_after_a_late_one_can_be_read(void **state)
{
    (void)state;
    attempt late, timely;
    start(&late, loop.now + loop.suspended);
    start(&timely, RESPITE_NEVER);
    turn();
    assert_int_equal(late.trouble, PROXY_TROUBLE_TIMED_OUT);
    assert_int_equal(late.stage, PROXY_READY);
    assert_int_equal(timely.stage, PROXY_SENT);
    assert_int_equal(last_request_in(far_end), 3);
    timely.upstream->ops->reset(timely.upstream, PROXY_TROUBLE_CANCELLED);
}

/* The dependency states its settings, and says no more. Returns when the request was sent. */
static respite_time send_into_silence(attempt *self)
{
    static const char settings[9] = {0, 0, 0, NGHTTP2_SETTINGS};
    assert_int_equal(write(far_end, settings, sizeof settings), sizeof settings);
    turn();
    start(self, RESPITE_NEVER);
    turn();
    assert_int_not_equal(connection->max_streams, 0);
    return loop.now;
}

static void a_silent_connection_is_retired_and_then_dropped(void **state)
{
    (void)state;
    attempt waiting;
    respite_time sent = send_into_silence(&waiting);
    pass_time(sent, sent + 3 * SECOND);
    assert_int_equal(connection->max_streams, 0);
    pass_time(sent + 3 * SECOND, sent + 20 * SECOND);
    assert_int_equal(waiting.trouble, PROXY_TROUBLE_NONE);
    pass_time(sent + 20 * SECOND, sent + 22 * SECOND);
    assert_null(connection);
    assert_int_equal(waiting.trouble, PROXY_TROUBLE_BROKE);
    assert_int_equal(waiting.stage, PROXY_SENT);
}

static void an_unanswered_ping_retires_it_even_once_its_calls_have_gone(void **state)
{
    (void)state;
    attempt impatient;
    respite_time sent = send_into_silence(&impatient);
    pass_time(sent, sent + 1400 * MS);
    impatient.upstream->ops->reset(impatient.upstream, PROXY_TROUBLE_CANCELLED);
    assert_int_not_equal(connection->max_streams, 0);
    pass_time(sent + 1400 * MS, sent + 3 * SECOND);
    assert_int_equal(connection->max_streams, 0);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, open_connection, close_connection)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(the_head_after_a_late_one_can_be_read),
        TEST(a_silent_connection_is_retired_and_then_dropped),
        TEST(an_unanswered_ping_retires_it_even_once_its_calls_have_gone),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
