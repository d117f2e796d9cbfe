#include "proxy/telemetry/otel_settings.h"

#include "base/units.h"
#include "proxy/telemetry/log.h"
#include "proxy/telemetry/span.h"

#include <curl/curl.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

#define LARGEST INT32_MAX
#define PARENT_BASED "parentbased_"

/* An export is repeatable, and OTLP names the statuses that are worth it. */
#define EXPORT_POLICY                                                                              \
    "preset=internet retry.methods=POST retry.on=429,502,503,504 breaker.enabled=false"

/* An empty variable is as one that is not set. */
static const char *variable(const char *name)
{
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

static bool variable_is(const char *name, const char *word)
{
    const char *value = variable(name);
    return value && strcasecmp(value, word) == 0;
}

typedef struct variable_name {
    char text[64];
} variable_name;

/* The exporter's variable for traces, if that is set, or else the one for all signals. */
static variable_name exporters(const char *ending)
{
    variable_name name;
    snprintf(name.text, sizeof name.text, "OTEL_EXPORTER_OTLP_TRACES_%s", ending);
    if (!variable(name.text))
        snprintf(name.text, sizeof name.text, "OTEL_EXPORTER_OTLP_%s", ending);
    return name;
}

static int64_t read_count(const char *name, int64_t least, int64_t otherwise)
{
    const char *text = variable(name);
    int64_t count = 0;
    if (text && rsp_parse_count(rsp_text_of(text), &count) && count >= least && count <= LARGEST)
        return count;
    if (text)
        proxy_log("warning: %s is ignored: it is not a whole number from %d", name, (int)least);
    return otherwise;
}

static proxy_sampler read_sampler(void)
{
    const char *name = variable("OTEL_TRACES_SAMPLER");
    const char *share = variable("OTEL_TRACES_SAMPLER_ARG");
    proxy_sampler usual = {true, RSP_ONE};
    if (!name)
        return usual;
    proxy_sampler sampler = {strncasecmp(name, PARENT_BASED, strlen(PARENT_BASED)) == 0, RSP_ONE};
    name += sampler.follows_parent ? strlen(PARENT_BASED) : 0;
    if (strcasecmp(name, "always_off") == 0) {
        sampler.share = 0;
    } else if (strcasecmp(name, "traceidratio") == 0) {
        char *end = NULL;
        double ratio = share ? strtod(share, &end) : 1;
        if (ratio >= 0 && ratio <= 1 && (!end || *end == '\0'))
            sampler.share = (int64_t)(ratio * RSP_ONE + 0.5);
        else
            proxy_log("warning: OTEL_TRACES_SAMPLER_ARG is ignored: it is not from 0 to 1");
    } else if (strcasecmp(name, "always_on") != 0) {
        proxy_log("warning: OTEL_TRACES_SAMPLER is ignored: it names no sampler that Respite has");
        return usual;
    }
    return sampler;
}

/* Calls `use` for each of "key=value,...", whose values are percent-encoded. */
static void read_pairs(const char *name, proxy_otel_settings *settings,
                       bool (*use)(proxy_otel_settings *settings, rsp_text key, rsp_text value))
{
    const char *text = variable(name);
    for (rsp_text rest = rsp_text_of(text ? text : ""); rest.size > 0;) {
        rsp_text encoded = rsp_text_split(&rest, ',');
        rsp_text key = rsp_text_split(&encoded, '=');
        encoded = rsp_text_trim(encoded);
        int size = 0;
        char *value = encoded.size > 0
                          ? curl_easy_unescape(NULL, encoded.data, (int)encoded.size, &size)
                          : NULL;
        if (key.size > 0 && !(value && use(settings, key, (rsp_text){value, (size_t)size})))
            proxy_log("warning: an item of %s is ignored: it is no usable key=value", name);
        curl_free(value);
    }
}

static bool add_header(proxy_otel_settings *settings, rsp_text name, rsp_text value)
{
    size_t count = 0;
    while (settings->headers[count])
        count++;
    if (count > PROXY_OTEL_MAX_HEADERS || !rsp_text_is_token(name) ||
        !rsp_text_is_field_value(value))
        return false;
    rsp_buffer line = {0};
    rsp_buffer_printf(&line, "%.*s: %.*s", RSP_TEXT_ARGS(name), RSP_TEXT_ARGS(value));
    settings->headers[count] = rsp_buffer_take(&line);
    return settings->headers[count] != NULL;
}

static bool add_attribute(proxy_otel_settings *settings, rsp_text key, rsp_text value)
{
    if (!rsp_text_is(key, "service.name") || !variable("OTEL_SERVICE_NAME"))
        proxy_span_write_attribute(key, value, &settings->resource);
    return true;
}

static void read_resource(proxy_otel_settings *settings)
{
    const char *service = variable("OTEL_SERVICE_NAME");
    rsp_buffer *resource = &settings->resource;
    rsp_buffer_puts(resource, "[");
    read_pairs("OTEL_RESOURCE_ATTRIBUTES", settings, add_attribute);
    if (!strstr(rsp_buffer_text(resource).data, "\"key\":\"service.name\""))
        proxy_span_write_attribute(rsp_text_of("service.name"),
                                   rsp_text_of(service ? service : "respite"), resource);
    rsp_buffer_puts(resource, "]");
}

static respite_code read_policy(proxy_otel_settings *settings, respite_error *error)
{
    static const char *const files[][2] = {
        {"CERTIFICATE", "tls.ca"}, {"CLIENT_CERTIFICATE", "tls.cert"}, {"CLIENT_KEY", "tls.key"}};
    respite_time timeout = read_count(exporters("TIMEOUT").text, 1, 10000) * RESPITE_MILLISECOND;
    if (!(settings->policy = respite_policy_new(EXPORT_POLICY, error)))
        return error->code;
    respite_code code = respite_policy_set(settings->policy, "timeout.total",
                                           rsp_show_duration(timeout).text, error);
    for (size_t i = 0; code == RESPITE_OK && i < RSP_COUNT(files); i++) {
        const char *path = variable(exporters(files[i][0]).text);
        if (path)
            code = respite_policy_set(settings->policy, files[i][1], path, error);
    }
    return code;
}

static bool is_wanted(const char *endpoint)
{
    const char *exporter = variable("OTEL_TRACES_EXPORTER");
    if (!endpoint || variable_is("OTEL_SDK_DISABLED", "true") ||
        (exporter && !strcasestr(exporter, "otlp")))
        return false;
    bool is_http =
        strncasecmp(endpoint, "http://", 7) == 0 || strncasecmp(endpoint, "https://", 8) == 0;
    if (is_http && !variable_is(exporters("PROTOCOL").text, "grpc"))
        return true;
    proxy_log("warning: tracing is off: Respite sends OTLP over HTTP, so it needs an http:// or "
              "https:// endpoint, and a protocol other than grpc");
    return false;
}

/* The endpoint for all signals is a base, and that for traces a whole URL. */
static char *url_of(const char *endpoint)
{
    rsp_buffer url = {0};
    rsp_buffer_puts(&url, endpoint);
    if (!variable("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT"))
        rsp_buffer_puts(&url, endpoint[strlen(endpoint) - 1] == '/' ? "v1/traces" : "/v1/traces");
    return rsp_buffer_take(&url);
}

respite_code proxy_otel_settings_read(proxy_otel_settings *settings, respite_error *error)
{
    const char *endpoint = variable(exporters("ENDPOINT").text);
    *settings = (proxy_otel_settings){0};
    if (!is_wanted(endpoint))
        return RESPITE_OK;
    settings->url = url_of(endpoint);
    settings->sampler = read_sampler();
    settings->delay = read_count("OTEL_BSP_SCHEDULE_DELAY", 0, 5000) * RESPITE_MILLISECOND;
    int64_t queue_size = read_count("OTEL_BSP_MAX_QUEUE_SIZE", 1, 2048);
    int64_t batch_size = read_count("OTEL_BSP_MAX_EXPORT_BATCH_SIZE", 1, 512);
    settings->queue_size = (size_t)queue_size;
    settings->batch_size = (size_t)rsp_min(batch_size, queue_size);
    bool has_type =
        add_header(settings, rsp_text_of("Content-Type"), rsp_text_of("application/json"));
    read_pairs(exporters("HEADERS").text, settings, add_header);
    read_resource(settings);
    if (!settings->url || !has_type || settings->resource.failed)
        return rsp_fail_memory(error);
    return read_policy(settings, error);
}

void proxy_otel_settings_free(proxy_otel_settings *settings)
{
    for (char **each = settings->headers; *each; each++)
        free(*each);
    free(settings->url);
    respite_policy_free(settings->policy);
    rsp_buffer_free(&settings->resource);
}
