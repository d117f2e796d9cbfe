/* `respite proxy`: turns its flags into a configuration, and serves that. */
#include "cli/command.h"
#include "proxy/server/server.h"

#include <stdio.h>

enum {
    CONFIG,
    LISTEN,
    TO,
    DEPENDENCY,
    ACCESS_LOG,
    TEST,
    /* The rest stand for top-level keys of the file. */
    ADMIN,
    LEDGER,
    THREADS,
    DRAIN,
    MAX_CONNECTIONS,
    MAX_BUFFERED
};

static const cli_flag flags[] = {
    [CONFIG] = {"config", 'c', "FILE", "Serve the dependencies of this file"},
    [LISTEN] = {"listen", 0, "ADDR", "With no file: listen on HOST:PORT or unix:PATH"},
    [TO] = {"to", 0, "URL", "With no file: the dependency's endpoints, joined by commas"},
    [DEPENDENCY] = {"dependency", 0, "NAME",
                    "Serve only this dependency of the file. With no file, name the one that "
                    "--to gives (default: default)"},
    [ACCESS_LOG] = {"access-log", 0, "FILE", "Write a line of JSON for each call; - is stdout"},
    [TEST] = {"test", 0, NULL,
              "Do all that a start does but listen or touch the ledger; exit 0 or 2"},
    [ADMIN] = {"admin", 0, "ADDR", "Serve /metrics, /healthz and /status here"},
    [LEDGER] = {"ledger", 0, "LEDGER", "A SQLite file or a postgresql:// URL, for keys: enforce"},
    [THREADS] = {"threads", 0, "N", "Event loops (default: one for each CPU)"},
    [DRAIN] = {"drain", 0, "DURATION", "How long SIGTERM waits for calls in flight (default: 30s)"},
    [MAX_CONNECTIONS] = {"max_connections", 0, "N",
                         "Most connections from callers (default: 20000)"},
    [MAX_BUFFERED] = {"max_buffered", 0, "SIZE",
                      "Most bytes held for calls in flight (default: 256MiB)"},
};

/* The others stay in the configuration, for the findings that involve them. */
static bool serve_only(respite_config *config, const char *name, respite_error *error)
{
    const rsp_config_dependency *chosen = rsp_config_find(config, name, error);
    for (size_t i = 0; chosen && i < config->dependency_count; i++) {
        if (&config->dependencies[i] != chosen) {
            rsp_address_free(&config->dependencies[i].listen);
            config->dependencies[i].listen = (rsp_address){0};
        }
    }
    return chosen != NULL;
}

static respite_config *load(const void *context, respite_error *error)
{
    const cli_arguments *arguments = context;
    const char *path = cli_value(arguments, CONFIG);
    const char *name = cli_value(arguments, DEPENDENCY);
    respite_config *config =
        path ? rsp_config_load(path, arguments->settings, error)
             : rsp_config_single(name ? name : "default", cli_value(arguments, LISTEN),
                                 cli_value(arguments, TO), arguments->settings, error);
    bool is_sound = config && (!path || !name || serve_only(config, name, error));
    for (size_t flag = ADMIN; is_sound && flag < RSP_COUNT(flags); flag++)
        is_sound = rsp_config_set(config, flags[flag].name, cli_value(arguments, flag), error) ==
                   RESPITE_OK;
    if (is_sound)
        return config;
    respite_config_free(config);
    return NULL;
}

static int test(const proxy_options *options)
{
    respite_error error = {0};
    if (proxy_try(options, &error) != RESPITE_OK)
        return cli_fail(CLI_EXIT_USAGE, "%s", error.message);
    puts("The proxy can start with this configuration.");
    return CLI_EXIT_OK;
}

static int run(const cli_arguments *arguments)
{
    bool has_listen = cli_has(arguments, LISTEN), has_to = cli_has(arguments, TO);
    if (arguments->operand_count > 0)
        return cli_fail(CLI_EXIT_USAGE, "proxy takes no operands; give a file with -c FILE");
    if (cli_has(arguments, CONFIG) ? has_listen || has_to : !has_listen || !has_to)
        return cli_fail(CLI_EXIT_USAGE,
                        "proxy needs either -c FILE, or --listen ADDR and --to URL");

    respite_error error = {0};
    proxy_options options = {load, arguments, cli_value(arguments, ACCESS_LOG),
                             arguments->command_line};
    if (cli_has(arguments, TEST))
        return test(&options);
    respite_code code = proxy_serve(&options, &error);
    if (code == RESPITE_OK)
        return CLI_EXIT_OK;
    return cli_fail(code == RESPITE_ERROR_INVALID ? CLI_EXIT_USAGE : CLI_EXIT_FAILED, "%s",
                    error.message);
}

const cli_command cli_proxy = {
    .name = "proxy",
    .summary = "Give any program timeouts, safe retries and idempotency keys",
    .usage = "-c FILE [options]\n--listen ADDR --to URL [options]",
    .description =
        "A reverse proxy for HTTP/1.1, HTTP/2 and gRPC that applies a policy to every request. "
        "Point a program at it "
        "in place of its dependency, or put it in front of an API with --idempotency.keys "
        "enforce.\n\n"
        "  respite proxy --listen 127.0.0.1:8001 --to https://prices.internal\n\n"
        "Flags override the file, for every dependency and route. SIGHUP reloads the file and "
        "the certificates. SIGUSR1 reopens the access log. SIGUSR2 starts the program anew and "
        "hands it the listeners. SIGTERM or SIGINT waits for the calls in flight and exits 0.",
    .flags = flags,
    .flag_count = RSP_COUNT(flags),
    .takes_settings = true,
    .run = run,
};
