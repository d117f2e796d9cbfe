/* curl's flags that `respite call` does not take, and what to use in their place. */
#include "base/text.h"
#include "cli/call/flags.h"

#include <fnmatch.h>
#include <stdio.h>

#define USE_CURL "use `respite run -- curl ...`, if the request is safe to repeat"

/* The first match counts. Each pattern is for fnmatch(). */
static const struct {
    const char *patterns, *advice;
} unsupported[] = {
    {"-K", "give the flags themselves; -c reads Respite's own configuration"},
    {"--cookie-jar", "-D FILE saves the Set-Cookie headers, and -b FILE reads them"},
    {"-J --remote-header-name", "name the file with -o"},
    {"-Z --parallel*", "leave it out and the URLs are called in turn, or use xargs -P"},
    {"-: --next", "run `respite call` once for each request"},
    {"-z --time-cond", "use -H 'If-Modified-Since: DATE'; a 304 leaves the file alone"},
    {"--etag-*", "use -D FILE and -H 'If-None-Match: TAG'; a 304 leaves the file alone"},
    {"--location-trusted", "use -L, which gives another host no credentials"},
    {"--post30[123]", "the write may have been applied by then; call the new URL itself"},
    {"--socks*", "use -x socks5://HOST:PORT, or socks5h:// or socks4://"},
    {"--url-query", "use -G --data-urlencode"},
    {"--netrc-file", "use -n with HOME set to its folder, or -H @FILE"},
    {"--pass", "use --cert FILE:PASSWORD"},
    {"--cert-type --key-type", "give --cert and --tls.key as PEM files"},
    {"--trace*", "use -v, or --report FILE"},
    {"--stderr", "use the shell's 2>FILE"},
    {"--rate", "use --limit.rate with --timeout.queue"},
    {"--http3*", "use --http2"},
    {"-[23] --sslv[23] --tlsv1.[01]", "use --tlsv1.2"},
    {"-[MV] --manual --version", "see `respite call --help` and `respite --version`"},
    {"--proto-default", "start the URL with its scheme"},
    {"--expect100-timeout", "leave it out: no request waits for a 100 unless -H asks"},
    {"-R --remote-time --xattr --create-file-mode --styled-output --keepalive-time --tcp-fastopen "
     "--false-start --happy-eyeballs-* --suppress-connect-headers --ssl-revoke-best-effort "
     "--no-npn --no-sessionid --egd-file --random-file",
     "leave it out; the request is the same without it"},
    {"-[aBlPQt] --append --use-ascii --list-only --quote --crlf --ftp-* --tftp-* --mail-* --sasl-* "
     "--telnet-* --disable-ep* --hostpub* --pubkey --compressed-ssh --krb --login-options --ssl "
     "--ssl-reqd",
     "it speaks only HTTP and HTTPS; " USE_CURL},
    {"-[jp] --junk-session-cookies --proxy-* --proxy1.0 --proxytunnel --preproxy --anyauth "
     "--digest "
     "--negotiate --ntlm* --aws-sigv4 --delegation --service-name --abstract-unix-socket --alt-svc "
     "--hsts --cert-status --crlfile --curves --engine --tls-max --tls13-ciphers --tlsauthtype "
     "--tlspassword --tlsuser --ssl-* --no-alpn --dns-* --doh-* --disallow-username-in-url "
     "--form-escape --haproxy-* --http0.9 --ignore-content-length --libcurl --limit-rate "
     "--local-port --metalink --no-clobber --raw --request-target --tr-encoding",
     USE_CURL},
    {"--no-*", "leave it out, with the flag that it would turn off"},
};

static bool is_among(const char *flag, const char *patterns)
{
    for (rsp_text rest = rsp_text_of(patterns); rest.size > 0;) {
        char pattern[32];
        rsp_text next = rsp_text_split(&rest, ' ');
        snprintf(pattern, sizeof pattern, "%.*s", RSP_TEXT_ARGS(next));
        if (fnmatch(pattern, flag, 0) == 0)
            return true;
    }
    return false;
}

bool cli_call_explain(const char *flag)
{
    for (size_t i = 0; i < RSP_COUNT(unsupported); i++) {
        if (is_among(flag, unsupported[i].patterns)) {
            cli_fail(0, "curl's %s is not supported: %s", flag, unsupported[i].advice);
            return true;
        }
    }
    return false;
}
