#include "cli/call/flags.h"

#include "base/text.h"
#include "cli/setting_flags.h"

#define SETS(option, constant) (&(const cli_curl_option){CLI_CURL_CONSTANT, option, constant})
#define TAKES(kind, option) (&(const cli_curl_option){CLI_CURL_##kind, option})

/* clang-format off */
static const cli_flag flags[] = {
    [CALL_URL] = {"url", 0, "URL", "A URL to call; or, beside a path, the `url` setting"},
    [CALL_REQUEST] = {"request", 'X', "METHOD", "The method: by default GET, or POST with a body"},
    [CALL_HEAD] = {"head", 'I', NULL, "Send HEAD, and write the answer's headers"},
    [CALL_GET] = {"get", 'G', NULL, "Put the data in the URL's query"},
    [CALL_HEADER] = {"header", 'H', "LINE", "A header, or @FILE with one on each line"},
    [CALL_USER] = {"user", 'u', "USER:PASSWORD", "Basic authentication"},
    [CALL_BEARER] = {"oauth2-bearer", 0, "TOKEN", "Bearer authentication"},
    [CALL_USER_AGENT] = {"user-agent", 'A', "NAME", "The User-Agent header"},
    [CALL_REFERER] = {"referer", 'e', "URL", "The Referer header; with ;auto, each redirect's source"},
    [CALL_COOKIE] = {"cookie", 'b', "DATA", "Cookies, as NAME=VALUE or in a file"},
    [CALL_RANGE] = {"range", 'r', "RANGE", "Ask for these bytes, such as 0-499"},

    [CALL_DATA] = {"data", 'd', "DATA", "A form body; @FILE and @- lose their line ends"},
    [CALL_DATA_ASCII] = {"data-ascii", 0, "DATA", "The same"},
    [CALL_DATA_BINARY] = {"data-binary", 0, "DATA", "A body; @FILE and @- are sent as they are"},
    [CALL_DATA_RAW] = {"data-raw", 0, "DATA", "A body in which @ means nothing"},
    [CALL_DATA_URLENCODE] = {"data-urlencode", 0, "DATA", "A field to encode: NAME=TEXT or NAME@FILE"},
    [CALL_JSON] = {"json", 0, "DATA", "A JSON body, @FILE or @-, and the headers for it"},
    [CALL_FORM] = {"form", 'F', "PART", "A multipart field: NAME=TEXT, NAME=@FILE or NAME=<FILE"},
    [CALL_FORM_STRING] = {"form-string", 0, "NAME=TEXT", "One in which @, < and ; mean nothing"},
    [CALL_UPLOAD_FILE] = {"upload-file", 'T', "FILE", "PUT this file, or - for standard input"},

    [CALL_LOCATION] = {"location", 'L', NULL, "Follow redirects"},
    [CALL_MAX_REDIRS] = {"max-redirs", 0, "N", "Follow at most so many, rather than 20"},
    [CALL_GLOBOFF] = {"globoff", 'g', NULL, "Do not warn that [] and {} in a URL are sent as they are"},
    [CALL_KEY] = {"key", 0, "[=VALUE]", "Send this Idempotency-Key, or a new one, and so allow retries"},
    [CALL_IN_DOUBT] = {"in-doubt", 0, NULL, "An earlier run of this call ended unknown"},
    [CALL_LEDGER] = {"ledger", 0, "LEDGER", "A file or postgresql:// URL, for keys under enforce"},

    [CALL_OUTPUT] = {"output", 'o', "FILE", "Write the answer there, if it is a whole success"},
    [CALL_REMOTE_NAME] = {"remote-name", 'O', NULL, "As -o, with the URL's file name"},
    [CALL_REMOTE_NAME_ALL] = {"remote-name-all", 0, NULL, "As -O, for every URL"},
    [CALL_OUTPUT_DIR] = {"output-dir", 0, "FOLDER", "Where those files go"},
    [CALL_CREATE_DIRS] = {"create-dirs", 0, NULL, "Make the folders that they need"},
    [CALL_CONTINUE_AT] = {"continue-at", 'C', "OFFSET", "Add to the file from that byte, or with - from its end"},
    [CALL_INCLUDE] = {"include", 'i', NULL, "Write the answer's headers before its body"},
    [CALL_DUMP_HEADER] = {"dump-header", 'D', "FILE", "Write the answer's headers there"},
    [CALL_FAIL] = {"fail", 'f', NULL, "Write no body for a status of 400 or more"},
    [CALL_FAIL_WITH_BODY] = {"fail-with-body", 0, NULL, "Write such a body, even to a file"},
    [CALL_FAIL_EARLY] = {"fail-early", 0, NULL, "Stop at the first URL that does not succeed"},
    [CALL_NO_BUFFER] = {"no-buffer", 'N', NULL, "Write the body as it comes; it cannot then start again"},
    [CALL_WRITE_OUT] = {"write-out", 'w', "FORMAT", "Print this at the end, such as %{http_code}"},
    [CALL_REPORT] = {"report", 0, "FILE", "Write the outcome and each attempt there, as JSON"},
    [CALL_SILENT] = {"silent", 's', NULL, "Show no progress, retries or failures"},
    [CALL_SHOW_ERROR] = {"show-error", 'S', NULL, "With -s, still say why a call failed"},
    [CALL_NO_PROGRESS] = {"no-progress-meter", 0, NULL, "Show no progress"},
    [CALL_VERBOSE] = {"verbose", 'v', NULL, "Show the headers that pass, less their secrets"},

    [CALL_RETRY] = CLI_FLAG_RETRY,
    [CALL_RETRY_DELAY] = CLI_FLAG_RETRY_DELAY,
    [CALL_RETRY_ALL_ERRORS] = {"retry-all-errors", 0, NULL, "With -f, retry any failing status, where that is safe"},
    [CALL_RETRY_MAX_TIME] = CLI_FLAG_RETRY_MAX_TIME,
    [CALL_MAX_TIME] = CLI_FLAG_MAX_TIME,
    [CALL_CONNECT_TIMEOUT] = {"connect-timeout", 0, "SECONDS", "The limit for each of lookup, connection and TLS handshake"},
    [CALL_CONFIG] = {"config", 'c', "FILE", "Take settings from this configuration file"},
    [CALL_DEPENDENCY] = {"dependency", 0, "NAME", "Its name, in that file and in the ledger"},

    [CALL_INSECURE] = {"insecure", 'k', NULL, "Do not check the server's certificate"},
    [CALL_CACERT] = {"cacert", 0, "FILE", "Trust these authorities, and no others"},
    [CALL_CERT] = {"cert", 'E', "FILE[:PASSWORD]", "The client certificate; its key may be in --tls.key"},
    [CALL_PROXY] = {"proxy", 'x', "URL", "Go through this proxy"},
    [CALL_IPV4] = {"ipv4", '4', NULL, "Use only a name's IPv4 addresses"},
    [CALL_IPV6] = {"ipv6", '6', NULL, "Use only its IPv6 addresses"},
    [CALL_PROTO] = {"proto", 0, "LIST", "The schemes allowed, such as =https"},
    [CALL_PROTO_REDIR] = {"proto-redir", 0, "LIST", "Those allowed after a redirect"},

    /* libcurl does what these mean. */
    [CALL_UNIX_SOCKET] = {"unix-socket", 0, "PATH", "Connect to this socket", TAKES(TEXT, CURLOPT_UNIX_SOCKET_PATH)},
    [CALL_COMPRESSED] = {"compressed", 0, NULL, "Ask for a compressed answer, and unpack it", TAKES(TEXT, CURLOPT_ACCEPT_ENCODING)},
    {"resolve", 0, "HOST:PORT:ADDRESS", "Use this address for that name", TAKES(LIST, CURLOPT_RESOLVE)},
    {"connect-to", 0, "HOST:PORT:HOST:PORT", "Connect to the second in place of the first", TAKES(LIST, CURLOPT_CONNECT_TO)},
    {"interface", 0, "NAME", "Connect from this interface or address", TAKES(TEXT, CURLOPT_INTERFACE)},
    {"noproxy", 0, "HOSTS", "Reach these without a proxy", TAKES(TEXT, CURLOPT_NOPROXY)},
    {"proxy-user", 'U', "USER:PASSWORD", "Basic authentication with the proxy", TAKES(TEXT, CURLOPT_PROXYUSERPWD)},
    {"netrc", 'n', NULL, "Take a login from ~/.netrc", SETS(CURLOPT_NETRC, CURL_NETRC_OPTIONAL)},
    {"netrc-optional", 0, NULL, "The same", SETS(CURLOPT_NETRC, CURL_NETRC_OPTIONAL)},
    {"path-as-is", 0, NULL, "Leave /../ in the path", SETS(CURLOPT_PATH_AS_IS, 1)},
    {"http1.0", '0', NULL, "Speak HTTP/1.0", SETS(CURLOPT_HTTP_VERSION, CURL_HTTP_VERSION_1_0)},
    {"http1.1", 0, NULL, "Speak HTTP/1.1", SETS(CURLOPT_HTTP_VERSION, CURL_HTTP_VERSION_1_1)},
    {"http2", 0, NULL, "Offer HTTP/2", SETS(CURLOPT_HTTP_VERSION, CURL_HTTP_VERSION_2_0)},
    {"http2-prior-knowledge", 0, NULL, "Speak HTTP/2 without asking", SETS(CURLOPT_HTTP_VERSION, CURL_HTTP_VERSION_2_PRIOR_KNOWLEDGE)},
    {"tlsv1", '1', NULL, "Insist on TLS 1.0 or later", SETS(CURLOPT_SSLVERSION, CURL_SSLVERSION_TLSv1)},
    {"tlsv1.2", 0, NULL, "Insist on TLS 1.2 or later", SETS(CURLOPT_SSLVERSION, CURL_SSLVERSION_TLSv1_2)},
    {"tlsv1.3", 0, NULL, "Insist on TLS 1.3 or later", SETS(CURLOPT_SSLVERSION, CURL_SSLVERSION_TLSv1_3)},
    {"ciphers", 0, "LIST", "The ciphers for TLS 1.2", TAKES(TEXT, CURLOPT_SSL_CIPHER_LIST)},
    {"capath", 0, "FOLDER", "Trust the authorities in this folder", TAKES(TEXT, CURLOPT_CAPATH)},
    {"pinnedpubkey", 0, "HASHES", "Insist on this public key", TAKES(TEXT, CURLOPT_PINNEDPUBLICKEY)},
    {"max-filesize", 0, "BYTES", "Refuse an answer that says that it is longer", TAKES(BYTES, CURLOPT_MAXFILESIZE_LARGE)},
    {"speed-limit", 'Y', "N", "An attempt fails below so many bytes a second", TAKES(NUMBER, CURLOPT_LOW_SPEED_LIMIT)},
    {"speed-time", 'y', "SECONDS", "Over this long", TAKES(NUMBER, CURLOPT_LOW_SPEED_TIME)},

    /* These ask for what happens anyway. */
    {"retry-connrefused", 0, NULL, "Always on: a refused connection is retried"},
    {"progress-bar", '#', NULL, "Always on: a terminal shows one line of progress"},
    {"remove-on-error", 0, NULL, "Always on, except with -C: a failure leaves no file"},
    {"disable", 'q', NULL, "Always on: no .curlrc is read"},
    {"basic", 0, NULL, "Always on: -u is Basic authentication"},
    {"tcp-nodelay", 0, NULL, "Always on"},
    {"no-keepalive", 0, NULL, "Always on: no TCP keepalive probes are sent"},
    {"ssl-no-revoke", 0, NULL, "Always on: revocation is not checked"},
};
/* clang-format on */

const cli_command cli_call = {
    .name = "call",
    .summary = "Make HTTP calls, with timeouts and only safe retries",
    .usage = "[options] URL...",
    .description =
        "Takes curl's usual flags. Every wait has a limit, and a request is sent again only where "
        "that cannot apply it twice. Only the final answer is written, and a download that breaks "
        "goes on from where it stopped. A URL that starts with / follows the `url` setting. The "
        "preset is `internet`.\n"
        "\n"
        "Exits 0 if every call succeeded, 1 if one failed and nothing was applied, 2 on a usage "
        "error, 3 if an outcome is unknown, and 128 + the signal if it was interrupted.\n"
        "\n"
        "  respite call -fsSLO --retry 5 https://example.com/sdk.tgz\n"
        "  respite call --key --json @charge.json https://example.com/v1/charges",
    .flags = flags,
    .flag_count = RSP_COUNT(flags),
    .takes_settings = true,
    .run = cli_call_run,
    .uses = cli_call_uses,
    .explain = cli_call_explain};
