/* Sets up OpenSSL's contexts and sessions. */
#include "io/tls.h"

#include "base/error.h"

#include <openssl/err.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>

static respite_code refuse(respite_error *error, const char *setting, const char *path)
{
    unsigned long first = ERR_get_error();
    const char *why =
        ERR_SYSTEM_ERROR(first) ? strerror(ERR_GET_REASON(first)) : ERR_reason_error_string(first);
    ERR_clear_error();
    return rsp_fail(error, RESPITE_ERROR_INVALID, "%s: cannot use %s: %s", setting, path,
                    why ? why : "it is not a PEM file");
}

static respite_code load_trust(SSL_CTX *context, const respite_policy *policy, respite_error *error)
{
    const char *ca = policy->tls.ca;
    SSL_CTX_set_verify(context, policy->tls.verify ? SSL_VERIFY_PEER : SSL_VERIFY_NONE, NULL);
    /* As in libcurl, an intermediate certificate in tls.ca is trusted by itself. */
    X509_VERIFY_PARAM_set_flags(SSL_CTX_get0_param(context), X509_V_FLAG_PARTIAL_CHAIN);
    if (ca ? SSL_CTX_load_verify_file(context, ca) : SSL_CTX_set_default_verify_paths(context))
        return RESPITE_OK;
    return refuse(error, "tls.ca", ca ? ca : "the system's certificates");
}

static respite_code load_identity(SSL_CTX *context, const respite_policy *policy,
                                  respite_error *error)
{
    const char *cert = policy->tls.cert;
    const char *key = policy->tls.key ? policy->tls.key : cert;
    if (!cert)
        return RESPITE_OK;
    SSL_CTX_set_default_passwd_cb_userdata(context, ""); /* Fail, rather than prompt. */
    if (!SSL_CTX_use_certificate_chain_file(context, cert))
        return refuse(error, "tls.cert", cert);
    if (!SSL_CTX_use_PrivateKey_file(context, key, SSL_FILETYPE_PEM) ||
        !SSL_CTX_check_private_key(context))
        return refuse(error, "tls.key", key);
    return RESPITE_OK;
}

SSL_CTX *proxy_tls_context(const respite_policy *policy, respite_error *error)
{
    SSL_CTX *context = SSL_CTX_new(TLS_client_method());
    if (!context) {
        rsp_fail_memory(error);
        return NULL;
    }
    SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION);
    SSL_CTX_set_options(context, SSL_OP_NO_RENEGOTIATION);
    SSL_CTX_set_mode(context, SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER | SSL_MODE_RELEASE_BUFFERS);
    if (load_trust(context, policy, error) != RESPITE_OK ||
        load_identity(context, policy, error) != RESPITE_OK) {
        SSL_CTX_free(context);
        return NULL;
    }
    ERR_clear_error();
    return context;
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

/* An address is checked against the certificate too, but is never sent as SNI (RFC 6066). */
static bool expect_host(SSL *session, const char *host)
{
    if (X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(session), host))
        return true;
    char name[256];
    size_t size = strlen(host);
    snprintf(name, sizeof name, "%.*s", (int)(host[size - 1] == '.' ? size - 1 : size), host);
    SSL_set_hostflags(session, X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS);
    return SSL_set1_host(session, name) && SSL_set_tlsext_host_name(session, name);
}

SSL *proxy_tls_session(SSL_CTX *context, int fd, const char *host)
{
    SSL *session = SSL_new(context);
    if (session && !(SSL_set_fd(session, fd) && expect_host(session, host))) {
        SSL_free(session);
        session = NULL;
    }
    ERR_clear_error();
    return session;
}
