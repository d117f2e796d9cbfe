/* Sets up OpenSSL's contexts and sessions. */
#include "io/tls.h"

#include "base/error.h"

#include <openssl/err.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>

/* ALPN's lists, in which each name follows its length. */
static const unsigned char only_http2[] = "\2h2", either_http[] = "\2h2\10http/1.1";

/* ---- Contexts ---- */

static bool refuse(respite_error *error, const char *group, const char *setting, const char *path)
{
    unsigned long first = ERR_get_error();
    const char *why =
        ERR_SYSTEM_ERROR(first) ? strerror(ERR_GET_REASON(first)) : ERR_reason_error_string(first);
    ERR_clear_error();
    rsp_fail(error, RESPITE_ERROR_INVALID, "%s.%s: cannot use %s: %s", group, setting, path,
             why ? why : "it is not a PEM file");
    return false;
}

static proxy_tls *new_context(const SSL_METHOD *method, respite_error *error)
{
    proxy_tls *tls = SSL_CTX_new(method);
    if (!tls) {
        rsp_fail_memory(error);
        return NULL;
    }
    SSL_CTX_set_min_proto_version(tls, TLS1_2_VERSION);
    SSL_CTX_set_options(tls, SSL_OP_NO_RENEGOTIATION);
    SSL_CTX_set_mode(tls, SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER | SSL_MODE_RELEASE_BUFFERS);
    SSL_CTX_set_default_passwd_cb_userdata(tls, ""); /* Fail, rather than prompt. */
    /* As in libcurl, an intermediate certificate that is listed is trusted by itself. */
    X509_VERIFY_PARAM_set_flags(SSL_CTX_get0_param(tls), X509_V_FLAG_PARTIAL_CHAIN);
    return tls;
}

static proxy_tls *keep_if_ready(proxy_tls *tls, bool is_ready)
{
    ERR_clear_error();
    if (is_ready)
        return tls;
    SSL_CTX_free(tls);
    return NULL;
}

static bool load_identity(proxy_tls *tls, const char *group, const char *cert, const char *key,
                          respite_error *error)
{
    if (!SSL_CTX_use_certificate_chain_file(tls, cert))
        return refuse(error, group, "cert", cert);
    key = key ? key : cert;
    if (!SSL_CTX_use_PrivateKey_file(tls, key, SSL_FILETYPE_PEM) || !SSL_CTX_check_private_key(tls))
        return refuse(error, group, "key", key);
    return true;
}

static bool trust_servers(proxy_tls *tls, const respite_policy *policy, respite_error *error)
{
    const char *ca = policy->tls.ca;
    SSL_CTX_set_verify(tls, policy->tls.verify ? SSL_VERIFY_PEER : SSL_VERIFY_NONE, NULL);
    return (ca ? SSL_CTX_load_verify_file(tls, ca) : SSL_CTX_set_default_verify_paths(tls)) ||
           refuse(error, "tls", "ca", ca ? ca : "the system's certificates");
}

/* It keeps a copy, since OpenSSL spoils a connection's own session unless that closes in order. */
static int keep_ticket(SSL *connection, SSL_SESSION *session)
{
    proxy_tls_ticket *ticket = SSL_get_app_data(connection);
    proxy_tls_ticket_clear(ticket);
    ticket->session = SSL_SESSION_dup(session);
    return 0;
}

proxy_tls *proxy_tls_for_dependency(const respite_policy *policy, respite_error *error)
{
    proxy_tls *tls = new_context(TLS_client_method(), error);
    if (!tls)
        return NULL;
    SSL_CTX_set_session_cache_mode(tls, SSL_SESS_CACHE_CLIENT | SSL_SESS_CACHE_NO_INTERNAL);
    SSL_CTX_sess_set_new_cb(tls, keep_ticket);
    const char *cert = policy->tls.cert;
    return keep_if_ready(tls,
                         trust_servers(tls, policy, error) &&
                             (!cert || load_identity(tls, "tls", cert, policy->tls.key, error)));
}

static bool trust_callers(proxy_tls *tls, const char *ca, respite_error *error)
{
    SSL_CTX_set_verify(tls, SSL_VERIFY_PEER | SSL_VERIFY_FAIL_IF_NO_PEER_CERT, NULL);
    SSL_CTX_set_client_CA_list(tls, SSL_load_client_CA_file(ca));
    return SSL_CTX_load_verify_file(tls, ca) || refuse(error, "listen_tls", "client_ca", ca);
}

static int choose_protocol(SSL *connection, const unsigned char **chosen, unsigned char *size,
                           const unsigned char *offer, unsigned offer_size, void *context)
{
    (void)connection, (void)context;
    int found = SSL_select_next_proto((unsigned char **)chosen, size, either_http,
                                      sizeof either_http - 1, offer, offer_size);
    return found == OPENSSL_NPN_NEGOTIATED ? SSL_TLSEXT_ERR_OK : SSL_TLSEXT_ERR_NOACK;
}

/* Callers resume by tickets, so threads share no cache. Each context has keys of its own. */
proxy_tls *proxy_tls_for_listener(const char *cert, const char *key, const char *client_ca,
                                  respite_error *error)
{
    static const unsigned char purpose[] = "respite";
    proxy_tls *tls = new_context(TLS_server_method(), error);
    if (!tls)
        return NULL;
    SSL_CTX_set_session_cache_mode(tls, SSL_SESS_CACHE_OFF);
    SSL_CTX_set_session_id_context(tls, purpose, sizeof purpose);
    SSL_CTX_set_alpn_select_cb(tls, choose_protocol, NULL);
    return keep_if_ready(tls, load_identity(tls, "listen_tls", cert, key, error) &&
                                  (!client_ca || trust_callers(tls, client_ca, error)));
}

proxy_tls *proxy_tls_hold(proxy_tls *tls)
{
    if (tls)
        SSL_CTX_up_ref(tls);
    return tls;
}

void proxy_tls_drop(proxy_tls *tls)
{
    SSL_CTX_free(tls);
}

static bool same_path(const char *a, const char *b)
{
    return a && b ? strcmp(a, b) == 0 : a == b;
}

bool proxy_tls_same(const respite_policy *a, const respite_policy *b)
{
    return a->tls.verify == b->tls.verify && same_path(a->tls.ca, b->tls.ca) &&
           same_path(a->tls.cert, b->tls.cert) && same_path(a->tls.key, b->tls.key);
}

bool proxy_tls_admits_alike(const respite_policy *a, const respite_policy *b)
{
    return !a->listen_tls.cert == !b->listen_tls.cert &&
           same_path(a->listen_tls.client_ca, b->listen_tls.client_ca);
}

/* ---- Connections ---- */

void proxy_tls_ticket_clear(proxy_tls_ticket *ticket)
{
    SSL_SESSION_free(ticket->session);
    ticket->session = NULL;
}

static void offer_ticket(SSL *connection, const proxy_tls_ticket *ticket)
{
    SSL_SESSION *copy = ticket->session ? SSL_SESSION_dup(ticket->session) : NULL;
    SSL_set_session(connection, copy);
    SSL_SESSION_free(copy);
}

/* An address is checked against the certificate too, but is never sent as SNI (RFC 6066). */
static bool expect_host(SSL *connection, const char *host)
{
    if (X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(connection), host))
        return true;
    char name[256];
    size_t size = strlen(host);
    snprintf(name, sizeof name, "%.*s", (int)(host[size - 1] == '.' ? size - 1 : size), host);
    SSL_set_hostflags(connection, X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS);
    return SSL_set1_host(connection, name) && SSL_set_tlsext_host_name(connection, name);
}

static SSL *new_connection(proxy_tls *tls, int fd)
{
    SSL *connection = SSL_new(tls);
    if (connection && SSL_set_fd(connection, fd))
        return connection;
    SSL_free(connection);
    ERR_clear_error();
    return NULL;
}

SSL *proxy_tls_connect(const proxy_tls_client *client, int fd)
{
    SSL *connection = new_connection(client->tls, fd);
    if (connection && expect_host(connection, client->host) &&
        SSL_set_app_data(connection, client->ticket) &&
        (!client->http2 ||
         SSL_set_alpn_protos(connection, only_http2, sizeof only_http2 - 1) == 0)) {
        offer_ticket(connection, client->ticket);
        SSL_set_connect_state(connection);
    } else {
        SSL_free(connection);
        connection = NULL;
    }
    ERR_clear_error();
    return connection;
}

SSL *proxy_tls_accept(proxy_tls *tls, int fd)
{
    SSL *connection = new_connection(tls, fd);
    if (connection)
        SSL_set_accept_state(connection);
    return connection;
}
