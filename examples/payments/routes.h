/* Which handler serves which request. */
#ifndef PAYMENTS_ROUTES_H
#define PAYMENTS_ROUTES_H

#include "exchange.h"

/* Fills in ex->ids by cutting up `path`, a copy of the target; or answers, and gives NULL. */
handler *route(exchange *ex, char *path);

#endif
