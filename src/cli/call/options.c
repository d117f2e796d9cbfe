/* CURLOPT_PROTOCOLS has a successor, but only from libcurl 7.85. */
#define CURL_DISABLE_DEPRECATION

#include "cli/call/options.h"

#include "base/units.h"
#include "policy/policy.h"

#include <limits.h>
#include <stdlib.h>
#include <unistd.h>

#define INVALID RESPITE_ERROR_INVALID
#define WEB (CURLPROTO_HTTP | CURLPROTO_HTTPS)

/* More values than there are uses of flags: for a password, and a speed's other half. */
#define EXTRA_VALUES 2

/* ---- Reading ---- */

static cli_curl_value *find(const cli_call_options *options, CURLoption option)
{
    for (size_t i = 0; i < options->count; i++) {
        if (options->values[i].option == option)
            return &options->values[i];
    }
    return NULL;
}

static cli_curl_value *add(cli_call_options *options, CURLoption option)
{
    options->values[options->count] = (cli_curl_value){option};
    return &options->values[options->count++];
}

static bool parse_bytes(rsp_text text, int64_t *bytes)
{
    static const char units[] = "kKmMgG";
    const char *unit = text.size > 0 ? strchr(units, text.data[text.size - 1]) : NULL;
    text.size -= unit != NULL;
    return rsp_parse_decimal(text, unit ? INT64_C(1024) << (unit - units) / 2 * 10 : 1, bytes);
}

static respite_code read_use(cli_call_options *options, const cli_flag *flag, const char *text,
                             respite_error *error)
{
    const cli_curl_option *meaning = flag->meaning;
    cli_curl_value *value = find(options, meaning->option);
    if (!value)
        value = add(options, meaning->option);
    value->number = meaning->constant;
    value->text = text ? text : "";
    if (meaning->kind == CLI_CURL_LIST) {
        struct curl_slist *list = curl_slist_append(value->list, text);
        if (!list)
            return rsp_fail_memory(error);
        value->list = list;
    }
    rsp_text typed = rsp_text_of(value->text);
    if (!rsp_text_is_field_value(typed))
        return rsp_fail(error, INVALID, "--%s holds a line break or another control character",
                        flag->name);
    if ((meaning->kind == CLI_CURL_NUMBER &&
         !(rsp_parse_count(typed, &value->number) && value->number <= INT_MAX)) ||
        (meaning->kind == CLI_CURL_BYTES && !parse_bytes(typed, &value->number)))
        return rsp_fail(error, INVALID, "--%s takes a number, not %s", flag->name,
                        rsp_quote(typed).text);
    return RESPITE_OK;
}

static respite_code read_cookie_file(cli_call_options *options, const char *name,
                                     respite_error *error)
{
    if (strcmp(name, "-") == 0)
        return rsp_fail(error, INVALID, "-b cannot read standard input: give it a file");
    add(options, CURLOPT_COOKIEFILE)->text = name;
    options->keeps_cookies = true;
    return RESPITE_OK;
}

/* Reads curl's lists, such as "=https" and "-all,+https". Other protocols are never allowed. */
static long read_schemes(const char *list)
{
    long allowed = WEB;
    for (rsp_text rest = rsp_text_of(list ? list : ""); rest.size > 0;) {
        rsp_text item = rsp_text_split(&rest, ',');
        bool has_sign = item.size > 0 && strchr("+-=", item.data[0]);
        rsp_text name = rsp_text_skip(item, has_sign);
        long named = (rsp_text_is_nocase(name, "http") ? CURLPROTO_HTTP : 0) |
                     (rsp_text_is_nocase(name, "https") ? CURLPROTO_HTTPS : 0) |
                     (rsp_text_is_nocase(name, "all") ? WEB : 0);
        if (has_sign && item.data[0] == '=')
            allowed = named;
        else if (has_sign && item.data[0] == '-')
            allowed &= ~named;
        else
            allowed |= named;
    }
    return allowed;
}

static respite_code read_max_redirects(const char *text, int *most, respite_error *error)
{
    int64_t count = INT_MAX;
    if (!text)
        return RESPITE_OK;
    if (strcmp(text, "-1") != 0 && !rsp_parse_count(rsp_text_of(text), &count))
        return rsp_fail(error, INVALID, "--max-redirs takes a whole number or -1, not %s",
                        rsp_quote(rsp_text_of(text)).text);
    *most = count == 0 ? -1 : (int)rsp_min(count, 1000);
    return RESPITE_OK;
}

static respite_code read_referer(cli_call_options *options, const char *value, respite_error *error)
{
    if (!value)
        return RESPITE_OK;
    if (!rsp_text_is_field_value(rsp_text_of(value)))
        return rsp_fail(error, INVALID, "-e holds a line break or another control character");
    const char *mark = strstr(value, ";auto");
    options->refers_to_last = mark != NULL;
    options->referer = strndup(value, mark ? (size_t)(mark - value) : strlen(value));
    return options->referer ? RESPITE_OK : rsp_fail_memory(error);
}

size_t cli_call_cert_name_size(const char *value)
{
    return access(value, F_OK) == 0 ? strlen(value) : strcspn(value, ":");
}

static const char *variable(const char *name)
{
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

/* What the curl program adds to what was typed. */
static void imply(cli_call_options *options, const cli_arguments *arguments)
{
    const char *cert = cli_value(arguments, CALL_CERT);
    const char *password = cert ? cert + cli_call_cert_name_size(cert) : "";
    if (*password)
        add(options, CURLOPT_KEYPASSWD)->text = password + 1;
    if (find(options, CURLOPT_LOW_SPEED_LIMIT) && !find(options, CURLOPT_LOW_SPEED_TIME))
        add(options, CURLOPT_LOW_SPEED_TIME)->number = 30;
    if (find(options, CURLOPT_LOW_SPEED_TIME) && !find(options, CURLOPT_LOW_SPEED_LIMIT))
        add(options, CURLOPT_LOW_SPEED_LIMIT)->number = 1;
    if (find(options, CURLOPT_CAPATH))
        return;
    options->ca_file = variable("CURL_CA_BUNDLE");
    if (!options->ca_file) {
        options->ca_file = variable("SSL_CERT_FILE");
        options->ca_folder = variable("SSL_CERT_DIR");
    }
}

respite_code cli_call_options_read(cli_call_options *options, const cli_arguments *arguments,
                                   respite_error *error)
{
    options->values = calloc(arguments->option_count + EXTRA_VALUES, sizeof *options->values);
    if (!options->values)
        return rsp_fail_memory(error);
    for (size_t i = 0; i < arguments->option_count; i++) {
        const cli_option *use = &arguments->options[i];
        const cli_flag *flag = &cli_call.flags[use->flag];
        bool is_cookie_file = use->flag == CALL_COOKIE && !strchr(use->value, '=');
        if ((flag->meaning && read_use(options, flag, use->value, error)) ||
            (is_cookie_file && read_cookie_file(options, use->value, error)))
            return error->code;
        if (use->flag == CALL_IPV4 || use->flag == CALL_IPV6)
            options->ip_version = use->flag == CALL_IPV4 ? 4 : 6;
    }
    if (read_referer(options, cli_value(arguments, CALL_REFERER), error))
        return error->code;
    options->schemes = read_schemes(cli_value(arguments, CALL_PROTO));
    options->redirect_schemes =
        options->schemes & read_schemes(cli_value(arguments, CALL_PROTO_REDIR));
    imply(options, arguments);
    return read_max_redirects(cli_value(arguments, CALL_MAX_REDIRS), &options->max_redirects,
                              error);
}

void cli_call_options_free(cli_call_options *options)
{
    for (size_t i = 0; i < options->count; i++)
        curl_slist_free_all(options->values[i].list);
    free(options->values);
    free(options->referer);
    curl_free(options->redirected_from);
    curl_slist_free_all(options->cookies);
}

/* ---- Applying ---- */

static CURLcode set(CURL *easy, const cli_curl_value *value)
{
    if (value->option >= CURLOPTTYPE_OFF_T)
        return curl_easy_setopt(easy, value->option, (curl_off_t)value->number);
    if (value->option < CURLOPTTYPE_OBJECTPOINT)
        return curl_easy_setopt(easy, value->option, (long)value->number);
    return value->list ? curl_easy_setopt(easy, value->option, value->list)
                       : curl_easy_setopt(easy, value->option, value->text);
}

/* These win over the files', which are read each time as their cookies may have no domain. */
static CURLcode restore_cookies(const cli_call_options *options, CURL *easy)
{
    CURLcode code = curl_easy_setopt(easy, CURLOPT_COOKIELIST, "ALL");
    for (const struct curl_slist *each = options->cookies; each && !code; each = each->next)
        code = curl_easy_setopt(easy, CURLOPT_COOKIELIST, each->data);
    return code;
}

bool cli_call_options_apply(const cli_call_options *options, const respite_policy *policy,
                            CURL *easy)
{
    bool is_redirect = options->is_redirected;
    const char *referer =
        is_redirect && options->refers_to_last ? options->redirected_from : options->referer;
    CURLcode code = curl_easy_setopt(easy, CURLOPT_PROTOCOLS,
                                     is_redirect ? options->redirect_schemes : options->schemes);
    for (size_t i = 0; i < options->count && !code; i++)
        code = set(easy, &options->values[i]);
    if (!code && referer && *referer)
        code = curl_easy_setopt(easy, CURLOPT_REFERER, referer);
    if (!code && options->cookies)
        code = restore_cookies(options, easy);
    if (!code && options->ca_file && !policy->tls.ca)
        code = curl_easy_setopt(easy, CURLOPT_CAINFO, options->ca_file);
    if (!code && options->ca_folder && !policy->tls.ca)
        code = curl_easy_setopt(easy, CURLOPT_CAPATH, options->ca_folder);
    return code == CURLE_OK;
}

static void keep_cookies(cli_call_options *options, CURL *easy)
{
    struct curl_slist *cookies = NULL;
    if (!options->keeps_cookies || curl_easy_getinfo(easy, CURLINFO_COOKIELIST, &cookies))
        return;
    curl_slist_free_all(options->cookies);
    options->cookies = cookies;
    curl_easy_setopt(easy, CURLOPT_COOKIEFILE, NULL); /* 7.88 leaks the names at a reset */
}

/* The transfer's URL, fit for a Referer, for curl_free(). NULL without memory. */
static char *bare_url(CURL *easy)
{
    static const CURLUPart hidden[] = {CURLUPART_USER, CURLUPART_PASSWORD, CURLUPART_FRAGMENT};
    const char *whole = NULL;
    char *bare = NULL;
    CURLU *url = curl_url();
    curl_easy_getinfo(easy, CURLINFO_EFFECTIVE_URL, &whole);
    if (url && curl_url_set(url, CURLUPART_URL, whole, 0) == CURLUE_OK) {
        for (size_t i = 0; i < RSP_COUNT(hidden); i++)
            curl_url_set(url, hidden[i], NULL, 0);
        curl_url_get(url, CURLUPART_URL, &bare, 0);
    }
    curl_url_cleanup(url);
    return bare;
}

void cli_call_options_learn(cli_call_options *options, CURL *easy)
{
    const char *location = NULL;
    keep_cookies(options, easy);
    curl_easy_getinfo(easy, CURLINFO_REDIRECT_URL, &location);
    if (!location)
        return;
    options->is_redirected = true;
    curl_free(options->redirected_from);
    options->redirected_from = options->refers_to_last ? bare_url(easy) : NULL;
}

void cli_call_options_restart(cli_call_options *options)
{
    options->is_redirected = false;
}
