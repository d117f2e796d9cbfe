#include "io/tls_stream.h"

#include <openssl/err.h>
#include <openssl/ssl.h>

#define RECORD_SIZE SSL3_RT_MAX_PLAIN_LENGTH

static bool is_about_a_certificate(unsigned long error)
{
    switch (ERR_GET_LIB(error) == ERR_LIB_SSL ? ERR_GET_REASON(error) : 0) {
    case SSL_R_CERTIFICATE_VERIFY_FAILED:
    case SSL_R_TLSV13_ALERT_CERTIFICATE_REQUIRED:
    case SSL_R_TLSV1_ALERT_UNKNOWN_CA:
    case SSL_R_SSLV3_ALERT_BAD_CERTIFICATE:
    case SSL_R_SSLV3_ALERT_CERTIFICATE_EXPIRED:
    case SSL_R_SSLV3_ALERT_CERTIFICATE_REVOKED:
    case SSL_R_SSLV3_ALERT_CERTIFICATE_UNKNOWN:
    case SSL_R_SSLV3_ALERT_UNSUPPORTED_CERTIFICATE:
        return true;
    default:
        return false;
    }
}

/* Leaves OpenSSL's error queue empty, as its next call on this thread needs it. */
static ssize_t result_of(proxy_tls_stream *tls, int count)
{
    if (count > 0)
        return count;
    int why = SSL_get_error(tls->ssl, count);
    if (why == SSL_ERROR_WANT_READ || why == SSL_ERROR_WANT_WRITE)
        return PROXY_IO_AGAIN;
    tls->is_cut |= why != SSL_ERROR_ZERO_RETURN;
    for (unsigned long error = 0; (error = ERR_get_error()) != 0;)
        tls->certificate_refused |= is_about_a_certificate(error);
    return why == SSL_ERROR_ZERO_RETURN ? 0 : PROXY_IO_FAILED;
}

int proxy_tls_stream_handshake(proxy_tls_stream *tls)
{
    ssize_t result = result_of(tls, SSL_do_handshake(tls->ssl));
    if (result == PROXY_IO_AGAIN)
        return SSL_want_write(tls->ssl) ? PROXY_WRITABLE : PROXY_READABLE;
    return result > 0 ? 0 : PROXY_IO_FAILED;
}

bool proxy_tls_stream_chose_http2(const proxy_tls_stream *tls)
{
    const unsigned char *name = NULL;
    unsigned size = 0;
    SSL_get0_alpn_selected(tls->ssl, &name, &size);
    return rsp_text_is((rsp_text){(const char *)name, size}, "h2");
}

const char *proxy_tls_stream_certificate_error(const proxy_tls_stream *tls)
{
    if (!tls->certificate_refused)
        return NULL;
    long verified = SSL_get_verify_result(tls->ssl);
    if (verified != X509_V_OK && SSL_get_verify_mode(tls->ssl) != SSL_VERIFY_NONE)
        return X509_verify_cert_error_string(verified);
    return "the dependency wants another tls.cert";
}

ssize_t proxy_tls_stream_read(proxy_tls_stream *tls, char *room, int size)
{
    return result_of(tls, SSL_read(tls->ssl, room, size));
}

ssize_t proxy_tls_stream_write(proxy_tls_stream *tls, rsp_text first, rsp_text second)
{
    char record[RECORD_SIZE];
    if (second.size > 0 && first.size < sizeof record) {
        size_t room = sizeof record - first.size;
        size_t joined = second.size < room ? second.size : room;
        memcpy(record, first.data, first.size);
        memcpy(record + first.size, second.data, joined);
        first = (rsp_text){record, first.size + joined};
    }
    size_t size = first.size < RECORD_SIZE ? first.size : RECORD_SIZE;
    ssize_t count = result_of(tls, SSL_write(tls->ssl, first.data, (int)size));
    tls->is_cut = count <= 0;
    tls->unwritten = count <= 0 ? size : 0;
    return count == 0 ? PROXY_IO_FAILED : count;
}

uint64_t proxy_tls_stream_sent(const proxy_tls_stream *tls)
{
    return BIO_number_written(SSL_get_wbio(tls->ssl)) + tls->unwritten;
}

void proxy_tls_stream_end(proxy_tls_stream *tls)
{
    if (!tls->ssl || tls->is_cut || !SSL_is_init_finished(tls->ssl))
        return;
    tls->is_cut = true;
    if (SSL_shutdown(tls->ssl) < 0)
        ERR_clear_error();
}

void proxy_tls_stream_free(proxy_tls_stream *tls)
{
    SSL_free(tls->ssl);
}
