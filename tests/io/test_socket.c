/* What a socket says has left. */
#include "engine/rig.h"

#include "io/socket.h"

#include <openssl/ssl.h>
#include <sys/ioctl.h>

/* For either end, with no certificate. */
static proxy_tls *anonymous_tls(void)
{
    proxy_tls *tls = SSL_CTX_new(TLS_method());
    assert_true(SSL_CTX_set_max_proto_version(tls, TLS1_2_VERSION));
    assert_true(SSL_CTX_set_cipher_list(tls, "AECDH-AES128-SHA:@SECLEVEL=0"));
    return tls;
}

/*
 * The count is compared with the kernel's of what is unacknowledged. If it left out the records'
 * overhead, a request that had long arrived would seem to be on its way, and cost its connection.
 */
static void under_tls_it_counts_the_bytes_on_the_wire(void **state)
{
    (void)state;
    static proxy_loop loop;
    proxy_meter meter = {.limit = INT64_MAX};
    proxy_tls_ticket ticket = {0};
    proxy_tls_client client = {anonymous_tls(), "shop", .ticket = &ticket};
    int ends[2], arrived = 0;
    assert_int_equal(proxy_loop_open(&loop, &meter, NULL), RESPITE_OK);
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends), 0);
    proxy_socket *near = proxy_socket_open(&loop, ends[0]),
                 *far = proxy_socket_open(&loop, ends[1]);
    assert_true(proxy_socket_connect_tls(near, &client));
    assert_true(proxy_socket_accept_tls(far, client.tls));
    for (int events = 0; (events = proxy_tls_stream_handshake(proxy_socket_tls(near))) != 0;)
        assert_true(events > 0 && proxy_tls_stream_handshake(proxy_socket_tls(far)) >= 0);

    uint64_t before = proxy_socket_sent(near);
    assert_int_equal(proxy_socket_write(near, rsp_text_of("a"), rsp_text_of("b")), 2);
    assert_int_equal(ioctl(ends[1], FIONREAD, &arrived), 0);
    assert_int_equal(proxy_socket_sent(near) - before, arrived);

    proxy_socket_reset(near);
    proxy_socket_reset(far);
    proxy_tls_drop(client.tls);
    proxy_loop_finish(&loop);
    proxy_loop_close(&loop);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(under_tls_it_counts_the_bytes_on_the_wire)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
