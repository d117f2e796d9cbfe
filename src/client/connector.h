/* Gets one request a connection: the name's lookup, and each of its addresses in turn. */
#ifndef RSP_CLIENT_CONNECTOR_H
#define RSP_CLIENT_CONNECTOR_H

#include "client/pool/pool.h"
#include "client/transfer.h"

typedef enum rsp_connector_state {
    RSP_CONNECTOR_LOOKING_UP,
    RSP_CONNECTOR_READY, /* start a transfer on `connection` */
    RSP_CONNECTOR_NO_NAME,
    RSP_CONNECTOR_TIMED_OUT,
    RSP_CONNECTOR_NO_MEMORY
} rsp_connector_state;

typedef struct rsp_connector {
    /* Others may read these. */
    rsp_cluster *cluster;
    rsp_curl_connection *connection;
    bool name_refused;   /* libcurl wanted to look a name up, and was stopped */
    const char *failure; /* for NO_NAME: why, and for which name */
    const char *failed_name;

    /* Private. */
    rsp_pool *pool;
    const respite_request *request;
    const rsp_transfer *transfer;

    rsp_lookup *lookup; /* of the proxy's name if there is a connection; else of the cluster's */
    rsp_sockets lookup_sockets;
    respite_time lookup_started, lookup_by;
    rsp_origin *proxy;  /* once its name has been asked for */
    bool looked_up;     /* the cluster's name has been */
    bool curl_resolves; /* libcurl needs a name that we cannot know, and may look it up */

    rsp_address_choice choice;
    respite_time connect_by; /* with any address; 0 until the first is tried */
    respite_time address_by; /* with this one */
} rsp_connector;

/* All three are borrowed. `transfer` names the call and its lane. */
void rsp_connector_init(rsp_connector *connector, rsp_pool *pool, const respite_request *request,
                        const rsp_transfer *transfer);

/* Holds the cluster of `origin`; or, for NULL, the engine's choice. False without memory. */
bool rsp_connector_hold(rsp_connector *connector, const rsp_origin *origin, respite_time now);

rsp_connector_state rsp_connector_begin(rsp_connector *connector, respite_time now);

void rsp_connector_set_callbacks(rsp_connector *connector, CURL *easy);

/* Starts the transfer that the connection's handle is set up for. False without memory. */
bool rsp_connector_start_transfer(rsp_connector *connector);

/* ---- Waiting ---- */

static inline bool rsp_connector_is_looking_up(const rsp_connector *connector)
{
    return connector->lookup != NULL;
}

/* What the lookup or the transfer waits for: any of these sockets, or that moment. */
const rsp_sockets *rsp_connector_sockets(const rsp_connector *connector);
respite_time rsp_connector_due(const rsp_connector *connector, respite_time now);

/* When the transfer's present wait runs out, which is sooner while other addresses are left. */
respite_time rsp_connector_deadline(const rsp_connector *connector);

/* `polled` is a copy of the lookup's sockets, with poll()'s results. */
rsp_connector_state rsp_connector_drive_lookup(rsp_connector *connector,
                                               const struct pollfd *polled, size_t count,
                                               respite_time now);

/* ---- After a transfer ---- */

/* It ended for want of a name. */
rsp_connector_state rsp_connector_supply_name(rsp_connector *connector, CURLcode result,
                                              respite_time now);

/* It failed or ran out of time: whether that was in connecting, and another address is left. */
bool rsp_connector_has_next(const rsp_connector *connector, respite_time now);
rsp_connector_state rsp_connector_try_next(rsp_connector *connector, respite_time now);

/* The server did not take it: gets a new connection to the same address. */
rsp_connector_state rsp_connector_reconnect(rsp_connector *connector);

/*
 * Lets go of all that it has. With `reuse`, the connection goes back to the pool. With `stay`, the
 * cluster is still held, for another request.
 */
void rsp_connector_release(rsp_connector *connector, bool reuse, bool stay, respite_time now);

#endif
