/* The HTTP server: it gathers each request, finds its handler, and keeps to its deadline. */
#include "server.h"

#include "routes.h"

#include <respite/http.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MAX_BODY (10 * 1024 * 1024) /* as idempotency.max_body */
#define MAX_HEADERS 100
#define MAX_CONNECTIONS 512U
#define IDLE_SECONDS                                                                               \
    120U /* longer than a client's timeout.idle, so that it is the one to close                    \
          */

/* A request, from its first line to its answer. */
typedef struct arrival {
    respite_time time;
    respite_time deadline; /* the caller's */
    char *target, *path;
    respite_field headers[MAX_HEADERS];
    size_t header_count;
    FILE *upload; /* writes to `body` */
    char *body;
    size_t body_size, received;
    handler *handle;
    exchange ex;
} arrival;

static void *on_request_line(void *app, const char *target, struct MHD_Connection *connection)
{
    (void)app, (void)connection;
    arrival *self = calloc(1, sizeof *self);
    if (self) {
        self->time = respite_now();
        self->deadline = RESPITE_NEVER;
        self->target = strdup(target ? target : "");
        self->path = strdup(target ? target : "");
    }
    return self;
}

static enum MHD_Result on_header(void *context, enum MHD_ValueKind kind, const char *name,
                                 const char *value)
{
    (void)kind;
    arrival *self = context;
    self->deadline = respite_read_deadline(self->deadline, name, value, self->time);
    if (self->header_count < MAX_HEADERS)
        self->headers[self->header_count] = (respite_field){name, value};
    self->header_count++;
    return MHD_YES;
}

static bool call_handler(database *db, void *context)
{
    arrival *self = context;
    self->ex.request.deadline = db->deadline;
    return self->handle(db, &self->ex);
}

/* The caller hears this while it is still listening, and can try again or elsewhere. */
static void respond_unavailable(exchange *ex, respite_reason reason)
{
    if (reason == RESPITE_REASON_DEADLINE)
        respond_problem(ex, 503, "deadline", "It could not be finished in the time allowed.");
    else if (reason == RESPITE_REASON_OVERLOAD)
        respond_problem(ex, 503, "overload", "Too many requests are waiting for the database.");
    else
        respond_problem(ex, 503, "database", "The database failed.");
}

static void serve(service *app, arrival *self, const char *method)
{
    exchange *ex = &self->ex;
    ex->faults = &app->faults;
    ex->request = (respite_incoming){method,     self->target,   self->headers, self->header_count,
                                     self->body, self->body_size};
    if (self->header_count > MAX_HEADERS) {
        respond_problem(ex, 431, "invalid", "There are more than 100 headers.");
    } else if (self->received > MAX_BODY) {
        respond_problem(ex, 413, "invalid", "The body is over 10 MiB.");
    } else if ((self->handle = route(ex, self->path)) != NULL) {
        ex->body = json_loadb(self->body, self->body_size, JSON_REJECT_DUPLICATES, NULL);
        respite_reason reason = pool_use(app->pool, self->deadline, call_handler, self);
        if (reason != RESPITE_REASON_OK)
            respond_unavailable(ex, reason);
    }
}

static bool receive(arrival *self, const char *data, size_t size)
{
    self->received += size;
    return self->received > MAX_BODY || fwrite(data, 1, size, self->upload) == size;
}

/* Called once after the headers, once for each piece of the body, and once at its end. */
static enum MHD_Result on_progress(void *app, struct MHD_Connection *connection, const char *url,
                                   const char *method, const char *version, const char *data,
                                   size_t *size, void **context)
{
    (void)url, (void)version;
    arrival *self = *context;
    if (!self || !self->target || !self->path)
        return MHD_NO;
    if (!self->upload) {
        MHD_get_connection_values(connection, MHD_HEADER_KIND, on_header, self);
        self->upload = open_memstream(&self->body, &self->body_size);
        return self->upload ? MHD_YES : MHD_NO;
    }
    if (*size > 0) {
        bool kept = receive(self, data, *size);
        *size = 0;
        return kept ? MHD_YES : MHD_NO;
    }
    if (fflush(self->upload) == 0)
        serve(app, self, method);
    return self->ex.response ? MHD_queue_response(connection, self->ex.status, self->ex.response)
                             : MHD_NO;
}

static void on_end(void *app, struct MHD_Connection *connection, void **context,
                   enum MHD_RequestTerminationCode how)
{
    (void)app, (void)connection, (void)how;
    arrival *self = *context;
    *context = NULL;
    if (!self)
        return;
    if (self->upload)
        fclose(self->upload);
    if (self->ex.response)
        MHD_destroy_response(self->ex.response);
    json_decref(self->ex.body);
    free(self->body);
    free(self->target);
    free(self->path);
    free(self);
}

struct MHD_Daemon *server_start(service *app, int listener)
{
    unsigned flags = MHD_USE_THREAD_PER_CONNECTION | MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_ITC;
    /* clang-format off */
    return MHD_start_daemon(flags, 0, NULL, NULL, on_progress, app,
                            MHD_OPTION_LISTEN_SOCKET, listener,
                            MHD_OPTION_URI_LOG_CALLBACK, on_request_line, NULL,
                            MHD_OPTION_NOTIFY_COMPLETED, on_end, NULL,
                            MHD_OPTION_CONNECTION_LIMIT, MAX_CONNECTIONS,
                            MHD_OPTION_CONNECTION_TIMEOUT, IDLE_SECONDS,
                            MHD_OPTION_END);
    /* clang-format on */
}
