/* A payments service that charges exactly once: its flags, its start and its housekeeping. */
#include "server.h"

#include <errno.h>
#include <getopt.h>
#include <netdb.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define PURGE_EVERY_SECONDS 60
#define PURGE_BATCH 500

enum { EXIT_USAGE = 2, KEEP_GOING = -1 };

static const char usage[] =
    "Usage: example-payments --listen HOST:PORT --db PATH|postgresql://... [faults]\n"
    "\n"
    "  POST  /v1/charges              {amount, currency, order_id}, with an Idempotency-Key\n"
    "  GET   /v1/charges              every charge\n"
    "  GET   /v1/charges/by-order/ID  one charge, or 404\n"
    "  PUT   /carts/ID/items/ID       {quantity}\n"
    "  PATCH /carts/ID/items/ID       {add}, with If-Match\n"
    "  GET   /carts/ID[/items/ID]\n"
    "  POST  /customers               {email, name}\n"
    "\n"
    "Faults, for POST /v1/charges:\n"
    "  --stall-every N   Stall on every Nth request\n"
    "  --stall-ms MS     for this long (default 3000), or until the caller's deadline\n"
    "  --refuse-every N  Answer every Nth request with 503\n"
    "  --die-every N     Die after committing the Nth charge, before answering\n"
    "  --ignore-keys     Charge for every request, whatever its key\n";

static const struct option flags[] = {
    {"listen", required_argument, NULL, 'l'},
    {"db", required_argument, NULL, 'd'},
    {"stall-every", required_argument, NULL, 's'},
    {"stall-ms", required_argument, NULL, 'm'},
    {"refuse-every", required_argument, NULL, 'r'},
    {"die-every", required_argument, NULL, 'x'},
    {"ignore-keys", no_argument, NULL, 'i'},
    {"help", no_argument, NULL, 'h'},
    {0},
};

typedef struct options {
    const char *listen, *database;
} options;

static bool read_count(const char *text, long most, long *count)
{
    char *end = NULL;
    *count = strtol(text, &end, 10);
    return *end == '\0' && *count >= 1 && *count <= most;
}

static long *count_for(int flag, faults *injected)
{
    return flag == 's'   ? &injected->stall_every
           : flag == 'm' ? &injected->stall_ms
           : flag == 'r' ? &injected->refuse_every
                         : &injected->die_every;
}

/* Returns KEEP_GOING, or the status to exit with. */
static int read_flags(int argc, char **argv, options *chosen, faults *injected)
{
    for (int flag, at = 0; (flag = getopt_long(argc, argv, "h", flags, &at)) != -1;) {
        if (flag == 'h')
            return fputs(usage, stdout) < 0;
        if (flag == '?')
            return EXIT_USAGE;
        if (flag == 'l') {
            chosen->listen = optarg;
        } else if (flag == 'd') {
            chosen->database = optarg;
        } else if (flag == 'i') {
            injected->ignore_keys = true;
        } else if (!read_count(optarg, 1000000000, count_for(flag, injected))) {
            fprintf(stderr, "example-payments: --%s needs a whole number above 0\n",
                    flags[at].name);
            return EXIT_USAGE;
        }
    }
    if (chosen->listen && chosen->database && *chosen->database && optind == argc)
        return KEEP_GOING;
    fputs(usage, stderr);
    return EXIT_USAGE;
}

/* Reads HOST:PORT or [IPV6]:PORT. Returns NULL if it is neither. */
static struct addrinfo *resolve(const char *address)
{
    char host[256];
    char port[8];
    long number = 0;
    struct addrinfo *found = NULL;
    if ((sscanf(address, "[%255[^]]]:%7s", host, port) == 2 ||
         sscanf(address, "%255[^:]:%7s", host, port) == 2) &&
        read_count(port, 65535, &number) &&
        getaddrinfo(host, port, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &found) == 0)
        return found;
    return NULL;
}

/* Returns -1 with errno set, on failure. */
static int listen_at(const struct addrinfo *place)
{
    int listener = socket(place->ai_family, SOCK_STREAM, 0);
    if (listener < 0)
        return -1;
    setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
    if (bind(listener, place->ai_addr, place->ai_addrlen) == 0 && listen(listener, SOMAXCONN) == 0)
        return listener;
    close(listener);
    return -1;
}

static bool create_tables(database *db, void *unused)
{
    (void)unused;
    return db_create_tables(db);
}

static bool purge_batch(database *db, void *count)
{
    return respite_keys_purge(db->keys, PURGE_BATCH, count, &db->error) == RESPITE_OK;
}

static void purge_until_signalled(pool *connections, const sigset_t *stop)
{
    int64_t purged = 0;
    while (sigtimedwait(stop, NULL,
                        &(struct timespec){purged == PURGE_BATCH ? 0 : PURGE_EVERY_SECONDS}) < 0) {
        purged = 0;
        pool_use(connections, RESPITE_NEVER, purge_batch, &purged);
    }
}

static int serve(service *app, const char *address, const struct addrinfo *place,
                 const sigset_t *stop)
{
    if (pool_use(app->pool, RESPITE_NEVER, create_tables, NULL) != RESPITE_REASON_OK) {
        fprintf(stderr, "example-payments: cannot use the database that --db names\n");
        return EXIT_FAILURE;
    }
    int listener = listen_at(place);
    struct MHD_Daemon *server = listener >= 0 ? server_start(app, listener) : NULL;
    if (!server) {
        fprintf(stderr, "example-payments: cannot listen on %s: %s\n", address, strerror(errno));
        return EXIT_FAILURE;
    }
    fprintf(stderr, "example-payments: listening on %s\n", address);
    purge_until_signalled(app->pool, stop);
    MHD_stop_daemon(server);
    return EXIT_SUCCESS;
}

/* Before any thread starts, so that every one of them leaves these to the main thread. */
static sigset_t block_stop_signals(void)
{
    sigset_t stop;
    sigemptyset(&stop);
    sigaddset(&stop, SIGINT);
    sigaddset(&stop, SIGTERM);
    sigprocmask(SIG_BLOCK, &stop, NULL);
    signal(SIGPIPE, SIG_IGN);
    return stop;
}

int main(int argc, char **argv)
{
    options chosen = {0};
    service app = {.faults.stall_ms = 3000};
    int status = read_flags(argc, argv, &chosen, &app.faults);
    if (status != KEEP_GOING)
        return status;
    struct addrinfo *place = resolve(chosen.listen);
    if (!place) {
        fprintf(stderr, "example-payments: --listen: '%s' is not HOST:PORT\n", chosen.listen);
        return EXIT_USAGE;
    }

    sigset_t stop = block_stop_signals();
    json_object_seed(0);
    respite_error error;
    app.pool = pool_new(chosen.database, &error);
    if (app.pool) {
        status = serve(&app, chosen.listen, place, &stop);
        pool_free(app.pool);
    } else {
        fprintf(stderr, "example-payments: %s\n", error.message);
        status = EXIT_FAILURE;
    }
    freeaddrinfo(place);
    return status;
}
